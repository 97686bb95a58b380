//! From a name to a session that is ready for its prompt.

use anyhow::{Context, bail};
use turnwire::{
    durable::wire::{self, Attendance, FindParams, Listing, NewSession},
    proto::object,
    schema::{InitializeResponse, McpServer, PromptCapabilities},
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
    pub attendance: Attendance,
}

pub struct Opened {
    pub link: Link,
    pub session: Listing,
    pub takes: PromptCapabilities,
    takes_settings: bool,
}

impl Opened {
    /// Fails if the session's keeper would pass over `--mode` and `--set` without a word.
    pub fn check_takes_settings(&self) -> anyhow::Result<()> {
        anyhow::ensure!(
            self.takes_settings,
            "this session is kept by an earlier turnwire, which cannot tie --mode and --set to a \
             prompt. Upgrade its host, and end its keeper with `turnwire stop`"
        );
        Ok(())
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
        match link.resume(&session, &self.mcp_servers, &self.attendance).await {
            Ok(()) => {
                let snapshot = link.caught_up().await?;
                if !snapshot.requests.is_empty() && !snapshot.may_be_behind {
                    let name = quoted(name) + &self.options.host.suffix();
                    screen.warn(format_args!(
                        "an earlier turn waits for an answer: turnwire attach {name}"
                    ));
                }
                let takes = snapshot.prompt_capabilities.and_then(|it| it.decode().ok());

                Ok(Some(Opened {
                    link,
                    session,
                    takes: takes.unwrap_or_default(),
                    takes_settings: snapshot.takes_settings,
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
        let made = match link.call("session/new", self.attendance.add_to(&params)).await {
            Err(error) if has_cause(&error, "name_taken") => return Ok(None),
            Err(error) if has_cause(&error, "no_agent") => {
                let advice = "no agent was given, and the host has no default. Use --agent NAME, \
                              or set default_agent in the host's config.toml";
                return Err(why_needed(Usage(advice.into()).into()));
            }
            made => made.context("could not open a session")?,
        };
        let session_id = made.field("sessionId")?;
        let takes_settings = link.caught_up().await?.takes_settings;
        let session = Listing { session_id, cwd, ..Listing::default() };
        Ok(Some(Opened { link, session, takes: abilities.prompt_capabilities, takes_settings }))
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
