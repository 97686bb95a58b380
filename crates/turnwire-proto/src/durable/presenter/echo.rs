//! Some agents repeat the user's message. An editor that we have shown it to must not get it twice.

use crate::{Json, RawUpdate};

/// What we have shown of the user's words in this turn, and the agent has not repeated yet.
#[derive(Default)]
pub(super) struct Echo {
    text: String,
    /// The types of the blocks that are not text.
    attachments: Vec<String>,
}

impl Echo {
    pub fn expect(&mut self, prompt: &Json) {
        for block in prompt.elements() {
            match block.get_text("text") {
                Some(text) => self.text += &text,
                None => self.attachments.extend(block.get_text("type")),
            }
        }
    }

    /// Whether a `user_message_chunk` only repeats some of that.
    pub fn take(&mut self, update: &RawUpdate) -> bool {
        if let Some(text) = update.chunk_text() {
            let Some(start) = self.text.find(&*text) else { return false };
            self.text.drain(..start + text.len());
            return true;
        }
        let kind = update.json().get("content").and_then(|block| block.get_text("type"));
        let index = self.attachments.iter().position(|shown| Some(shown) == kind.as_ref());
        index.map(|index| self.attachments.remove(index)).is_some()
    }
}
