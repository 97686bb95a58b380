//! Permission and elicitation requests. They wait for the first real answer, however long.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    client::PermissionChoice,
    durable::{Entry, Question, Resolution},
    proto::{Id, object},
};

use super::{Call, Effect, Keeper, Timer, turns::Turn};

const MAX_OPEN: usize = 1024;

impl Keeper {
    pub(super) fn open_question(
        &mut self,
        name: &Arc<str>,
        id: Id,
        method: String,
        params: Json,
    ) -> Result<(), RpcError> {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        if session.question_ids.len() >= MAX_OPEN {
            return Err(RpcError::internal("1,024 requests await an answer in this session"));
        }
        let question = Question { request: session.writer.head() + 1, method, params };
        let options: Vec<PermissionChoice> =
            if question.is_permission() { question.params.field("options")? } else { Vec::new() };
        session.question_ids.insert(question.request, id);
        session.record(self.now, &Entry::RequestOpened(question.clone()));
        let asker = question.params.get_text("sessionId").filter(|asker| **asker != **name);
        let asker = asker.unwrap_or_else(|| session.agent_id().into());
        match &mut session.turn {
            Some(turn) if turn.signs.is_cancelled => {
                self.resolve(name, question.request, None, "cancel")
            }
            Some(Turn { judge: Some(judge), .. }) => {
                let call = question.params.get("toolCall").unwrap_or_else(Json::null);
                let chosen = judge.choose(&asker, &call, &options);
                let result = chosen.map(|it| object! { "outcome": object! { "outcome": "selected", "optionId": it.option_id } });
                self.resolve(name, question.request, result, "policy");
            }
            _ => {}
        }
        Ok(())
    }

    /// A stale answer settles nothing, and anything but a real one withdraws only its client.
    pub(super) fn answer(&mut self, name: &Arc<str>, call: &Call) -> Result<(), RpcError> {
        let request = call.params.field("request")?;
        let Some(question) = self.sessions[name].history.questions.get(&request) else {
            return Ok(());
        };
        if let Some(result) =
            call.params.given("result").filter(|result| choice(question, result).is_some())
        {
            self.resolve(name, request, Some(result), "client");
            return Ok(());
        }
        let own =
            self.clients.get_mut(&call.client).and_then(|client| client.attachments.get_mut(name));
        let Some(own) = own else { return Ok(()) };
        own.declined.insert(request);
        if self.is_declined(name, question) {
            self.resolve(name, request, None, "declined");
        }
        Ok(())
    }

    /// Whether an attached client has declined it, and every other that could answer it has too.
    fn is_declined(&self, name: &str, question: &Question) -> bool {
        let running = self.sessions[name].history.running.as_ref().map(|running| &running.key);
        let mut has_decline = false;
        for client in self.clients.values() {
            let Some(attachment) = client.attachments.get(name) else { continue };
            let is_its_turn = |keys: &Vec<String>| running.is_some_and(|key| keys.contains(key));
            if attachment.declined.contains(&question.request) {
                has_decline = true;
            } else if client.introduction.may_drive
                && question.suits(&client.handshake)
                && attachment.attendance.answers_only.as_ref().is_none_or(is_its_turn)
            {
                return false;
            }
        }
        has_decline
    }

    /// A client has left. If it stays away, the others' declines are enough.
    pub(super) fn note_absence(&mut self, name: &str) {
        if let Some(session) = self.sessions.get_mut(name).filter(|it| !it.question_ids.is_empty())
        {
            self.timers_started += 1;
            let timer = *session.absence.insert(Timer::Absence(self.timers_started));
            self.effects.push_back(Effect::Wait(session.id.clone(), timer));
        }
    }

    pub(super) fn settle_declined(&mut self, name: &Arc<str>) {
        let open = self.sessions[name].history.questions.values();
        let declined = open.filter(|question| self.is_declined(name, question));
        for request in declined.map(|question| question.request).collect::<Vec<_>>() {
            self.resolve(name, request, None, "declined");
        }
    }

    pub(super) fn settle_questions(&mut self, name: &Arc<str>, by: &str) {
        let open =
            self.sessions.get(name).into_iter().flat_map(|session| session.question_ids.keys());
        open.copied()
            .collect::<Vec<_>>()
            .into_iter()
            .for_each(|request| self.resolve(name, request, None, by));
    }

    /// Settles the question that the agent has withdrawn, if it is one.
    pub(super) fn withdraw_question(&mut self, target: &Id) {
        let found = self.sessions.values().find_map(|session| {
            let (request, _) = session.question_ids.iter().find(|(_, id)| *id == target)?;
            Some((session.id.clone(), *request))
        });
        found.into_iter().for_each(|(name, request)| self.resolve(&name, request, None, "agent"));
    }

    /// With no result, the agent is told `cancelled`.
    fn resolve(&mut self, name: &Arc<str>, request: u64, result: Option<Json>, by: &str) {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        let Some(id) = session.question_ids.remove(&request) else { return };
        let question = &session.history.questions[&request];
        let choice = result.as_ref().and_then(|result| choice(question, result));
        let result = result.unwrap_or_else(|| match question.is_permission() {
            true => object! { "outcome": object! { "outcome": "cancelled" } },
            false => object! { "action": "cancel" },
        });
        self.agent.out.response(&id, &Ok(result));
        session.record(
            self.now,
            &Entry::RequestResolved(Resolution { request, choice, by: by.into() }),
        );
        for attachment in
            self.clients.values_mut().filter_map(|client| client.attachments.get_mut(name))
        {
            attachment.declined.remove(&request);
        }
    }
}

/// What a result chooses, if it is a real answer.
fn choice(question: &Question, result: &Json) -> Option<String> {
    if !question.is_permission() {
        return result.get_text("action").filter(|action| action != "cancel");
    }
    let outcome =
        result.get("outcome").filter(|it| it.get_text("outcome").as_deref() == Some("selected"))?;
    let options: Vec<PermissionChoice> = question.params.field("options").ok()?;
    outcome
        .get_text("optionId")
        .filter(|chosen| options.iter().any(|option| option.option_id == *chosen))
}
