//! Nothing is seen before it is stored, and all that is stored can be read.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_prompt_is_stored_before_the_agent_gets_it_and_updates_before_editors_do() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    world.disk.set(Health::Stuck);
    editor.prompt("s1", "hi");
    assert_eq!(agent.story().await, NOTHING);
    world.disk.set(Health::Good);
    let turn = agent.expect("session/prompt").await;

    world.disk.set(Health::Stuck);
    agent.say("s1", "hello");
    agent.ask_permission("s1");
    agent.end_turn(&turn);
    assert_eq!(editor.story().await, NOTHING);
    assert_eq!(world.history("s1").await, ["> hi"]);
    world.disk.set(Health::Good);
    let expected = ["hello", "session/request_permission", "result"];
    assert_eq!(editor.story().await, expected);
}

#[tokio::test(start_paused = true)]
async fn a_resume_learns_no_offset_or_state_that_is_not_stored() {
    let mut world = World::new();
    let (_editor, mut agent) = world.session().await;
    world.disk.set(Health::Stuck);
    agent.ask_permission("s1");
    settle().await;
    let mut client = world.client().await;
    client.request("session/resume", opening("s1"));
    assert_eq!(client.story().await, NOTHING);
    agent.say("s1", "live");
    world.disk.set(Health::Good);
    assert_eq!(
        client.story().await,
        ["_turnwire/attached", "result", "_turnwire/caught_up", "live"]
    );
}

#[tokio::test(start_paused = true)]
async fn a_close_acknowledges_no_prompt_early() {
    let mut world = World::new();
    let _session = world.session().await;
    let mut client = world.client().await;
    client.load("s1");
    client.drain().await;
    world.disk.set(Health::Stuck);
    client.request("_turnwire/prompt", json!({ "sessionId": "s1", "key": "k", "prompt": [] }));
    client.request("session/close", json!({ "sessionId": "s1" }));
    assert_eq!(client.story().await, NOTHING);
    world.disk.set(Health::Good);
    assert_eq!(client.story().await, ["result"; 2]);
}

#[tokio::test(start_paused = true)]
async fn a_failed_write_ends_the_agent_and_fails_the_turn_with_the_cause() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    agent.say("s1", "kept");
    assert_eq!(editor.story().await, ["kept"]);
    world.disk.set(Health::Full);
    agent.say("s1", "lost");
    assert_says(&editor.error(prompt).await, "no space");
    agent.exit_when_told().await;
    assert_eq!(editor.story().await, NOTHING);

    world.disk.set(Health::Good);
    let prompt = editor.prompt("s1", "again");
    let mut agent = world.agent().await;
    agent.serve("session/resume", json!({})).await;
    agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
    editor.result(prompt).await;
    let history = world.history("s1").await;
    assert!(history[2].starts_with("turnwire: The turn failed"), "{history:?}");
    assert_eq!([&history[..2], &history[3..]].concat(), ["> hi", "kept", "> again", "result"]);
    assert_eq!(world.payloads("turn_completed").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn deeply_nested_values_harm_neither_link_nor_journal() {
    let deep = (0..150).fold(json!(0), |inner, _| json!([inner]));
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    let meta = json!({ "deep": deep });
    agent.notify(
        "session/update",
        json!({ "sessionId": "s1", "update": chunk("a"), "_meta": meta }),
    );
    let mut params = permission("s1");
    params["toolCall"]["rawInput"] = deep.clone();
    agent.request("session/request_permission", params.clone());
    assert_eq!(editor.expect("session/request_permission").await["params"], params);
    assert_eq!(
        world.history("s1").await,
        ["> hi", "a", RUNNING, "result", "session/request_permission"]
    );
    agent.respond(&turn, json!({ "stopReason": "end_turn", "_meta": meta }));
    assert_eq!(editor.result(prompt).await["_meta"], meta);
    drop((editor, agent));
    settle().await;
    assert_eq!(world.history("s1").await, ["> hi", "a", "result"]);
}
