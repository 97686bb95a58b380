//! `turnwire token`: who may reach this machine's server.

use std::{fmt::Write, time::Duration};

use anyhow::Context;
use turnwire::{durable::SessionState, remote::Endpoint};
use turnwire_host::{
    cluster::has_been_node,
    tokens::{CODE_LIFETIME, Claims, Grant, Scope, Tokens},
};

use crate::{
    exit::{Status, Usage},
    home,
    sessions::{self, HostChoice, Remote},
};

pub const DEFAULT_LIFETIME: Duration = Duration::from_secs(30 * 24 * 3600);

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a new token
    Create {
        /// What it allows
        #[arg(long, default_value = "drive")]
        scope: ScopeChoice,
        /// The only session that it reaches. A cluster's is looked up with --host
        #[arg(long, value_name = "SESSION")]
        session: Option<String>,
        /// How long it works, such as 12h or 7d; 30 days by default
        #[arg(long, value_name = "AGE", value_parser = lifetime)]
        ttl: Option<Duration>,
        /// Print a link to the server's page at this address, and its QR code, in place of the token.
        /// A link that may drive works once, within ten minutes; a view link lasts, and can be shared
        #[arg(long, value_name = "URL", value_parser = page_address)]
        link: Option<String>,
        #[command(flatten)]
        host: HostChoice,
    },
    /// End a token, on the machine that made it or on a node of its cluster. Its connections close within five seconds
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
    let state = home::state_dir()?;
    let tokens = Tokens::open(&state).context("could not open this host's key")?;
    let output = match command {
        Command::Create { scope, session, ttl, link, host } => {
            let scope = if matches!(scope, ScopeChoice::View) { Scope::View } else { Scope::Drive };
            if let Some(page) = &link {
                let private = Endpoint::new(page).and_then(|it| host.protect(it).check_privacy());
                private.map_err(|why| Usage(format!("--link: {}", Remote::advise(why))))?;
            }
            let (session, journal) = match session {
                Some(named) => Some(identify(&named, &host).await?).unzip(),
                None => (None, None),
            };
            let lifetime = ttl.unwrap_or(DEFAULT_LIFETIME);
            let grant = Grant { scope, session, journal, lifetime };
            if let Some(url) = host.url() {
                crate::render::tell(format_args!(
                    "signed with this machine's key; {url} takes it only if it has or trusts that"
                ));
            }
            match link {
                Some(page) => show_link(&new_link(&page, &tokens, grant)?)?,
                None => tokens.issue(grant)?.0 + "\n",
            }
        }
        Command::Revoke { token } => {
            let id = tokens.revoke(&token)?;
            anyhow::ensure!(
                has_been_node(&state) || tokens.list()?.iter().any(|it| it.id == id),
                "token {id} was made on another machine, and still works there; only this one now refuses it. \
                 Run `turnwire token revoke {id}` on the machine that made it"
            );
            format!("revoked {id}\n")
        }
        Command::Ls { json } => list(&tokens, json)?,
        Command::Key => tokens.public_key() + "\n",
    };
    std::io::Write::write_all(&mut std::io::stdout(), output.as_bytes())?;
    Ok(Status::Success)
}

/// The ids of the session that the user means, and of its journal.
async fn identify(named: &str, choice: &HostChoice) -> anyhow::Result<(String, String)> {
    let mut host = sessions::connect(choice)?;
    let session = sessions::resolve(&mut host, choice, named).await?.session_id;
    let page = host.read(&session, 1..2).await;
    let page = page.map_err(sessions::explain).context("could not read the session")?;
    let mut state = SessionState::new(&session);
    state.apply(page.records.first().context("the session has no records yet")?);
    Ok((session, state.created().journal.clone()))
}

fn page_address(url: &str) -> Result<String, &'static str> {
    let url = url.trim().replacen("wss://", "https://", 1).replacen("ws://", "http://", 1);
    let has_host = url
        .strip_prefix("https://")
        .or(url.strip_prefix("http://"))
        .is_some_and(|rest| !rest.is_empty());
    if !has_host || url.contains(|it: char| it == '#' || it.is_whitespace() || it.is_control()) {
        return Err("give the server's address, such as https://devbox:7420");
    }
    let (path, query) = url.split_at(url.find('?').unwrap_or(url.len()));
    Ok(format!("{}/{query}", path.trim_end_matches('/').trim_end_matches("/acp")))
}

/// The secret is in the fragment, which a browser never sends. But its history keeps the link, so
/// one that may drive holds only a code that works once.
fn new_link(page: &str, tokens: &Tokens, grant: Grant) -> anyhow::Result<String> {
    use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
    let session = match &grant.session {
        Some(id) => format!("&session={}", utf8_percent_encode(id, NON_ALPHANUMERIC)),
        None => String::new(),
    };
    if grant.scope == Scope::View {
        return Ok(format!("{page}#token={}{session}", tokens.issue(grant)?.0));
    }
    let minutes = CODE_LIFETIME.as_secs() / 60;
    crate::render::tell(format_args!("this link works once, within {minutes} minutes"));
    Ok(format!("{page}#code={}{session}", tokens.issue_code(grant)?.0))
}

/// The QR code is for a phone's camera, and goes to standard error so that the link pipes.
fn show_link(link: &str) -> anyhow::Result<String> {
    let code = qrcode::QrCode::with_error_correction_level(link, qrcode::EcLevel::L)
        .context("the link is too long for a QR code")?;
    // Black on white whatever the terminal's colours, since cameras expect that.
    let ink = anstyle::Ansi256Color(16).on(anstyle::Ansi256Color(231));
    for line in code.render::<qrcode::render::unicode::Dense1x2>().build().lines() {
        anstream::eprintln!("{ink}{line}{ink:#}");
    }
    Ok(format!("{link}\n"))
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
