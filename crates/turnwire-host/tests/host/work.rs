//! What an agent does outside a turn.

use std::time::Duration;

use tokio::time::sleep;

use crate::support::*;

const ASK: &str = "session/request_permission";
const STEER: &str = "_session/steering";

fn call(status: &str) -> Value {
    json!({ "sessionUpdate": "tool_call", "toolCallId": "t1", "title": "serve", "status": status })
}

/// A turn that leaves a tool call in progress.
async fn with_work(world: &mut World, stop_reason: &str) -> (Peer, Peer) {
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    agent.update("s1", call("in_progress"));
    agent.respond(&turn, json!({ "stopReason": stop_reason }));
    editor.result(prompt).await;
    (editor, agent)
}

async fn state(world: &World) -> Value {
    settle().await;
    world.listed().await[0]["state"].take()
}

#[tokio::test(start_paused = true)]
async fn a_request_outlives_its_turn_and_the_idle_time() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    let asked = agent.ask_permission("s1");
    agent.end_turn(&turn);
    editor.result(prompt).await;
    drop(editor);
    sleep(IDLE * 3).await;
    assert_eq!(state(&world).await, "waiting");
    let mut editor = world.guest().await;
    editor.load("s1");
    editor.serve(ASK, selected("yes")).await;
    assert_eq!(agent.result(asked).await, selected("yes"));
}

#[tokio::test(start_paused = true)]
async fn a_policy_holds_until_the_next_prompt() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = json!({ "sessionId": "s1", "key": "k", "prompt": [], "approve": "all" });
    world.attached(json!({})).await.call("_turnwire/prompt", prompt).await;
    agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
    assert_eq!(agent.call(ASK, permission("s1")).await, selected("yes"));

    editor.prompt("s1", "hi");
    agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
    agent.ask_permission("s1");
    assert_eq!(agent.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn work_holds_the_agent_until_it_ends() {
    let mut world = World::new();
    let (_, agent) = with_work(&mut world, "end_turn").await;
    sleep(IDLE * 3).await;
    assert_eq!(state(&world).await, "running");
    agent.update("s1", call("completed"));
    sleep(IDLE / 2).await;
    assert_eq!(state(&world).await, "idle");
    sleep(IDLE).await;
    assert_eq!(state(&world).await, "stopped");
    assert_eq!(world.payloads("notice").await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_leaves_no_work() {
    let mut world = World::new();
    let _open = with_work(&mut world, "cancelled").await;
    assert_eq!(state(&world).await, "idle");
}

#[tokio::test(start_paused = true)]
async fn endless_work_is_ended_after_twelve_hours_and_that_is_recorded() {
    let mut world = World::new();
    let (_, agent) = with_work(&mut world, "end_turn").await;
    for _ in 0..11 {
        sleep(Duration::from_hours(1)).await;
        agent.say("s1", "still here");
    }
    assert_eq!(state(&world).await, "running");
    sleep(Duration::from_mins(61)).await;
    assert_eq!(state(&world).await, "stopped");
    assert!(world.history("s1").await.iter().any(|it| it.contains("has been ended")));
}

#[tokio::test(start_paused = true)]
async fn claude_and_codex_say_when_they_rest() {
    let codex = |status| json!({ "sessionUpdate": "session_info_update", "_meta": { "codex": { "threadStatus": { "type": status } } } });
    let claudes_end = json!({ "sessionUpdate": "usage_update", "_meta": { "_claude/origin": {} } });
    for (start, end) in [(codex("active"), codex("idle")), (chunk("done"), claudes_end)] {
        let mut world = World::new();
        let (_editor, agent) = world.used_session().await;
        agent.update("s1", start);
        assert_eq!(state(&world).await, "running");
        agent.update("s1", end);
        assert_eq!(state(&world).await, "idle");
    }
}

#[tokio::test(start_paused = true)]
async fn a_cancel_reaches_work_and_never_a_later_turn() {
    let mut world = World::new();
    let (mut editor, mut agent) = with_work(&mut world, "end_turn").await;
    let asked = agent.ask_permission("s1");
    editor.expect(ASK).await;
    editor.notify("session/cancel", json!({ "sessionId": "s1" }));
    agent.expect("session/cancel").await;
    assert_eq!(agent.result(asked).await["outcome"]["outcome"], "cancelled");

    let late =
        json!({ "sessionId": "s1", "keys": [], "workBefore": world.journal("s1").await.len() + 1 });
    editor.prompt("s1", "next");
    let turn = agent.expect("session/prompt").await;
    world.client().await.call("_turnwire/cancel", late.clone()).await;
    agent.end_turn(&turn);
    settle().await;
    world.client().await.call("_turnwire/cancel", late).await;
    assert_eq!(agent.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn steering_is_recorded_and_shown_to_all_but_its_sender() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    let steering = editor.request(STEER, json!({ "sessionId": "s1", "prompt": blocks("left") }));
    agent.serve(STEER, json!({ "outcome": "injected" })).await;
    assert_eq!(editor.result(steering).await["outcome"], "injected");
    agent.end_turn(&turn);
    assert_eq!(editor.story().await, ["result"]);
    assert_eq!(world.history("s1").await, ["> hi", "> left", "result"]);
}

#[tokio::test(start_paused = true)]
async fn steering_an_idle_agent_starts_a_turn_that_is_tracked() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.used_session().await;
    let steering = editor.request(STEER, json!({ "sessionId": "s1", "prompt": blocks("left") }));
    let sent = agent.serve(STEER, json!({ "outcome": "promptRequired" })).await;
    assert_eq!(sent["_meta"], json!({ "steering": { "idleBehavior": "promptRequired" } }));
    assert_eq!(editor.result(steering).await["outcome"], "startedNewTurn");
    let turn = agent.expect("session/prompt").await;
    assert_eq!(turn["params"]["prompt"], blocks("left"));
    agent.end_turn(&turn);
    assert_eq!(editor.story().await, [RUNNING, ENDED]);
    assert_eq!(world.payloads("turn_completed").await.len(), 2);
}
