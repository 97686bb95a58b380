//! Permission requests, and what an answer to one means.

use turnwire::{
    Json,
    client::{CannotAllow, PermissionChoice},
    durable::{Decider, Question, Resolution},
};

use crate::render::Screen;

/// What permission is asked for.
#[derive(Clone)]
pub struct Permission {
    /// The session that asks, which may be a subagent's.
    pub session: String,
    pub call: Json,
    pub options: Vec<PermissionChoice>,
}

/// How a permission request was answered.
pub struct Decision {
    /// Without a choice, the agent is told `cancelled`.
    pub chosen: Option<PermissionChoice>,
    pub reason: Reason,
}

pub enum Reason {
    Policy,
    Person,
    /// A person said yes, but no option allows the call just once.
    CannotAllow(CannotAllow),
    Withdrawn,
}

impl Permission {
    /// Gives `None` for a question that asks for input.
    pub fn of(question: &Question) -> Option<Self> {
        question.is_permission().then(|| Self {
            session: question.session(),
            call: question.tool_call().compact(),
            options: question.options().unwrap_or_default(),
        })
    }

    /// The decision that a journal has recorded.
    pub fn decision(&self, resolution: &Resolution) -> Decision {
        let choice = resolution.choice.as_ref();
        let chosen = self.options.iter().find(|option| Some(&option.option_id) == choice);
        let reason = match resolution.by {
            Decider::Policy => Reason::Policy,
            Decider::Client | Decider::Declined => Reason::Person,
            _ => Reason::Withdrawn,
        };
        Decision { chosen: chosen.cloned(), reason }
    }

    /// Shows a decision. `by_policy` is the reason to give if a policy made it.
    pub fn show(&self, decision: &Decision, by_policy: &str, screen: &mut Screen) {
        let why = match &decision.reason {
            Reason::Policy => by_policy.into(),
            Reason::Person => String::new(),
            Reason::CannotAllow(obstacle) => obstacle.to_string(),
            Reason::Withdrawn => "the request was withdrawn".into(),
        };
        screen.permission(&self.session, &self.call, decision.chosen.as_ref(), &why);
    }

    /// What a person means by a line, or else what to tell them.
    pub fn interpret(&self, line: &str) -> Result<Decision, &'static str> {
        let rejection = PermissionChoice::rejecting(&self.options);
        let (chosen, reason) = match line.trim().to_lowercase().as_str() {
            "y" | "yes" => match PermissionChoice::allowing(&self.options) {
                Ok(option) => (Some(option), Reason::Person),
                Err(CannotAllow::Question) => {
                    return Err("this has several answers: give an option's number, or n");
                }
                Err(obstacle) => (rejection, Reason::CannotAllow(obstacle)),
            },
            "n" | "no" => (rejection, Reason::Person),
            number => {
                let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
                let option = index.and_then(|index| self.options.get(index));
                let option = option.ok_or("that is no answer: give y, n or an option's number")?;
                (Some(option), Reason::Person)
            }
        };
        Ok(Decision { chosen: chosen.cloned(), reason })
    }
}
