//! Ending the prompt of a durable run.

use std::time::Duration;

use anyhow::anyhow;
use turnwire::durable::{HostClient, wire::Listing};

use crate::sessions::{self, HostChoice};

/// How long an interrupted run waits for a host to end the agent.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

/// Our prompt. It is ended over a link of its own, which blocked output cannot hold up.
#[derive(Clone)]
pub struct SentPrompt {
    pub host: HostChoice,
    pub session: Listing,
    pub key: String,
}

impl SentPrompt {
    pub fn cancel_over(&self, host: &mut HostClient) -> u64 {
        host.cancel(&self.session.session_id, std::slice::from_ref(&self.key))
    }

    /// Gives the link that it used.
    pub async fn cancel(self) -> anyhow::Result<HostClient> {
        let mut host = sessions::connect(&self.host)?;
        let call = self.cancel_over(&mut host);
        host.confirm(call).await.map_err(sessions::explain)?;
        Ok(host)
    }

    /// Leaves the agent alone if it has gone on to another client's turn.
    pub async fn stop_agent(&self) -> anyhow::Result<()> {
        let stop = async {
            let mut host = self.clone().cancel().await?;
            let snapshot = sessions::attach_at_end(&mut host, &self.session).await?;
            if snapshot.running.as_ref() == Some(&self.key) {
                host.stop(&self.session.session_id, false).await.map_err(sessions::explain)?;
            }
            anyhow::Ok(())
        };
        let stopped = tokio::time::timeout(STOP_PATIENCE, stop).await;
        stopped.unwrap_or_else(|_| Err(anyhow!("the host did not answer"))).map_err(|error| {
            let name = self.host.address(&self.session.session_id);
            error.context(format!("the turn may go on until `turnwire cancel {name}`"))
        })
    }
}
