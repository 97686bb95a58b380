//! What a session is opened with, across revivals and changes.

use turnwire_host::Access;

use crate::support::*;

fn server(name: &str, members: Value) -> Value {
    let mut server = json!({ "name": name, "command": "/bin/server", "args": [], "env": [] });
    server.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    server
}

fn with(mut params: Value, members: &Value) -> Value {
    params.as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    params
}

/// An editor makes `s1` with these parameters and has a turn in it.
async fn used_with(world: &mut World, members: &Value) -> (Peer, Peer) {
    let (mut editor, mut agent) = world.editor().await;
    let new = editor
        .request("session/new", with(json!({ "cwd": "/project", "mcpServers": [] }), members));
    agent.serve("session/new", with(json!({ "sessionId": "s1" }), &world.settings)).await;
    editor.result(new).await;
    let prompt = editor.prompt("s1", "hi");
    agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
    editor.result(prompt).await;
    (editor, agent)
}

/// The same, and then its keeper leaves.
async fn after_a_night(world: &mut World, members: &Value) {
    drop(used_with(world, members).await);
    settle().await;
}

async fn prompt_from_a_terminal(world: &World, key: &str) -> Peer {
    let mut client = world.attached(json!({})).await;
    client.call("_turnwire/prompt", json!({ "sessionId": "s1", "key": key, "prompt": [] })).await;
    client
}

#[tokio::test(start_paused = true)]
async fn a_terminal_revives_a_session_with_all_that_its_editor_gave() {
    let mut world = World::new();
    world.client_capabilities =
        json!({ "elicitation": { "form": {} }, "terminal": true, "novel": {} });
    let given = json!({
        "mcpServers": [server("docs", json!({ "args": ["--port", "80"] }))],
        "additionalDirectories": ["/more"],
        "_meta": { "banned": ["Bash"], "maxTokens": 5 },
    });
    after_a_night(&mut world, &given).await;
    world.client_capabilities = json!({ "terminal": false });
    let _client = prompt_from_a_terminal(&world, "k").await;
    let mut agent = world.started().await.peer;
    let offered = world.greet(&mut agent).await["clientCapabilities"].take();
    assert_eq!(offered, json!({ "elicitation": { "form": {} }, "terminal": true }));
    assert_eq!(agent.serve("session/resume", json!({})).await, with(opening("s1"), &given));
}

#[tokio::test(start_paused = true)]
async fn a_server_with_a_secret_is_stored_by_name_and_its_absence_is_told() {
    let pair = json!([{ "name": "A", "value": "sesame" }]);
    for secret in [
        json!({ "env": pair }),
        json!({ "headers": pair }),
        json!({ "url": "https://me:sesame@example.com/mcp" }),
        json!({ "url": "https://example.com/mcp?k=sesame" }),
        json!({ "url": "https://example.com/sesame0123456789abcdef/mcp" }),
        json!({ "args": ["--api-key", "sesame"] }),
        json!({ "args": ["sk-sesame0123456789abcdef"] }),
        json!({ "args": ["postgres://me:sesame@localhost/db"] }),
        json!({ "command": "env TOKEN=sesame server" }),
        json!({ "args": ["-p", "sesame"] }),
        json!({ "args": ["root:sesame@tcp(db)/x"] }),
        json!({ "args": ["Uid=sa;Pwd=sesame"] }),
        json!({ "args": ["Cookie: sid=sesame"] }),
    ] {
        let mut world = World::new();
        let plain = server("docs", json!({}));
        after_a_night(
            &mut world,
            &json!({ "mcpServers": [server("ledger", secret.clone()), plain] }),
        )
        .await;
        assert!(!json!(world.journal("s1").await).to_string().contains("sesame"), "{secret}");
        let _client = prompt_from_a_terminal(&world, "k").await;
        let resumed = world.agent().await.serve("session/resume", json!({})).await;
        assert_eq!(resumed["mcpServers"], json!([plain]));
        assert!(world.payloads("notice").await[0]["text"].as_str().unwrap().contains("`ledger`"));
    }
}

#[tokio::test(start_paused = true)]
async fn a_meta_with_a_secret_is_never_dropped_in_silence() {
    let mut world = World::new();
    let meta = |key: &str| json!({ "_meta": { "options": { "banned": ["Bash"], "env": { "KEY": key } } } });
    after_a_night(&mut world, &meta("sesame")).await;
    let _client = prompt_from_a_terminal(&world, "k").await;
    assert_says(
        &world.payloads("prompt_dropped").await[0]["error"],
        "open the session in its editor",
    );
    assert!(!json!(world.journal("s1").await).to_string().contains("sesame"));
    assert!(world.agents.is_empty());

    let mut editor = world.guest().await;
    editor.call("session/load", with(opening("s1"), &meta("renewed"))).await;
    editor.prompt("s1", "again");
    let resumed = world.agent().await.serve("session/resume", json!({})).await;
    assert_eq!(resumed["_meta"], meta("renewed")["_meta"]);
}

#[tokio::test(start_paused = true)]
async fn a_load_reaches_a_running_agent_before_its_next_turn() {
    let mut world = World::new();
    world.agent_capabilities = json!({ "sessionCapabilities": { "resume": {}, "close": {} } });
    let (mut first, mut agent) = used_with(&mut world, &json!({ "_meta": { "kept": 1 } })).await;
    first.prompt("s1", "running");
    let turn = agent.expect("session/prompt").await;
    let moved = json!({ "cwd": "/moved", "additionalDirectories": ["/more"], "mcpServers": [server("docs", json!({}))] });
    let mut second = world.guest().await;
    second.call("session/load", with(opening("s1"), &moved)).await;
    second.prompt("s1", "next");
    assert_eq!(agent.story().await, NOTHING);

    agent.end_turn(&turn);
    agent.serve("session/close", json!({})).await;
    let resumed = agent.serve("session/resume", json!({})).await;
    assert_eq!(resumed, with(with(opening("s1"), &moved), &json!({ "_meta": { "kept": 1 } })));
    assert_eq!(agent.story().await, ["session/prompt"]);
    let listed = second.call("session/list", json!({ "cwd": "/moved/" })).await;
    assert_eq!(
        column(listed["sessions"].as_array().unwrap(), "additionalDirectories"),
        [json!(["/more"])]
    );
}

#[tokio::test(start_paused = true)]
async fn a_change_is_refused_if_the_agent_could_not_be_given_it() {
    let mut world = World { agent_capabilities: json!({}), ..World::new() };
    let _open = world.used_session().await;
    let mut editor = world.guest().await;
    let refusal =
        editor.fail("session/load", with(opening("s1"), &json!({ "cwd": "/moved" }))).await;
    assert_says(&refusal, "cannot reopen a session");
    editor.call("session/load", opening("s1")).await;
}

#[tokio::test(start_paused = true)]
async fn readers_and_restricted_clients_change_nothing() {
    let mut world = World::new();
    let _open = world.used_session().await;
    let other =
        json!({ "cwd": "/moved", "mcpServers": [server("own", json!({}))], "_meta": { "a": 1 } });
    world.client().await.call("session/load", with(opening("s1"), &other)).await;
    world.visitor.access = Access { may_drive: true, session: Some("s1".into()) };
    world.guest().await.call("session/load", with(opening("s1"), &other)).await;
    assert_eq!(world.payloads("setup_changed").await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_no_longer_starts_gives_way_to_that_of_the_editor() {
    let mut world = World::new();
    after_a_night(&mut world, &json!({})).await;
    world.visitor = visitor("upgraded");
    let (mut editor, _its_own) = world.editor().await;
    editor.call("session/load", opening("s1")).await;
    editor.prompt("s1", "again");
    assert_eq!(world.started().await.launch.command, ["agent"]);
    let mut spare = world.started().await;
    assert_eq!(spare.launch.command, ["upgraded"]);
    world.greet(&mut spare.peer).await;
    spare.peer.serve("session/resume", json!({})).await;
    spare.peer.expect("session/prompt").await;
    assert_eq!(world.listed().await[0]["agent"], "upgraded");
}

#[tokio::test(start_paused = true)]
async fn a_load_is_tried_when_a_resume_fails() {
    let mut world = World::new();
    world.agent_capabilities =
        json!({ "loadSession": true, "sessionCapabilities": { "resume": {} } });
    after_a_night(&mut world, &json!({})).await;
    let _client = prompt_from_a_terminal(&world, "k").await;
    let mut agent = world.agent().await;
    let resume = agent.expect("session/resume").await;
    agent.refuse(&resume, -32603, "not today");
    agent.serve("session/load", json!({})).await;
    agent.expect("session/prompt").await;
}

#[tokio::test(start_paused = true)]
async fn an_option_that_has_gone_fails_one_prompt() {
    let mut world = World::new();
    world.settings =
        json!({ "configOptions": [{ "id": "sandbox", "type": "boolean", "currentValue": true }] });
    after_a_night(&mut world, &json!({})).await;
    let _client = prompt_from_a_terminal(&world, "first").await;
    let mut agent = world.agent().await;
    agent.serve("session/resume", json!({ "configOptions": [] })).await;
    assert_eq!(agent.story().await, NOTHING);
    assert_says(&world.payloads("prompt_dropped").await[0]["error"], "`sandbox`");
    prompt_from_a_terminal(&world, "second").await;
    agent.expect("session/prompt").await;
}
