//! What keepers send, and links that come and go.

use turnwire::{
    Json, RpcError,
    durable::{
        Call,
        wire::{self, Speaker},
    },
    proto::{Decision, Frame, Id, Message, internal::Subject, object},
};

use super::{ClientRequest, Effect, Gateway, KeeperLink, LinkId, Operation, greeting};

/// Links.
impl Gateway {
    /// A link is up, or could not be made. "Not found" means that no journal has its session.
    pub fn handle_linked(&mut self, id: LinkId, result: Result<(), RpcError>) {
        let Err(error) = result else {
            if let Some(link) = self.links.get_mut(&id) {
                link.is_up = true;
            }
            return;
        };
        for request in self.unlink(id).pending {
            // The agent may have it from before there was a journal. A resumer's offset is ours.
            let may_be_agents = error.code == RpcError::NOT_FOUND
                && !request.call.is_own()
                && (wire::own(&request.params).is_none()
                    || Speaker::of(&request.params) == Some(Speaker::Editor));
            if may_be_agents && let Ok(home) = self.home() {
                self.send(home, request);
            } else {
                self.finish(request, Err(error.clone()));
            }
        }
    }

    /// A keeper's link has closed. The client attaches again, and so finds the next keeper.
    pub fn handle_unlinked(&mut self, id: LinkId) {
        let link = self.unlink(id);
        for session in &link.attached {
            self.out.notification(wire::DETACHED, &object! { "sessionId": session });
        }
        self.withdraw_asked(|link, _| link == id);
        for request in link.pending {
            self.finish(request, Err(RpcError::new(wire::TRY_AGAIN, "The session's keeper ended")));
        }
    }

    fn unlink(&mut self, id: LinkId) -> KeeperLink {
        self.home.take_if(|home| *home == id);
        self.routes.retain(|_, link| *link != id);
        self.effects.push_back(Effect::Unlink(id));
        self.links.remove(&id).unwrap_or_default()
    }

    /// Drops the routes that nothing uses, and the link if that was all of them.
    fn drop_unused(&mut self, id: LinkId) {
        let Some(link) = self.links.get(&id) else { return };
        self.routes.retain(|session, to| *to != id || link.serves(session));
        if self.home != Some(id) && link.is_unused() {
            self.handle_unlinked(id);
        }
    }
}

/// Frames.
impl Gateway {
    /// A keeper has sent a frame.
    #[inline]
    pub fn handle_keeper(&mut self, id: LinkId, frame: Frame) {
        let Some(link) = self.links.get_mut(&id) else { return };
        if frame.starts_as_update() {
            self.telemetry.record(Decision::Emit, Subject::default());
            return self.out.push(&frame);
        }
        match Message::parse_with_depth(frame, wire::MAX_DEPTH) {
            Ok(Message::Update(update)) => self.out.push(update.frame()),
            Ok(Message::Request { id: keepers_id, method, params }) => {
                self.out.request(&self.asked.open((id, keepers_id)), &method, &params);
            }
            Ok(Message::Notification { method, params }) => {
                self.handle_keepers_notification(id, &method, &params);
            }
            Ok(Message::Response { id: request, result }) => {
                if let Some(request) = link.complete(&request) {
                    self.finish(request, result);
                    self.drop_unused(id);
                }
            }
            Err(_) => {}
        }
    }

    fn handle_keepers_notification(&mut self, id: LinkId, method: &str, params: &Json) {
        if method == Call::Withdraw.method() {
            let target = params.get("requestId").and_then(Id::from_json);
            return self.withdraw_asked(|link, asked| link == id && Some(asked) == target.as_ref());
        }
        self.out.notification(method, params);
        let Some(link) = self.links.get_mut(&id) else { return };
        let session = || params.get_text("sessionId").unwrap_or_default();
        match method {
            wire::ATTACHED => {
                link.note_attached(session(), params.get("request").and_then(Id::from_json));
                self.routes.insert(session(), id);
            }
            wire::DETACHED => _ = link.attached.remove(&session()),
            _ => return,
        }
        self.drop_unused(id);
    }

    /// Withdraws the keepers' requests that `select` picks by their links and their own ids.
    fn withdraw_asked(&mut self, select: impl Fn(LinkId, &Id) -> bool) {
        let selected =
            self.asked.iter().filter(|(_, (link, keepers_id))| select(*link, keepers_id));
        for ours in selected.map(|(ours, _)| ours).collect::<Vec<_>>() {
            self.asked.complete(&ours.into());
            self.out.notification(Call::Withdraw.method(), &object! { "requestId": ours });
        }
    }

    fn finish(&mut self, request: ClientRequest, mut result: Result<Json, RpcError>) {
        match (&request.call, &result) {
            (Call::Initialize, Ok(agents)) => {
                result = Ok(greeting::for_client(agents, &self.visitor))
            }
            (Call::Initialize, Err(_)) => self.initialize = None,
            (Call::Authenticate, Ok(_)) => self.share_login(Some(request.params.compact())),
            (Call::Logout, Ok(_)) => self.share_login(None),
            // These two work whatever the agent makes of them.
            (Call::DeleteSession, _) => result = Ok(object! {}),
            (Call::ListSessions, _) => return self.ask(Operation::List, request, result.ok()),
            _ => {}
        }
        self.out.response(&request.id, &result);
    }

    fn share_login(&mut self, login: Option<Json>) {
        for link in self.links.values_mut() {
            link.out.notification(wire::AUTHENTICATED, &object! { "params": login });
        }
        self.authenticate = login;
    }
}
