//! The resumer's rules, with no I/O: what is in flight, and what to send again on a new link.

mod driver;
mod from_host;
mod tracked;

use std::collections::{BTreeMap, VecDeque};

use turnwire_proto::{Batch, CANCEL_REQUEST, Id, object};

use super::{
    Event,
    wire::{self, Hello},
};
use crate::{Json, RpcError};
pub use driver::{Connector, Resumer};
use tracked::{Attachment, Tracked};

const MAX_PENDING: usize = 4096;
const MAX_PENDING_BYTES: usize = 256 << 20;

/// Requests that do no harm if the first attempt did arrive.
const REPEATABLE: &[&str] = &[
    "initialize",
    "auth/status",
    "session/new",
    "session/load",
    "session/resume",
    "session/list",
    "session/close",
    "session/delete",
    "session/set_mode",
    "session/set_config_option",
    wire::PROMPT,
    wire::CANCEL,
    wire::ANSWER,
    wire::EXPIRE,
    wire::LIST,
    wire::FIND,
    wire::READ,
    wire::RENDER,
    wire::DIRECTORY,
];

#[derive(Default)]
pub(super) struct Resume {
    /// To the host.
    pub out: Batch,
    pub events: VecDeque<Event>,
    is_linked: bool,
    /// The parameters of `initialize`, once it has been answered.
    greeting: Option<Json>,
    authenticate: Option<Json>,
    last_id: u64,
    pending: BTreeMap<u64, Pending>,
    pending_bytes: usize,
    sessions: BTreeMap<String, Tracked>,
    /// The host's open requests on this link, under ids that outlast it.
    asked: BTreeMap<u64, Id>,
}

struct Pending {
    method: String,
    params: Json,
    session: Option<String>,
    origin: Origin,
    is_sent: bool,
    has_attached: bool,
    /// Whether its result must name a new session.
    opens_new: bool,
    tries: u8,
}

#[derive(Clone, Copy, PartialEq)]
enum Origin {
    Request,
    Notification,
    /// Our own, to attach a session again.
    Reattachment,
}

/// From the user.
impl Resume {
    pub fn request(&mut self, method: &str, params: Json) -> u64 {
        self.submit(method, params, Origin::Request)
    }

    pub fn notify(&mut self, method: &str, params: Json) {
        self.submit(method, params, Origin::Notification);
    }

    fn submit(&mut self, method: &str, params: Json, origin: Origin) -> u64 {
        let session = wire::session_of(&params);
        let is_overfull =
            self.pending.len() >= MAX_PENDING || self.pending_bytes >= MAX_PENDING_BYTES;
        let id = self.enqueue(method, params, session.clone(), origin);
        if is_overfull {
            self.finish(id, Err(RpcError::internal("Too many requests await the host")));
        } else if let Some(session) = session {
            match method {
                "session/close" | "session/delete" => self.forget(&session),
                "session/load" | wire::STOP | wire::EXPIRE | wire::READ => {}
                _ => self.revive(&session),
            }
        }
        self.send_due();
        id
    }

    pub fn respond(&mut self, id: u64, result: &Result<Json, RpcError>) {
        if let Some(id) = self.asked.remove(&id) {
            self.out.response(&id, result);
        }
    }

    pub fn withdraw(&mut self, id: u64) {
        match self.pending.get(&id) {
            Some(Pending { is_sent: true, .. }) => {
                self.out.notification(CANCEL_REQUEST, &object! { "requestId": id });
            }
            Some(_) => self.finish(id, Err(RpcError::cancelled())),
            None => {}
        }
    }

    pub fn has_pending(&self) -> bool {
        !self.pending.is_empty()
    }
}

/// The link.
impl Resume {
    pub fn link_up(&mut self) {
        self.is_linked = true;
        if let Some(greeting) = &self.greeting {
            let hello = wire::decode_own(greeting).unwrap_or_default();
            let hello = Hello { start: false, authenticate: self.authenticate.clone(), ..hello };
            self.out.request(&Id::from(0), "initialize", &wire::with_own(greeting, &hello));
        }
        self.send_due();
    }

    pub fn link_down(&mut self) {
        (self.is_linked, self.out) = (false, Batch::default());
        let withdrawn = std::mem::take(&mut self.asked).into_keys();
        self.events.extend(withdrawn.map(|id| Event::Withdrawn { id }));
        let sent: Vec<_> =
            self.pending.iter().filter(|(_, it)| it.is_sent).map(|(id, _)| *id).collect();
        for id in sent {
            self.send_again(id, "The link to the host broke");
        }
        let attached = self.sessions.values().filter(|it| it.attachment == Attachment::Attached);
        for session in attached.map(|it| it.id.clone()).collect::<Vec<_>>() {
            self.reattach(&session);
        }
    }

    fn send_again(&mut self, id: u64, why: &str) {
        let Some(pending) = self.pending.get_mut(&id) else { return };
        if !pending.has_attached && !REPEATABLE.contains(&pending.method.as_str()) {
            let unknown =
                format!("{why}, and it is unknown whether `{}` took effect", pending.method);
            return self.finish(id, Err(RpcError::internal(unknown)));
        }
        pending.is_sent = false;
        if pending.has_attached && pending.origin == Origin::Reattachment {
            self.remove(id);
        } else if pending.has_attached {
            // The session's own reattachment brings the rest of its history.
            pending.method = "session/resume".into();
        }
    }

    fn enqueue(
        &mut self,
        method: &str,
        params: Json,
        session: Option<String>,
        origin: Origin,
    ) -> u64 {
        self.last_id += 1;
        self.pending_bytes += params.as_str().len();
        let (opens_new, method) =
            (matches!(method, "session/new" | "session/fork"), method.to_owned());
        let pending = Pending {
            method,
            params,
            session,
            origin,
            is_sent: false,
            has_attached: false,
            opens_new,
            tries: 0,
        };
        self.pending.insert(self.last_id, pending);
        self.last_id
    }

    fn send_due(&mut self) {
        let mut notified = Vec::new();
        for (id, pending) in self.pending.iter_mut().filter(|(_, it)| self.is_linked && !it.is_sent)
        {
            let session = pending.session.as_ref().and_then(|session| self.sessions.get(session));
            let must_wait = session.is_some_and(|it| it.attachment == Attachment::Attaching);
            match pending.origin {
                Origin::Request | Origin::Notification if must_wait => continue,
                Origin::Notification => {
                    self.out.notification(&pending.method, &pending.params);
                    notified.push(*id);
                }
                _ => self.out.request(&Id::from(*id), &pending.method, &pending.params),
            }
            pending.is_sent = true;
        }
        notified.into_iter().for_each(|id| _ = self.remove(id));
    }

    fn remove(&mut self, id: u64) -> Option<Pending> {
        self.pending.remove(&id).inspect(|it| self.pending_bytes -= it.params.as_str().len())
    }

    fn finish(&mut self, request: u64, result: Result<Json, RpcError>) {
        if self.remove(request).is_some_and(|pending| pending.origin == Origin::Request) {
            self.events.push_back(Event::Response { request, result });
        }
    }
}

/// Sessions.
impl Resume {
    fn reattach(&mut self, session: &str) {
        let Some(tracked) = self.sessions.get_mut(session) else { return };
        let (method, params) =
            match std::mem::replace(&mut tracked.attachment, Attachment::Attaching) {
                Attachment::Attaching => return,
                Attachment::Vanished => ("session/new", tracked.recreation()),
                _ => ("session/load", tracked.reattachment()),
            };
        self.enqueue(method, params, Some(session.into()), Origin::Reattachment);
    }

    fn revive(&mut self, session: &str) {
        if self.sessions.get(session).is_some_and(|it| it.attachment != Attachment::Attached) {
            self.reattach(session);
        }
    }

    /// A request that waits for the session is then sent as it is, and fails or not at the host.
    fn forget(&mut self, session: &str) {
        self.sessions.remove(session);
        for id in self.pending_of(session, |pending| pending.origin == Origin::Reattachment) {
            self.remove(id);
        }
    }

    fn pending_of(&self, session: &str, select: impl Fn(&Pending) -> bool) -> Vec<u64> {
        let selected = |it: &Pending| it.session.as_deref() == Some(session) && select(it);
        self.pending.iter().filter(|(_, it)| selected(it)).map(|(id, _)| *id).collect()
    }

    fn fail_session(&mut self, session: &str, error: RpcError) {
        let Some(tracked) = self.sessions.get_mut(session) else { return };
        tracked.attachment = Attachment::Failed;
        self.events
            .push_back(Event::Detached { session: tracked.id.clone(), error: error.clone() });
        for id in self.pending_of(session, |pending| !pending.is_sent) {
            self.finish(id, Err(error.clone()));
        }
    }

    fn reattachment_failed(&mut self, pending: &Pending, error: RpcError) {
        let session = pending.session.as_deref().unwrap_or_default();
        let Some(tracked) = self.sessions.get_mut(session) else { return };
        let is_new = pending.method == "session/new";
        if error.code == RpcError::NOT_FOUND && !tracked.had_prompt && !is_new {
            tracked.attachment = Attachment::Vanished;
            if !self.pending_of(session, |_| true).is_empty() {
                self.reattach(session);
            }
        } else {
            self.fail_session(session, error);
        }
    }
}
