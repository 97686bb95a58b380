//! What a client remembers of one session, and its check that nothing is missing.

use std::{ops::RangeInclusive, sync::Arc};

use crate::{
    Cause, Decision, Json, RpcError,
    durable::{
        Call, Entry, Record, SessionState, Snapshot,
        wire::{self, Attendance, NewSession, Position},
    },
    internal::{Subject, Telemetry},
};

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

pub(super) struct TrackedSession {
    pub id: Arc<str>,
    pub attachment: Attachment,
    pub state: SessionState,
    /// Whether it is new or has had a snapshot. Until then, it may have prompts that we have not seen.
    knows_past: bool,
    /// The id of the journal that its offsets are from.
    pub journal: Option<String>,
    /// Whether it is being sought in the journal that a lost request may have made for it.
    pub is_successor_sought: bool,
    /// The offsets that the host has said it skips, until what follows them has come too.
    pub skip: Option<RangeInclusive<u64>>,
    /// The parameters that opened it, which have its directories and MCP servers.
    opening: Json,
    /// The changes of settings that it has had while it was blank, as methods and parameters.
    changes: Vec<(String, Json)>,
}

impl TrackedSession {
    pub fn new(id: &str, opening: &Json, is_new: bool) -> Self {
        Self {
            id: id.into(),
            attachment: Attachment::Attached,
            state: SessionState::new(id),
            knows_past: is_new,
            journal: None,
            is_successor_sought: false,
            skip: None,
            opening: opening.compact(),
            changes: Vec::new(),
        }
    }

    /// A later load speaks for the present, so it is what a new keeper must be given.
    pub fn note_opening(&mut self, params: &Json) {
        if wire::Speaker::of(params).is_some() {
            let meta = wire::without_own(params).given("_meta");
            let earlier = wire::without_own(&self.opening).given("_meta");
            let own = wire::own(params);
            self.opening = wire::with_own(&params.with("_meta", &meta.or(earlier)), &own);
        }
    }

    #[inline]
    pub fn take_skip(&mut self) {
        if let Some(skip) = self.skip.take()
            && *skip.start() == self.state.next_offset()
            && self.attachment == Attachment::Attached
        {
            self.state.skip_updates_to(*skip.end());
        }
    }

    pub fn catch_up(&mut self, snapshot: &Snapshot) {
        self.take_skip();
        self.state.catch_up(snapshot);
        (self.knows_past, self.is_successor_sought) = (true, false);
    }

    /// Whether it is known to have had no prompt, so that making it anew loses nothing.
    pub fn is_blank(&self) -> bool {
        self.knows_past && self.state.is_blank()
    }

    /// Whether the record is new. One after a hole, or a turn with the wrong count, is an error.
    #[inline]
    pub fn is_next(&self, record: &Record) -> Result<bool, RpcError> {
        let next = self.state.next_offset();
        if self.attachment != Attachment::Attached || record.offset < next {
            return Ok(false);
        }
        if record.offset > next {
            return Err(gap(format!("record {} came in place of {next}", record.offset)));
        }
        if let Entry::TurnCompleted(ending) = &record.entry
            && let Some(arrived) = self.state.updates_in_turn()
            && arrived != ending.count
        {
            return Err(gap(format!("{arrived} of the turn's {} updates arrived", ending.count)));
        }
        Ok(true)
    }

    /// Remembers a change of settings while the session may still have to be made anew.
    pub fn note_change(&mut self, call: &Call, params: &Json) {
        if self.is_blank() {
            let option = params.get("configId");
            self.changes.retain(|(method, earlier)| {
                method != call.method() || earlier.get("configId") != option
            });
            self.changes.push((call.method().into(), params.compact()));
        }
    }

    /// The parameters of the load that carries on where it stopped.
    pub fn reattachment(&self) -> Json {
        let from = Some(self.state.next_offset());
        let position = Position { from, journal: self.journal.clone(), ..Position::default() };
        let params = wire::with_own(&self.opening.with("sessionId", &*self.id), &position);
        self.attendance().add_to(&params)
    }

    /// The parameters of the request that makes it anew.
    pub fn recreation(&self) -> Json {
        let original: NewSession = wire::decode_own(&self.opening).unwrap_or_default();
        let own = NewSession {
            name: original.name,
            session_id: Some(self.id.to_string()),
            journal: self.successor(),
            restore: self.changes.clone(),
        };
        let params = wire::with_own(&self.opening.with("sessionId", &()), &own);
        match wire::Speaker::of(&self.opening) {
            Some(speaker) => speaker.add_to(&self.attendance().add_to(&params)),
            None => self.attendance().add_to(&params),
        }
    }

    /// Its id is taken. The next reattachment works only if our own earlier request took that.
    pub fn seek_successor(&mut self) {
        (self.journal, self.is_successor_sought) = (self.successor(), true);
        self.state.restart_at(1);
        self.attachment = Attachment::Failed;
    }

    /// The id of the journal that it is made anew with.
    fn successor(&self) -> Option<String> {
        self.journal.as_ref().map(|journal| format!("{journal}r"))
    }

    fn attendance(&self) -> Attendance {
        wire::decode_own(&self.opening).unwrap_or_default()
    }
}

fn gap(what: String) -> RpcError {
    let subject = Subject { cause: Some("delivery_gap"), ..Subject::default() };
    Telemetry::default().record(Decision::Fail, subject);
    RpcError::internal(format!("delivery_gap: {what}")).with_cause(Cause::DeliveryGap)
}
