//! One JSON-RPC connection, for either role: calls out, requests in, and the reading task.

mod calls;
mod mailbox;
mod reader;
mod responder;

use std::sync::{Arc, OnceLock};

use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::SetOnce;
use turnwire_proto::{Gate, Handshake, Json, Method, RpcError, internal::RequestTable};

use crate::{CloseReason, Error, Limits, internal::Outbox, transport::FrameWriter};
pub(crate) use mailbox::Mailbox;
pub(crate) use reader::{Parsed, Role};
use responder::OpenRequests;
pub(crate) use responder::{RequestKey, Responder};

/// Runs on the reader when a call ends, so it must be our own code, and quick.
type OnResponse = Box<dyn FnOnce(Result<Json, Error>) + Send>;

pub(crate) struct Connection {
    pub outbox: Outbox,
    pub handshake: OnceLock<Handshake>,
    limits: Limits,
    calls: Mutex<RequestTable<OnResponse>>,
    requests: Mutex<OpenRequests>,
    /// Set, under the lock on `calls`, when nothing more will be read.
    pub input_end: SetOnce<CloseReason>,
}

impl Connection {
    pub fn new(writer: Box<dyn FrameWriter>, limits: Limits) -> Arc<Self> {
        Arc::new(Self {
            outbox: Outbox::start(writer),
            handshake: OnceLock::new(),
            limits,
            calls: Mutex::default(),
            requests: Mutex::default(),
            input_end: SetOnce::new(),
        })
    }

    /// `session` is the result that opened the session concerned.
    pub fn allows(&self, gate: Gate, session: Option<&Value>) -> bool {
        gate == Gate::Open || self.handshake.get().is_some_and(|it| it.allows(gate, session))
    }

    pub fn require(&self, what: &str, gate: Gate, session: Option<&Value>) -> Result<(), Error> {
        let refusal = || Error::NotAdvertised { what: what.into(), gate };
        self.allows(gate, session).then_some(()).ok_or_else(refusal)
    }

    /// Fails locally on what the peer did not advertise.
    pub fn check_outbound(
        &self,
        method: &str,
        params: &Json,
        session: Option<&Value>,
    ) -> Result<(), Error> {
        self.require(method, Method::gate_of(method), session)?;
        let mut fields = Gate::of_fields(method, params).into_iter();
        fields.try_for_each(|(what, gate)| self.require(what, gate, None))
    }

    /// Refuses what this side did not advertise.
    pub fn check_inbound(&self, method: &str, session: Option<&Value>) -> Result<(), RpcError> {
        let is_allowed = self.allows(Method::gate_of(method), session);
        is_allowed.then_some(()).ok_or_else(|| RpcError::method_not_found(method))
    }
}
