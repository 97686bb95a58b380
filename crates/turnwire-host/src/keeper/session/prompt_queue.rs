//! The prompts that wait for their turns, with all that a journal does not keep of them.

use std::{collections::VecDeque, sync::Arc};

use turnwire::{RpcError, durable::wire::PromptParams};

use crate::keeper::{ClientCall, ClientId, Introduction};

const MAX_QUEUED: usize = 64;
const MAX_REFUSALS: usize = 64;

#[derive(Default)]
pub(super) struct PromptQueue {
    prompts: VecDeque<Prompt>,
    /// The keys of the prompts that were refused, the latest first, each with its error.
    refusals: VecDeque<(String, RpcError)>,
}

pub(super) struct Prompt {
    pub client: ClientId,
    pub sender: Arc<Introduction>,
    pub params: PromptParams,
    /// Whether the settings that it asks for have been applied.
    pub is_adjusted: bool,
}

impl PromptQueue {
    pub fn is_empty(&self) -> bool {
        self.prompts.is_empty()
    }

    pub fn first(&self) -> Option<&Prompt> {
        self.prompts.front()
    }

    pub fn iter(&self) -> impl Iterator<Item = &Prompt> {
        self.prompts.iter()
    }

    /// Gives the verdict on a prompt, given that on its settings. A refused key stays refused,
    /// since a copy of its prompt may yet come by a link that its sender has given up.
    pub fn admit(&mut self, key: &str, mut verdict: Result<(), RpcError>) -> Result<(), RpcError> {
        if let Some((_, error)) = self.refusals.iter().find(|(refused, _)| refused == key) {
            return Err(error.clone());
        }
        if self.prompts.len() >= MAX_QUEUED {
            verdict = Err(RpcError::internal("64 prompts are waiting in this session"));
        }
        if let Err(error) = &verdict {
            self.refusals.truncate(MAX_REFUSALS - 1);
            self.refusals.push_front((key.into(), error.clone()));
        }
        verdict
    }

    pub fn push(&mut self, call: &ClientCall, params: PromptParams) {
        let (client, sender) = (call.client, call.sender.clone());
        let is_adjusted = params.settings.is_empty();
        self.prompts.push_back(Prompt { client, sender, params, is_adjusted });
    }

    pub fn mark_first_adjusted(&mut self) {
        if let Some(first) = self.prompts.front_mut() {
            first.is_adjusted = true;
        }
    }

    pub fn pop_if_adjusted(&mut self) -> Option<Prompt> {
        self.prompts.pop_front_if(|prompt| prompt.is_adjusted)
    }

    /// Removes the prompts whose keys `select` picks, and gives those keys.
    pub fn remove(&mut self, select: impl Fn(&str) -> bool) -> Vec<String> {
        let (removed, kept): (VecDeque<_>, _) =
            self.prompts.drain(..).partition(|prompt| select(&prompt.params.key));
        self.prompts = kept;
        removed.into_iter().map(|prompt| prompt.params.key).collect()
    }
}
