//! Where the command keeps its files. Nothing here creates any.

use std::path::PathBuf;

use anyhow::Context;
use etcetera::BaseStrategy;

/// Where `config.toml` would be; `None` for a user without a home.
pub fn config_file() -> Option<PathBuf> {
    let usual = || Some(etcetera::choose_base_strategy().ok()?.config_dir().join("turnwire"));
    Some(chosen().or_else(usual)?.join("config.toml"))
}

/// The folder for all that outlives a command.
pub fn state_dir() -> anyhow::Result<PathBuf> {
    let usual = || {
        let folders = etcetera::choose_base_strategy().ok()?;
        Some(folders.state_dir().unwrap_or_else(|| folders.data_dir()).join("turnwire"))
    };
    chosen().or_else(usual).context("there is no home folder; set TURNWIRE_HOME")
}

/// An empty value counts as none.
fn chosen() -> Option<PathBuf> {
    std::path::absolute(std::env::var_os("TURNWIRE_HOME")?).ok()
}
