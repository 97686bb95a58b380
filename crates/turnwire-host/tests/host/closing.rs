//! What is left of a session that an editor has closed, never used, renamed or deleted.

use std::time::Duration;

use tokio::time::sleep;

use crate::support::*;

fn able_world() -> World {
    let sessions = json!({ "resume": {}, "close": {}, "delete": {}, "title": {} });
    let agent_capabilities = json!({ "sessionCapabilities": sessions, "auth": { "logout": {} } });
    World { agent_capabilities, ..World::new() }
}

fn named(session: &str) -> Value {
    json!({ "sessionId": session })
}

#[tokio::test(start_paused = true)]
async fn a_closed_session_is_freed_once_its_turn_has_ended_and_nobody_has_it() {
    let mut world = able_world();
    let (mut editor, mut agent) = world.session().await;
    let other = world.joiner().await;
    editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    editor.call("session/close", named("s1")).await;
    agent.end_turn(&turn);
    assert_eq!(agent.story().await, NOTHING);
    drop(other);
    agent.serve("session/close", json!({})).await;
    settle().await;
    assert_eq!(world.listed().await[0]["state"], "stopped");

    // It goes back to the agent that had it, whoever asks.
    world.history("s1").await;
    settle().await;
    let mut other = world.joiner().await;
    other.prompt("s1", "again");
    agent.expect("session/resume").await;
    assert!(world.agents.is_empty());
}

#[tokio::test(start_paused = true)]
async fn closed_sessions_do_not_count_against_the_limit() {
    for capabilities in [json!({ "loadSession": true }), json!({})] {
        let mut world = World { agent_capabilities: capabilities, ..World::new() };
        let (mut editor, mut agent) = world.editor().await;
        for number in 0..1030 {
            let session = world.create(&mut editor, &mut agent, &format!("s{number}")).await;
            let prompt = editor.prompt(&session, "hi");
            agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
            editor.result(prompt).await;
            editor.call("session/close", named(&session)).await;
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_cannot_reopen_a_session_keeps_it() {
    let mut world = World { agent_capabilities: json!({}), ..World::new() };
    let (mut editor, mut agent) = world.used_session().await;
    editor.call("session/close", named("s1")).await;
    settle().await;
    editor.call("session/load", opening("s1")).await;
    editor.prompt("s1", "again");
    assert_eq!(agent.story().await, ["session/prompt"]);
}

#[tokio::test(start_paused = true)]
async fn an_unused_chat_is_not_offered_and_goes_with_its_agent() {
    let mut world = World::new();
    let (editor, agent) = world.session().await;
    assert_eq!(world.guest().await.call("session/list", json!({})).await["sessions"], json!([]));
    drop(editor);
    let left_at = tokio::time::Instant::now();
    agent.exit_when_told().await;
    assert!(left_at.elapsed() < Duration::from_secs(5));
    sleep(Duration::from_secs(1)).await;
    assert_eq!(world.listed().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn only_an_editors_delete_reaches_the_agents_own_transcript() {
    let mut world = able_world();
    let (_editor, mut agent) = world.used_session().await;
    world.client().await.call("session/delete", named("s1")).await;
    assert_eq!(agent.story().await, ["session/close"]);

    // The session's own agent has gone, so the editor's deletes the transcript.
    let mut world = able_world();
    drop(world.used_session().await);
    let (mut editor, mut agent) = world.editor().await;
    let deletion = editor.request("session/delete", named("s1"));
    assert_eq!(agent.serve("session/delete", json!({})).await, named("s1"));
    editor.result(deletion).await;
    assert_eq!(world.listed().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_title_is_kept_whether_or_not_the_agent_was_running() {
    let mut world = able_world();
    drop(world.used_session().await);
    settle().await;
    let mut editor = world.guest().await;
    let renaming =
        editor.request("session/set_title", json!({ "sessionId": "s1", "title": "Fence" }));
    let mut agent = world.agent().await;
    agent.serve("session/resume", json!({})).await;
    agent.serve("session/set_title", json!({})).await;
    editor.result(renaming).await;
    assert_eq!(world.listed().await[0]["title"], "Fence");
}

#[tokio::test(start_paused = true)]
async fn a_logout_reaches_the_agents_of_loaded_sessions() {
    let mut world = able_world();
    let (_first, mut earlier_agent) = world.used_session().await;
    let (mut editor, mut agent) = world.editor().await;
    editor.call("session/load", opening("s1")).await;
    editor.request("logout", json!({}));
    agent.serve("logout", json!({})).await;
    assert_eq!(earlier_agent.story().await, ["logout"]);
}
