//! Errors, as a person reads them.

use std::io::Write;

use turnwire::{RpcError, schema::AuthMethod};

use super::{RED, one_line, printable};

pub fn explanation(error: &anyhow::Error, logins: &[AuthMethod]) -> String {
    let Some(turnwire::Error::Rpc(answer)) = error.downcast_ref() else {
        return format!("turnwire: {error:#}");
    };
    // Such a failure is turnwire's own. Its message says it all, and its code is for programs.
    if answer.cause().is_some() {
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
