//! Messages that a user gives to an agent while it works.

use turnwire::{
    Json, RpcError,
    durable::{
        Entry, Prompted, new_prompt_key,
        wire::{self, PromptParams},
    },
};

use super::Session;
use crate::keeper::{ClientCall, Context, agent::Steering};

impl Session {
    /// Records a message that the agent has taken. One that has found it idle becomes a prompt, so
    /// that its turn has a start and an end like any other. Gives the response for the client.
    pub(super) fn handle_steered(
        &mut self,
        call: &ClientCall,
        result: Json,
        context: &mut Context,
    ) -> Result<Json, RpcError> {
        let key = wire::own(&call.params).and_then(|own| own.get_text("key"));
        let (key, prompt) = (key.unwrap_or_else(new_prompt_key), call.params.field("prompt")?);
        match Steering::outcome(&call.params, &result) {
            Steering::Taken => {
                let steered = Prompted { turn: None, key, is_behind_others: false, prompt };
                self.recorder.record(context.now, Entry::Steered(steered));
                self.note_activity();
                Ok(result)
            }
            Steering::NeedsPrompt => {
                let params = PromptParams::new(self.id(), key, prompt);
                // The policy of the turn that the message was meant for goes on.
                self.queue_prompt(
                    call,
                    PromptParams { approve: self.policy, ..params },
                    false,
                    false,
                    context.now,
                )?;
                Ok(Steering::started_turn())
            }
            Steering::NotTaken => Ok(result),
        }
    }
}
