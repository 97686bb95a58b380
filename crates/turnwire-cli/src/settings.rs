//! `--mode` and `--set`.

use turnwire::{RpcError, proto::Setting};

use crate::{args::RunOptions, exit::Usage};

/// Reads `OPTION=VALUE`.
pub fn assignment(text: &str) -> Result<Setting, &'static str> {
    let (option, value) = text.split_once('=').ok_or("write it as OPTION=VALUE")?;
    Ok(Setting::Option { option: option.into(), value: value.into() })
}

/// What the turn must run with: the mode, and then each option.
pub fn wanted(options: &RunOptions) -> Vec<Setting> {
    let mode = options.mode.clone().map(|mode| Setting::Mode { mode });
    mode.into_iter().chain(options.set.iter().cloned()).collect()
}

/// The mistake on the command line, if that is why a prompt was refused.
pub fn mistake(refusal: &RpcError) -> Option<Usage> {
    let (data, why) = (refusal.data.as_ref()?, &refusal.message);
    match (data.get_text("cause")?.as_str(), data.field("setting")) {
        ("not_offered", Ok(Setting::Mode { .. })) => Some(Usage(format!("--mode: {why}"))),
        ("not_offered", Ok(Setting::Option { option, .. })) => {
            Some(Usage(format!("--set {option}: {why}")))
        }
        ("busy", _) => Some(Usage(format!(
            "{why}. Wait for them with `turnwire log SESSION --wait`, or leave the option out"
        ))),
        _ => None,
    }
}

/// A refusal as the command reports it.
pub fn explain(refusal: RpcError) -> anyhow::Error {
    match mistake(&refusal) {
        Some(mistake) => mistake.into(),
        None => turnwire::Error::Rpc(refusal).into(),
    }
}
