//! What both ends of Streamable HTTP know.

use std::num::NonZeroU64;

use turnwire_proto::{Message, RawUpdate};

use crate::durable::wire;

pub const CONNECTION_HEADER: &str = "acp-connection-id";
pub const SESSION_HEADER: &str = "acp-session-id";
/// On `initialize` and its response: both ends are turnwire's, and run under `Sequenced`. On later
/// posts: the frame's number, a [`Part`], or [`CONTROL`].
pub const SEQUENCE_HEADER: &str = "turnwire-sequence";
/// In place of a number, for a packet that is no frame.
pub const CONTROL: &str = "control";
pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// Where a post's body belongs in a frame that is too large for one, as `NUMBER START/TOTAL`.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Part {
    /// The frame's number.
    pub tseq: NonZeroU64,
    /// How many of its bytes came in earlier parts.
    pub start: usize,
    /// How many bytes it has.
    pub total: usize,
}

impl std::fmt::Display for Part {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{} {}/{}", self.tseq, self.start, self.total)
    }
}

#[cfg(feature = "remote-server")]
impl Part {
    pub fn parse(header: &str) -> Option<Self> {
        let (tseq, place) = header.split_once(' ')?;
        let (start, total) = place.split_once('/')?;
        Some(Self {
            tseq: tseq.parse().ok()?,
            start: start.parse().ok()?,
            total: total.parse().ok()?,
        })
    }
}

/// The session that a call names, if it can have a stream.
pub fn session_of(message: &Message) -> Option<std::borrow::Cow<'_, str>> {
    let session = match message {
        Message::Update(update) => Some(RawUpdate::session_id(update)),
        Message::Request { params, .. } | Message::Notification { params, .. } => {
            wire::session_of(params).map(Into::into)
        }
        Message::Response { .. } => None,
    };
    session.filter(|session| can_have_stream(session))
}

/// The session that a response opens, if it can have a stream.
pub fn opened_session(message: &Message) -> Option<String> {
    let Message::Response { result: Ok(result), .. } = message else { return None };
    result.get_text("sessionId").filter(|session| can_have_stream(session))
}

/// A session whose id cannot be a header goes by the connection's own stream.
pub fn can_have_stream(session: &str) -> bool {
    (1..=1024).contains(&session.len())
        && session.trim() == session
        && session.bytes().all(|byte| (b' '..=b'~').contains(&byte))
}
