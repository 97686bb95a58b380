//! The agent's requests for permission or for input. They wait for the first real answer, however
//! long that takes.

use turnwire::{
    Json, RpcError,
    durable::{Decider, Entry, Question, Resolution},
    proto::Id,
};

use super::{Phase, Session, turns::Turn};
use crate::keeper::{ClientCall, Context, Timer};

const MAX_OPEN: usize = 1024;

impl Session {
    /// The parameters must have our id for the session, and not the agent's.
    pub fn open_question(
        &mut self,
        id: Id,
        method: String,
        params: Json,
        context: &mut Context,
    ) -> Result<(), RpcError> {
        if self.question_ids.len() >= MAX_OPEN {
            return Err(RpcError::internal("1,024 requests await an answer in this session"));
        }
        let request = self.state().next_offset();
        let question = Question { request, method, params };
        // Nobody could answer a request whose options cannot be read.
        question.options()?;
        self.question_ids.insert(request, id);
        self.recorder.record(context.now, Entry::RequestOpened(question.clone()));
        if matches!(self.phase, Phase::Running(Turn { is_cancelled: true, .. })) {
            self.resolve(request, None, Decider::Cancel, context);
        } else if let Some(policy) = self.policy {
            let chosen = self.state().judge(policy, &question);
            let result = chosen.as_ref().map(Question::selecting);
            self.resolve(request, result, Decider::Policy, context);
        }
        Ok(())
    }

    /// A stale answer settles nothing, and anything but a real one withdraws only its own client.
    pub fn answer(&mut self, call: &ClientCall, context: &mut Context) -> Result<(), RpcError> {
        let request = call.params.field("request")?;
        let Some(question) = self.state().requests().get(&request) else { return Ok(()) };
        let result = call.params.given("result").filter(|it| question.choice_in(it).is_some());
        if result.is_some() {
            self.resolve(request, result, Decider::Client, context);
        } else if context.readers.decline(call.client, self.id(), request)
            && context.readers.is_declined(self.state(), question)
        {
            self.resolve(request, None, Decider::Declined, context);
        }
        Ok(())
    }

    /// A client has left. If it stays away, the others' declines are enough.
    pub fn note_absence(&mut self, context: &mut Context) {
        if !self.question_ids.is_empty() {
            self.absence = Some(context.start_timer(self.id(), Timer::Absence));
        }
    }

    /// The open question that the agent asked under this id.
    pub fn question_with(&self, agents_id: &Id) -> Option<u64> {
        self.question_ids.iter().find(|(_, id)| *id == agents_id).map(|(request, _)| *request)
    }

    pub fn withdraw_question(&mut self, agents_id: &Id, context: &mut Context) {
        if let Some(request) = self.question_with(agents_id) {
            self.resolve(request, None, Decider::Agent, context);
        }
    }

    pub(super) fn settle_declined(&mut self, context: &mut Context) {
        for request in self.open_questions() {
            if context.readers.is_declined(self.state(), &self.state().requests()[&request]) {
                self.resolve(request, None, Decider::Declined, context);
            }
        }
    }

    pub(super) fn settle_questions(&mut self, by: Decider, context: &mut Context) {
        for request in self.open_questions() {
            self.resolve(request, None, by.clone(), context);
        }
    }

    fn open_questions(&self) -> Vec<u64> {
        self.question_ids.keys().copied().collect()
    }

    /// With no result, the agent is told `cancelled`.
    fn resolve(&mut self, request: u64, result: Option<Json>, by: Decider, context: &mut Context) {
        let Some(id) = self.question_ids.remove(&request) else { return };
        let question = &self.state().requests()[&request];
        let choice = result.as_ref().and_then(|result| question.choice_in(result));
        context.agent.adapter.respond(&id, &Ok(result.unwrap_or_else(|| question.cancellation())));
        self.recorder
            .record(context.now, Entry::RequestResolved(Resolution { request, choice, by }));
        context.readers.forget_declines(self.id(), request);
    }
}
