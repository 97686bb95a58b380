//! What both ends of Streamable HTTP know.

use turnwire_proto::{Message, RawUpdate};

use crate::durable::wire;

pub const CONNECTION_HEADER: &str = "acp-connection-id";
pub const SESSION_HEADER: &str = "acp-session-id";
/// On `initialize` and its response: both ends are turnwire's, and run under `Sequenced`. On later
/// posts: the frame's number, or [`CONTROL`].
pub const SEQUENCE_HEADER: &str = "turnwire-sequence";
/// In place of a number, for a packet that is no frame.
pub const CONTROL: &str = "control";
pub const JSON: &str = "application/json";
pub const EVENT_STREAM: &str = "text/event-stream";

/// The session that a call names.
pub fn session_of(message: &Message) -> Option<std::borrow::Cow<'_, str>> {
    match message {
        Message::Update(update) => Some(RawUpdate::session_id(update)),
        Message::Request { params, .. } | Message::Notification { params, .. } => {
            wire::session_of(params).map(Into::into)
        }
        Message::Response { .. } => None,
    }
}

/// The session that a response opens.
pub fn opened_session(message: &Message) -> Option<String> {
    let Message::Response { result: Ok(result), .. } = message else { return None };
    result.get_text("sessionId")
}
