//! Closing a session in its agent, to free it or to open it again with another set-up.

use turnwire::durable::{Decider, wire::Speaker};

use super::{Phase, Session};
use crate::keeper::{ClientCall, Context, agent::Reopening};

impl Session {
    /// Serves `session/close`. Whatever runs goes on.
    pub fn detach(&mut self, call: &ClientCall, context: &mut Context) {
        if context.readers.detach(call.client, &mut self.recorder) {
            // The page closes a session whenever its user looks at another.
            self.is_abandoned |= Speaker::of(&call.params) == Some(Speaker::Editor);
            self.note_absence(context);
        }
    }

    /// Whether an editor has closed it, and nothing else has a use for it.
    pub fn is_unwanted(&self, context: &Context) -> bool {
        self.is_abandoned
            && !self.needs_agent()
            && self.open_calls == 0
            && !context.readers.has_any_attached(self.id())
    }

    pub fn is_closed_in_agent(&self) -> bool {
        matches!(self.phase, Phase::Closed)
    }

    pub fn can_be_reopened(&self, context: &Context) -> bool {
        let adapter = &context.agent.adapter;
        self.state().is_new_to_agent()
            || adapter.can_reopen(Reopening::Resume)
            || adapter.can_reopen(Reopening::Load)
    }

    /// Does nothing unless it is idle.
    pub fn close_in_agent(&mut self, context: &mut Context) {
        if !matches!(self.phase, Phase::Idle) || !context.agent.is_ready() {
            return;
        }
        self.settle_questions(Decider::Cancel, context);
        self.end_work("The session had to be opened again with its new set-up", context);
        let is_asked = context.agent.adapter.close(Some(self.id()), self.agent_id());
        self.phase = if is_asked { Phase::Closing } else { Phase::Closed };
    }

    /// A prompt must not run with a set-up that has been replaced.
    pub(super) fn close_if_stale(&mut self, context: &mut Context) {
        if !self.setup.is_stale || self.queue.is_empty() || !self.is_open_in_agent() {
            return;
        }
        if !self.can_be_reopened(context) {
            // Only secrets differ, since any other change is refused.
            self.setup.is_stale = false;
        } else if self.open_changes == 0 {
            self.close_in_agent(context);
        }
    }
}
