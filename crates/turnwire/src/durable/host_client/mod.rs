//! A typed client for a host's durable sessions.

mod options;
mod queries;

use std::collections::VecDeque;

use turnwire_proto::object;

use super::{
    Call, Connector, Event, LinkWatcher, Resumer, SessionState, Snapshot,
    wire::{self, CancelParams, Listing, NewSession, Position, PromptParams, Speaker},
};
use crate::{Error, Json, RpcError};
pub use options::{Attach, HostOptions, SessionOptions, Start};
pub use queries::Page;

/// How many events may arrive while one call awaits its response.
const MAX_HELD_EVENTS: usize = 65_536;

/// Lists a host's sessions, attaches to them, prompts, answers and cancels, across any number of
/// broken links.
///
/// A session's records come from [`next`](Self::next), once and in order, and
/// [`state`](Self::state) is what they add up to. The calls that lead to records are not `async`.
/// Each gives a number, and its response is the [`Event::Response`] with that number, which
/// [`confirm`](Self::confirm) waits for. The other calls wait for their own responses.
///
/// ```no_run
/// use turnwire::{durable::*, remote::Ssh};
///
/// # async fn example(ssh: Ssh) -> Result<(), turnwire::Error> {
/// let mut host = HostClient::new(ssh);
/// let latest = host.list().await?.remove(0);
/// host.attach(&latest, &Attach::reading(Start::Offset(1)));
/// while let Event::Attached { .. } | Event::Record { .. } = host.next().await? {
///     let state = host.state(&latest.session_id).expect("it is attached");
///     println!("{} requests wait at record {}", state.requests().len(), state.last_offset());
/// }
/// # Ok(()) }
/// ```
///
/// `examples/host_client.rs` in the `turnwire-host` crate is a whole program.
pub struct HostClient {
    resumer: Resumer,
    greeting_request: u64,
    greeting: Option<Result<Json, RpcError>>,
    /// The events that came while a call awaited its response.
    held: VecDeque<Event>,
    is_offline: bool,
    on_link: LinkWatcher,
}

/// Connecting, and events.
impl HostClient {
    /// Connects when it is first used.
    pub fn new(connector: impl Connector) -> Self {
        Self::with_options(connector, HostOptions::default())
    }

    /// The same, with options.
    pub fn with_options(connector: impl Connector, options: HostOptions) -> Self {
        let mut resumer = Resumer::new(connector);
        if options.wants_stderr {
            resumer.rules_mut().ask_for_stderr();
        }
        let greeting_request =
            resumer.rules_mut().initialize(&options.initialize, options.starts_agent);
        Self {
            resumer,
            greeting_request,
            greeting: None,
            held: VecDeque::new(),
            is_offline: false,
            on_link: options.on_link,
        }
    }

    /// The host's answer to `initialize`. No other call needs to wait for it.
    pub async fn greeting(&mut self) -> Result<Json, Error> {
        loop {
            if let Some(greeting) = &self.greeting {
                return Ok(greeting.clone()?);
            }
            if let Some(event) = self.receive().await? {
                self.hold(event)?;
            }
        }
    }

    /// The next event. Dropping the future loses nothing.
    ///
    /// [`Event::Offline`] comes once for each outage. [`Event::Request`] never comes, since this
    /// client serves no files or extensions.
    ///
    /// # Errors
    ///
    /// For good, when the host was never reached or refuses this client.
    pub async fn next(&mut self) -> Result<Event, Error> {
        if let Some(event) = self.held.pop_front() {
            self.resumer.flush();
            return Ok(event);
        }
        loop {
            if let Some(event) = self.receive().await? {
                return Ok(event);
            }
        }
    }

    /// The next event if it has already arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<Event> {
        if let Some(event) = self.held.pop_front() {
            return Some(event);
        }
        // What follows a failed greeting is only its consequence, and `next` reports the cause.
        while !matches!(self.greeting, Some(Err(_))) {
            let event = self.resumer.try_next()?;
            if let Some(event) = self.filter(event) {
                return Some(event);
            }
        }
        None
    }

    /// What an attached session's records add up to, as of the latest that has been received.
    /// That is the one that `next` gave last, unless an `async` call has read ahead of it.
    #[inline]
    pub fn state(&self, session: &str) -> Option<&SessionState> {
        self.resumer.rules().state(session)
    }

    /// Waits for the response to a call, and keeps other events for [`next`](Self::next).
    ///
    /// # Errors
    ///
    /// Also if 65,536 events come first, as a long history can.
    pub async fn confirm(&mut self, call: u64) -> Result<Json, Error> {
        let is_it =
            |event: &Event| matches!(event, Event::Response { request, .. } if *request == call);
        let mut next = self.held.iter().position(is_it).and_then(|index| self.held.remove(index));
        loop {
            match next {
                Some(Event::Response { request, result }) if request == call => return Ok(result?),
                Some(event) => self.hold(event)?,
                None => {}
            }
            next = self.receive().await?;
        }
    }

    /// Passes over every event up to the end of the history of the session that is being attached.
    ///
    /// # Errors
    ///
    /// If any call fails or any session is detached meanwhile.
    pub async fn caught_up(&mut self) -> Result<Snapshot, Error> {
        loop {
            match self.next().await? {
                Event::CaughtUp(snapshot) => return Ok(snapshot),
                Event::Response { result: Err(error), .. } | Event::Detached { error, .. } => {
                    return Err(error.into());
                }
                event => _ = self.tell_watcher(&event),
            }
        }
    }

    /// Gives `None` for an event that was this client's own business.
    async fn receive(&mut self) -> Result<Option<Event>, Error> {
        if let Some(Err(refusal)) = &self.greeting {
            return Err(refusal.clone().into());
        }
        let event = self.resumer.next().await?;
        Ok(self.filter(event))
    }

    #[inline]
    fn filter(&mut self, event: Event) -> Option<Event> {
        match event {
            Event::Response { request, result } if request == self.greeting_request => {
                self.greeting = Some(result.map(|result| result.compact()));
                None
            }
            Event::Request { id, method, .. } => {
                self.resumer.rules_mut().respond(id, &Err(RpcError::method_not_found(&method)));
                None
            }
            Event::Offline(_) | Event::Online => {
                let was_offline = std::mem::replace(&mut self.is_offline, event != Event::Online);
                (was_offline != self.is_offline).then_some(event)
            }
            event => Some(event),
        }
    }

    fn hold(&mut self, event: Event) -> Result<(), Error> {
        if !self.tell_watcher(&event) {
            self.held.push_back(event);
        }
        if self.held.len() >= MAX_HELD_EVENTS {
            return Err(Error::Misuse(
                "65,536 events came before a response; take them with `next`",
            ));
        }
        Ok(())
    }

    /// Says whether the event was news of the link.
    fn tell_watcher(&mut self, event: &Event) -> bool {
        match event {
            Event::Offline(reason) => (self.on_link)(Some(reason)),
            Event::Online => (self.on_link)(None),
            _ => return false,
        }
        true
    }

    fn send(&mut self, call: Call, params: Json) -> u64 {
        self.resumer.rules_mut().request(call, params)
    }

    async fn call(&mut self, call: Call, params: Json) -> Result<Json, Error> {
        let request = self.send(call, params);
        self.confirm(request).await
    }
}

/// Working in a session.
impl HostClient {
    /// Makes a session with the host's agent, attaches to it, and gives its id.
    pub async fn new_session(&mut self, options: &SessionOptions) -> Result<String, Error> {
        let own = NewSession { name: options.name.clone(), ..NewSession::default() };
        let params = object! { "cwd": options.cwd, "mcpServers": options.mcp_servers };
        let params = options.attendance.add_to(&wire::with_own(&params, &own));
        Ok(self
            .call(Call::NewSession, Speaker::Command.add_to(&params))
            .await?
            .field("sessionId")?)
    }

    /// Attaches to a session. Its history comes first, then this call's response, then
    /// [`Event::CaughtUp`], and then its records as they happen.
    pub fn attach(&mut self, session: &Listing, options: &Attach) -> u64 {
        let params = object! {
            "sessionId": session.session_id,
            "cwd": session.cwd,
            "mcpServers": options.mcp_servers,
        };
        let (call, params) = match options.start {
            Start::End => (Call::ResumeSession, params),
            Start::Offset(from) => {
                let position = Position { from: Some(from), ..Position::default() };
                (Call::LoadSession, wire::with_own(&params, &position))
            }
        };
        let params = options.attendance.add_to(&params);
        self.send(call, if options.sets_up { Speaker::Command.add_to(&params) } else { params })
    }

    /// Queues a prompt in an attached session. The response only says that it is on disk. Its end is
    /// the record whose [`ending`](super::Entry::ending) has its key.
    pub fn prompt(&mut self, prompt: &PromptParams) -> u64 {
        self.send(Call::Prompt, Json::of(prompt))
    }

    /// Answers the open request with this offset, for example with
    /// [`Question::selecting`](super::Question::selecting). With `None`, this client declines and
    /// leaves it to others. The first answer from any client counts.
    pub fn answer(&mut self, session: &str, request: u64, result: Option<Json>) -> u64 {
        let params = object! { "sessionId": session, "request": request, "result": result };
        self.send(Call::Answer, params)
    }

    /// Cancels the prompts with these keys, whether they run or wait. One that has ended is passed
    /// over, so a late cancel never hits the next turn.
    pub fn cancel(&mut self, session: &str, keys: &[String]) -> u64 {
        let (session_id, keys) = (session.into(), keys.to_vec());
        self.send(Call::Cancel, Json::of(&CancelParams { session_id, keys, work_before: None }))
    }

    /// Cancels what the agent of an attached session does outside a turn. A turn that this client
    /// has not yet heard of is never touched.
    pub fn cancel_work(&mut self, session: &str) -> u64 {
        let work_before = self.state(session).map(SessionState::next_offset);
        let params = CancelParams { session_id: session.into(), keys: Vec::new(), work_before };
        self.send(Call::Cancel, Json::of(&params))
    }
}

impl std::fmt::Debug for HostClient {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("HostClient").finish_non_exhaustive()
    }
}
