//! Permission and elicitation requests. They wait for the first real answer, however long.

use std::sync::Arc;

use turnwire::{
    Json, RpcError, UpdateKind,
    client::{PermissionChoice, Policy},
    durable::{Entry, Question, Resolution},
    proto::{Id, RawUpdate, object},
};

use super::{Call, Keeper, session::Session};

const MAX_OPEN: usize = 1024;
const MAX_TOOL_KINDS: usize = 10_000;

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
        match session.turn.as_ref().map(|turn| (turn.is_cancelled, turn.policy)) {
            Some((true, _)) => self.resolve(name, question.request, None, "cancel"),
            Some((false, Some(policy))) => {
                let chosen = policy.choose(&session.tool_kind(&question), &options);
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
        let drivers = self
            .clients
            .values()
            .filter(|it| it.introduction.may_drive && question.suits(&it.handshake));
        if drivers
            .filter_map(|it| it.attachments.get(name))
            .all(|it| it.declined.contains(&request))
        {
            self.resolve(name, request, None, "declined");
        }
        Ok(())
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

impl Session {
    /// A permission request may name its tool call and leave out the kind.
    #[inline]
    pub fn note_tool_kind(&mut self, update: &RawUpdate) {
        if matches!(update.kind(), UpdateKind::ToolCall | UpdateKind::ToolCallUpdate)
            && self.turn.as_ref().is_some_and(|turn| turn.policy == Some(Policy::Reads))
            && let Some((id, kind)) =
                update.json().get_text("toolCallId").zip(update.json().get_text("kind"))
        {
            if self.tool_kinds.len() >= MAX_TOOL_KINDS {
                self.tool_kinds.clear();
            }
            self.tool_kinds.insert(id, kind);
        }
    }

    fn tool_kind(&self, question: &Question) -> String {
        let call = question.params.get("toolCall").unwrap_or_else(Json::null);
        let earlier = || self.tool_kinds.get(&call.get_text("toolCallId")?).cloned();
        call.get_text("kind").or_else(earlier).unwrap_or_default()
    }
}
