//! What a restricted token gets of a host's sessions. Its holder is called a guest.
//!
//! The rules sit between a gateway and the keepers, and use only `_turnwire/read`. So they hold for
//! a keeper of any version, for another node's keeper, and for a lost node's mirror.

mod link;
mod origin;
mod redaction;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{Mutex, OwnedSemaphorePermit, Semaphore};
use turnwire::{Json, RpcError, Transport};

use crate::{
    gateway::Operation, host::Sessions, journal::Stored, keeper::Introduction, tokens::Claims,
};
use origin::SessionOrigin;

/// A keeper and a node each take 4,096 links. A guest's link may need a second one for a moment,
/// so guests have half of them at most.
const MAX_LINKS: usize = 1024;
/// Listings and renderings run on the threads that the owner's journals are read on.
const MAX_JOBS: usize = 4;

/// The share of a host that all guests have between them. Clones draw on the same share.
#[derive(Clone)]
pub(crate) struct Guests {
    links: Arc<Semaphore>,
    jobs: Arc<Semaphore>,
}

impl Guests {
    pub fn new() -> Self {
        Self {
            links: Arc::new(Semaphore::new(MAX_LINKS)),
            jobs: Arc::new(Semaphore::new(MAX_JOBS)),
        }
    }

    /// The sessions as the holder of a token may have them.
    pub fn confine(&self, sessions: Arc<dyn Sessions>, claims: &Claims) -> Arc<dyn Sessions> {
        if !claims.access().is_restricted() {
            return sessions;
        }
        let (claims, share) = (claims.clone(), self.clone());
        Arc::new(GuestSessions { sessions, claims, share, last_verified: Mutex::default() })
    }

    fn take_link(&self) -> Result<OwnedSemaphorePermit, RpcError> {
        self.links.clone().try_acquire_owned().map_err(|_| {
            RpcError::internal("Restricted tokens have 1,024 sessions loaded; try again later")
        })
    }
}

struct GuestSessions {
    sessions: Arc<dyn Sessions>,
    claims: Claims,
    share: Guests,
    /// The token's session as it was last listed. While that stays the same, no keeper has to be
    /// started to read its first record.
    last_verified: Mutex<Option<Stored>>,
}

impl GuestSessions {
    /// Whether a listed session that has the token's session id is the one that it was made for.
    async fn is_own(&self, stored: &Stored) -> Result<bool, RpcError> {
        let mut last_verified = self.last_verified.lock().await;
        if last_verified.as_ref() == Some(stored) {
            return Ok(true);
        }
        let _place = self.share.take_link()?;
        let is_own = match SessionOrigin::look_up(&*self.sessions, &stored.summary.id).await {
            Ok(origin) => origin.is_open_to(&self.claims),
            Err(error) if error.code == RpcError::NOT_FOUND => false,
            Err(error) => return Err(error),
        };
        *last_verified = is_own.then(|| stored.clone());
        Ok(is_own)
    }
}

#[async_trait]
impl Sessions for GuestSessions {
    async fn link(
        &self,
        session: Option<&str>,
        introduction: &Introduction,
    ) -> Result<Transport, RpcError> {
        let session = session.ok_or_else(crate::gateway::not_allowed)?;
        let place = self.share.take_link()?;
        let (origin, keeper) = SessionOrigin::link(&*self.sessions, session, introduction).await?;
        if !origin.is_open_to(&self.claims) {
            return Err(RpcError::unknown_session(session));
        }
        let recheck_in = self.claims.session.is_some().then(|| self.sessions.clone());
        Ok(link::guard(keeper, origin, recheck_in, place))
    }

    async fn answer(&self, operation: Operation) -> Result<Vec<Stored>, RpcError> {
        let found = {
            let _turn = self.wait_for_turn().await;
            self.sessions.answer(operation).await?
        };
        let mut shown = Vec::new();
        for mut stored in found {
            let is_shown = match &self.claims.session {
                Some(own) => *own == stored.summary.id && self.is_own(&stored).await?,
                None => true,
            };
            if is_shown {
                stored.summary.agent = stored.summary.agent.without_arguments();
                shown.push(stored);
            }
        }
        Ok(shown)
    }

    async fn directory(&self, _: Json) -> Result<Json, RpcError> {
        Err(crate::gateway::not_allowed())
    }

    async fn wait_for_turn(&self) -> Option<OwnedSemaphorePermit> {
        self.share.jobs.clone().acquire_owned().await.ok()
    }
}
