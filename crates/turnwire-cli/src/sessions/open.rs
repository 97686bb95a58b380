//! From a name to a session that is ready for its prompt.

use anyhow::{Context, bail};
use turnwire::{
    Json,
    durable::wire::{self, FindParams, Listing, NewSession},
    proto::object,
    schema::{
        InitializeResponse, McpServer, PromptCapabilities, SessionConfigOption,
        SetSessionConfigOptionRequest,
    },
};

use super::{
    link::{Link, is_not_found, refusal},
    quoted,
};
use crate::{
    args::{AgentChoice, RunOptions},
    config::mcp,
    exit::Usage,
    render::Screen,
    settings::{self, Adjustable, Change},
};

/// Each further attempt means that another command made or removed the session just then.
const MAX_ATTEMPTS: usize = 5;
/// A shorter name may begin an id by chance.
const MIN_ID_START: usize = 6;

/// Which session is wanted, and what it takes to make it.
pub struct Wanted<'a> {
    /// Without one, a session is made.
    pub name: Option<&'a str>,
    pub options: &'a RunOptions,
    pub mcp_servers: Vec<McpServer>,
}

pub struct Opened {
    pub link: Link,
    pub session: Listing,
    pub takes: PromptCapabilities,
    /// The result that attached, with the modes and options.
    settings: Json,
    is_busy: bool,
}

impl Opened {
    /// Applies `--mode` and `--set`, which last, and so come after every other check.
    pub async fn adjust(&mut self, wishes: &RunOptions) -> anyhow::Result<()> {
        let (modes, options) = (self.settings.field("modes").ok(), options_in(&self.settings));
        settings::apply(wishes, modes, options, self.is_busy, self).await
    }
}

impl Wanted<'_> {
    pub async fn open(&self, screen: &mut Screen) -> anyhow::Result<Opened> {
        for _ in 0..MAX_ATTEMPTS {
            let mut link = Link::open(&self.options.host)?;
            let cwd = link.directory(&self.options.cwd).await?;
            let found = match self.name {
                Some(name) => {
                    link.find(FindParams {
                        session: name.into(),
                        name_only: !cwd.is_empty(),
                        cwd: cwd.clone(),
                    })
                    .await?
                }
                None => None,
            };
            let opened = match found {
                Some(session) => self.resume(link, session, screen).await?,
                None => {
                    let namesake = self.namesake(&mut link).await;
                    let made = self.make(cwd, screen).await;
                    namesake
                        .filter(|_| !matches!(made, Ok(None)))
                        .into_iter()
                        .for_each(|it| screen.warn(it));
                    made?
                }
            };
            if let Some(opened) = opened {
                return Ok(opened);
            }
        }
        bail!("other commands keep making and removing that session; try again")
    }

    /// A warning, if the user may take a new session for one that exists.
    async fn namesake(&self, link: &mut Link) -> Option<String> {
        let name = self.name?;
        let is_meant = |it: &Listing| {
            it.name.as_deref() == Some(name)
                || (name.len() >= MIN_ID_START && it.session_id.starts_with(name))
        };
        let Listing { session_id, cwd, .. } = link.list().await.ok()?.into_iter().find(is_meant)?;
        Some(format!(
            "`{name}` is a new name here. To go on with the one in {cwd}, give --session {}",
            quoted(&session_id)
        ))
    }

    /// `None` if it has just gone.
    async fn resume(
        &self,
        mut link: Link,
        session: Listing,
        screen: &mut Screen,
    ) -> anyhow::Result<Option<Opened>> {
        let name = self.name.unwrap_or_default();
        if let Some(other) = label(&self.options.agent).filter(|label| *label != session.agent) {
            bail!(Usage(format!(
                "session `{}` has the agent `{}`, not `{other}`. Leave the agent out, choose \
                 another name, or delete the session: turnwire rm {}",
                name,
                session.agent,
                quoted(name) + &self.options.host.suffix()
            )));
        }
        match link.resume(&session, &self.mcp_servers).await {
            Ok(settings) => {
                let snapshot = link.caught_up().await?;
                if !snapshot.requests.is_empty() && !snapshot.may_be_behind {
                    let name = quoted(name) + &self.options.host.suffix();
                    screen.warn(format_args!(
                        "an earlier turn waits for an answer: turnwire attach {name}"
                    ));
                }
                let takes = snapshot.prompt_capabilities.and_then(|it| it.decode().ok());
                let is_busy = snapshot.running.is_some() || !snapshot.queued.is_empty();
                Ok(Some(Opened {
                    link,
                    session,
                    takes: takes.unwrap_or_default(),
                    settings,
                    is_busy,
                }))
            }
            Err(error) if is_not_found(&error) => Ok(None),
            Err(error) => Err(error.context("could not open the session")),
        }
    }

    /// `None` if another command was quicker.
    async fn make(&self, cwd: String, screen: &mut Screen) -> anyhow::Result<Option<Opened>> {
        let why_needed = |error: anyhow::Error| match self.name {
            Some(name) if error.is::<Usage>() => {
                error.context(format!("{cwd} has no session `{name}` yet"))
            }
            _ => error,
        };
        let started = Link::start(&self.options.host, &self.options.agent).await;
        let (mut link, greeting) = started.map_err(why_needed)?;
        let greeting: InitializeResponse = greeting.decode().context("the ACP handshake failed")?;
        screen.set_logins(greeting.auth_methods);
        let (abilities, mut servers) = (greeting.agent_capabilities, self.mcp_servers.clone());
        for warning in mcp::fit(&mut servers, &abilities.mcp_capabilities) {
            screen.warn(warning);
        }
        let own = NewSession { name: self.name.map(String::from), ..NewSession::default() };
        let params = wire::with_own(&object! { "cwd": cwd, "mcpServers": servers }, &own);
        let settings = match link.call("session/new", params).await {
            Err(error) if has_cause(&error, "name_taken") => return Ok(None),
            Err(error) if has_cause(&error, "no_agent") => {
                let advice = "no agent was given, and the host has no default. Use --agent NAME, \
                              or set default_agent in the host's config.toml";
                return Err(why_needed(Usage(advice.into()).into()));
            }
            made => made.context("could not open a session")?,
        };
        let session_id = settings.field("sessionId")?;
        let session = Listing { session_id, cwd, ..Listing::default() };
        Ok(Some(Opened {
            link,
            session,
            takes: abilities.prompt_capabilities,
            settings,
            is_busy: false,
        }))
    }
}

/// The agent on the command line, as a host would list it.
fn label(choice: &AgentChoice) -> Option<String> {
    let words: Vec<_> = choice.command.iter().map(|word| word.to_string_lossy()).collect();
    choice.name.clone().or_else(|| (!words.is_empty()).then(|| words.join(" ")))
}

fn has_cause(error: &anyhow::Error, wanted: &str) -> bool {
    let cause = refusal(error).and_then(|answer| answer.data.as_ref()?.get_text("cause"));
    cause.as_deref() == Some(wanted)
}

/// An option that cannot be read spoils no other.
fn options_in(result: &Json) -> Vec<SessionConfigOption> {
    let options = result.get("configOptions").map(|it| it.elements()).unwrap_or_default();
    options.iter().filter_map(|option| option.decode().ok()).collect()
}

impl Adjustable for Opened {
    async fn change(&mut self, change: Change) -> anyhow::Result<Option<Vec<SessionConfigOption>>> {
        let session = self.session.session_id.clone();
        match change {
            Change::Mode(mode) => {
                let params = object! { "sessionId": session, "modeId": mode };
                self.link.call("session/set_mode", params).await.map(|_| None)
            }
            Change::Option(id, value) => {
                let params = Json::of(&SetSessionConfigOptionRequest::new(session, id, value));
                Ok(Some(options_in(&self.link.call("session/set_config_option", params).await?)))
            }
        }
    }
}
