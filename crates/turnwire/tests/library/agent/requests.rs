use std::sync::Arc;

use serde_json::{Value, json};
use turnwire::{CloseReason, Limits, RpcError, proto::FrameTooLarge};

use super::{initialize, new_session, serve, start, start_with, with_meta};
use crate::{
    peer::request,
    support::{DAY, on_virtual_time, settle},
};

#[test]
fn nothing_is_served_before_the_one_handshake() {
    on_virtual_time(async {
        let (mut client, puppet, _) = serve(Limits::default());
        client.notify("_too_early", json!({})).await;
        client.send(new_session(1)).await;
        assert_eq!(client.error(1).await["code"], RpcError::INVALID_REQUEST);
        client.request(2, "initialize", json!({ "protocolVersion": 65535 })).await;
        assert_eq!(client.result(2).await["protocolVersion"], 1);
        client.send(initialize(3)).await;
        assert_eq!(client.error(3).await["code"], RpcError::INVALID_REQUEST);
        assert!(puppet.heard().is_empty());
    });
}

#[test]
fn what_is_sent_right_behind_a_handshake_waits_for_its_outcome() {
    on_virtual_time(async {
        let (mut client, puppet, _) = serve(Limits::default());
        client.send(with_meta(initialize(1))).await;
        client.send(new_session(2)).await;
        client.notify("_behind_a_failure", json!({})).await;
        assert_eq!(client.error(1).await["message"], "Not today");
        assert_eq!(client.error(2).await["code"], RpcError::INVALID_REQUEST);
        settle().await;

        client.send(initialize(3)).await;
        client.send(new_session(4)).await;
        client.notify("_behind_a_success", json!({})).await;
        client.result(3).await;
        assert_eq!(client.result(4).await, json!({ "sessionId": "s" }));
        settle().await;
        assert_eq!(puppet.heard(), ["_behind_a_success"]);
    });
}

#[test]
fn of_several_handshakes_at_once_the_first_that_succeeds_counts() {
    on_virtual_time(async {
        let (mut client, _, _) = serve(Limits::default());
        for request in [with_meta(initialize(1)), initialize(2), initialize(3)] {
            client.send(request).await;
        }
        assert_eq!(client.error(1).await["message"], "Not today");
        client.result(2).await;
        assert_eq!(client.error(3).await["message"], "Already initialized");
    });
}

#[test]
fn bad_input_gets_its_error_and_the_connection_lives() {
    let call = |method, params| request(1, method, params).to_string();
    let cases = [
        ("not json".to_owned(), Value::Null, -32700),
        (r#"{"jsonrpc":"2.0","id":1,"#.into(), Value::Null, -32700),
        (format!("[{}]", call("_echo", json!({}))), Value::Null, -32600),
        ("[]".into(), Value::Null, -32600),
        ("7".into(), Value::Null, -32600),
        (r#"{"id":1,"method":"_echo"}"#.into(), json!(1), -32600),
        (r#"{"jsonrpc":"2.0","id":1,"method":7}"#.into(), json!(1), -32600),
        (r#"{"jsonrpc":"2.0","id":{},"method":"_echo"}"#.into(), Value::Null, -32600),
        (call("_unknown", json!({})), json!(1), -32601),
        (call("session/list", json!({})), json!(1), -32601),
        (call("session/new", json!({ "cwd": "relative", "mcpServers": [] })), json!(1), -32602),
        (call("session/prompt", json!({ "sessionId": 7 })), json!(1), -32602),
        (call("session/prompt", json!({ "sessionId": "s" })), json!(1), -32602),
        (call("session/prompt", json!({ "sessionId": "t", "prompt": [] })), json!(1), -32002),
    ];
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        for (line, id, code) in cases {
            client.send(&line).await;
            assert_eq!(client.error(id).await["code"], code, "{line}");
        }
        client.notify("session/cancel", json!([])).await;
        client.withdraw(99).await;
        client.respond(&json!({ "id": 99 }), json!({})).await;
        client.prompt(2, "alive").await;
        client.expect_turn(2, &["alive"], "end_turn").await;
    });
}

#[test]
fn ids_are_echoed_exactly() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        for id in ["7", r#""7""#, "9007199254740993", "-1", "1.50", r#""\u0061""#, r#""""#] {
            client.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"_echo"}}"#)).await;
            let response = client.next_frame().await.unwrap();
            assert_eq!(*response, format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#));
        }
    });
}

#[test]
fn a_handler_may_call_the_client_whose_ids_are_its_own() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        client.request(1, "_call_back", json!({})).await;
        let question = client.expect("_question").await;
        assert_eq!(question["id"], 1);
        client.respond(&question, json!("answer")).await;
        assert_eq!(client.result(1).await, "answer");
    });
}

#[test]
fn a_panic_is_a_plain_internal_error_and_stops_nothing_else() {
    on_virtual_time(async {
        let (mut client, puppet, _) = start().await;
        let plain = json!({ "code": -32603, "message": "Internal error" });
        client.request(1, "_panic", json!({})).await;
        assert_eq!(client.error(1).await, plain);
        client.prompt(2, "panic").await;
        client.prompt(3, "next").await;
        assert_eq!(client.error(2).await, plain);
        client.expect_turn(3, &["next"], "end_turn").await;
        client.notify("_panic", json!({})).await;
        client.notify("_next", json!({})).await;
        client.expect_silence().await;
        assert_eq!(puppet.heard(), ["panic", "next", "_next"]);
    });
}

#[test]
fn requests_past_either_limit_are_refused_until_others_end() {
    let limits = Limits { max_open_requests: 2, max_open_request_bytes: 200, ..Limits::default() };
    on_virtual_time(async {
        let (mut client, _, _) = start_with(limits).await;
        let too_many = "Too many requests await a response";
        client.request(1, "_echo", json!(["x".repeat(200)])).await;
        assert_eq!(client.error(1).await["message"], too_many);
        client.request(2, "_for_ever", json!({})).await;
        client.request(3, "_for_ever", json!({})).await;
        client.prompt(4, "no room").await;
        assert_eq!(client.error(4).await["message"], too_many);
        client.withdraw(2).await;
        assert_eq!(client.error(2).await["code"], RpcError::CANCELLED);
        settle().await;
        for id in 5..20 {
            client.prompt(id, "room").await;
            client.expect_turn(id, &["room"], "end_turn").await;
        }
    });
}

#[test]
fn an_oversize_frame_ends_the_service_with_its_cause() {
    on_virtual_time(async {
        let (mut client, _, served) =
            start_with(Limits { max_frame_bytes: 200, ..Limits::default() }).await;
        client.request(1, "_echo", json!(["x".repeat(200)])).await;
        assert_eq!(served.await.unwrap(), Err(CloseReason::from(FrameTooLarge { limit: 200 })));
        client.expect_end().await;
    });
}

#[test]
fn at_the_end_of_input_every_request_gets_one_response_and_nothing_is_left_running() {
    on_virtual_time(async {
        let (mut client, puppet, served) = start().await;
        client.prompt(1, "for ever").await;
        client.prompt(2, "never starts").await;
        client.request(3, "_slowly", json!({})).await;
        client.request(4, "_for_ever", json!({})).await;
        client.request(5, "_call_back", json!({})).await;
        client.notify("_for_ever", json!({})).await;
        client.expect("_question").await;
        client.close().await;
        assert_eq!(served.await.unwrap(), Ok(()));

        let mut endings = Vec::new();
        for _ in 1..=5 {
            let response = client.next().await;
            let ending = response.get("result").unwrap_or(&response["error"]["code"]);
            endings.push(format!("{} {ending}", response["id"]).replace('"', ""));
        }
        endings.sort();
        let turns = ["1 {stopReason:cancelled}", "2 {stopReason:cancelled}"];
        assert_eq!(endings, [&turns[..], &["3 {}", "4 -32800", "5 -32603"]].concat());
        client.expect_end().await;
        settle().await;
        assert_eq!(Arc::strong_count(&puppet.heard), 1, "a task still holds the agent");
    });
}

#[test]
fn dropping_the_service_closes_the_connection_and_cancels_its_turns() {
    on_virtual_time(async {
        let (mut client, puppet, served) = start().await;
        client.prompt(1, "for ever").await;
        settle().await;
        served.abort();
        client.expect_end().await;
        tokio::time::sleep(DAY).await;
        assert!(puppet.first_turn().is_cancelled());
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    });
}
