//! Runs a turn from its prompt to its one response.

use std::{sync::Arc, time::Duration};

use super::{Agent, Result, Turn, serve::Server, sessions::PlaceInLine};
use crate::{Json, StopReason, connection::Responder};

/// How long a handler may go on after a cancel. Clients tend to give up after five seconds.
pub(super) const BACKSTOP: Duration = Duration::from_secs(3);

/// Its fields drop in order, so even after a panic the response precedes the next turn.
pub(super) struct Prompted {
    pub responder: Responder,
    pub place: PlaceInLine,
}

impl<A: Agent> Server<A> {
    pub(super) async fn run_turn(&self, mut prompted: Prompted, params: Json) {
        prompted.place.wait().await;
        let ending = self.call_prompt(&prompted, params).await;
        prompted.responder.respond(&ending.map(|reason| reason.to_result()));
    }

    async fn call_prompt(&self, prompted: &Prompted, params: Json) -> Result<StopReason> {
        let session = self.sessions.get(prompted.place.id())?.session;
        let request = Arc::new(params.decode()?);
        drop(params);
        let cancelled = prompted.responder.cancelled();
        if cancelled.is_cancelled() {
            return Ok(StopReason::Cancelled);
        }
        let (scoped, _scope) = session.scoped();
        let backstop = async {
            cancelled.cancelled().await;
            // Boxed, to keep the task of every turn small.
            Box::pin(tokio::time::sleep(BACKSTOP)).await;
        };
        tokio::select! {
            biased;
            ending = self.agent.prompt(Turn { scoped, request, cancelled: cancelled.clone() }) => {
                if cancelled.is_cancelled() { Ok(StopReason::Cancelled) } else { ending }
            }
            // A handler that never has to wait would leave the timer none of the task's budget.
            () = tokio::task::coop::unconstrained(backstop) => Ok(StopReason::Cancelled),
        }
    }
}
