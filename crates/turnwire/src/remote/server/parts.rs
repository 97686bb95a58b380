//! A frame that is posted in parts, put together again.

use axum::http::StatusCode;

use super::{Refusal, refusal, share::Share};
use crate::remote::http::Part;

/// The bytes of a body, or of several, with the room that they take on the server.
pub(super) struct Received {
    pub bytes: Vec<u8>,
    pub room: Share,
}

/// The one frame that a connection may have unfinished, with the part that must come next.
#[derive(Default)]
pub(super) struct Unfinished(Option<(Part, Received)>);

impl Unfinished {
    /// Gives the frame's bytes once this was its last part.
    pub fn add(&mut self, part: Part, body: Received) -> Result<Option<Received>, Refusal> {
        let received = match self.0.take() {
            None if part.start == 0 => body,
            Some((expected, mut received)) if expected == part => {
                received.bytes.extend_from_slice(&body.bytes);
                received.room.merge(body.room);
                received
            }
            _ => return Err(refusal(StatusCode::BAD_REQUEST, "That part is out of order")),
        };
        let start = received.bytes.len();
        if start > part.total {
            return Err(refusal(StatusCode::BAD_REQUEST, "That part goes past its message's end"));
        }
        if start == part.total {
            return Ok(Some(received));
        }
        self.0 = Some((Part { start, ..part }, received));
        Ok(None)
    }
}
