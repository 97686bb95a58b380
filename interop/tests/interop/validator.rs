//! The validator can fail, and for the right reason.

use serde_json::{Value, json};
use turnwire::proto::Side::{self, Agent, Client};

use crate::support::{recording::Recording, schema::SCHEMA};

fn check(sender: Side, mut frame: Value) -> Result<String, String> {
    frame["jsonrpc"] = "2.0".into();
    SCHEMA.check_frame(sender, &frame, &[json!({"id": 1, "method": "session/prompt"})])
}

#[test]
fn a_result_is_held_to_the_method_that_it_answers() {
    let answer = |result| check(Agent, json!({"id": 1, "result": result}));
    assert_eq!(answer(json!({"stopReason": "end_turn"})).unwrap(), "PromptResponse");
    for wrong in [
        json!({"sessionId": "right for session/new"}),
        json!({"stopReason": "tired"}),
        json!({"stopReason": "end_turn", "unspecified": 1}),
        Value::Null,
    ] {
        assert!(answer(wrong).unwrap_err().starts_with("not a valid PromptResponse"));
    }
}

#[test]
fn bad_frames_are_rejected() {
    let update = |update| json!({"method": "session/update", "params": {"sessionId": "s", "update": update}});
    let textless = json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text"}});
    let cancel = json!({"method": "session/cancel", "params": {"sessionId": "s"}});
    assert_eq!(check(Client, cancel.clone()).unwrap(), "CancelNotification");
    for (frame, reason) in [
        (update(textless), "not a valid SessionNotification"),
        (update(json!({"sessionUpdate": "gossip"})), "not a valid SessionNotification"),
        (cancel, "the Agent has no Notification for session/cancel"),
        (json!({"id": 2, "method": "session/update", "params": {}}), "the Agent has no Request"),
        (json!({"id": 1.5, "method": "_x", "params": {}}), "not a valid RequestId"),
        (json!({"id": 2, "result": {}}), "answers no request"),
        (json!({"id": 1, "error": {"code": "x", "message": ""}}), "not a valid Error"),
        (json!({"id": 1, "result": {}, "error": {}}), "no message has the members"),
    ] {
        let fault = check(Agent, frame).unwrap_err();
        assert!(fault.starts_with(reason), "{fault}");
    }
}

#[tokio::test]
#[should_panic(expected = "not a valid CancelNotification")]
async fn a_bad_frame_on_the_wire_fails_the_test() {
    let recording = Recording::new();
    let [near, far] = recording.pair();
    tokio::spawn(turnwire::agent::serve(turnwire_interop::ours::Copier::default(), far));
    let client = turnwire::Client::connect(near).await.unwrap();
    client.notify_raw("session/cancel", &json!({"sessionId": 7})).await.unwrap();
    client.close().await;
    recording.validated(Client);
}
