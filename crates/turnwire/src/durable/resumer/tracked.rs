//! What a resumer remembers of one session, and its check that nothing is missing.

use std::sync::Arc;

use crate::durable::{
    Entry, Record,
    wire::{self, Attendance, NewSession, Position},
};
use crate::{Json, RpcError, proto::object};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Attachment {
    Attached,
    /// Its requests wait until it is attached again.
    Attaching,
    /// It went before it had a prompt. The next request makes it anew.
    Vanished,
    /// The next request tries to attach it again.
    Failed,
}

pub(super) struct Tracked {
    pub id: Arc<str>,
    pub attachment: Attachment,
    pub next: u64,
    pub journal: Option<String>,
    /// The parameters that opened it: its directories and MCP servers.
    opening: Json,
    /// A session that was loaded counts as prompted until a snapshot says that it is blank.
    pub had_prompt: bool,
    /// Its `session/set_*` requests, while it has had no prompt.
    chosen: Vec<(String, Json)>,
    /// How many updates the running turn has had, if its start was seen.
    pub turn_updates: Option<u64>,
}

impl Tracked {
    pub fn new(id: &str, opening: &Json, is_new: bool) -> Self {
        Self {
            id: id.into(),
            attachment: Attachment::Attached,
            next: 1,
            journal: None,
            opening: opening.compact(),
            had_prompt: !is_new,
            chosen: Vec::new(),
            turn_updates: None,
        }
    }

    /// Whether the record is new. One after a hole, or a turn with the wrong count, is an error.
    #[inline]
    pub fn accept(&mut self, record: &Record) -> Result<bool, RpcError> {
        if self.attachment != Attachment::Attached || record.offset < self.next {
            return Ok(false);
        }
        if record.offset > self.next {
            return Err(gap(format!("record {} came in place of {}", record.offset, self.next)));
        }
        match &record.entry {
            Entry::Update(_) => self.turn_updates.iter_mut().for_each(|count| *count += 1),
            Entry::PromptQueued(_) => self.had_prompt = true,
            Entry::TurnStarted(_) => (self.had_prompt, self.turn_updates) = (true, Some(0)),
            Entry::TurnCompleted(ending) => {
                if let Some(count) = self.turn_updates.take().filter(|count| *count != ending.count)
                {
                    return Err(gap(format!(
                        "{count} of the turn's {} updates arrived",
                        ending.count
                    )));
                }
            }
            _ => {}
        }
        self.next += 1;
        Ok(true)
    }

    pub fn note_choice(&mut self, method: &str, params: &Json) {
        let option = params.get("configId");
        self.chosen.retain(|(_, earlier)| earlier.get("configId") != option);
        self.chosen.push((method.into(), params.compact()));
    }

    /// The parameters of the `session/load` that carries on where it stopped.
    pub fn reattachment(&self) -> Json {
        let position =
            Position { from: Some(self.next), last: None, journal: self.journal.clone() };
        self.attendance()
            .add_to(&wire::with_own(&self.opening.with("sessionId", &*self.id), &position))
    }

    /// The parameters of the `session/new` that makes it anew.
    pub fn recreation(&self) -> Json {
        let name = wire::decode_own(&self.opening).ok().and_then(|own: NewSession| own.name);
        let own = NewSession {
            name,
            session_id: Some(self.id.to_string()),
            restore: self.chosen.clone(),
        };
        self.attendance().add_to(&wire::with_own(&self.opening.with("sessionId", &()), &own))
    }

    fn attendance(&self) -> Attendance {
        wire::decode_own(&self.opening).unwrap_or_default()
    }
}

fn gap(what: String) -> RpcError {
    let subject = crate::proto::Subject { cause: Some("delivery_gap"), ..Default::default() };
    crate::proto::Telemetry::default().record(crate::Decision::Fail, subject);
    RpcError::internal(format!("delivery_gap: {what}"))
        .with_data(object! { "cause": "delivery_gap" })
}
