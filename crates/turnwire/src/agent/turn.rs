use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use super::Session;
use crate::schema::{
    ContentBlock, PermissionOption, PermissionOptionId, PermissionOptionKind, PromptRequest,
    RequestPermissionOutcome, RequestPermissionRequest, ToolCallUpdate, ToolCallUpdateFields,
};

/// An agent's handle on one turn: the prompt, permission and cancellation.
///
/// It dereferences to a [`Session`], which streams updates and reads files. Once
/// [`prompt`](super::Agent::prompt) has returned, neither it nor a clone can send or ask.
#[derive(Clone, Debug)]
pub struct Turn {
    pub(super) scoped: Session,
    pub(super) request: Arc<PromptRequest>,
    pub(super) cancelled: CancellationToken,
}

/// The answer to a permission request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub enum Permission {
    /// The client chose this option, which was offered and allows.
    Allow(PermissionOptionId),
    /// Anything else: this rejecting option, or a cancel, a failure, or an option not offered.
    Deny(Option<PermissionOptionId>),
}

impl Permission {
    /// Whether the tool call may go ahead.
    pub fn is_allowed(&self) -> bool {
        matches!(self, Self::Allow(_))
    }
}

impl Turn {
    /// The prompt, with all of its content blocks.
    pub fn request(&self) -> &PromptRequest {
        &self.request
    }

    /// The prompt's blocks of text, joined by line feeds.
    pub fn text(&self) -> String {
        let texts = self.request.prompt.iter().filter_map(|block| match block {
            ContentBlock::Text(block) => Some(block.text.as_str()),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }

    /// A handle on the session that outlives this turn.
    pub fn session(&self) -> Session {
        self.scoped.unscoped()
    }

    /// Whether the client has cancelled the turn, or has gone.
    pub fn is_cancelled(&self) -> bool {
        self.cancelled.is_cancelled()
    }

    /// Completes when it has.
    pub async fn cancelled(&self) {
        self.cancelled.cancelled().await;
    }

    /// Asks whether the action with this title may go ahead, once.
    pub async fn ask(&self, title: impl Into<String>) -> Permission {
        let fields = ToolCallUpdateFields::new().title(title.into());
        self.ask_about(ToolCallUpdate::new(uuid::Uuid::new_v4().to_string(), fields)).await
    }

    /// Asks whether a tool call may go ahead, once.
    pub async fn ask_about(&self, tool_call: impl Into<ToolCallUpdate>) -> Permission {
        let options = vec![
            PermissionOption::new("allow", "Allow", PermissionOptionKind::AllowOnce),
            PermissionOption::new("reject", "Reject", PermissionOptionKind::RejectOnce),
        ];
        self.ask_with(tool_call, options).await
    }

    /// The same, with options of your own. It waits for ever, unless the turn is cancelled.
    pub async fn ask_with(
        &self,
        tool_call: impl Into<ToolCallUpdate>,
        options: Vec<PermissionOption>,
    ) -> Permission {
        // The client would take it for a request of the next turn.
        if !self.may_send() {
            return Permission::Deny(None);
        }
        let request = RequestPermissionRequest::new(
            self.session_id().clone(),
            tool_call.into(),
            options.clone(),
        );
        let answer = self.cancelled.run_until_cancelled(self.client().call(request)).await;
        let chosen = match answer.filter(|_| !self.is_cancelled()).and_then(Result::ok) {
            Some(answer) => match answer.outcome {
                RequestPermissionOutcome::Selected(chosen) => Some(chosen.option_id),
                _ => None,
            },
            None => None,
        };
        match options.into_iter().find(|option| Some(&option.option_id) == chosen.as_ref()) {
            Some(PermissionOption {
                kind: PermissionOptionKind::AllowOnce | PermissionOptionKind::AllowAlways,
                option_id,
                ..
            }) => Permission::Allow(option_id),
            option => Permission::Deny(option.map(|option| option.option_id)),
        }
    }
}

impl std::ops::Deref for Turn {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.scoped
    }
}
