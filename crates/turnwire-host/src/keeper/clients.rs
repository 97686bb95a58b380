//! Routes what clients send.

use std::{collections::BTreeMap, sync::Arc};

use turnwire::{
    Json, RpcError,
    durable::wire,
    proto::{Batch, CANCEL_REQUEST, Handshake, Id, Message, object},
};

use super::{
    AUTHENTICATED, COPY, ClientId, Effect, INTRODUCE, Introduction, Keeper, MAX_SESSIONS,
    feed::Attachment,
};

pub(super) struct Client {
    pub introduction: Arc<Introduction>,
    /// Its capabilities.
    pub handshake: Handshake,
    pub attachments: BTreeMap<Arc<str>, Attachment>,
    pub out: Batch,
    pub is_full: bool,
    pub rounds: usize,
}

/// A client's request, or with no id its notification.
#[derive(Clone)]
pub(super) struct Call {
    pub client: ClientId,
    /// The client as it was then; it may have left since.
    pub sender: Arc<Introduction>,
    pub id: Option<Id>,
    pub method: String,
    pub params: Json,
}

impl Keeper {
    /// A message has come on a link. The first must be [`INTRODUCE`].
    pub fn handle_client(&mut self, client: ClientId, message: Message) {
        let (id, method, params) = match message {
            Message::Request { id, method, params } => (Some(id), method, params),
            Message::Notification { method, params } => (None, method, params),
            Message::Response { id, result } => {
                return self.handle_client_answer(client, &id, result);
            }
            Message::Update(_) => return,
        };
        match (self.clients.get_mut(&client), method.as_str(), &id) {
            (None, INTRODUCE, Some(id)) => self.introduce(client, id, &params),
            (None, ..) => self.effects.push_back(Effect::Disconnect(client)),
            (Some(known), AUTHENTICATED, None) => {
                let sender = Arc::make_mut(&mut known.introduction);
                sender.authenticate = params.given("params");
                // The link that has the agent's command is the one that the login went by.
                let is_news = sender.launch.is_none() && !sender.is_restricted;
                params
                    .given("params")
                    .iter()
                    .filter(|_| is_news)
                    .for_each(|it| self.repeat_login(it));
            }
            (Some(_), CANCEL_REQUEST, None) => self.withdraw_for_client(client, &params),
            (Some(known), ..) => {
                let sender = known.introduction.clone();
                self.dispatch(Call { client, sender, id, method, params: params.compact() });
            }
        }
    }

    fn introduce(&mut self, client: ClientId, id: &Id, params: &Json) {
        // Whatever else a later version sends, it learns ours from the answer.
        let introduction: Introduction = params.decode().unwrap_or_default();
        let capabilities =
            introduction.initialize.as_ref().and_then(|it| it.decode().ok()).unwrap_or_default();
        let mut out = Batch::default();
        out.response(id, &Ok(object! { "version": wire::VERSION }));
        let handshake = Handshake { client: capabilities, ..Handshake::default() };
        let (introduction, attachments) = (Arc::new(introduction), BTreeMap::new());
        self.clients.insert(
            client,
            Client { introduction, handshake, attachments, out, is_full: false, rounds: 0 },
        );
    }

    /// A link has closed. That answers nothing, and cancels nothing.
    pub fn handle_client_gone(&mut self, client: ClientId) {
        let attached = self.clients.remove(&client).map(|it| it.attachments).unwrap_or_default();
        for name in attached.keys() {
            self.note_absence(name);
        }
        self.reassign_requests(client);
    }

    pub(super) fn dispatch(&mut self, call: Call) {
        if let Err(error) = self.route(&call) {
            self.fail(&call, error);
        }
    }

    fn route(&mut self, call: &Call) -> Result<(), RpcError> {
        if self.is_leaving {
            return Err(RpcError::new(wire::TRY_AGAIN, "The keeper is leaving"));
        }
        let named = wire::session_of(&call.params).filter(|_| call.method != "session/new");
        let Some(name) = named.map(Arc::<str>::from) else { return self.call_agent(call.clone()) };
        if let Some(waiting) = self.in_transit.get_mut(&name) {
            waiting.push(call.clone());
            return Ok(());
        }
        let Some(session) = self.sessions.get_mut(&name) else {
            return self.route_unkept(name, call);
        };
        let Some(id) = &call.id else { return self.relay_in_session(&name, call) };
        if session.is_importing() && ![wire::STOP, "session/delete"].contains(&call.method.as_str())
        {
            session.blocked.push(call.clone());
            return Ok(());
        }
        match call.method.as_str() {
            "session/load" | "session/resume" => return self.attach_as_asked(&name, call, id),
            wire::READ | COPY => return self.start_read(&name, call, id),
            wire::STOP => return self.stop(&name, call),
            "session/delete" => return self.delete(&name, call, false),
            wire::EXPIRE => return self.expire(&name, call, id),
            "session/close" => self.detach(call.client, &name, None),
            wire::PROMPT => self.accept_prompt(&name, call)?,
            wire::CANCEL => self.cancel(&name, &call.params.field::<Vec<String>>("keys")?),
            wire::ANSWER => self.answer(&name, call)?,
            _ => return self.relay_in_session(&name, call),
        }
        self.send_in_order(&name, call.client, |frames| frames.response(id, &Ok(object! {})));
        Ok(())
    }

    /// A keeper that was started for new sessions asks its agent about those that it has not; any
    /// other was started to take this one over.
    fn route_unkept(&mut self, name: Arc<str>, call: &Call) -> Result<(), RpcError> {
        if call.sender.launch.is_none() {
            self.in_transit.insert(name.clone(), vec![call.clone()]);
            self.effects.push_back(Effect::Claim(name));
            return Ok(());
        }
        match call.method.as_str() {
            "session/load" | "session/resume" => self.import(name, call),
            // The agent's session of that id is another than the one that the client means.
            _ if self.agent_ids.get(&*name).is_some_and(Option::is_some) => {
                Err(RpcError::unknown_session(&name))
            }
            _ => self.call_agent(call.clone()),
        }
    }

    pub(super) fn check_room(&self) -> Result<(), RpcError> {
        let has_room =
            self.sessions.len() + self.in_transit.len() + self.births.len() < MAX_SESSIONS;
        has_room
            .then_some(())
            .ok_or_else(|| RpcError::internal("This agent has 1,024 sessions open"))
    }
}
