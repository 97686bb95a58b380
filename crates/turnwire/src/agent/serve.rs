//! Routes what the client sends, on the reader, and winds down at the end of input.

use std::sync::Arc;

use tokio::{sync::watch, task::AbortHandle};
use tokio_util::task::TaskTracker;
use turnwire_proto::{
    Decision, Id, Message,
    internal::{Subject, Telemetry},
};

use super::{
    Agent, Peer, Result,
    dispatch::{IN_LINE, session_id},
    prompts::{BACKSTOP, Prompted},
    sessions::Sessions,
};
use crate::{
    CloseReason, Json, Limits, Notification, Request, RpcError, Transport,
    connection::{Connection, Mailbox, Parsed, Role},
    schema::{
        CancelNotification, CloseSessionRequest, DeleteSessionRequest, InitializeRequest,
        PromptRequest,
    },
};

/// Serves the client that started this process, until it leaves.
pub async fn serve_stdio(agent: impl Agent) -> Result<(), CloseReason> {
    serve(agent, Transport::stdio()?).await
}

/// Serves one client until it leaves. Running turns are then cancelled, and every request has its
/// response before this returns. It fails only if the connection broke.
pub async fn serve(agent: impl Agent, transport: Transport) -> Result<(), CloseReason> {
    serve_with(agent, transport, Limits::default()).await
}

/// The same, with other limits.
pub async fn serve_with(
    agent: impl Agent,
    transport: Transport,
    limits: Limits,
) -> Result<(), CloseReason> {
    let connection = Connection::new(transport.writer, limits);
    let _hang_up = connection.outbox.hang_up_on_drop();
    let server =
        Arc::new(Server { agent, client: Peer(connection.clone()), sessions: Arc::default() });
    let mut inbound = Inbound::new(server);
    // As a task, since waking a runtime's main future costs a system call.
    let reading = tokio::spawn(async move {
        let connection = inbound.server.client.0.clone();
        let reason = connection.read(transport.reader, &mut inbound).await;
        inbound.wind_down().await;
        reason
    });
    let reason = reading.await.unwrap_or(CloseReason::Closed);
    connection.outbox.close();
    connection.outbox.finished().await;
    if reason == CloseReason::PeerClosed { Ok(()) } else { Err(reason) }
}

pub(super) struct Server<A> {
    pub agent: A,
    pub client: Peer,
    pub sessions: Arc<Sessions>,
}

impl<A: Agent> Server<A> {
    /// Passes a notification to the agent, or records how many were dropped.
    async fn hear(self: Arc<Self>, note: Result<Note, u64>) {
        match note {
            Ok(Note { method, params, handshake }) => {
                if await_handshake(&self.client.0, handshake).await.is_ok() {
                    self.agent.notification(self.client.clone(), method, params).await;
                }
            }
            Err(missed) => {
                let subject = Subject { buffered: missed.try_into().ok(), ..Subject::default() };
                Telemetry::default().record(Decision::Gap, subject);
            }
        }
    }
}

/// Closes when an `initialize` has been answered.
type PendingHandshake = watch::Receiver<()>;

struct Note {
    method: String,
    params: Json,
    handshake: Option<PendingHandshake>,
}

struct Inbound<A> {
    server: Arc<Server<A>>,
    tasks: TaskTracker,
    notifications: Mailbox<Note>,
    /// The task that handles them.
    hearing: AbortHandle,
    /// The latest `initialize`.
    initializing: Option<PendingHandshake>,
}

impl<A: Agent> Role for Inbound<A> {
    async fn may_read(&mut self) {}

    fn handle(&mut self, messages: impl Iterator<Item = Parsed>) -> Result<(), CloseReason> {
        let connection = self.server.client.0.clone();
        for message in messages {
            match message {
                Ok(Message::Request { id, method, params }) => {
                    if let Err(error) = self.handle_request(&id, method, params) {
                        connection.refuse(&id, error);
                    }
                }
                Ok(Message::Notification { method, params }) => {
                    self.handle_notification(method, params)
                }
                Ok(Message::Response { id, result }) => _ = connection.complete(&id, result),
                Ok(Message::Update(_)) => {}
                Err(malformed) => {
                    let (id, error) = malformed.response();
                    connection.refuse(&id, error);
                }
            }
        }
        Ok(())
    }
}

impl<A: Agent> Inbound<A> {
    fn new(server: Arc<Server<A>>) -> Self {
        let notified = server.clone();
        let (notifications, task) = Mailbox::start(move |note| notified.clone().hear(note));
        let (tasks, hearing) = (TaskTracker::new(), task.abort_handle());
        tasks.spawn(task);
        Self { server, tasks, notifications, hearing, initializing: None }
    }

    fn handle_request(&mut self, id: &Id, method: String, params: Json) -> Result<()> {
        if method == InitializeRequest::METHOD {
            return self.handle_initialize(id, params);
        }
        let (server, connection) = (self.server.clone(), &self.server.client.0);
        let handshake = self.pending_handshake();
        if handshake.is_none() {
            require_handshake(connection)?;
        }
        let is_prompt = method == PromptRequest::METHOD;
        let mut in_line = None;
        connection.check_room(id, &params)?;
        if is_prompt || IN_LINE.contains(&method.as_str()) {
            if handshake.is_none() {
                connection.check_inbound(&method, None)?;
            }
            let session = session_id(&params)?;
            if [CloseSessionRequest::METHOD, DeleteSessionRequest::METHOD]
                .contains(&method.as_str())
            {
                server.sessions.cancel(&session);
            }
            in_line = Some(server.sessions.line_up(&session)?);
        }
        let (place, cancelled) = in_line.unzip();
        let mut responder = connection.accept(id.clone(), &params, cancelled.filter(|_| is_prompt));
        match place {
            Some(place) if is_prompt => self.tasks.spawn(async move {
                server.run_turn(Prompted { responder, place }, params).await;
            }),
            place => self.tasks.spawn(async move {
                match await_handshake(&server.client.0, handshake).await {
                    Ok(()) => server.dispatch(responder, method, params, place).await,
                    Err(error) => _ = responder.respond(&Err(error)),
                }
            }),
        };
        Ok(())
    }

    fn handle_initialize(&mut self, id: &Id, params: Json) -> Result<()> {
        let (server, connection) = (self.server.clone(), &self.server.client.0);
        let earlier = self.pending_handshake();
        connection.check_room(id, &params)?;
        let mut responder = connection.accept(id.clone(), &params, None);
        let (answered, initializing) = watch::channel(());
        self.initializing = Some(initializing);
        self.tasks.spawn(async move {
            let is_repeated = await_handshake(&server.client.0, earlier).await.is_ok();
            if is_repeated {
                responder
                    .respond(&Err(RpcError::new(RpcError::INVALID_REQUEST, "Already initialized")));
            } else {
                responder.run(server.initialize(params)).await;
            }
            drop(answered);
        });
        Ok(())
    }

    /// Calls sent right behind `initialize` wait for it, since they depend on its outcome.
    fn pending_handshake(&self) -> Option<PendingHandshake> {
        self.initializing.as_ref().filter(|answered| answered.has_changed().is_ok()).cloned()
    }

    fn handle_notification(&self, method: String, params: Json) {
        let connection = &self.server.client.0;
        if method == CancelNotification::METHOD {
            session_id(&params).iter().for_each(|session| self.server.sessions.cancel(session));
        } else if !connection.handle_own_notification(&method, &params) {
            let handshake = self.pending_handshake();
            if handshake.is_some() || connection.handshake.get().is_some() {
                let bytes = method.len() + params.as_str().len();
                self.notifications
                    .post(Note { method, params: params.compact(), handshake }, bytes);
            }
        }
    }

    /// Turns are cancelled at once; other handlers get as long to finish as turns do.
    async fn wind_down(self) {
        let Self { server, tasks, notifications, hearing, .. } = self;
        drop(notifications);
        tasks.close();
        server.client.0.cancel_requests(|_, is_turn| is_turn);
        if tokio::time::timeout(BACKSTOP, tasks.wait()).await.is_err() {
            hearing.abort();
            server.client.0.cancel_requests(|_, _| true);
            _ = tokio::time::timeout(BACKSTOP, tasks.wait()).await;
        }
    }
}

async fn await_handshake(connection: &Connection, pending: Option<PendingHandshake>) -> Result<()> {
    if let Some(mut pending) = pending {
        _ = pending.changed().await;
    }
    require_handshake(connection)
}

fn require_handshake(connection: &Connection) -> Result<()> {
    let too_early = || RpcError::new(RpcError::INVALID_REQUEST, "Send initialize first");
    connection.handshake.get().map(drop).ok_or_else(too_early)
}
