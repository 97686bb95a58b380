//! The options of a permission request, and which of them "allow" and "reject" mean.

use serde::Deserialize;

use super::quirks;

/// One of the answers that a permission request offers.
#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PermissionChoice {
    /// What to answer with, to choose it.
    pub option_id: String,
    /// The label for a person.
    #[serde(default)]
    pub name: String,
    /// `allow_once`, `allow_always`, `reject_once`, `reject_always`, or one that ACP does not have.
    #[serde(default)]
    pub kind: String,
}

/// Why no option of a request means just "allow".
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum CannotAllow {
    /// No option has the kind `allow_once`.
    #[error("the agent offers no way to allow it once")]
    NotOffered,
    /// Several options have, so they are the answers to a question.
    #[error("it is a question with several answers, and a person must choose one")]
    Question,
}

impl PermissionChoice {
    /// Whether choosing it lets the tool call go ahead.
    pub fn allows(&self) -> bool {
        matches!(self.kind.as_str(), "allow_once" | "allow_always")
    }

    /// The option that allows the tool call this once.
    pub fn allowing(options: &[Self]) -> Result<&Self, CannotAllow> {
        let allow_once: Vec<_> = options.iter().filter(|it| it.kind == "allow_once").collect();
        match allow_once[..] {
            [] => Err(CannotAllow::NotOffered),
            [only] => Ok(only),
            _ => quirks::codex_profile_grant(&allow_once).ok_or(CannotAllow::Question),
        }
    }

    /// The option that rejects the tool call this once. Without one, answer `cancelled`.
    pub fn rejecting(options: &[Self]) -> Option<&Self> {
        options.iter().find(|option| option.kind == "reject_once")
    }
}
