//! What ACP's conformance kit demands of every agent, asked of the demo agent.

mod capabilities;
mod envelope;
mod sessions;
mod turns;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::support::RawClient;

/// The schema's types forgive what is malformed or unknown, so all must survive a round trip.
#[track_caller]
fn strictly<T: DeserializeOwned + Serialize>(value: &Value) -> T {
    let decoded: T = serde_json::from_value(value.clone()).unwrap();
    assert_eq!(json!(decoded), *value);
    decoded
}

/// A client that advertised nothing, after the agent has done all that it can, and has exited.
fn tour() -> RawClient {
    let (mut client, session) = RawClient::ready();
    client.sandbox.write("nötes.md", "# Grüße 🦀\n");
    for prompt in ["hello", "outline nötes.md", "write new.txt", "stream 2 2000"] {
        assert_eq!(client.prompt(&session, prompt)["stopReason"], "end_turn");
    }
    let set = json!({"sessionId": session, "configId": "voice", "value": "loud"});
    client.ok("session/set_config_option", set);
    client.ok("session/set_mode", json!({"sessionId": session, "modeId": "auto"}));
    client.ok("session/list", json!({}));
    client.ok("session/close", json!({"sessionId": session}));
    assert!(client.reopen("session/load", &session)["result"].is_object());
    client.hang_up();
    assert!(client.sandbox.read("new.txt").is_some());
    client
}

/// Every value of a member with this name, at any depth.
fn members(value: &Value, name: &str) -> Vec<Value> {
    let children: Vec<&Value> = match value {
        Value::Array(items) => items.iter().collect(),
        Value::Object(object) => object.values().collect(),
        _ => Vec::new(),
    };
    let deeper = children.into_iter().flat_map(|child| members(child, name));
    value.get(name).cloned().into_iter().chain(deeper).collect()
}

/// A session whose turn has sent one chunk and now waits, and the id of its prompt.
fn mid_turn() -> (RawClient, Value, Value) {
    let (mut client, session) = RawClient::ready();
    let id = client.begin_prompt(&session, "stream 2 10 3600000");
    assert_eq!(client.receive()["method"], "session/update");
    (client, session, id)
}
