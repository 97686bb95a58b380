//! Opening, listing and ending sessions, and their settings.

use turnwire::schema::*;

use super::*;

fn listed(client: &mut RawClient, filter: Value) -> Vec<Value> {
    let result = client.ok("session/list", filter);
    strictly::<ListSessionsResponse>(&result);
    members(&result, "sessionId")
}

/// The texts that a load replays before its response.
fn replay(client: &mut RawClient, session: &Value) -> Vec<String> {
    client.lines.clear();
    strictly::<LoadSessionResponse>(&client.reopen("session/load", session)["result"]);
    client.texts()
}

#[test]
fn a_new_session_has_an_id() {
    assert_ne!(RawClient::ready().1.as_str().unwrap(), "");
}

#[test]
fn two_new_sessions_have_different_ids() {
    let (mut client, first) = RawClient::ready();
    assert_ne!(client.open()["sessionId"], first);
}

#[test]
fn a_stdio_mcp_server_is_accepted_and_its_secrets_are_not_echoed() {
    let mut client = RawClient::with(json!({}));
    let env = json!([{"name": "KEY", "value": "secret"}]);
    let server = json!({"name": "tools", "command": "/bin/true", "args": [], "env": env});
    let cwd = client.sandbox.cwd();
    let result = client.ok("session/new", json!({"cwd": cwd, "mcpServers": [server]}));
    strictly::<NewSessionResponse>(&result);
    assert!(!result.to_string().contains("secret"));
}

#[test]
fn a_load_replays_the_conversation_without_its_streams() {
    let (mut client, session) = RawClient::ready();
    for prompt in ["write a.txt", "stream 3 10", "write b.txt"] {
        client.prompt(&session, prompt);
    }
    client.ok("session/close", json!({"sessionId": session}));
    assert_eq!(
        replay(&mut client, &session),
        ["write a.txt", "Wrote a.txt.\n", "write b.txt", "Wrote b.txt.\n"]
    );
    assert_eq!(client.updates()[0]["sessionUpdate"], "user_message_chunk");
    assert_eq!(client.reopen("session/load", &json!("unknown"))["error"]["code"], -32002);
}

#[test]
fn history_keeps_the_latest_turns_that_fit() {
    let (mut client, session) = RawClient::ready();
    for turn in 0..102 {
        client.prompt(&session, &turn.to_string());
    }
    let history = replay(&mut client, &session);
    assert_eq!((history.len(), history[0].as_str()), (200, "2"));
    for kib in [200, 100, 300] {
        client.prompt(&session, &"x".repeat(kib << 10));
    }
    let history = replay(&mut client, &session);
    assert_eq!((history.len(), history[0].len()), (2, 100 << 10));
}

#[test]
fn the_oldest_of_1001_closed_sessions_is_forgotten() {
    let mut client = RawClient::with(json!({}));
    let new = json!({"cwd": client.sandbox.cwd(), "mcpServers": []});
    (0..1001).for_each(|_| _ = client.begin("session/new", new.clone()));
    let sessions: Vec<_> =
        (0..1001).map(|_| client.receive()["result"]["sessionId"].take()).collect();
    for group in [&sessions[..1], &sessions[1..]] {
        group.iter().for_each(|it| _ = client.begin("session/close", json!({"sessionId": it})));
        group.iter().for_each(|_| _ = client.receive());
    }
    assert_eq!(client.reopen("session/load", &sessions[0])["error"]["code"], -32002);
    strictly::<LoadSessionResponse>(&client.reopen("session/load", &sessions[1])["result"]);
}

#[test]
fn a_resume_takes_any_id_and_replays_nothing() {
    let (mut client, own) = RawClient::ready();
    client.prompt(&own, "hello");
    for session in [own, json!("of another process")] {
        client.lines.clear();
        strictly::<ResumeSessionResponse>(&client.reopen("session/resume", &session)["result"]);
        assert_eq!(client.lines.len(), 1);
        assert_eq!(client.prompt(&session, "hello")["stopReason"], "end_turn");
    }
}

#[test]
fn the_list_goes_by_directory_and_keeps_a_session_until_it_is_deleted() {
    let (mut client, session) = RawClient::ready();
    let (own, named) = (json!({"cwd": client.sandbox.cwd()}), json!({"sessionId": session}));
    client.ok("session/close", named.clone());
    assert_eq!(listed(&mut client, own), [session]);
    assert!(listed(&mut client, json!({"cwd": "/elsewhere"})).is_empty());
    for _ in 0..2 {
        client.ok("session/delete", named.clone());
        assert!(listed(&mut client, json!({})).is_empty());
    }
}

#[test]
fn closing_a_session_ends_its_turn_as_cancelled() {
    let (mut client, session, id) = mid_turn();
    client.begin("session/close", json!({"sessionId": session}));
    assert_eq!(client.response(&id)["result"]["stopReason"], "cancelled");
}

#[test]
fn settings_belong_to_one_session_and_outlast_its_close() {
    let (mut client, session) = RawClient::ready();
    let voice = |value| json!({"sessionId": session, "configId": "voice", "value": value});
    let mode = |id| json!({"sessionId": session, "modeId": id});
    let options = client.ok("session/set_config_option", voice("loud"));
    assert_eq!(members(&options, "currentValue"), ["loud"]);
    client.ok("session/set_mode", mode("auto"));
    assert_eq!(client.call("session/set_config_option", voice("hum"))["error"]["code"], -32602);
    assert_eq!(client.call("session/set_mode", mode("yolo"))["error"]["code"], -32602);
    client.ok("session/close", json!({"sessionId": session}));

    let current = |it: &Value| [members(it, "currentModeId"), members(it, "currentValue")].concat();
    assert_eq!(current(&client.reopen("session/resume", &session)), ["auto", "loud"]);
    assert_eq!(current(&client.open()), ["ask", "plain"]);
}
