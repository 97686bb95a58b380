//! The adapter that faces an agent. It alone knows how the agent's version of ACP spells things.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::{Call, Created, wire},
    proto::{
        Batch, Gate, Handshake, Id, Method,
        internal::{RequestTable, missing_file_error},
        method, object,
    },
};

use crate::keeper::{ClientCall, ClientId};

/// An agent that speaks ACP version 1.
#[derive(Default)]
pub struct Adapter {
    pub out: Batch,
    requests: RequestTable<Awaiting>,
    handshake: Handshake,
    /// The result of `initialize`, as it was written.
    greeting: Option<Json>,
}

/// Why a request went to the agent.
pub enum Awaiting {
    Greeting,
    Login,
    /// It is a client's own, for this session if it names one.
    Relayed(ClientCall, Option<Arc<str>>),
    /// A client wants a new session, or a fork.
    Creation(ClientCall),
    /// It is the step that this session's phase waits for.
    Step(Arc<str>),
    Nothing,
}

/// The method that changes one setting, and its parameters without the session's id.
pub type SettingRequest = (&'static str, Json);

/// The ways to open a session in an agent.
#[derive(Clone, Copy, PartialEq)]
pub enum Reopening {
    /// The agent makes a new session in its place.
    Anew,
    Resume,
    /// The agent replays the conversation.
    Load,
}

/// What a session is opened with.
#[derive(Clone, Default, PartialEq)]
pub struct Arrangement {
    pub cwd: String,
    pub additional_directories: Vec<String>,
    pub servers: Vec<Json>,
    /// The names of the MCP servers whose secrets nobody has supplied.
    pub missing_servers: Vec<String>,
    pub meta: Option<Json>,
}

/// What the agent means by a request or a notification.
#[derive(Clone, Copy, PartialEq)]
pub enum AgentCall {
    /// It asks a person for permission, which needs a session.
    Permission,
    /// It asks a person for input, in a session or outside any.
    Elicitation,
    /// It wants one of the client's files.
    File(FileOperation),
    /// It runs a command, or asks about one.
    Terminal(TerminalOperation),
    /// It withdraws one of its own requests.
    Withdrawal,
    /// No client may be sent it.
    Forbidden,
    /// Only a client can tell.
    Other,
}

/// What an agent wants done with a file.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FileOperation {
    /// Read it.
    Read,
    /// Write it.
    Write,
}

/// What an agent wants done with a terminal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum TerminalOperation {
    /// Start a command in a new one.
    Create,
    /// Give its output so far.
    Output,
    /// Wait for its command to end.
    Wait,
    /// End its command.
    Kill,
    /// End its command, and forget it.
    Release,
}

impl Reopening {
    fn method(self) -> &'static str {
        match self {
            Self::Anew => method::SESSION_NEW,
            Self::Resume => method::SESSION_RESUME,
            Self::Load => method::SESSION_LOAD,
        }
    }
}

impl AgentCall {
    pub fn parse(name: &str) -> Self {
        match name {
            method::SESSION_REQUEST_PERMISSION => Self::Permission,
            method::ELICITATION_CREATE => Self::Elicitation,
            method::FS_READ_TEXT_FILE => Self::File(FileOperation::Read),
            method::FS_WRITE_TEXT_FILE => Self::File(FileOperation::Write),
            method::TERMINAL_CREATE => Self::Terminal(TerminalOperation::Create),
            method::TERMINAL_OUTPUT => Self::Terminal(TerminalOperation::Output),
            method::TERMINAL_WAIT_FOR_EXIT => Self::Terminal(TerminalOperation::Wait),
            method::TERMINAL_KILL => Self::Terminal(TerminalOperation::Kill),
            method::TERMINAL_RELEASE => Self::Terminal(TerminalOperation::Release),
            method::CANCEL_REQUEST => Self::Withdrawal,
            // An update is only handled as a call if it names no session.
            method::SESSION_UPDATE => Self::Forbidden,
            _ if wire::is_own_method(name) => Self::Forbidden,
            _ => Self::Other,
        }
    }
}

/// The handshake.
impl Adapter {
    pub fn initialize(&mut self, clients_params: Option<&Json>) {
        let params = clients_params.map_or_else(Json::null, wire::without_own);
        let capabilities = params.given("clientCapabilities").unwrap_or_else(|| object! {});
        let params = params.with("protocolVersion", &1).with("clientCapabilities", &capabilities);
        let client = params.decode().unwrap_or_default();
        self.handshake = Handshake { client, ..Handshake::default() };
        self.request(Awaiting::Greeting, method::INITIALIZE, &params);
    }

    pub fn accept_greeting(&mut self, greeting: &Json) -> Result<(), RpcError> {
        self.handshake.agent = greeting.decode().map_err(RpcError::internal)?;
        let version = &self.handshake.agent["protocolVersion"];
        if *version != 1 {
            return Err(turnwire::Error::Version(version.to_string()).into());
        }
        self.greeting = Some(greeting.compact());
        Ok(())
    }

    pub fn greeting(&self) -> Json {
        self.greeting.clone().unwrap_or_else(Json::null)
    }

    pub fn authenticate(&mut self, login: &Json) {
        self.request(Awaiting::Login, method::AUTHENTICATE, login);
    }

    pub fn log_out(&mut self) {
        if self.supports(method::LOGOUT) {
            self.request(Awaiting::Nothing, method::LOGOUT, &object! {});
        }
    }

    /// Whether the handshake allows this method, in either direction.
    pub fn supports(&self, method: &str) -> bool {
        self.handshake.allows(Method::gate_of(method), None)
    }

    pub fn prompt_capabilities(&self) -> Option<Json> {
        self.handshake.agent.pointer("/agentCapabilities/promptCapabilities").map(Json::of)
    }
}

/// A session's calls.
impl Adapter {
    pub fn can_reopen(&self, how: Reopening) -> bool {
        self.supports(how.method())
    }

    /// Gives the names of the MCP servers that it has left out, since the agent does not take them.
    pub fn reopen(
        &mut self,
        session: &Arc<str>,
        how: Reopening,
        created: &Created,
        arrangement: &Arrangement,
    ) -> Vec<String> {
        // Whoever attached did so without the agent, and could not know which servers it takes.
        let (servers, left_out): (Vec<_>, Vec<_>) =
            arrangement.servers.iter().partition(|server| {
                let gates = Gate::of_fields(how.method(), &object! { "mcpServers": [server] });
                gates.into_iter().all(|(_, gate)| self.handshake.allows(gate, None))
            });
        let directories = Some(&arrangement.additional_directories).filter(|it| !it.is_empty());
        let params = object! {
            "sessionId": (how != Reopening::Anew).then_some(&created.agent_session_id),
            "cwd": arrangement.cwd,
            "additionalDirectories": directories,
            "systemPrompt": created.system_prompt,
            "mcpServers": servers,
            "_meta": arrangement.meta,
        };
        self.request(Awaiting::Step(session.clone()), how.method(), &params);
        left_out.iter().filter_map(|server| server.get_text("name")).collect()
    }

    pub fn change_setting(&mut self, session: &Arc<str>, agent_id: &str, request: &SettingRequest) {
        let (method, params) = request;
        self.request(Awaiting::Step(session.clone()), method, &params.with("sessionId", agent_id));
    }

    /// In version 1, the response to a prompt ends its turn.
    pub fn prompt(
        &mut self,
        session: &Arc<str>,
        agent_id: &str,
        blocks: &Json,
        meta: Option<&Json>,
    ) {
        let params = object! { "sessionId": agent_id, "prompt": blocks, "_meta": meta };
        self.request(Awaiting::Step(session.clone()), method::SESSION_PROMPT, &params);
    }

    pub fn cancel(&mut self, agent_id: &str) {
        self.out.notification(method::SESSION_CANCEL, &object! { "sessionId": agent_id });
    }

    /// Says whether the agent can do that. With `waiting`, its response is that session's next step.
    pub fn close(&mut self, waiting: Option<&Arc<str>>, agent_id: &str) -> bool {
        let purpose = waiting.cloned().map_or(Awaiting::Nothing, Awaiting::Step);
        self.request_if_supported(purpose, method::SESSION_CLOSE, agent_id)
    }

    /// Says whether the agent can do that.
    pub fn delete(&mut self, agent_id: &str) -> bool {
        self.request_if_supported(Awaiting::Nothing, method::SESSION_DELETE, agent_id)
    }

    fn request_if_supported(&mut self, purpose: Awaiting, method: &str, agent_id: &str) -> bool {
        let is_supported = self.supports(method);
        if is_supported {
            self.request(purpose, method, &object! { "sessionId": agent_id });
        }
        is_supported
    }

    /// A late response must not reach a later phase, or another session that gets this id.
    pub fn forget_steps(&mut self, session: &str) {
        let is_its = |purpose: &Awaiting| matches!(purpose, Awaiting::Step(id) if **id == *session);
        for id in self.requests_where(is_its) {
            self.requests.complete(&id.into());
        }
    }
}

/// Clients' own calls.
impl Adapter {
    pub fn create_session(&mut self, call: &ClientCall, params: &Json) {
        let params = wire::without_own(params);
        self.request(Awaiting::Creation(call.clone()), call.method.method(), &params);
    }

    pub(super) fn relay(
        &mut self,
        call: &ClientCall,
        session: Option<Arc<str>>,
        params: &Json,
    ) -> Result<(), RpcError> {
        let (name, params) = (call.method.method(), wire::without_own(params));
        // A host advertises these whatever its agent can do.
        let is_always_offered =
            matches!(call.method, Call::ListSessions | Call::DeleteSession | Call::CloseSession);
        if is_always_offered && !self.supports(name) {
            return Err(RpcError::method_not_found(name));
        }
        match call.id {
            Some(_) => self.request(Awaiting::Relayed(call.clone(), session), name, &params),
            None => self.out.notification(name, &params),
        }
        Ok(())
    }

    /// Withdraws the request that a client sent under this id.
    pub fn withdraw(&mut self, client: ClientId, target: &Id) {
        let is_it = |purpose: &Awaiting| match purpose {
            Awaiting::Relayed(call, _) | Awaiting::Creation(call) => {
                call.client == client && call.id.as_ref() == Some(target)
            }
            _ => false,
        };
        for id in self.requests_where(is_it) {
            self.out.notification(method::CANCEL_REQUEST, &object! { "requestId": id });
        }
    }
}

/// Requests and responses.
impl Adapter {
    pub fn respond(&mut self, id: &Id, result: &Result<Json, RpcError>) {
        self.out.response(id, result);
    }

    /// Answers a request to read a file, in a way that this agent understands.
    pub fn respond_to_read(&mut self, id: &Id, result: &Result<Json, RpcError>) {
        let name = self.handshake.agent["agentInfo"]["name"].as_str().unwrap_or_default();
        match (result, missing_file_error(name)) {
            (Err(error), Some(own)) if error.code == RpcError::NOT_FOUND => {
                self.out.error_response(id, &own)
            }
            _ => self.respond(id, result),
        }
    }

    pub fn complete(&mut self, id: &Id) -> Option<Awaiting> {
        self.requests.complete(id)
    }

    pub(super) fn open_requests(&self) -> usize {
        self.requests.len()
    }

    pub(super) fn take_unanswered(&mut self) -> Vec<Awaiting> {
        self.requests.drain()
    }

    pub(super) fn reset(&mut self) {
        (self.out, self.greeting) = Default::default();
    }

    fn request(&mut self, purpose: Awaiting, method: &str, params: &Json) {
        self.out.request(&self.requests.open(purpose), method, params);
    }

    fn requests_where(&self, select: impl Fn(&Awaiting) -> bool) -> Vec<u64> {
        self.requests.iter().filter(|(_, purpose)| select(purpose)).map(|(id, _)| id).collect()
    }
}
