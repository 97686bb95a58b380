//! `SessionState` against the cases in `session_state.json`, which the web page's fold must pass too.
//!
//! A case is a list of steps in the session `root`. A step is a record, a `snapshot`, or the state
//! to `expect` by then, without its empty members. There, `reading` lists the open requests whose
//! tool calls only read.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};
use turnwire_proto::{
    Json, Policy, RawUpdate,
    durable::{Entry, Record, SessionState},
};

const ROOT: &str = "root";

#[test]
fn records_add_up_to_what_each_case_expects() {
    let cases: BTreeMap<String, Vec<Value>> =
        serde_json::from_str(include_str!("session_state.json")).unwrap();
    assert!(!cases.is_empty());
    for (name, steps) in cases {
        assert!(steps.last().unwrap().get("expect").is_some(), "{name}: it ends with no check");
        let mut state = SessionState::new(ROOT);
        for (index, step) in steps.iter().enumerate() {
            if let Some(expected) = step.get("expect") {
                assert_eq!(&describe(&state), expected, "{name}: step {index}");
            } else if let Some(snapshot) = step.get("snapshot") {
                state.catch_up(&serde_json::from_str(&snapshot.to_string()).unwrap());
            } else {
                state.apply(&record(step));
            }
        }
    }
}

fn record(step: &Value) -> Record {
    let payload = Json::of(&step["payload"]);
    let entry = match step["kind"].as_str().unwrap() {
        Entry::UPDATE => {
            let session = step["sessionId"].as_str().unwrap_or(ROOT);
            Entry::Update(RawUpdate::of_session(session, &payload).unwrap())
        }
        kind => Entry::read(kind, payload).unwrap(),
    };
    Record { offset: step["offset"].as_u64().unwrap(), ts: 0, entry }
}

fn describe(state: &SessionState) -> Value {
    let mut reading = Vec::new();
    for (request, question) in state.requests() {
        if state.judge(Policy::Reads, question).is_some_and(|choice| choice.option_id == "yes") {
            reading.push(request);
        }
    }
    let mut options = Map::new();
    for option in state.settings().options().map(Json::elements).unwrap_or_default() {
        options.insert(option.field("id").unwrap(), option.field("currentValue").unwrap());
    }
    let last_ending = state.last_ending().map(|ending| {
        let error = ending.error.as_ref().map(|error| error.decode::<Value>().unwrap());
        json!({ "key": ending.key, "stopReason": ending.stop_reason, "error": error })
    });
    let mut described = json!({
        "running": state.running_key(),
        "queued": Vec::from_iter(state.queued().iter().map(|prompt| &prompt.key)),
        "requests": Vec::from_iter(state.requests().keys()),
        "reading": reading,
        "mode": state.settings().mode(),
        "options": options,
        "lastEnding": last_ending,
    });
    let empty = [json!(null), json!([]), json!({})];
    described.as_object_mut().unwrap().retain(|_, value| !empty.contains(value));
    described
}
