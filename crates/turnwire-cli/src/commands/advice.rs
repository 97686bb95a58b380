//! What to say about an option that a command does not have.

use clap::error::{ContextKind, ContextValue};

/// Replaces the usual tip, to put the word after `--`, where it would be the agent or a session.
pub fn advise(error: &mut clap::Error) {
    let command = std::env::args_os().nth(1).unwrap_or_default();
    let word = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
    let tips: &[&str] = match (command.to_str(), word.as_str()) {
        (Some("run"), "--model") => &["a model is one of the agent's options: --set model=NAME"],
        (Some("rm"), "--all") => &["to delete every session with no open turn: --older-than 0s"],
        (Some("log" | "attach" | "cancel" | "stop" | "rm"), "--session") => {
            &["give the session's name without --session"]
        }
        (Some("log"), "--timeout") => {
            &["to stop waiting and leave the turn: timeout SECS turnwire log ..."]
        }
        (Some("serve"), "--port" | "--host") => {
            &["give the address whole: --listen 127.0.0.1:7420"]
        }
        (Some("node"), _) if std::env::args_os().nth(2).is_some_and(|it| it == "drain") => {
            &["it takes no name: run it on the node"]
        }
        _ if error.get(ContextKind::SuggestedArg).is_some() => &[],
        (Some("run"), _) => &[
            "quote the prompt as one argument; if it starts with `-`, give it on standard input",
            "an agent's command goes last, after `--`",
        ],
        (Some("serve" | "acp"), _) => &["an agent's command goes last, after `--`"],
        _ => &[],
    };
    if !tips.is_empty() {
        error.remove(ContextKind::SuggestedArg);
    }
    let tips = tips.iter().map(Into::into).collect();
    error.insert(ContextKind::Suggested, ContextValue::StyledStrs(tips));
}
