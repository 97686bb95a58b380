//! A session's first record, which tells it from every other session that has or had its id.

use std::time::Duration;

use turnwire::{
    Json, RpcError, Transport,
    durable::wire,
    proto::{Batch, Message, object},
};

use crate::{Launch, host::Sessions, keeper::Introduction, tokens::Claims};

/// How often to try again after meeting a keeper that was leaving, or that lost the race for the
/// journal's lock.
const MAX_RETRIES: u32 = 8;
const RETRY_PAUSE: Duration = Duration::from_millis(20);

/// What the record `session_created` says.
pub(super) struct SessionOrigin {
    pub session: String,
    pub journal: String,
    pub agent: Launch,
    /// In milliseconds since 1970.
    created_at: i64,
}

impl SessionOrigin {
    /// Reads it over a link of its own, so that no reader's backlog can make the answer stale.
    pub async fn look_up(sessions: &dyn Sessions, session: &str) -> Result<Self, RpcError> {
        let reader =
            Introduction { version: wire::VERSION, is_restricted: true, ..Introduction::default() };
        let (origin, mut link) = Self::link(sessions, session, &reader).await?;
        link.writer.close().await;
        Ok(origin)
    }

    /// Links to the session's keeper, and reads it there.
    pub async fn link(
        sessions: &dyn Sessions,
        session: &str,
        introduction: &Introduction,
    ) -> Result<(Self, Transport), RpcError> {
        let mut retries = 0;
        loop {
            let mut keeper = sessions.link(Some(session), introduction).await?;
            match Self::read(&mut keeper, session).await {
                Err(error) if error.code == wire::TRY_AGAIN && retries < MAX_RETRIES => {
                    retries += 1;
                    tokio::time::sleep(RETRY_PAUSE * retries).await;
                }
                result => return Ok((result?, keeper)),
            }
        }
    }

    /// The link is new and attached to nothing, so the keeper sends only the response.
    async fn read(keeper: &mut Transport, session: &str) -> Result<Self, RpcError> {
        let ended = |_| RpcError::new(wire::TRY_AGAIN, "The session's keeper ended");
        let (mut request, mut frames) = (Batch::default(), Vec::new());
        let range = object! { "sessionId": session, "from": 1, "to": 2 };
        request.request(&0.into(), wire::READ, &range);
        keeper.writer.write(&request).await.map_err(ended)?;
        loop {
            keeper.reader.read(&mut frames).await.map_err(ended)?;
            for frame in frames.drain(..) {
                let message = Message::parse_with_depth(frame, wire::MAX_DEPTH);
                if let Message::Response { result, .. } = message.map_err(|it| it.response().1)? {
                    let origin = Self::in_page(&result?, session);
                    return origin.ok_or_else(|| RpcError::unknown_session(session));
                }
            }
        }
    }

    fn in_page(page: &Json, session: &str) -> Option<Self> {
        let record = page.get("records")?.elements().into_iter().next()?;
        let created = record.get("payload")?;
        Some(Self {
            session: session.into(),
            journal: created.get_text("journal")?,
            agent: created.field("agent").ok()?,
            created_at: record.field("ts").ok()?,
        })
    }

    /// Whether a token reaches this session, and not merely one of its id.
    pub fn is_open_to(&self, claims: &Claims) -> bool {
        match (&claims.session, &claims.journal) {
            (None, _) => true,
            (Some(session), _) if *session != self.session => false,
            (Some(_), Some(journal)) => *journal == self.journal,
            // A token cannot have been made for a session that came after it.
            (Some(_), None) => self.created_at <= claims.issued.as_millisecond(),
        }
    }
}
