//! `turnwire token`: who may reach this machine's server.

use std::{fmt::Write, time::Duration};

use anyhow::Context;
use turnwire_host::tokens::{Claims, Scope, Tokens};

use crate::{exit::Status, home};

pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token
    Create {
        /// What it allows
        #[arg(long, default_value = "drive")]
        scope: ScopeChoice,
        /// The only session that it reaches
        #[arg(long, value_name = "SESSION")]
        session: Option<String>,
        /// How long it works, such as 12h or 7d; 30 days by default
        #[arg(long, value_name = "AGE", value_parser = lifetime)]
        ttl: Option<Duration>,
    },
    /// End a token. Its connections close within five seconds
    Revoke {
        /// The token, or its id from `turnwire token ls`
        #[arg(value_name = "TOKEN_OR_ID")]
        token: String,
    },
    /// List the tokens that were made here, by id
    Ls {
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// Print the public key, for another machine's `serve --trust`
    Key,
}

#[derive(Clone, Copy, clap::ValueEnum)]
pub enum ScopeChoice {
    /// Read sessions
    View,
    /// Also prompt and answer. That is as strong as a shell
    Drive,
}

pub async fn run(command: Command) -> anyhow::Result<Status> {
    let tokens = Tokens::open(&home::state_dir()?).context("could not open this host's key")?;
    let output = match command {
        Command::Create { scope, session, ttl } => {
            let scope = if matches!(scope, ScopeChoice::View) { Scope::View } else { Scope::Drive };
            let session = match session {
                Some(named) => Some(crate::sessions::local_id(&named).await?),
                None => None,
            };
            tokens.create(scope, session, ttl.unwrap_or(DEFAULT_LIFETIME))?.0 + "\n"
        }
        Command::Revoke { token } => format!("revoked {}\n", tokens.revoke(&token)?),
        Command::Ls { json } => list(&tokens, json)?,
        Command::Key => tokens.public_key() + "\n",
    };
    std::io::Write::write_all(&mut std::io::stdout(), output.as_bytes())?;
    Ok(Status::Success)
}

fn lifetime(text: &str) -> anyhow::Result<Duration> {
    let lifetime = humantime::parse_duration(text)?;
    anyhow::ensure!(!lifetime.is_zero(), "such a token would never work");
    Ok(lifetime)
}

fn list(tokens: &Tokens, json: bool) -> anyhow::Result<String> {
    let mut lines = if json {
        String::new()
    } else {
        format!("{:16}  SCOPE  STATE    {:20}  SESSION\n", "ID", "EXPIRES")
    };
    for claims in tokens.list()? {
        let state = match (tokens.is_revoked(&claims.id), tokens.still_holds(&claims)) {
            (true, _) => "revoked",
            (_, true) => "valid",
            _ => "expired",
        };
        let Claims { id, scope, session, expires, .. } = claims;
        let (scope, expires) =
            (if scope == Scope::View { "view" } else { "drive" }, format!("{expires:.0}"));
        if json {
            let row = serde_json::json!({ "id": id, "scope": scope, "state": state, "expires": expires, "sessionId": session });
            writeln!(lines, "{row}")?;
        } else {
            let session = session.map_or("all".into(), |id| id.escape_debug().to_string());
            writeln!(lines, "{id}  {scope:5}  {state:7}  {expires}  {session}")?;
        }
    }
    Ok(lines)
}
