//! What stock editors see when they load, resume and close.

use crate::support::*;

fn commands(name: &str) -> Value {
    json!({ "sessionUpdate": "available_commands_update", "availableCommands": [{ "name": name }] })
}

#[tokio::test(start_paused = true)]
async fn a_load_gives_history_then_settings_then_commands_then_live_updates() {
    let mut world = World::new();
    world.settings = json!({ "modes": modes("ask") });
    world.client_capabilities = json!({ "session": { "notices": {} } });
    let (_editor, agent) = world.used_session().await;
    agent.update("s1", commands("old"));
    agent.update("s1", json!({ "sessionUpdate": "notice", "title": "stale" }));
    agent.update("s1", json!({ "sessionUpdate": "current_mode_update", "currentModeId": "bold" }));
    agent.update("s1", commands("new"));
    settle().await;
    assert_eq!(world.history("s1").await, ["> hi", "hello", "result", "available_commands_update"]);

    let mut late = world.guest().await;
    late.load("s1");
    let seen = late.drain().await;
    assert_eq!(seen[2]["result"]["modes"], modes("bold"));
    assert_eq!(seen[3]["params"], json!({ "sessionId": "s1", "update": commands("new") }));
    agent.say("s1", "live");
    assert_eq!(late.story().await, ["live"]);
}

#[tokio::test(start_paused = true)]
async fn a_resume_gives_no_history() {
    let mut world = World::new();
    let (_editor, agent) = world.used_session().await;
    let mut late = world.guest().await;
    late.call("session/resume", opening("s1")).await;
    agent.say("s1", "live");
    assert_eq!(late.story().await, ["live"]);
}

#[tokio::test(start_paused = true)]
async fn a_second_load_on_one_connection_gives_the_history_once() {
    let mut world = World::new();
    let (mut editor, agent) = world.used_session().await;
    agent.say("s1", "racing");
    editor.load("s1");
    let mut story = editor.story().await;
    story.retain(|it| it != "result");
    assert_eq!(story, ["> hi", "hello", "racing"]);
}

#[tokio::test(start_paused = true)]
async fn a_turn_goes_on_when_its_editor_leaves() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    drop(editor);
    tokio::time::sleep(IDLE * 3).await;
    agent.say("s1", "alone");
    agent.end_turn(&turn);
    assert_eq!(agent.story().await, NOTHING);
    assert_eq!(world.history("s1").await, ["> hi", "alone", "result"]);
}

#[tokio::test(start_paused = true)]
async fn a_close_detaches_and_ends_nothing() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    editor.call("session/close", json!({ "sessionId": "s1" })).await;
    assert_eq!(editor.result(prompt).await["stopReason"], "cancelled");
    agent.say("s1", "more");
    assert_eq!(editor.story().await, NOTHING);
    assert_eq!(agent.story().await, NOTHING);
    assert_eq!(world.history("s1").await, ["> hi", "more", RUNNING, "result"]);
}

#[tokio::test(start_paused = true)]
async fn a_load_that_overtakes_a_close_stays_attached() {
    let mut world = World::new();
    let (_editor, agent) = world.used_session().await;
    let mut editor = world.joiner().await;
    world.disk.set(Health::Stuck);
    editor.request("session/close", json!({ "sessionId": "s1" }));
    editor.call("session/resume", opening("s1")).await;
    world.disk.set(Health::Good);
    assert_eq!(editor.story().await, ["result"]);
    agent.say("s1", "live");
    assert_eq!(editor.story().await, ["live"]);
}

#[tokio::test(start_paused = true)]
async fn gated_kinds_reach_only_editors_that_take_them() {
    let mut world = World::new();
    let (mut plain, agent) = world.session().await;
    world.client_capabilities = json!({ "plan": {} });
    let mut planner = world.joiner().await;
    for kind in ["plan_update", "notice", "compaction_update", "from_the_future"] {
        agent.update("s1", json!({ "sessionUpdate": kind }));
    }
    assert_eq!(plain.story().await, ["from_the_future"]);
    assert_eq!(planner.story().await, ["plan_update", "from_the_future"]);
    assert_eq!(world.payloads("session_update").await.len(), 4);
}

#[tokio::test(start_paused = true)]
async fn a_stalled_reader_holds_back_nobody_and_misses_nothing() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let mut stalled = world.joiner().await;
    let prompt = editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    let texts: Vec<_> = (0..160).map(|n| format!("{n} {}", "x".repeat(32_000))).collect();
    texts.iter().for_each(|text| agent.say("s1", text));
    agent.end_turn(&turn);
    editor.result(prompt).await;
    assert!(editor.story().await == texts);
    assert!(stalled.story().await[2..162] == texts);
}

#[tokio::test(start_paused = true)]
async fn updates_that_precede_a_new_sessions_id_are_kept() {
    let (mut editor, mut agent) = World::new().editor().await;
    editor.request("session/new", json!({ "cwd": "/project", "mcpServers": [] }));
    let new = agent.expect("session/new").await;
    agent.say("s1", "before");
    agent.respond(&new, json!({ "sessionId": "s1" }));
    agent.say("s1", "after");
    assert_eq!(editor.story().await, ["result", "before", "after"]);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_long_history_arrives_whole_on_several_threads() {
    let mut world = World::new();
    let text = "x".repeat(70_000);
    plant(&world.disk, summary("s1"), &one_turn("s1", &[text.as_str(); 60])).await;
    let mut editor = world.guest().await;
    editor.call("session/load", opening("s1")).await;
    assert!(editor.story().await[1..].concat() == text.repeat(60));
}
