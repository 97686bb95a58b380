//! What to tell the user when `--mode` or `--set` is refused.

use turnwire::{
    RpcError,
    proto::{Cause, Setting},
};

use crate::exit::Usage;

/// The mistake on the command line, if that is why a prompt was refused.
pub fn mistake(refusal: &RpcError) -> Option<Usage> {
    let why = &refusal.message;
    let message = match (refusal.cause()?, refusal.data.as_ref()?.field("setting")) {
        (Cause::NotOffered, Ok(Setting::Mode { .. })) => format!("--mode: {why}"),
        (Cause::NotOffered, Ok(Setting::Option { option, .. })) => format!("--set {option}: {why}"),
        (Cause::Busy, _) => format!(
            "{why}. Wait for them with `turnwire log SESSION --wait`, or leave the option out"
        ),
        _ => return None,
    };
    Some(Usage(message))
}

/// A refusal as the command reports it.
pub fn explain(refusal: RpcError) -> anyhow::Error {
    match mistake(&refusal) {
        Some(mistake) => mistake.into(),
        None => turnwire::Error::Rpc(refusal).into(),
    }
}

/// Says which option chooses another setting, if a revived agent would not take the recorded one.
pub fn add_advice(error: &mut RpcError) {
    let (Some(Cause::NotRestored), Some(data)) = (error.cause(), &error.data) else { return };
    let Some(setting) = data.given("setting") else { return };
    match setting.get_text("option") {
        Some(option) => error.message += &format!(" with --set {option}=VALUE"),
        None => error.message += " with --mode ID",
    }
}
