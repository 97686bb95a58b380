//! The capabilities that an agent is offered, whichever client starts it.

use serde_json::{Map, Value};
use turnwire::{Json, proto::Handshake};

use crate::keeper::Introduction;

/// A keeper can serve these itself, or keep what they bring until a client can take it.
const LASTING: [&str; 7] = [
    "/fs",
    "/terminal",
    "/elicitation",
    "/plan",
    "/subagents",
    "/session",
    "/_meta/terminal_output",
];

/// The recorded capabilities, with the lasting ones of this client added.
pub fn widen_capabilities(recorded: Option<&Json>, client: &Introduction) -> Option<Json> {
    let earlier = decoded(recorded);
    let offered = decoded(client.initialize.as_ref());
    let mut widest = earlier.clone();
    for pointer in LASTING {
        let found = offered["clientCapabilities"].pointer(pointer).and_then(what_says_yes);
        let Some(mut addition) = found else { continue };
        for key in pointer[1..].rsplit('/') {
            addition = Value::Object(Map::from_iter([(key.into(), addition)]));
        }
        Handshake::merge(&mut widest, addition);
    }
    if widest == earlier { recorded.cloned() } else { Some(Json::from(widest)) }
}

/// A client's `initialize`, offering the recorded capabilities too.
pub fn with_capabilities(initialize: Option<&Json>, recorded: Option<&Json>) -> Json {
    let initialize = initialize.cloned().unwrap_or_else(Json::null);
    if recorded.is_none() {
        return initialize;
    }
    let mut capabilities = decoded(initialize.get("clientCapabilities").as_ref());
    Handshake::merge(&mut capabilities, decoded(recorded));
    initialize.with("clientCapabilities", &capabilities)
}

fn decoded(json: Option<&Json>) -> Value {
    json.and_then(|json| json.decode().ok()).unwrap_or_default()
}

/// One client's `false` must not take back another's `true`.
fn what_says_yes(value: &Value) -> Option<Value> {
    match value {
        Value::Bool(true) => Some(Value::Bool(true)),
        Value::Object(members) => {
            let kept = |(key, member): (&String, _)| Some((key.clone(), what_says_yes(member)?));
            let kept: Map<_, _> = members.iter().filter_map(kept).collect();
            (members.is_empty() || !kept.is_empty()).then_some(Value::Object(kept))
        }
        _ => None,
    }
}
