//! The transport, JSON-RPC and the handshake.

use turnwire::schema::*;

use super::*;

fn hello(version: u32) -> Value {
    RawClient::start().ok("initialize", json!({"protocolVersion": version}))
}

#[test]
fn each_line_of_output_is_one_json_rpc_message() {
    for message in tour().messages() {
        assert_eq!(message["jsonrpc"], "2.0");
        assert!(message["method"].is_string() || message.get("id").is_some(), "{message}");
    }
}

#[test]
fn the_output_is_utf_8() {
    assert!(String::from_utf8(tour().lines.concat()).unwrap().contains("Grüße 🦀"));
}

#[test]
fn integer_and_string_ids_come_back_unchanged() {
    let mut client = RawClient::with(json!({}));
    for id in [json!(0), json!(-7), json!(i64::MAX), json!("7"), json!(""), json!("é\"\n")] {
        client.send(json!({"id": id, "method": "session/list", "params": {}}));
        assert_eq!(client.receive()["id"], id);
    }
}

#[test]
fn a_response_has_a_result_or_a_well_formed_error_and_never_both() {
    let mut client = RawClient::with(json!({}));
    assert_eq!(client.call("session/list", json!({})).get("error"), None);
    for (method, code) in [("no/such", -32601), ("session/new", -32602), ("logout", -32601)] {
        let response = client.call(method, json!({}));
        assert_eq!(response.get("result"), None);
        assert_eq!(response["error"]["code"], code);
        assert!(response["error"]["message"].is_string());
    }
}

#[test]
fn no_notification_is_answered_however_odd() {
    let mut client = RawClient::with(json!({}));
    for method in ["no/such", "_vendor/note", "session/cancel", "session/new", "$/cancel_request"] {
        for params in [json!({}), json!({"sessionId": 5}), json!([1]), Value::Null] {
            client.notify(method, params);
        }
    }
    client.hang_up();
    assert_eq!(client.messages()[1..], [] as [Value; 0]);
}

#[test]
fn withdrawing_an_unknown_request_leaves_the_connection_working() {
    let (mut client, session) = RawClient::ready();
    client.notify("$/cancel_request", json!({"requestId": 999}));
    assert_eq!(client.prompt(&session, "hello")["stopReason"], "end_turn");
}

#[test]
fn a_withdrawn_prompt_gets_exactly_one_response() {
    let (mut client, _, id) = mid_turn();
    client.notify("$/cancel_request", json!({"requestId": id}));
    let response = client.response(&id);
    assert!(response["result"]["stopReason"] == "cancelled" || response["error"]["code"] == -32800);
    client.hang_up();
    assert_eq!(client.messages().iter().filter(|message| message["id"] == id).count(), 1);
}

#[test]
fn initialize_gives_a_valid_result_with_an_integer_version() {
    let result = hello(1);
    strictly::<InitializeResponse>(&result);
    assert!(result["protocolVersion"].is_u64());
}

#[test]
fn asked_for_version_1_it_answers_1() {
    assert_eq!(hello(1)["protocolVersion"], 1);
}

#[test]
fn asked_for_a_version_that_it_lacks_it_answers_its_own() {
    assert_eq!(hello(65535)["protocolVersion"], 1);
}

#[test]
fn all_of_a_basic_exchange_fits_the_schema() {
    let mut client = RawClient::with(json!({"session": {"configOptions": {"boolean": {}}}}));
    let session = json!(strictly::<NewSessionResponse>(&client.open()).session_id);
    strictly::<PromptResponse>(&client.prompt(&session, "write a.txt"));
    let calls: Vec<_> =
        client.messages().into_iter().filter(|it| it["method"].is_string()).collect();
    assert_eq!(calls.len(), 4);
    for call in calls {
        match call["method"].as_str().unwrap() {
            "session/update" => drop(strictly::<SessionNotification>(&call["params"])),
            _ => drop(strictly::<RequestPermissionRequest>(&call["params"])),
        }
    }
}

#[test]
fn an_unknown_extension_request_gets_a_response() {
    let response = RawClient::with(json!({})).call("_vendor/ping", json!({}));
    assert_eq!(response["error"]["code"], -32601);
}
