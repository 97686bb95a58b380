//! From a name to a session that is ready for its prompt.

use anyhow::{Context, bail};
use turnwire::{
    RpcError,
    durable::{
        Attach, HostClient, SessionOptions, Start,
        wire::{Attendance, FindParams, Listing},
    },
    proto::Cause,
    schema::{InitializeResponse, McpServer, PromptCapabilities},
};

use crate::{
    commands::run::{
        options::Options,
        remarks::{Remark, Remarks},
    },
    config::{AgentChoice, mcp},
    exit::Usage,
    render::quoted,
    sessions::{self, AgentUse, explain},
};

/// Each further attempt means that another command made or removed the session just then.
const MAX_ATTEMPTS: usize = 5;
/// A shorter name may begin an id by chance.
const MIN_ID_START: usize = 6;

/// Which session is wanted, and what it takes to make it.
pub struct Wanted<'a> {
    pub options: &'a Options,
    pub mcp_servers: Vec<McpServer>,
    pub attendance: Attendance,
    pub remarks: Remarks,
}

pub struct Opened {
    pub host: HostClient,
    pub session: Listing,
    pub takes: PromptCapabilities,
    /// Whether its keeper applies `--mode` and `--set`.
    pub takes_settings: bool,
}

impl Wanted<'_> {
    /// Finds the session with the name, or else makes one.
    pub async fn open(&self) -> anyhow::Result<Opened> {
        for _ in 0..MAX_ATTEMPTS {
            if let Some(opened) = self.try_open().await? {
                return Ok(opened);
            }
        }
        bail!("other commands keep making and removing that session; try again")
    }

    async fn try_open(&self) -> anyhow::Result<Option<Opened>> {
        let choice = &self.options.host;
        let mut host = self.connect(AgentUse::None)?;
        let cwd = sessions::directory(&mut host, choice, self.options.directory()).await?;
        let Some(name) = &self.options.session else { return self.make(cwd).await };
        let wanted =
            FindParams { session: name.clone(), name_only: !cwd.is_empty(), cwd: cwd.clone() };
        if let Some(mut session) = sessions::find(&mut host, &wanted).await? {
            if self.options.cwd.is_some() && !cwd.is_empty() {
                session.cwd = cwd;
            }
            return self.resume(host, session, name).await;
        }
        let warning = namesake_warning(&mut host, name).await;
        let made = self.make(cwd).await;
        if let Some(warning) = warning
            && !matches!(made, Ok(None))
        {
            self.remarks.warn(warning).await;
        }
        made
    }

    fn connect(&self, agent_use: AgentUse) -> anyhow::Result<HostClient> {
        let remarks = self.remarks.clone();
        let warn = move |news| remarks.offer(Remark::Warning(news));
        sessions::connect_with(&self.options.host, agent_use, self.options.verbose, warn)
    }

    /// Gives `None` if the session has just gone.
    async fn resume(
        &self,
        mut host: HostClient,
        session: Listing,
        name: &str,
    ) -> anyhow::Result<Option<Opened>> {
        let address = self.options.host.address(name);
        if session.agent.is_empty() {
            host = self
                .connect(AgentUse::Offer(&self.options.agent))
                .with_context(|| format!("session `{name}` was imported, and has no agent yet"))?;
        } else if let Some(other) =
            label(&self.options.agent).filter(|label| *label != session.agent)
        {
            bail!(Usage(format!(
                "session `{name}` has the agent `{}`, not `{other}`. Leave the agent out, choose \
                 another name, or delete the session: turnwire rm {address}",
                session.agent,
            )));
        }
        // This machine's servers say nothing of those that the session has on another.
        let mcp_servers = self.options.host.url().is_none().then(|| self.mcp_servers.clone());
        let attendance = self.attendance.clone();
        host.attach(
            &session,
            &Attach { start: Start::End, mcp_servers, sets_up: true, attendance },
        );
        let snapshot = match host.caught_up().await {
            Err(turnwire::Error::Rpc(error)) if error.code == RpcError::NOT_FOUND => {
                return Ok(None);
            }
            attached => attached.map_err(explain).context("could not open the session")?,
        };
        if !snapshot.requests.is_empty() && !snapshot.may_be_behind {
            let warning =
                format!("an earlier request waits for an answer: turnwire attach {address}");
            self.remarks.warn(warning).await;
        }
        let takes =
            snapshot.prompt_capabilities.and_then(|it| it.decode().ok()).unwrap_or_default();
        Ok(Some(Opened { host, session, takes, takes_settings: snapshot.takes_settings }))
    }

    /// Gives `None` if another command was quicker.
    async fn make(&self, cwd: String) -> anyhow::Result<Option<Opened>> {
        let Options { session: name, agent, .. } = self.options;
        let why_needed = |error: anyhow::Error| match name {
            Some(name) if error.is::<Usage>() => {
                error.context(format!("{cwd} has no session `{name}` yet"))
            }
            _ => error,
        };
        let mut host = self.connect(AgentUse::Start(agent)).map_err(why_needed)?;
        let greeting =
            host.greeting().await.map_err(explain).context("could not start the agent")?;
        let greeting: InitializeResponse = greeting.decode().context("the ACP handshake failed")?;
        self.remarks.send(Remark::Logins(greeting.auth_methods)).await;
        let (abilities, mut mcp_servers) = (greeting.agent_capabilities, self.mcp_servers.clone());
        for warning in mcp::fit(&mut mcp_servers, &abilities.mcp_capabilities) {
            self.remarks.warn(warning).await;
        }
        let attendance = self.attendance.clone();
        let wanted =
            SessionOptions { cwd: cwd.clone(), name: name.clone(), mcp_servers, attendance };
        let session_id = match host.new_session(&wanted).await {
            Ok(id) => id,
            Err(turnwire::Error::Rpc(error)) if error.cause() == Some(Cause::NameTaken) => {
                return Ok(None);
            }
            Err(turnwire::Error::Rpc(error)) if error.cause() == Some(Cause::NoAgent) => {
                let advice = "no agent was given, and the host has no default. Use --agent NAME, \
                              or set default_agent in the host's config.toml";
                return Err(why_needed(Usage(advice.into()).into()));
            }
            Err(error) => return Err(explain(error).context("could not open a session")),
        };
        let takes_settings = host.caught_up().await.map_err(explain)?.takes_settings;
        let session = Listing { session_id, cwd, ..Listing::default() };
        Ok(Some(Opened { host, session, takes: abilities.prompt_capabilities, takes_settings }))
    }
}

/// A warning, if the user may take a new session for one that exists.
async fn namesake_warning(host: &mut HostClient, name: &str) -> Option<String> {
    let is_meant = |session: &Listing| {
        session.name.as_deref() == Some(name)
            || (name.len() >= MIN_ID_START && session.session_id.starts_with(name))
    };
    let Listing { session_id, cwd, .. } = host.list().await.ok()?.into_iter().find(is_meant)?;
    Some(format!(
        "`{name}` is a new name here. To go on with the one in {cwd}, give --session {}, and --cwd if it has moved",
        quoted(&session_id)
    ))
}

/// The agent on the command line, as a host would list it.
fn label(choice: &AgentChoice) -> Option<String> {
    let words: Vec<_> = choice.command.iter().map(|word| word.to_string_lossy()).collect();
    choice.name.clone().or_else(|| (!words.is_empty()).then(|| words.join(" ")))
}
