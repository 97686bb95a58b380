//! Bringing an agent back.

use std::{sync::Arc, time::Duration};

use crate::support::*;

const SET_OPTION: &str = "session/set_config_option";

fn options(mode: &str, model: &str) -> Value {
    json!({ "configOptions": [
        { "id": "mode", "category": "mode", "currentValue": mode },
        { "id": "model", "currentValue": model },
    ] })
}

/// An editor whose prompt waits for a new agent, that agent, and the prompt.
async fn reviving(world: &mut World) -> (Peer, Peer, u64) {
    let (mut editor, agent) = world.used_session().await;
    crash(agent).await;
    let prompt = editor.prompt("s1", "again");
    (editor, world.agent().await, prompt)
}

#[tokio::test(start_paused = true)]
async fn history_needs_no_agent_and_the_next_prompt_revives_the_recorded_one() {
    let mut world = World::new();
    drop(world.used_session().await);
    settle().await;
    world.visitor.environment = Arc::new(vec![("WHO".into(), "reviver".into())]);
    let mut editor = world.guest().await;
    let mut params = opening("s1");
    params["mcpServers"] = json!([{ "name": "tools" }]);
    let mut offered = params.clone();
    offered["mcpServers"] = json!([{ "name": "tools" }, { "name": "not taken", "type": "sse" }]);
    editor.request("session/load", offered);
    assert_eq!(editor.story().await, ["> hi", "hello", "result"]);
    assert!(world.agents.is_empty());

    let prompt = editor.prompt("s1", "again");
    let Started { peer: mut agent, launch, environment } = world.started().await;
    assert_eq!((&Some(launch), &environment), (&world.visitor.launch, &*world.visitor.environment));
    world.greet(&mut agent).await;
    assert_eq!(agent.serve("session/resume", json!({})).await, params);
    agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
    editor.result(prompt).await;
}

#[tokio::test(start_paused = true)]
async fn a_replay_is_not_recorded_again_even_after_the_load_response() {
    let mut world = World::new();
    world.agent_capabilities = json!({ "loadSession": true });
    let (mut editor, mut agent, _) = reviving(&mut world).await;
    let load = agent.expect("session/load").await;
    agent.say("s1", "replayed");
    agent.respond(&load, json!({}));
    for _ in 0..10 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        agent.say("s1", "replayed late");
    }
    agent.expect("session/prompt").await;
    agent.say("s1", "new");
    assert_eq!(editor.story().await, ["new"]);
    assert_eq!(world.history("s1").await, ["> hi", "hello", "> again", "new", RUNNING, "result"]);
}

#[tokio::test(start_paused = true)]
async fn a_replay_that_never_ends_holds_the_prompt_for_10_s() {
    let mut world = World::new();
    world.agent_capabilities = json!({ "loadSession": true });
    let (_editor, mut agent, _) = reviving(&mut world).await;
    agent.serve("session/load", json!({})).await;
    let mut tenths = 0;
    while tokio::time::timeout(Duration::from_millis(100), agent.next()).await.is_err() {
        agent.say("s1", "replayed late");
        tenths += 1;
        assert!(tenths <= 101, "the prompt still waits");
    }
    assert!(tenths >= 99, "{tenths}");
}

#[tokio::test(start_paused = true)]
async fn an_agent_that_ends_right_after_its_load_is_not_started_again() {
    let mut world = World::new();
    world.agent_capabilities = json!({ "loadSession": true });
    let (mut editor, mut agent, prompt) = reviving(&mut world).await;
    agent.serve("session/load", json!({})).await;
    drop(agent);
    assert_says(&editor.error(prompt).await, "could not reopen");
    assert!(world.agents.is_empty());
}

#[tokio::test(start_paused = true)]
async fn the_mode_is_restored_before_the_prompt_or_the_prompt_fails() {
    let mut world = World::new();
    world.settings = json!({ "modes": modes("ask") });
    let (mut editor, mut agent, prompt) = reviving(&mut world).await;
    agent.serve("session/resume", json!({ "modes": modes("bold") })).await;
    let [set] = &agent.drain().await[..] else { panic!() };
    agent.refuse(set, -32602, "no such mode");
    assert_says(&editor.error(prompt).await, "could not be restored: no such mode");

    editor.prompt("s1", "once more");
    agent.serve("session/resume", json!({ "modes": modes("bold") })).await;
    let set = agent.expect("session/set_mode").await;
    assert_eq!(set["params"]["modeId"], "ask");
    // Gemini says this, and it is no part of the answer.
    agent.say("s1", "[MODE_UPDATE] ask");
    agent.respond(&set, json!({}));
    assert_eq!(agent.expect("session/prompt").await["params"]["prompt"], blocks("once more"));
    assert_eq!(editor.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn a_mode_that_is_an_option_is_set_last_and_must_take_effect() {
    for (granted, expected) in [("ask", &["session/prompt"][..]), ("bold", &[])] {
        let mut world = World::new();
        world.settings = options("ask", "big");
        let (mut editor, mut agent, prompt) = reviving(&mut world).await;
        agent.serve("session/resume", options("ask", "small")).await;
        assert_eq!(agent.serve(SET_OPTION, options("bold", "big")).await["value"], "big");
        assert_eq!(agent.serve(SET_OPTION, options(granted, "big")).await["value"], "ask");
        assert_eq!(agent.story().await, expected);
        if expected.is_empty() {
            assert_says(&editor.error(prompt).await, "`mode=ask` could not be restored");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn no_blank_session_is_swapped_in_when_revival_fails() {
    let mut world = World::new();
    let (mut editor, mut agent, prompt) = reviving(&mut world).await;
    let resume = agent.expect("session/resume").await;
    agent.refuse(&resume, -32002, "forgotten");
    assert_says(&editor.error(prompt).await, "forgotten");
    assert_eq!(agent.story().await, NOTHING);

    crash(agent).await;
    world.agent_capabilities = json!({});
    let prompt = editor.prompt("s1", "again");
    let mut agent = world.agent().await;
    assert_says(&editor.error(prompt).await, "neither resume nor load");
    assert_eq!(agent.story().await, NOTHING);
    assert_eq!(world.payloads("prompt_dropped").await.len(), 2);
}

#[tokio::test(start_paused = true)]
async fn a_crash_fails_the_turn_and_the_queue_goes_on_without_it() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let first = editor.prompt("s1", "one");
    editor.prompt("s1", "two");
    agent.expect("session/prompt").await;
    drop(agent);
    assert_eq!(editor.error(first).await["data"]["cause"], "agent_ended");
    let mut agent = world.agent().await;
    agent.serve("session/resume", json!({})).await;
    assert_eq!(agent.expect("session/prompt").await["params"]["prompt"], blocks("two"));
}

#[tokio::test(start_paused = true)]
async fn a_session_with_no_turn_is_made_anew_in_the_next_agent() {
    let mut world = World::new();
    let (mut editor, agent) = world.session().await;
    crash(agent).await;
    editor.prompt("s1", "hi");
    let mut agent = world.agent().await;
    agent.serve("session/new", json!({ "sessionId": "fresh" })).await;
    assert_eq!(agent.expect("session/prompt").await["params"]["sessionId"], "fresh");
    agent.say("fresh", "hello");
    assert_eq!(editor.expect("session/update").await["params"]["sessionId"], "s1");
}

#[tokio::test(start_paused = true)]
async fn an_agent_is_revived_with_switches_of_the_kind_that_it_had() {
    let takes_booleans = json!({ "session": { "configOptions": { "boolean": {} } } });
    for (option, reviver, expected) in [
        (json!({ "id": "fast", "type": "boolean", "currentValue": false }), json!({}), json!({})),
        (
            json!({ "id": "fast", "type": "select", "currentValue": "off" }),
            takes_booleans,
            json!(null),
        ),
    ] {
        let mut world = World::new();
        world.settings = json!({ "configOptions": [option] });
        drop(world.used_session().await);
        settle().await;
        world.client_capabilities = reviver;
        let mut editor = world.guest().await;
        editor.request("session/load", opening("s1"));
        editor.story().await;
        editor.prompt("s1", "again");
        let hello = world.started().await.peer.expect("initialize").await;
        let offered = &hello["params"]["clientCapabilities"]["session"]["configOptions"];
        assert_eq!(offered["boolean"], expected);
    }
}

#[tokio::test(start_paused = true)]
async fn a_login_reaches_the_revived_agent_that_asked_for_it() {
    let mut world = World::new();
    drop(world.used_session().await);
    settle().await;
    let (mut editor, mut first) = world.editor().await;
    editor.request("session/load", opening("s1"));
    editor.story().await;
    let prompt = editor.prompt("s1", "again");
    let mut revived = world.agent().await;
    let resume = revived.expect("session/resume").await;
    revived.refuse(&resume, -32000, "Authentication required");
    assert_eq!(editor.error(prompt).await["code"], -32000);

    let login = editor.request("authenticate", json!({ "methodId": "key" }));
    first.serve("authenticate", json!({})).await;
    editor.result(login).await;
    editor.prompt("s1", "again");
    let [repeated] = &revived.drain().await[..] else { panic!() };
    assert_eq!(repeated["params"]["methodId"], "key");
    revived.respond(repeated, json!({}));
    revived.serve("session/resume", json!({})).await;
    revived.expect("session/prompt").await;
}
