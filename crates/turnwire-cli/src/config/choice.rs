//! The options that say which agent is meant, and where it works.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use clap::Args;

use crate::exit::Usage;

#[derive(Args)]
pub struct AgentChoice {
    /// The agent: one from config.toml, or demo, claude, codex, gemini or opencode
    #[arg(long = "agent", value_name = "NAME", conflicts_with = "command")]
    pub name: Option<String>,
    /// The agent's own command, in place of --agent
    #[arg(last = true, value_name = "AGENT")]
    pub command: Vec<OsString>,
}

/// Resolves `--cwd`. Agents compare paths as text, so theirs must have no `..` in it.
pub fn directory(path: &Path) -> Result<PathBuf, Usage> {
    let directory = path.canonicalize().ok().filter(|it| it.is_dir());
    directory.ok_or_else(|| Usage(format!("--cwd: {} is not a directory", path.display())))
}
