//! The mode and the model that the agent really has in one session.

use crate::support::{Value, json};

/// Those that clients ask for. A session opens with the first of each.
pub const MODES: [&str; 3] = ["ask", "plan", "bypass"];
pub const MODELS: [&str; 2] = ["small", "large"];
/// It is on offer, but the agent refuses to change to it.
pub const BROKEN_MODEL: &str = "broken";

#[derive(Clone, Debug, PartialEq)]
pub struct Setup {
    pub mode: String,
    pub model: String,
}

impl Default for Setup {
    fn default() -> Self {
        Self { mode: MODES[0].into(), model: MODELS[0].into() }
    }
}

impl Setup {
    /// As in some real agents, this resets the mode without a word.
    pub fn change_model(&mut self, model: String) {
        *self = Self { model, ..Self::default() };
    }

    pub fn options(&self) -> Value {
        let models = MODELS.iter().chain([&BROKEN_MODEL]);
        let models: Vec<_> = models.map(|id| json!({ "value": id, "name": id })).collect();
        json!([{ "id": "model", "name": "Model", "type": "select", "currentValue": self.model, "options": models }])
    }

    /// The result of a request that opens the session.
    pub fn opened(&self, session: &str) -> Value {
        let offered = MODES.map(|id| json!({ "id": id, "name": id }));
        let modes = json!({ "currentModeId": self.mode, "availableModes": offered });
        json!({ "sessionId": session, "modes": modes, "configOptions": self.options() })
    }
}
