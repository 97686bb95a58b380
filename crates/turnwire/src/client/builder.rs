use std::{collections::HashMap, sync::Arc};

use futures_util::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::process::Command;
use turnwire_proto::{Delivery, Handshake, Method};

use super::{
    Client, Diagnostic, Owner, Subscription,
    inbound::{Inbound, Note},
    state::ClientState,
};
use crate::{
    Error, Json, Limits, Request, RpcError, SessionEvent, Transport,
    connection::{Connection, Mailbox},
    panics::survive,
};

pub(super) type RequestHandler =
    Arc<dyn Fn(Client, Json) -> BoxFuture<'static, Result<Json, RpcError>> + Send + Sync>;
type UpdateHandler = Box<dyn FnOnce(Subscription) -> BoxFuture<'static, ()> + Send>;
type NotificationHandler = Box<dyn FnMut(String, Json) -> BoxFuture<'static, ()> + Send>;

/// Sets up a [`Client`].
///
/// No handler runs on the connection's reader, so any of them may call the agent and await the
/// answer. Requests are handled concurrently; updates one at a time, and notifications likewise.
/// A panic in a handler costs only the one item.
#[must_use]
pub struct ClientBuilder {
    hello: Value,
    limits: Limits,
    handlers: HashMap<String, RequestHandler>,
    on_update: Option<UpdateHandler>,
    on_notification: NotificationHandler,
    on_diagnostic: Box<dyn FnMut(Diagnostic) + Send>,
}

impl Default for ClientBuilder {
    fn default() -> Self {
        let builder = Self {
            hello: json!({ "protocolVersion": 1, "clientCapabilities": {} }),
            limits: Limits::default(),
            handlers: HashMap::new(),
            on_update: None,
            on_notification: Box::new(|_, _| async {}.boxed()),
            on_diagnostic: Box::new(drop),
        };
        builder.name("turnwire", env!("CARGO_PKG_VERSION"))
    }
}

impl ClientBuilder {
    /// How the client introduces itself.
    pub fn name(mut self, name: &str, version: &str) -> Self {
        self.hello["clientInfo"] = json!({ "name": name, "version": version });
        self
    }

    /// Replaces the default limits.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Advertises more capabilities, given as a part of `clientCapabilities`, such as
    /// `json!({"session": {"notices": {}}})`. Those of methods come with their handlers.
    pub fn capabilities(mut self, capabilities: Value) -> Self {
        Handshake::merge(&mut self.hello["clientCapabilities"], capabilities);
        self
    }

    /// Answers one kind of request from the agent, and advertises it. A handler for elicitation
    /// advertises forms; one for permission takes those requests out of the turns' streams.
    ///
    /// The future is dropped if the agent withdraws the request, or if it is for permission and its
    /// turn is cancelled or ends.
    ///
    /// ```
    /// use turnwire::{Client, schema::{ReadTextFileRequest, ReadTextFileResponse}};
    ///
    /// let builder = Client::builder().on(|_client, request: ReadTextFileRequest| async move {
    ///     Ok(ReadTextFileResponse::new(format!("the unsaved text of {:?}", request.path)))
    /// });
    /// ```
    pub fn on<R: Request, F>(self, handler: impl Fn(Client, R) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = Result<R::Response, RpcError>> + Send + 'static,
    {
        self.on_raw(R::METHOD, move |client, params| {
            let response = params.decode().map(|request| handler(client, request));
            async { Json::encode(&response?.await?).map_err(RpcError::internal) }
        })
    }

    /// Answers a request by its method's name: an extension, or one newer than the schema crate.
    pub fn on_raw<F>(
        mut self,
        method: &str,
        handler: impl Fn(Client, Json) -> F + Send + Sync + 'static,
    ) -> Self
    where
        F: Future<Output = Result<Json, RpcError>> + Send + 'static,
    {
        Handshake::advertise(&mut self.hello, Method::gate_of(method));
        let handler = Arc::new(move |client, params| handler(client, params).boxed());
        self.handlers.insert(method.into(), handler);
        self
    }

    /// Gets every update on the connection, stamped and in order, as a
    /// [subscriber](Client::subscribe) does.
    pub fn on_update<F>(
        mut self,
        mut handler: impl FnMut(SessionEvent) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send,
    {
        self.on_update = Some(Box::new(|mut updates| {
            Box::pin(async move {
                while let Some(event) = updates.next().await {
                    survive(async { handler(event).await }).await;
                }
            })
        }));
        self
    }

    /// Gets the method and parameters of every other notification, in order.
    pub fn on_notification<F>(
        self,
        mut handler: impl FnMut(String, Json) -> F + Send + 'static,
    ) -> Self
    where
        F: Future<Output = ()> + Send + 'static,
    {
        Self {
            on_notification: Box::new(move |method, params| handler(method, params).boxed()),
            ..self
        }
    }

    /// Hears of log lines among the agent's frames, of permission requests that had to be rejected,
    /// and of other oddities.
    pub fn on_diagnostic(self, handler: impl FnMut(Diagnostic) + Send + 'static) -> Self {
        Self { on_diagnostic: Box::new(handler), ..self }
    }

    /// Starts an agent and shakes hands with it.
    pub async fn spawn(self, command: impl Into<Command>) -> Result<Client, Error> {
        self.connect(Transport::spawn(command)?).await
    }

    /// Shakes hands with the agent at the other end of `transport`.
    pub async fn connect(self, transport: Transport) -> Result<Client, Error> {
        let client = self.open(transport);
        client.initialize().await.map(|()| client)
    }

    /// Starts the connection without a handshake. Call [`Client::initialize`] next.
    pub fn open(mut self, transport: Transport) -> Client {
        let shared = Arc::new(ClientState {
            connection: Connection::new(transport.writer, self.limits),
            hello: self.hello,
            delivery: Mutex::new(Delivery::new(self.limits.delivery)),
            sessions: Mutex::default(),
            handlers_done: Default::default(),
        });
        let client = Client { shared: shared.clone(), owner: None };
        let updates = self.on_update.map(|follow| tokio::spawn(follow(client.subscribe())));
        let (notes, notes_task) = Mailbox::start(move |note| {
            match note.unwrap_or_else(|missed| Note::Diagnostic(Diagnostic::Missed(missed))) {
                Note::Notification(method, params) => (self.on_notification)(method, params),
                Note::Diagnostic(diagnostic) => {
                    (self.on_diagnostic)(diagnostic);
                    async {}.boxed()
                }
            }
        });
        let mut inbound = Inbound { client, handlers: self.handlers, notes: Arc::new(notes) };
        let running = shared.clone();
        tokio::spawn(async move {
            let _done = running.handlers_done.clone().drop_guard();
            let reason = running.connection.read(transport.reader, &mut inbound).await;
            drop(inbound);
            running.delivery.lock().close();
            running.connection.cancel_requests(|_, _| true);
            running.connection.outbox.close_with(reason);
            running.connection.outbox.hang_up();
            for task in updates.into_iter().chain([notes_task]) {
                _ = task.await;
            }
        });
        Client { owner: Some(Arc::new(Owner(shared.clone()))), shared }
    }
}
