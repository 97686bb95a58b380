//! Errors, as a person reads them.

use std::io::Write;

use turnwire::{RpcError, schema::AuthMethod};

use super::{RED, one_line, printable};

/// A host's own failures. Their message says it all; the code and the data are for programs.
const HOST_CAUSES: [&str; 9] = [
    "agent_ended",
    "agent_hung",
    "cluster",
    "delivery_gap",
    "interrupted",
    "model_failed",
    "stopped",
    "storage",
    "unreachable",
];

pub fn explanation(error: &anyhow::Error, logins: &[AuthMethod]) -> String {
    let Some(turnwire::Error::Rpc(answer)) = error.downcast_ref() else {
        return format!("turnwire: {error:#}");
    };
    let cause = answer.data.as_ref().and_then(|data| data.get_text("cause"));
    if cause.is_some_and(|cause| HOST_CAUSES.contains(&&*cause)) {
        let context = error.chain().take(error.chain().len() - 1).map(|it| format!("{it}: "));
        return format!("turnwire: {}{}", context.collect::<String>(), answer.message);
    }
    let context = if error.chain().len() > 1 { "" } else { "the agent failed: " };
    let mut text = format!("turnwire: {context}{error:#}");
    if let Some(data) = &answer.data {
        text += &format!(": {:.2000}", data.as_str());
    }
    if answer.code == RpcError::AUTH_REQUIRED {
        text += "\nThe agent needs a login. ";
        text += "Log in with the agent's own command, or set its API key, then try again.";
        if !logins.is_empty() {
            text += "\nIts ways to log in:";
        }
        for login in logins {
            let details = login.description().map(|it| format!(": {it}")).unwrap_or_default();
            text += &format!("\n  {}", one_line(&format!("{}{details}", login.name())));
        }
    }
    text
}

/// Shows an error when there is no [`Screen`](super::Screen).
pub fn report(error: &anyhow::Error) {
    _ = writeln!(anstream::stderr(), "{RED}{}{RED:#}", printable(&explanation(error, &[])));
}
