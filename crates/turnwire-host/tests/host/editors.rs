//! What an editor is told beside the agent's words, and the habits of particular editors.

use turnwire::{Transport, durable::Presentation};

use crate::support::*;

const ASK: &str = "session/request_permission";

async fn code_companion_loading(world: &mut World) -> Peer {
    world.visitor.launch = None;
    let mut editor = Peer::new(world.link());
    editor.call("initialize", json!({ "clientInfo": { "name": "CodeCompanion.nvim" } })).await;
    editor.load("s1");
    editor
}

/// It shows what is inside a title's first backticks, and otherwise what is before its first colon.
fn as_code_companion_shows(title: &str) -> &str {
    match title.strip_prefix('`') {
        Some(quoted) => quoted.split('`').next().unwrap(),
        None => title.split(':').next().unwrap(),
    }
}

#[tokio::test(start_paused = true)]
async fn a_reopened_editor_is_told_of_a_failure_in_the_way_that_it_takes() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    agent.say("s1", "half");
    let mut watcher = world.joiner().await;
    agent.refuse(&turn, -32603, "out of quota");
    let failed = "turnwire: The turn failed: out of quota";
    assert_eq!(watcher.story().await, [ENDED, failed]);
    assert_eq!(world.history("s1").await, ["> hi", "half", failed, "result"]);
    world.client_capabilities = json!({ "session": { "notices": {} } });
    assert_eq!(world.history("s1").await, ["> hi", "half", "result", "notice"]);
}

#[tokio::test(start_paused = true)]
async fn an_echoed_prompt_is_shown_once() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    agent
        .update("s1", json!({ "sessionUpdate": "user_message_chunk", "content": blocks("hi")[0] }));
    agent.end_turn(&turn);
    settle().await;
    assert_eq!(world.history("s1").await, ["> hi", "result"]);
}

#[tokio::test(start_paused = true)]
async fn code_companion_gets_the_rest_of_a_turn_with_its_next_prompt() {
    let mut world = World::new();
    let (mut first, mut agent) = world.session().await;
    first.prompt("s1", "one");
    let turn = agent.expect("session/prompt").await;
    drop(first);
    let mut editor = code_companion_loading(&mut world).await;
    let history = editor.story().await;
    assert!(history[history.len() - 2].contains("Send any prompt"), "{history:?}");
    agent.say("s1", "rest");
    let asked = agent.ask_permission("s1");
    assert_eq!(editor.story().await, NOTHING);

    editor.prompt("s1", "two");
    editor.serve(ASK, selected("yes")).await;
    assert_eq!(agent.result(asked).await, selected("yes"));
    agent.end_turn(&turn);
    let turn = agent.expect("session/prompt").await;
    agent.say("s1", "answer");
    agent.end_turn(&turn);
    assert_eq!(
        editor.story().await.iter().map(|it| as_code_companion_shows(it)).collect::<Vec<_>>(),
        [
            "turnwire: What follows belongs to the earlier turn",
            "rest",
            ENDED,
            "turnwire: The answer to your prompt follows",
            "answer",
            "result"
        ]
    );
}

#[tokio::test(start_paused = true)]
async fn code_companion_shows_all_of_a_failure_whatever_its_message_holds() {
    let mut world = World::new();
    let (mut first, mut agent) = world.session().await;
    first.prompt("s1", "one");
    let turn = agent.expect("session/prompt").await;
    agent.refuse(&turn, -32603, "no `model`:\ntry another");
    settle().await;
    let story = code_companion_loading(&mut world).await.story().await;
    let expected = "turnwire: The turn failed: no model: try another";
    assert_eq!(as_code_companion_shows(&story[1]), expected);
}

#[tokio::test(start_paused = true)]
async fn an_editor_on_another_machine_has_its_paths_mapped_and_keeps_its_programs() {
    let mut world = World::new();
    let options = Presentation {
        cwd: Some("/host".into()),
        withholds_local_servers: true,
        ..Presentation::default()
    };
    let ((near, far), host, visitor) =
        (Transport::pair(), world.host.clone(), world.visitor.clone());
    tokio::spawn(async move { host.serve_with(far, visitor, options).await });
    let mut editor = Peer::new(near);
    let hello = editor.request("initialize", world.hello());
    let mut agent = world.agent().await;
    editor.result(hello).await;

    let (local, remote) =
        (json!({ "name": "local", "command": "x" }), json!({ "name": "web", "type": "http" }));
    let new = json!({ "cwd": "/my dir", "additionalDirectories": ["/my dir/sub", "/my dirt"], "mcpServers": [local, remote] });
    editor.request("session/new", new);
    let expected = json!({ "cwd": "/host", "additionalDirectories": ["/host/sub", "/my dirt"], "mcpServers": [remote] });
    assert_eq!(agent.serve("session/new", json!({ "sessionId": "s1" })).await, expected);
    assert!(editor.story().await[1].contains("`local`"));

    let link = |uri| json!([{ "type": "resource_link", "name": "a", "uri": uri }]);
    editor.request(
        "session/prompt",
        json!({ "sessionId": "s1", "prompt": link("file:///my%20dir/a") }),
    );
    assert_eq!(agent.expect("session/prompt").await["params"]["prompt"], link("file:///host/a"));
    let locations = |path| json!([{ "path": path }]);
    agent.update("s1", json!({ "sessionUpdate": "tool_call", "toolCallId": "t", "locations": locations("/host/a") }));
    assert_eq!(
        editor.expect("session/update").await["params"]["update"]["locations"],
        locations("/my dir/a")
    );
}

#[tokio::test(start_paused = true)]
async fn code_companion_can_cancel_the_earlier_turn_that_it_shows() {
    let mut world = World::new();
    let (mut first, mut agent) = world.session().await;
    first.prompt("s1", "one");
    agent.expect("session/prompt").await;
    world.visitor.launch = None;
    let mut editor = Peer::new(world.link());
    editor.call("initialize", json!({ "clientInfo": { "name": "CodeCompanion.nvim" } })).await;
    editor.call("session/load", opening("s1")).await;
    settle().await;
    editor.prompt("s1", "two");
    editor.notify("session/cancel", json!({ "sessionId": "s1" }));
    assert_eq!(agent.story().await, ["session/cancel"]);
}
