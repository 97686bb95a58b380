//! A command's connection to its host.

use std::path::Path;

use anyhow::{Context, anyhow};
use turnwire::{
    CloseReason, Json, RpcError,
    durable::{
        Event, Resumer, Snapshot,
        wire::{self, Attendance, FindParams, Listing, Position},
    },
    proto::object,
    schema::McpServer,
};

use crate::{args::AgentChoice, exit::Usage, host, remote::HostChoice, render};

pub struct Link {
    resumer: Resumer,
    host: HostChoice,
    is_offline: bool,
}

impl Link {
    /// One that starts no agent. It does not wait for the host's greeting, which saves a round trip.
    pub fn open(host: &HostChoice) -> anyhow::Result<Self> {
        Ok(Self::greet(host, None)?.0)
    }

    /// One that starts an agent for new sessions. It gives the agent's `initialize` result too.
    pub async fn start(host: &HostChoice, agent: &AgentChoice) -> anyhow::Result<(Self, Json)> {
        let (mut link, request) = Self::greet(host, Some(agent))?;
        let greeting = link.response(request).await.context("could not start the agent")?;
        Ok((link, greeting))
    }

    fn greet(host: &HostChoice, agent: Option<&AgentChoice>) -> anyhow::Result<(Self, u64)> {
        let about = object! { "name": "turnwire", "version": env!("CARGO_PKG_VERSION") };
        let params = object! { "clientCapabilities": render::capabilities(), "clientInfo": about };
        let mut resumer = host::connect(host, agent)?;
        let request = resumer.rules_mut().initialize(&params, agent.is_some());
        Ok((Self { resumer, host: host.clone(), is_offline: false }, request))
    }

    /// Its response comes among the events.
    pub fn send(&mut self, method: &str, params: Json) -> u64 {
        self.resumer.rules_mut().request(turnwire::durable::Call::parse(method), params)
    }

    /// Passes over the events that come before the response.
    pub async fn call(&mut self, method: &str, params: Json) -> anyhow::Result<Json> {
        let request = self.send(method, params);
        self.response(request).await
    }

    async fn response(&mut self, awaited: u64) -> anyhow::Result<Json> {
        loop {
            // An earlier request that fails, such as the greeting, is the cause of what follows.
            if let Event::Response { request, result } = self.next_aloud().await? {
                let result = result.map_err(turnwire::Error::Rpc)?;
                if request == awaited {
                    return Ok(result);
                }
            }
        }
    }

    /// The next event, for a caller that has no screen to show [`news`](Self::news) on.
    pub async fn next_aloud(&mut self) -> anyhow::Result<Event> {
        let event = self.next().await?;
        self.news(&event).into_iter().for_each(render::tell);
        Ok(event)
    }

    #[inline]
    pub fn try_next(&mut self) -> Option<anyhow::Result<Event>> {
        self.resumer.try_next().map(|event| self.check(event))
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> anyhow::Result<Event> {
        let event = self.resumer.next().await.map_err(|reason| match reason {
            CloseReason::Refused(why) => anyhow!(why),
            reason => anyhow!(reason).context("could not reach the host"),
        })?;
        self.check(event)
    }

    #[inline]
    fn check(&mut self, event: Event) -> anyhow::Result<Event> {
        match &event {
            Event::Detached { error, .. } => return Err(anyhow!("{}", error.message)),
            Event::Request { id, method, .. } => {
                self.resumer.rules_mut().respond(*id, &Err(RpcError::method_not_found(method)));
            }
            _ => {}
        }
        Ok(event)
    }

    /// What to tell the user about the link: once when it breaks, and once when it is back.
    pub fn news(&mut self, event: &Event) -> Option<String> {
        let (is_offline, news) = match event {
            Event::Offline(why) => (true, format!("lost the host ({why}); trying again")),
            Event::Online => (false, "the host is back".into()),
            _ => return None,
        };
        (std::mem::replace(&mut self.is_offline, is_offline) != is_offline).then_some(news)
    }

    /// A session's directory, as its host spells it.
    pub async fn directory(&mut self, path: &Path) -> anyhow::Result<String> {
        if self.host.url().is_none() {
            return Ok(host::directory(path)?);
        }
        match self.call(wire::DIRECTORY, object! { "path": path.to_string_lossy() }).await {
            Ok(found) => Ok(found.field("path")?),
            Err(error) if is_not_found(&error) => {
                Err(Usage(format!("--cwd: {}", hosts_words(error))).into())
            }
            // A token for one session may not ask, and finds that session by its name alone.
            Err(error)
                if refusal(&error).is_some_and(|it| it.code == RpcError::METHOD_NOT_FOUND) =>
            {
                Ok(String::new())
            }
            Err(error) => Err(error),
        }
    }

    pub async fn list(&mut self) -> anyhow::Result<Vec<Listing>> {
        Ok(self.call(wire::LIST, object! {}).await?.field("sessions")?)
    }

    pub async fn find(&mut self, wanted: FindParams) -> anyhow::Result<Option<Listing>> {
        let found = self.call(wire::FIND, Json::of(&wanted)).await.map_err(hosts_words)?;
        Ok(found.given("session").map(|session| session.decode()).transpose()?)
    }

    /// The session that the user means by a name, an id or an id's prefix.
    pub async fn resolve(&mut self, session: &str) -> anyhow::Result<Listing> {
        // Without a directory, a unique name still does.
        let cwd = host::directory(Path::new("."))
            .ok()
            .filter(|_| self.host.url().is_none())
            .unwrap_or_default();
        let host = self.host.suffix();
        let found = self.find(FindParams { session: session.into(), cwd, name_only: false });
        found
            .await?
            .with_context(|| format!("no session matches `{session}`; see `turnwire ls{host}`"))
    }

    /// Attaches at an offset. The history comes as events, up to [`Event::CaughtUp`].
    pub fn load(
        &mut self,
        session: &Listing,
        from: u64,
        mcp_servers: &[McpServer],
        attendance: &Attendance,
    ) {
        let position = Position { from: Some(from), ..Position::default() };
        let params = wire::with_own(&opening(session, mcp_servers), &position);
        self.send("session/load", attendance.add_to(&params));
    }

    /// Attaches at the end.
    pub async fn resume(
        &mut self,
        session: &Listing,
        mcp_servers: &[McpServer],
        attendance: &Attendance,
    ) -> anyhow::Result<()> {
        self.call("session/resume", attendance.add_to(&opening(session, mcp_servers)))
            .await
            .map(drop)
    }

    /// Attaches at the end, and gives the session's state there.
    pub async fn snapshot(&mut self, session: &Listing) -> anyhow::Result<Snapshot> {
        self.resume(session, &[], &Attendance::READER)
            .await
            .context("could not open the session")?;
        self.caught_up().await
    }

    /// The state that follows the response that attached.
    pub async fn caught_up(&mut self) -> anyhow::Result<Snapshot> {
        loop {
            if let Event::CaughtUp(snapshot) = self.next_aloud().await? {
                return Ok(snapshot);
            }
        }
    }

    pub async fn stop(&mut self, session: &str, force: bool) -> anyhow::Result<()> {
        self.call(wire::STOP, object! { "sessionId": session, "force": force }).await.map(drop)
    }
}

fn opening(session: &Listing, mcp_servers: &[McpServer]) -> Json {
    object! { "sessionId": session.session_id, "cwd": session.cwd, "mcpServers": mcp_servers }
}

pub const MAY_BE_BEHIND: &str =
    "this session's node is unreachable; this is the cluster's copy, and may be behind";

/// The parameters of [`wire::CANCEL`].
pub fn cancellation(session: &str, keys: &[String]) -> Json {
    object! { "sessionId": session, "keys": keys }
}

/// The host's answer, if that is what an error is.
pub fn refusal(error: &anyhow::Error) -> Option<&RpcError> {
    match error.downcast_ref()? {
        turnwire::Error::Rpc(answer) => Some(answer),
        _ => None,
    }
}

pub fn is_not_found(error: &anyhow::Error) -> bool {
    refusal(error).is_some_and(|answer| answer.code == RpcError::NOT_FOUND)
}

/// Keeps the host's refusal from being shown as the agent's failure.
fn hosts_words(error: anyhow::Error) -> anyhow::Error {
    refusal(&error).map(|answer| anyhow!("{}", answer.message)).unwrap_or(error)
}
