//! The ways to reach a host.

use crate::{CloseReason, Transport, transport::async_trait};

/// Opens links to one host.
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// Opens a link. A reconnect must not prompt the user. After [`CloseReason::Refused`] there is
    /// no other attempt.
    async fn connect(&self, is_reconnect: bool) -> Result<Transport, CloseReason>;

    /// Whether the host is on this machine. Its links then need no heartbeat, and its agents may
    /// use the client's files.
    fn is_local(&self) -> bool {
        false
    }

    /// Whether the first link, once open, waits for neither a person nor an agent before the host is
    /// heard. It is then given up after 15 s of silence, and otherwise after 3 minutes.
    fn answers_at_once(&self, _starts_agent: bool) -> bool {
        false
    }

    /// Words the end of a link for a person.
    fn explain(&self, reason: CloseReason) -> CloseReason {
        reason
    }
}

#[async_trait]
impl Connector for Box<dyn Connector> {
    async fn connect(&self, is_reconnect: bool) -> Result<Transport, CloseReason> {
        (**self).connect(is_reconnect).await
    }

    fn is_local(&self) -> bool {
        (**self).is_local()
    }

    fn answers_at_once(&self, starts_agent: bool) -> bool {
        (**self).answers_at_once(starts_agent)
    }

    fn explain(&self, reason: CloseReason) -> CloseReason {
        (**self).explain(reason)
    }
}
