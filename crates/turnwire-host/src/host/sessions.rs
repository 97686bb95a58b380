//! What a gateway's client can reach, and serving it.

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::OwnedSemaphorePermit;
use turnwire::{
    CloseReason, Json, RpcError, Transport,
    durable::{Connector, Presentation, Resumer, present, wire},
    proto::Message,
};

use super::links;
use crate::{
    Visitor,
    gateway::{self, Operation},
    journal::Stored,
    keeper::Introduction,
};

/// One machine's sessions, or a cluster's.
#[async_trait]
pub(crate) trait Sessions: Send + Sync + 'static {
    /// A link to this session's keeper, or to a new one.
    async fn link(
        &self,
        session: Option<&str>,
        introduction: &Introduction,
    ) -> Result<Transport, RpcError>;

    async fn answer(&self, operation: Operation) -> Result<Vec<Stored>, RpcError>;

    /// Serves `_turnwire/directory`.
    async fn directory(&self, params: Json) -> Result<Json, RpcError>;

    /// Waits until this client may occupy a thread, which it then may while it holds the result.
    async fn wait_for_turn(&self) -> Option<OwnedSemaphorePermit> {
        None
    }
}

/// Serves one client until it leaves: as an ordinary ACP agent, or with the extension if its
/// `initialize` opts in.
pub(crate) async fn serve(
    sessions: Arc<dyn Sessions>,
    client: Transport,
    visitor: Visitor,
    options: Presentation,
) -> Result<(), CloseReason> {
    let (first, client) = links::peek(client).await;
    match first.map(Message::parse) {
        Some(Ok(Message::Request { params, .. })) if wire::own(&params).is_some() => {
            match gateway::run(&*sessions, visitor, client).await {
                CloseReason::PeerClosed => Ok(()),
                reason => Err(reason),
            }
        }
        _ => present(client, Resumer::new(InProcessConnector { sessions, visitor }), options).await,
    }
}

/// Connects to a gateway in this process.
pub(super) struct InProcessConnector {
    pub sessions: Arc<dyn Sessions>,
    pub visitor: Visitor,
}

#[async_trait]
impl Connector for InProcessConnector {
    async fn connect(&self, _: bool) -> Result<Transport, CloseReason> {
        let (near, far) = links::pair();
        let (sessions, visitor) = (self.sessions.clone(), self.visitor.clone());
        tokio::spawn(async move { gateway::run(&*sessions, visitor, far).await });
        Ok(near)
    }

    fn is_local(&self) -> bool {
        true
    }
}
