//! What keepers send, and links that come and go.

use turnwire::{
    Json, RpcError,
    durable::wire,
    proto::{CANCEL_REQUEST, Decision, Frame, Id, Message, Subject, object},
};

use super::{Effect, Gateway, Link, LinkId, Operation, Pending, Query, greeting};
use crate::keeper::AUTHENTICATED;

impl Link {
    /// The response to an earlier `session/close` may still come, and must not undo this.
    fn attach(&mut self, session: String, request: Option<Id>) {
        for earlier in self.pending.iter_mut().take_while(|it| Some(&it.id) != request.as_ref()) {
            earlier.session.take_if(|it| *it == session && earlier.method == "session/close");
        }
        self.attached.insert(session);
    }
}

impl Gateway {
    /// A link is up, or could not be made. "Not found" means that no journal has its session.
    pub fn handle_linked(&mut self, id: LinkId, result: Result<(), RpcError>) {
        let Err(error) = result else {
            return self.links.get_mut(&id).into_iter().for_each(|link| link.is_up = true);
        };
        for pending in self.forget(id).map(|link| link.pending).unwrap_or_default() {
            // The agent may have it from before there was a journal. A resumer's offset is ours.
            let may_be_agents = error.code == RpcError::NOT_FOUND
                && !pending.method.starts_with("_turnwire/")
                && wire::own(&pending.params).is_none();
            match may_be_agents.then(|| self.home()) {
                Some(Ok(home)) => self.send(home, pending),
                _ => self.finish(pending, Err(error.clone())),
            }
        }
    }

    /// A keeper's link has closed. The client attaches again, and so finds the next keeper.
    pub fn handle_unlinked(&mut self, id: LinkId) {
        let Some(link) = self.forget(id) else { return };
        for session in &link.attached {
            self.out.notification(wire::DETACHED, &object! { "sessionId": session });
        }
        let asked: Vec<_> =
            self.asked.iter().filter(|(_, (from, _))| *from == id).map(|(ours, _)| ours).collect();
        for ours in asked {
            self.asked.complete(&ours.into());
            self.out.notification(CANCEL_REQUEST, &object! { "requestId": ours });
        }
        for pending in link.pending {
            self.finish(pending, Err(RpcError::new(wire::TRY_AGAIN, "The session's keeper ended")));
        }
    }

    fn forget(&mut self, id: LinkId) -> Option<Link> {
        self.home.take_if(|home| *home == id);
        self.routes.retain(|_, link| *link != id);
        self.effects.push_back(Effect::Unlink(id));
        self.links.remove(&id)
    }

    /// A keeper has sent a frame.
    #[inline]
    pub fn handle_keeper(&mut self, id: LinkId, frame: Frame) {
        let Some(link) = self.links.get_mut(&id) else { return };
        if frame.starts_as_update() {
            self.telemetry.record(Decision::Emit, Subject::default());
            return self.out.push(&frame);
        }
        let Ok(message) = Message::parse_with_depth(frame, wire::MAX_DEPTH) else { return };
        match message {
            Message::Update(update) => return self.out.push(update.frame()),
            Message::Request { id: theirs, method, params } => {
                return self.out.request(&self.asked.open((id, theirs)), &method, &params);
            }
            Message::Notification { method, params } if method == CANCEL_REQUEST => {
                return self.withdraw(id, &params);
            }
            Message::Notification { method, params } => {
                self.out.notification(&method, &params);
                match (method.as_str(), || params.get_text("sessionId").unwrap_or_default()) {
                    (wire::ATTACHED, session) => {
                        link.attach(session(), params.get("request").and_then(Id::from_json));
                        self.routes.insert(session(), id);
                    }
                    (wire::DETACHED, session) => _ = link.attached.remove(&session()),
                    _ => return,
                }
            }
            Message::Response { id: request, result } => {
                let Some(index) = link.pending.iter().position(|it| it.id == request) else {
                    return;
                };
                let pending = link.pending.remove(index);
                if pending.method == "session/close" {
                    pending.session.iter().for_each(|session| _ = link.attached.remove(session));
                }
                self.finish(pending, result);
            }
        }
        self.tidy(id);
    }

    /// Drops the routes that nothing uses, and the link if that was all of them.
    fn tidy(&mut self, id: LinkId) {
        let Some(link) = self.links.get(&id) else { return };
        let is_used = |session: &String| {
            link.attached.contains(session)
                || link.pending.iter().any(|it| it.session.as_ref() == Some(session))
        };
        self.routes.retain(|session, to| *to != id || is_used(session));
        if self.home != Some(id) && link.attached.is_empty() && link.pending.is_empty() {
            self.handle_unlinked(id);
        }
    }

    fn withdraw(&mut self, link: LinkId, params: &Json) {
        let target = params.get("requestId").and_then(Id::from_json).map(|id| (link, id));
        let ours = self
            .asked
            .iter()
            .find(|(_, asked)| Some(*asked) == target.as_ref())
            .map(|(ours, _)| ours);
        if let Some(ours) = ours {
            self.asked.complete(&ours.into());
            self.out.notification(CANCEL_REQUEST, &object! { "requestId": ours });
        }
    }

    fn finish(
        &mut self,
        Pending { id, method, params, .. }: Pending,
        mut result: Result<Json, RpcError>,
    ) {
        match (method.as_str(), &result) {
            ("initialize", Ok(agents)) => result = Ok(greeting::for_client(agents, &self.visitor)),
            ("initialize", Err(_)) => self.initialize = None,
            ("authenticate" | "logout", Ok(_)) => {
                self.authenticate = (method == "authenticate").then(|| params.compact());
                let login = object! { "params": self.authenticate };
                self.links
                    .values_mut()
                    .for_each(|link| link.out.notification(AUTHENTICATED, &login));
            }
            // Both work whatever the agent makes of them.
            ("session/delete", _) => result = Ok(object! {}),
            ("session/list", _) => {
                return self.ask(Query {
                    operation: Operation::List,
                    id,
                    method,
                    params,
                    agents: result.ok(),
                });
            }
            _ => {}
        }
        self.out.response(&id, &result);
    }
}
