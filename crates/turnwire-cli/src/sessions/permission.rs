//! A permission request, as a journal has it.

use turnwire::{
    Json,
    client::{CannotAllow, PermissionChoice},
    durable::{Decider, Question, Resolution},
    proto::object,
};

use crate::render::Screen;

#[derive(Clone)]
pub struct Permission {
    /// The offset that names it.
    pub request: u64,
    /// The session that asks, which may be a subagent's.
    pub session: String,
    pub call: Json,
    pub options: Vec<PermissionChoice>,
    /// Why a policy decides as it does, where that is known.
    pub reason: Option<String>,
}

impl Permission {
    /// `None` for any other question.
    pub fn read(question: &Question) -> Option<Self> {
        let params = question.is_permission().then_some(&question.params)?;
        Some(Self {
            request: question.request,
            session: params.get_text("sessionId").unwrap_or_default(),
            call: params.get("toolCall").map_or_else(Json::null, |call| call.compact()),
            options: params.field("options").unwrap_or_default(),
            reason: None,
        })
    }

    pub fn show_outcome(&self, resolution: &Resolution, screen: &mut Screen) {
        let choice = resolution.choice.as_ref();
        let chosen = self.options.iter().find(|option| Some(&option.option_id) == choice);
        let why = match resolution.by {
            Decider::Policy => match (&self.reason, PermissionChoice::allowing(&self.options)) {
                (Some(reason), _) => reason.clone(),
                (None, Err(question @ CannotAllow::Question)) => question.to_string(),
                (None, _) => "by its prompt's policy".into(),
            },
            Decider::Client | Decider::Declined => String::new(),
            _ => "the request was withdrawn".into(),
        };
        screen.permission(&self.session, &self.call, chosen, &why);
    }
}

/// The parameters of `_turnwire/answer`. Without a choice, this client declines.
pub fn answer(session: &str, request: u64, chosen: Option<&PermissionChoice>) -> Json {
    let outcome = chosen.map(|it| object! { "outcome": "selected", "optionId": it.option_id });
    let result = outcome.map(|outcome| object! { "outcome": outcome });
    object! { "sessionId": session, "request": request, "result": result }
}
