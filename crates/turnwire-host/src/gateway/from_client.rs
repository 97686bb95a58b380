//! What a gateway's client sends.

use turnwire::{
    Json, RpcError,
    durable::{
        Call,
        wire::{self, Hello},
    },
    proto::{Id, Malformed, Message, object},
};

use super::{ClientRequest, Effect, Gateway, Operation, greeting};

const MAX_PENDING: usize = 4096;
const MAX_COMPUTING: usize = 4;

impl Gateway {
    /// The client has sent a frame.
    pub fn handle_client(&mut self, message: Result<Message, Malformed>) {
        match message {
            Ok(Message::Request { id, method, params }) => {
                if let Err(error) = self.handle_request(id.clone(), Call::parse(&method), params) {
                    self.out.response(&id, &Err(error));
                }
            }
            Ok(Message::Notification { method, params }) => {
                self.handle_notification(&Call::parse(&method), &params);
            }
            Ok(Message::Response { id, result }) => {
                if let Some((link, keepers_id)) = self.asked.complete(&id)
                    && let Some(link) = self.links.get_mut(&link)
                {
                    link.out.response(&keepers_id, &result);
                }
            }
            Ok(Message::Update(_)) => {}
            Err(malformed) => {
                let (id, error) = malformed.response();
                self.out.response(&id, &Err(error));
            }
        }
    }

    fn handle_request(&mut self, id: Id, call: Call, params: Json) -> Result<(), RpcError> {
        let out_of_order = |why| Err(RpcError::new(RpcError::INVALID_REQUEST, why));
        match (&call, &self.initialize) {
            (Call::Initialize, None) => return self.handle_initialize(id, &params),
            (Call::Initialize, Some(_)) => return out_of_order("Already initialized"),
            (_, None) => return out_of_order("Send initialize first"),
            (_, Some(_)) => self.visitor.access.check(&call, &params)?,
        }
        if self.open_queries + self.pending().count() >= MAX_PENDING {
            return Err(RpcError::internal("4,096 requests await a response"));
        }
        let request = ClientRequest { session: call.session(&params), id, call, params };
        if let Some(operation) = Operation::of(&request)? {
            self.ask(operation, request, None);
            return Ok(());
        }
        match (&request.call, &request.session) {
            (Call::ListSessions, _) if self.home.is_none() => {
                self.ask(Operation::List, request, None)
            }
            (Call::Directory, _) => self.compute(Effect::Resolve(request.id, request.params))?,
            #[cfg(feature = "server")]
            (Call::Render, _) => {
                self.compute(Effect::Compute(request.id, super::render::render, request.params))?;
            }
            (Call::CloseSession, Some(session)) if !self.routes.contains_key(session) => {
                self.out.response(&request.id, &Ok(object! {}));
            }
            (Call::EditorPrompt, _) => {
                let why = format!("With the extension, send {}", wire::PROMPT);
                return Err(RpcError::new(RpcError::METHOD_NOT_FOUND, why));
            }
            _ => self.route(request)?,
        }
        Ok(())
    }

    fn route(&mut self, request: ClientRequest) -> Result<(), RpcError> {
        let link = match &request.session {
            None => self.home()?,
            Some(session) => match self.routes.get(session) {
                Some(link) => *link,
                None => self.link(Some(session.clone()))?,
            },
        };
        if self.visitor.access.is_restricted() {
            self.links[&link].check_restricted_room(&request.call)?;
        }
        if request.call == Call::NewSession && self.visitor.spreads_sessions {
            self.home = None;
        }
        self.send(link, request);
        Ok(())
    }

    fn handle_initialize(&mut self, id: Id, params: &Json) -> Result<(), RpcError> {
        let hello: Hello = wire::decode_own(params)?;
        if hello.version != wire::VERSION {
            return Err(RpcError::invalid_params(format!(
                "This host speaks version {} of turnwire's extension, and the client {}; upgrade the older",
                wire::VERSION,
                hello.version
            )));
        }
        self.initialize = Some(greeting::for_agents(params, &self.visitor));
        self.authenticate = hello.authenticate.filter(|_| !self.visitor.access.is_restricted());
        (self.wants_heartbeat, self.wants_stderr) = (hello.heartbeat, hello.stderr);
        if hello.start && self.visitor.may_create() {
            return self.route(ClientRequest {
                id,
                call: Call::Initialize,
                params: object! {},
                session: None,
            });
        }
        self.out.response(&id, &Ok(greeting::without_agent(&self.visitor)));
        Ok(())
    }

    fn handle_notification(&mut self, call: &Call, params: &Json) {
        if call.is_own() || !self.visitor.access.may_notify(call) {
            return;
        }
        let link = if *call == Call::Withdraw {
            let Some(target) = params.get("requestId").and_then(Id::from_json) else { return };
            self.links.values_mut().find(|link| link.has_request(&target))
        } else {
            let route = match wire::session_of(params) {
                Some(session) => self.routes.get(&session).copied(),
                None => self.home,
            };
            route.and_then(|link| self.links.get_mut(&link))
        };
        if let Some(link) = link {
            link.out.notification(call.method(), params);
        }
    }

    fn compute(&mut self, work: Effect) -> Result<(), RpcError> {
        if self.computing >= MAX_COMPUTING {
            return Err(RpcError::internal("Too many such requests await a response"));
        }
        self.computing += 1;
        self.effects.push_back(work);
        Ok(())
    }
}
