//! Both halves of `initialize`, and logins.

use crate::support::*;

/// What the agent is sent, and what the editor gets for the agent's result.
async fn handshake(world: &mut World, hello: Value, result: Value) -> (Value, Value) {
    let mut editor = Peer::new(world.link());
    editor.request("initialize", hello);
    let mut agent = world.started().await.peer;
    (agent.serve("initialize", result).await, editor.drain().await.remove(0))
}

#[tokio::test(start_paused = true)]
async fn both_sides_settle_on_version_1() {
    let (mut world, two) = (World::new(), json!({ "protocolVersion": 2 }));
    let (sent, got) = handshake(&mut world, two.clone(), json!({ "protocolVersion": 1 })).await;
    assert_eq!([&sent["protocolVersion"], &got["result"]["protocolVersion"]], [1, 1]);
    assert_says(&handshake(&mut world, two.clone(), two).await.1["error"], "version");
}

#[tokio::test(start_paused = true)]
async fn capabilities_pass_through_with_sessions_added() {
    let mut world = World::new();
    let files = json!({ "readTextFile": true });
    let hello = json!({ "clientCapabilities": { "terminal": true, "fs": files, "novel": {} } });
    let result = json!({ "protocolVersion": 1, "agentCapabilities": { "novel": {} } });
    let (sent, got) = handshake(&mut world, hello.clone(), result.clone()).await;
    assert_eq!(sent["clientCapabilities"], hello["clientCapabilities"]);
    let sessions = json!({ "list": {}, "resume": {}, "close": {}, "delete": {} });
    let expected = json!({ "novel": {}, "loadSession": true, "sessionCapabilities": sessions });
    assert_eq!(got["result"]["agentCapabilities"], expected);
    assert_eq!(got["result"].get("_meta"), None);

    world.visitor.shares_files = false;
    let mut hello = hello;
    hello["clientCapabilities"]["_meta"] = json!({ "terminal-auth": true });
    let (sent, _) = handshake(&mut world, hello, result).await;
    assert_eq!(sent["clientCapabilities"], json!({ "terminal": true, "novel": {}, "_meta": {} }));
}

#[tokio::test(start_paused = true)]
async fn terminal_logins_are_marked_or_left_out() {
    let mut world = World::new();
    let hello = json!({ "clientCapabilities": { "auth": { "terminal": true } } });
    let login = json!({ "id": "tui", "type": "terminal", "args": ["login"], "env": { "A": "1" } });
    let result = json!({ "protocolVersion": 1, "authMethods": [{ "id": "key" }, login] });
    let (_, got) = handshake(&mut world, hello.clone(), result.clone()).await;
    assert_eq!(got["result"]["authMethods"][1]["args"], json!(["--turnwire-login=A", "login"]));
    assert_eq!(got["result"]["authMethods"][1]["env"], login["env"]);

    world.visitor.has_terminal = false;
    let (sent, got) = handshake(&mut world, hello, result).await;
    assert_eq!(sent["clientCapabilities"]["auth"], json!({}));
    assert_eq!(got["result"]["authMethods"], json!([{ "id": "key" }]));
}

#[tokio::test(start_paused = true)]
async fn a_login_is_repeated_to_a_revived_agent() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.used_session().await;
    let login = editor.request("authenticate", json!({ "methodId": "key" }));
    agent.serve("authenticate", json!({})).await;
    editor.result(login).await;
    crash(agent).await;
    editor.prompt("s1", "again");
    let mut agent = world.agent().await;
    assert_eq!(agent.serve("authenticate", json!({})).await["methodId"], "key");
    agent.expect("session/resume").await;
}

#[tokio::test(start_paused = true)]
async fn a_client_of_another_version_is_told_so() {
    let world = World::new();
    let hello = with_own(world.hello(), json!({ "version": 2 }));
    assert_says(&Peer::new(world.link()).fail("initialize", hello).await, "upgrade");
}

#[tokio::test(start_paused = true)]
async fn a_client_may_be_silent_while_its_agent_starts() {
    let mut world = World::new();
    let mut client = Peer::new(world.link());
    let own = json!({ "version": 1, "start": true, "heartbeat": true });
    let hello = client.request("initialize", with_own(world.hello(), own));
    tokio::time::sleep(IDLE / 2).await;
    let _agent = world.agent().await;
    assert_eq!(client.result(hello).await["protocolVersion"], 1);
}
