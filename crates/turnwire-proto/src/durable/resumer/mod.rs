//! The resumer's rules: what is in flight, and what to send again on a new link.

mod from_host;
mod tracked;

use std::collections::{BTreeMap, VecDeque};

use super::{
    Call, Event, SessionState,
    wire::{self, Hello},
};
use crate::{Batch, Cause, Id, Json, RpcError, object};
use tracked::{Attachment, TrackedSession};

const MAX_PENDING: usize = 4096;
const MAX_PENDING_BYTES: usize = 256 << 20;

/// A client's side of a connection to a host, across any number of links.
///
/// Tell it when a link comes and goes, give it the host's messages with
/// [`handle_message`](Self::handle_message), send what is in [`to_host`](Self::to_host), and take
/// its [events](Self::poll_event). On a new link it attaches each session where that stopped, and
/// repeats the requests that are safe to repeat. Any other whose fate is unknown fails, and says so.
#[derive(Default)]
pub struct Resumption {
    is_local: bool,
    starts_agent: bool,
    wants_stderr: bool,
    is_linked: bool,
    out: Batch,
    events: VecDeque<Event>,
    /// The parameters of `initialize`, once it has been answered.
    greeting: Option<Json>,
    /// The parameters of the last successful login.
    login: Option<Json>,
    last_id: u64,
    pending: BTreeMap<u64, PendingCall>,
    pending_bytes: usize,
    sessions: BTreeMap<String, TrackedSession>,
    /// The host's open requests on this link, under numbers that outlast it.
    asked: BTreeMap<u64, Id>,
}

struct PendingCall {
    call: Call,
    params: Json,
    session: Option<String>,
    origin: Origin,
    is_sent: bool,
    has_attached: bool,
    /// Whether its result must name a new session, even if it has been sent again as another call.
    makes_session: bool,
    tries: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Request,
    Notification,
    /// We made the call ourselves, to attach a session again.
    Reattachment,
}

/// What the client does.
impl Resumption {
    /// Makes one with no link yet. A local host's agents may use the client's files, and its links
    /// need no heartbeat.
    pub fn new(is_local: bool) -> Self {
        Self { is_local, ..Self::default() }
    }

    /// Has [`initialize`](Self::initialize) ask for the agents' standard error, which then comes as
    /// [`wire::STDERR`] notifications.
    pub fn ask_for_stderr(&mut self) {
        self.wants_stderr = true;
    }

    /// Sends `initialize` with these parameters, opted in to the extension. With `start` the host
    /// starts an agent, and answers with its capabilities.
    pub fn initialize(&mut self, params: &Json, start: bool) -> u64 {
        self.starts_agent = start;
        let mut params = params.with("protocolVersion", &1);
        if !self.is_local
            && let Some(capabilities) = params.get("clientCapabilities")
        {
            params = params.with("clientCapabilities", &wire::for_another_machine(&capabilities));
        }
        let (heartbeat, stderr) = (!self.is_local, self.wants_stderr);
        let hello = Hello { version: wire::VERSION, start, heartbeat, stderr, authenticate: None };
        self.request(Call::Initialize, wire::with_own(&params, &hello))
    }

    /// Whether [`initialize`](Self::initialize) has asked for an agent.
    pub fn starts_agent(&self) -> bool {
        self.starts_agent
    }

    /// Sends a request, now or when the link is back. Its [`Event::Response`] has this number.
    pub fn request(&mut self, call: Call, params: Json) -> u64 {
        self.submit(call, params, Origin::Request)
    }

    /// Sends a notification, at most once.
    pub fn notify(&mut self, call: Call, params: Json) {
        self.submit(call, params, Origin::Notification);
    }

    fn submit(&mut self, call: Call, params: Json, origin: Origin) -> u64 {
        let session = wire::session_of(&params);
        let is_overfull =
            self.pending.len() >= MAX_PENDING || self.pending_bytes >= MAX_PENDING_BYTES;
        let id = self.enqueue(call.clone(), params, session.clone(), origin);
        if is_overfull {
            self.finish(id, Err(RpcError::internal("Too many requests await the host")));
        } else if let Some(session) = session {
            match call {
                Call::CloseSession | Call::DeleteSession => self.forget(&session),
                Call::LoadSession | Call::Stop | Call::Expire | Call::Read | Call::KeeperLog => {}
                _ => self.reattach_if_detached(&session),
            }
        }
        self.send_due();
        id
    }

    /// Answers an [`Event::Request`].
    pub fn respond(&mut self, id: u64, result: &Result<Json, RpcError>) {
        if let Some(id) = self.asked.remove(&id) {
            self.out.response(&id, result);
        }
    }

    /// Withdraws one of our requests. It still gets a response.
    pub fn withdraw(&mut self, id: u64) {
        match self.pending.get(&id) {
            Some(PendingCall { is_sent: true, .. }) => {
                self.out.notification(Call::Withdraw.method(), &object! { "requestId": id });
            }
            Some(_) => self.finish(id, Err(RpcError::cancelled())),
            None => {}
        }
    }

    /// Whether any of our calls has yet to be sent or answered.
    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }

    /// The next event. Take them all before handling the next message, and each session's
    /// [`state`](Self::state) is that of the record just taken.
    #[inline]
    pub fn poll_event(&mut self) -> Option<Event> {
        self.events.pop_front()
    }

    /// The state of a session that has been attached.
    #[inline]
    pub fn state(&self, session: &str) -> Option<&SessionState> {
        Some(&self.sessions.get(session)?.state)
    }

    /// The attached session that has this subagent's session as a child.
    pub fn root_of(&self, child: &str) -> Option<&str> {
        let root = self.sessions.values().find(|it| it.state.children().contains(child))?;
        Some(&root.id)
    }
}

/// What the link does.
impl Resumption {
    /// The frames to send on the present link.
    pub fn to_host(&mut self) -> &mut Batch {
        &mut self.out
    }

    /// A link has opened.
    pub fn handle_link_up(&mut self) {
        self.is_linked = true;
        if let Some(greeting) = &self.greeting {
            let hello = wire::decode_own(greeting).unwrap_or_default();
            let hello = Hello { start: false, authenticate: self.login.clone(), ..hello };
            let params = wire::with_own(greeting, &hello);
            self.out.request(&Id::from(0), Call::Initialize.method(), &params);
        }
        self.send_due();
    }

    /// The host has been heard again, after a link had broken.
    pub fn handle_host_back(&mut self) {
        self.events.push_back(Event::Online);
    }

    /// The link has broken, or could not be made.
    pub fn handle_link_down(&mut self, reason: String) {
        (self.is_linked, self.out) = (false, Batch::default());
        for id in std::mem::take(&mut self.asked).into_keys() {
            self.events.push_back(Event::Withdrawn { id });
        }
        for id in self.pending_where(|pending| pending.is_sent) {
            self.send_again(id, "The link to the host broke");
        }
        let attached = self.sessions.values().filter(|it| it.attachment == Attachment::Attached);
        for session in attached.map(|it| it.id.clone()).collect::<Vec<_>>() {
            self.reattach(&session);
        }
        self.events.push_back(Event::Offline(reason));
    }

    fn send_again(&mut self, id: u64, why: &str) {
        let Some(pending) = self.pending.get_mut(&id) else { return };
        if !pending.has_attached && !pending.call.is_repeatable() {
            let method = pending.call.method();
            let unknown = format!("{why}, and it is unknown whether `{method}` took effect");
            return self.finish(id, Err(RpcError::internal(unknown)));
        }
        pending.is_sent = false;
        if pending.has_attached && pending.origin == Origin::Reattachment {
            self.remove(id);
        } else if pending.has_attached {
            // The session's own reattachment brings the rest of its history.
            pending.call = Call::ResumeSession;
        }
    }

    fn enqueue(
        &mut self,
        call: Call,
        params: Json,
        session: Option<String>,
        origin: Origin,
    ) -> u64 {
        self.last_id += 1;
        self.pending_bytes += params.as_str().len();
        let pending = PendingCall {
            makes_session: call.makes_session(),
            call,
            params,
            session,
            origin,
            is_sent: false,
            has_attached: false,
            tries: 0,
        };
        self.pending.insert(self.last_id, pending);
        self.last_id
    }

    fn send_due(&mut self) {
        if !self.is_linked {
            return;
        }
        let mut notified = Vec::new();
        for (id, pending) in self.pending.iter_mut().filter(|(_, it)| !it.is_sent) {
            let session = pending.session.as_ref().and_then(|session| self.sessions.get(session));
            let must_wait = session.is_some_and(|it| it.attachment == Attachment::Attaching);
            match pending.origin {
                Origin::Request | Origin::Notification if must_wait => continue,
                Origin::Notification => {
                    self.out.notification(pending.call.method(), &pending.params);
                    notified.push(*id);
                }
                _ => self.out.request(&Id::from(*id), pending.call.method(), &pending.params),
            }
            pending.is_sent = true;
        }
        for id in notified {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: u64) -> Option<PendingCall> {
        let pending = self.pending.remove(&id)?;
        self.pending_bytes -= pending.params.as_str().len();
        Some(pending)
    }

    fn finish(&mut self, request: u64, result: Result<Json, RpcError>) {
        if self.remove(request).is_some_and(|pending| pending.origin == Origin::Request) {
            self.events.push_back(Event::Response { request, result });
        }
    }

    fn pending_where(&self, select: impl Fn(&PendingCall) -> bool) -> Vec<u64> {
        self.pending.iter().filter(|(_, pending)| select(pending)).map(|(id, _)| *id).collect()
    }
}

/// Keeping sessions attached.
impl Resumption {
    fn reattach(&mut self, session: &str) {
        let Some(tracked) = self.sessions.get_mut(session) else { return };
        let (call, params) = match tracked.attachment {
            Attachment::Attaching => return,
            Attachment::Vanished => (Call::NewSession, tracked.recreation()),
            Attachment::Attached | Attachment::Failed => {
                (Call::LoadSession, tracked.reattachment())
            }
        };
        tracked.attachment = Attachment::Attaching;
        self.enqueue(call, params, Some(session.into()), Origin::Reattachment);
    }

    fn reattach_if_detached(&mut self, session: &str) {
        if self.sessions.get(session).is_some_and(|it| it.attachment != Attachment::Attached) {
            self.reattach(session);
        }
    }

    /// A request that waits for the session is then sent as it is, and fails or not at the host.
    fn forget(&mut self, session: &str) {
        self.sessions.remove(session);
        for id in self.pending_where(|it| it.is_for(session) && it.origin == Origin::Reattachment) {
            self.remove(id);
        }
    }

    fn fail_session(&mut self, session: &str, error: RpcError) {
        let Some(tracked) = self.sessions.get_mut(session) else { return };
        tracked.attachment = Attachment::Failed;
        let detached = Event::Detached { session: tracked.id.clone(), error: error.clone() };
        self.events.push_back(detached);
        for id in self.pending_where(|it| it.is_for(session) && !it.is_sent) {
            self.finish(id, Err(error.clone()));
        }
    }

    fn handle_failed_reattachment(&mut self, pending: &PendingCall, error: RpcError) {
        let session = pending.session.as_deref().unwrap_or_default();
        let Some(tracked) = self.sessions.get_mut(session) else { return };
        let is_taken = matches!(error.cause(), Some(Cause::IdTaken | Cause::NameTaken));
        if is_taken && !tracked.is_successor_sought {
            tracked.seek_successor();
            return self.reattach(session);
        }
        let went_with_its_keeper = error.code == RpcError::NOT_FOUND
            && tracked.is_blank()
            && pending.call != Call::NewSession;
        if !went_with_its_keeper {
            return self.fail_session(session, error);
        }
        tracked.attachment = Attachment::Vanished;
        if self.pending.values().any(|it| it.is_for(session)) {
            self.reattach(session);
        }
    }
}

impl PendingCall {
    fn is_for(&self, session: &str) -> bool {
        self.session.as_deref() == Some(session)
    }
}

impl std::fmt::Debug for Resumption {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Resumption").finish_non_exhaustive()
    }
}
