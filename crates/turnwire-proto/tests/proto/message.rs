//! Classifying frames, against the same rules written over `serde_json` values.

use proptest::prelude::*;
use serde_json::{Value, json};
use turnwire_proto::{Frame, Json, Malformed, Message, RpcError};

use crate::{
    json_text::{self, is_valid, member, mutated, nested, object, one_of},
    support::{cases, parse},
};

const USUAL: [u32; 3] = [1, 16, 3];
const RARE: [u32; 3] = [12, 3, 1];

fn mostly(usual: BoxedStrategy<String>) -> BoxedStrategy<String> {
    prop_oneof![12 => usual, 1 => json_text::value()].boxed()
}

fn message() -> BoxedStrategy<String> {
    let field = |key, usual, weights| (member(key, mostly(usual)), weights);
    let types = one_of(&[r#""text""#, r#""t\u0065xt""#, r#""image""#]);
    let content =
        object(vec![field("type", types, USUAL), field("text", json_text::string(), USUAL)]);
    let kinds = one_of(&[r#""agent_message_chunk""#, r#""pl\u0061n""#]);
    let update =
        object(vec![field("sessionUpdate", kinds, USUAL), field("content", content, USUAL)]);
    let params = object(vec![
        field("sessionId", json_text::string(), USUAL),
        field("update", update, USUAL),
        field("_meta", one_of(&[r#"{"sessionId":"other","update":{}}"#]), RARE),
    ]);
    let methods = one_of(&[r#""session/update""#, r#""session\/update""#, r#""_other""#]);
    object(vec![
        field("jsonrpc", one_of(&[r#""2.0""#, r#""2\u002e0""#]), USUAL),
        field("method", methods, [5, 14, 1]),
        field("params", params, USUAL),
        field("id", one_of(&["7", r#""7""#, "-1.5", "null", "true"]), [10, 8, 1]),
        field("result", json_text::value(), [8, 8, 1]),
        field("error", one_of(&["null", r#"{"code":-1,"message":"no"}"#]), RARE),
    ])
}

/// What the frame means, by JSON-RPC and ACP.
fn expected(frame: &Value) -> Value {
    let (id, params) = (frame.get("id"), &frame["params"]);
    let is_id = |id: &Value| id.is_string() || id.is_number() || id.is_null();
    let invalid = json!({ "invalid": id.filter(|id| is_id(id)) });
    if frame["jsonrpc"] != "2.0" || !id.is_none_or(is_id) {
        return invalid;
    }
    let given = if params.is_null() { &json!({}) } else { params };
    let is_update = params["sessionId"].is_string() && params.get("update").is_some();
    match (frame.get("method"), id) {
        (Some(method), None) if method == "session/update" && is_update => {
            let (update, content) = (&params["update"], &params["update"]["content"]);
            let text = content["text"].as_str().filter(|_| content["type"] == "text");
            let is_known = |kind: &&str| ["agent_message_chunk", "plan"].contains(kind);
            let kind = update["sessionUpdate"].as_str().filter(is_known).unwrap_or("unknown");
            json!({ "update": [params["sessionId"], kind, text, update, params] })
        }
        (Some(Value::String(method)), None) => json!({ "notification": [method, given] }),
        (Some(Value::String(method)), Some(id)) => json!({ "request": [id, method, given] }),
        (None, Some(id)) if !frame["error"].is_null() => json!({ "error": id }),
        (None, Some(id)) if frame.get("result").is_some() => {
            json!({ "result": [id, frame["result"]] })
        }
        _ => invalid,
    }
}

fn found(message: Result<Message, Malformed>) -> Value {
    match message {
        Ok(Message::Update(raw)) => {
            let (session, kind) = (raw.session_id(), raw.kind().name());
            json!({ "update": [session, kind, raw.chunk_text(), raw.json(), raw.params()] })
        }
        Ok(Message::Notification { method, params }) => json!({ "notification": [method, params] }),
        Ok(Message::Request { id, method, params }) => {
            json!({ "request": [id.as_json(), method, params] })
        }
        Ok(Message::Response { id, result: Ok(result) }) => {
            json!({ "result": [id.as_json(), result] })
        }
        Ok(Message::Response { id, result: Err(_) }) => json!({ "error": id.as_json() }),
        Err(Malformed::Invalid { id, .. }) => json!({ "invalid": id.as_json() }),
        Err(other) => panic!("valid JSON was refused: {other:?}"),
    }
}

fn assert_agrees(text: &str) {
    let message = parse(text);
    let is_refused = matches!(message, Err(Malformed::Text(_) | Malformed::Broken { .. }));
    assert_eq!(is_refused, !is_valid(text), "{text:?}");
    if let Ok(value) = serde_json::from_str(text) {
        assert_eq!(found(message), expected(&value), "{text:?}");
    }
}

proptest! {
    #![proptest_config(cases(600))]

    #[test]
    fn any_spelling_of_a_message_means_what_the_reference_says(text in message()) {
        prop_assert!(is_valid(&text));
        assert_agrees(&text);
    }

    #[test]
    fn a_damaged_message_gets_the_verdict_of_the_reference(text in mutated(message())) {
        assert_agrees(&text);
    }
}

#[test]
fn json_that_is_not_json_rpc_is_no_response_even_with_an_id() {
    for text in [r#"{"id":1,"result":{}}"#, r#"{"jsonrpc":"1.0","id":1,"result":{}}"#] {
        let frame = Frame::new(text);
        assert_eq!(parse(text), Err(Malformed::Invalid { id: 1.into(), frame }));
    }
}

#[test]
fn only_a_line_that_starts_as_a_message_counts_as_a_lost_one() {
    assert_eq!(parse(r#"{"jsonrpc":"2.0",oops}"#), Err(Malformed::Broken { at: 17 }));
    assert_eq!(parse(r#"{"jsonrpc":"2.0"}{"a":1}"#), Err(Malformed::Broken { at: 17 }));
    for text in ["ready", "{ level: 1 }", r#"sent {"jsonrpc":"2.0"}"#, "[info] jsonrpc"] {
        assert_eq!(parse(text), Err(Malformed::Text(Frame::new(text))));
    }
}

#[test]
fn malformed_frames_get_the_answers_that_json_rpc_prescribes() {
    for (text, id, code) in [
        ("nonsense", "null", -32700),
        (r#"{"jsonrpc":"2.0","id":1,"#, "null", -32700),
        ("[]", "null", -32600),
        (r#"[{"jsonrpc":"2.0","id":1,"method":"a"}]"#, "null", -32600),
        ("7", "null", -32600),
        (r#"{"jsonrpc":"2.0","id":"a","method":1}"#, r#""a""#, -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"a"}"#, "null", -32600),
        (r#"{"jsonrpc":"2.0","id":3}"#, "3", -32600),
    ] {
        let (answered, error) = parse(text).unwrap_err().response();
        assert_eq!((answered.to_string().as_str(), error.code), (id, code), "{text}");
    }
}

#[test]
fn an_error_of_any_shape_ends_its_request() {
    for (error, expected) in [
        (r#"{"code":-5,"message":"no","data":"why"}"#, RpcError::new(-5, "no").with_data("why")),
        (r#"{"code":-5,"message":"no","data":null}"#, RpcError::new(-5, "no")),
        (r#"{"code":"x","message":"no"}"#, RpcError::internal("no")),
        (r#"{"code":4}"#, RpcError::new(4, r#"{"code":4}"#)),
        (r#""no""#, RpcError::internal("no")),
        ("[1]", RpcError::internal("[1]")),
    ] {
        let message = parse(&format!(r#"{{"jsonrpc":"2.0","id":1,"result":0,"error":{error}}}"#));
        assert_eq!(message, Ok(Message::Response { id: 1.into(), result: Err(expected) }));
    }
}

#[test]
fn deep_parameters_are_carried_and_refused_only_when_decoded() {
    let default = Json::DEFAULT_MAX_DEPTH;
    for (limit, depth) in [(4, 4), (4, 5), (200, 200), (200, 201), (default, 50_000)] {
        let text = format!(r#"{{"jsonrpc":"2.0","method":"a","params":{}}}"#, nested(depth));
        let message = Message::parse_with_depth(Frame::new(text), limit);
        let Ok(Message::Notification { params, .. }) = message else { panic!("{depth}") };
        assert!(params.as_str() == nested(depth));
        assert_eq!(params.compact().decode::<Value>().is_ok(), depth <= limit.into(), "{depth}");
    }
}
