//! The shapes of `run --json`.

use serde_json::json;

use crate::support::*;

#[test]
fn a_turn_is_its_updates_and_permissions_in_order_and_then_its_end() {
    let agent = Agent::new(r#"say hi; ask r '"kind":"read"'; ask e '"kind":"edit","x":[1]'; end"#);
    let chunk =
        json!({"sessionUpdate": "agent_message_chunk", "content": {"type": "text", "text": "hi"}});
    let (read, edit) = (
        json!({"toolCallId": "r", "kind": "read"}),
        json!({"toolCallId": "e", "kind": "edit", "x": [1]}),
    );
    assert_eq!(
        run(&agent, &["--json", "--approve", "reads"]).exits(0).events(),
        [
            json!({"type": "update", "sessionId": "s1", "turn": 1, "ordinal": 0, "update": chunk}),
            json!({"type": "permission", "sessionId": "s1", "toolCall": read, "optionId": "once", "allowed": true}),
            json!({"type": "permission", "sessionId": "s1", "toolCall": edit, "optionId": "skip", "allowed": false}),
            json!({"type": "turn_end", "sessionId": "s1", "turn": 1, "count": 1, "stopReason": "end_turn"}),
        ]
    );
}

#[test]
fn an_error_takes_the_place_of_the_stop_reason() {
    let error = json!({"code": 400, "message": "Bad key", "data": {"hint": null}});
    assert_eq!(
        run(&Agent::new(r#"fail 400 'Bad key' '{"hint":null}'"#), &["--json"]).exits(1).events(),
        [json!({"type": "turn_end", "sessionId": "s1", "turn": 1, "count": 0, "error": error})]
    );
}

#[test]
fn a_failure_before_the_turn_is_an_error_event() {
    let agent = Agent::new("end").on("new", "fail -32000 'Log in'");
    assert_eq!(
        run(&agent, &["--json"]).exits(1).events(),
        [json!({"type": "error", "error": {"code": -32000, "message": "Log in"}})]
    );
}

#[test]
fn a_request_with_no_fitting_option_has_a_null_choice() {
    let finished =
        run(&Agent::new("options='[]'; ask t; end"), &["--json", "--approve", "all"]).exits(0);
    assert_has(&finished.stdout, r#""optionId":null,"allowed":false"#);
}

#[test]
fn odd_session_ids_stay_json_and_keep_their_own_updates() {
    let agent = Agent::new("say mine; (session=other; say theirs); say too; end")
        .on("start", r#"session='a\"\\\n'"#);
    let finished = run(&agent, &["--json"]).exits(0);
    let (text, end) = finished.turn();
    assert_eq!((text.as_str(), &end["sessionId"]), ("minetoo", &json!("a\"\\\n")));
    let mut others = finished.events_of("update");
    others.retain(|update| update["sessionId"] == "other" && update["turn"].is_null());
    assert_eq!(others.len(), 1);
}
