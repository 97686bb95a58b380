use serde_json::{Value, json};

/// A role in ACP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Side {
    /// The editor, or whatever sends prompts.
    Client,
    /// The agent.
    Agent,
}

/// What must have been advertised before a method, an update kind or a field may be used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    /// Nothing.
    Open,
    /// Any one of these JSON pointers into the client's `initialize` parameters.
    Client(&'static [&'static str]),
    /// This JSON pointer into the agent's `initialize` result.
    Agent(&'static str),
    /// This member of the result that opened the session.
    Session(&'static str),
}

/// Both halves of `initialize`, kept as JSON so that capabilities newer than the schema crate count.
#[derive(Clone, Debug, Default)]
pub struct Handshake {
    /// The request's parameters.
    pub client: Value,
    /// The response's result.
    pub agent: Value,
}

impl Handshake {
    /// Whether the gate is open. `session` is the result that opened the session concerned.
    pub fn allows(&self, gate: Gate, session: Option<&Value>) -> bool {
        match gate {
            Gate::Open => true,
            Gate::Client(any_of) => any_of.iter().any(|path| is_yes(self.client.pointer(path))),
            Gate::Agent(path) => is_yes(self.agent.pointer(path)),
            // An empty list may be filled by a later update.
            Gate::Session(member) => session.is_some_and(|session| !session[member].is_null()),
        }
    }

    /// Opens a gate in one half of a handshake; of several ways through it, the first.
    pub fn advertise(half: &mut Value, gate: Gate) {
        let (Gate::Client(&[pointer, ..]) | Gate::Agent(pointer)) = gate else { return };
        const SAID_WITH_TRUE: [&str; 4] =
            ["readTextFile", "writeTextFile", "terminal", "loadSession"];
        let mut keys = pointer[1..].rsplit('/').peekable();
        let is_flag = keys.peek().is_some_and(|key| SAID_WITH_TRUE.contains(key));
        let yes = if is_flag { json!(true) } else { json!({}) };
        Self::merge(half, keys.fold(yes, |inner, key| json!({ key: inner })));
    }

    /// Lays `more` over `capabilities`, object by object. A null changes nothing.
    pub fn merge(capabilities: &mut Value, more: Value) {
        match (capabilities, more) {
            (_, Value::Null) => {}
            (Value::Object(members), Value::Object(more)) => {
                for (key, value) in more {
                    Self::merge(members.entry(key).or_insert(Value::Null), value);
                }
            }
            (capabilities, more) => *capabilities = more,
        }
    }
}

/// Older capabilities say yes with `true`, newer ones with an object, and logins with an entry.
fn is_yes(value: Option<&Value>) -> bool {
    match value {
        Some(Value::Bool(yes)) => *yes,
        Some(Value::Object(_)) => true,
        Some(Value::Array(entries)) => !entries.is_empty(),
        _ => false,
    }
}
