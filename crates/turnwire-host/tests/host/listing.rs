//! Listing, importing and deleting sessions, and their ids.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn the_list_merges_journals_with_the_agents_older_sessions() {
    let mut world = World::new();
    world.visitor = visitor("another");
    let (mut other, mut another) = world.editor().await;
    world.create(&mut other, &mut another, "foreign").await;
    world.visitor = visitor("agent");
    world.agent_capabilities = json!({ "sessionCapabilities": { "list": {} } });
    let (mut editor, mut agent) = world.used_session().await;
    let own = ["s1", "older"].map(|id| json!({ "sessionId": id, "cwd": "/project" }));
    for (params, expected) in [
        (json!({}), &["s1", "older"][..]),
        (json!({ "cursor": "2" }), &["older"]),
        (json!({ "cwd": "/elsewhere" }), &["older"]),
    ] {
        let list = editor.request("session/list", params.clone());
        let page = json!({ "sessions": own, "nextCursor": "2" });
        assert_eq!(agent.serve("session/list", page).await, params);
        let result = editor.result(list).await;
        assert_eq!(column(result["sessions"].as_array().unwrap(), "sessionId"), expected);
        assert_eq!(result["nextCursor"], "2");
    }
}

#[tokio::test(start_paused = true)]
async fn list_and_delete_work_for_an_agent_that_has_neither() {
    let mut world = World::new();
    world.agent_capabilities = json!({});
    let (mut editor, mut agent) = world.used_session().await;
    assert_eq!(editor.call("session/list", json!({})).await["sessions"][0]["title"], "hi");
    for _ in 0..2 {
        editor.call("session/delete", json!({ "sessionId": "s1" })).await;
    }
    assert_eq!(editor.call("session/list", json!({})).await["sessions"], json!([]));
    assert_eq!(agent.story().await, NOTHING);
    assert_eq!(editor.fail("session/load", opening("s1")).await["code"], -32002);
    assert_eq!(world.listed().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn deleting_a_running_session_fails_its_prompt_and_ends_its_agent() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    world.guest().await.call("session/delete", json!({ "sessionId": "s1" })).await;
    assert_says(&editor.error(prompt).await, "deleted");
    agent.exit_when_told().await;
}

#[tokio::test(start_paused = true)]
async fn a_deleted_sessions_late_response_ends_no_other_turn() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    world.create(&mut editor, &mut agent, "busy").await;
    editor.prompt("busy", "hi");
    agent.expect("session/prompt").await;
    editor.prompt("s1", "old");
    let old = agent.expect("session/prompt").await;
    editor.call("session/delete", json!({ "sessionId": "s1" })).await;
    assert_eq!(world.create(&mut editor, &mut agent, "s1").await, "s1");
    let prompt = editor.prompt("s1", "new");
    let new = agent.expect("session/prompt").await;
    agent.respond(&old, json!({ "stopReason": "cancelled" }));
    agent.end_turn(&new);
    assert_eq!(editor.result(prompt).await["stopReason"], "end_turn");
}

#[tokio::test(start_paused = true)]
async fn an_unknown_id_goes_to_the_agent_whose_replay_starts_the_journal() {
    let mut world = World::new();
    world.agent_capabilities = json!({ "loadSession": true });
    let (mut editor, mut agent) = world.editor().await;
    editor.load("older");
    let load = agent.expect("session/load").await;
    assert_eq!(load["params"], opening("older"));
    agent.say("older", "before");
    agent.respond(&load, json!({}));
    agent.say("older", "after");
    assert_eq!(editor.story().await, ["beforeafter", "result"]);
    drop((editor, agent));
    settle().await;
    assert_eq!(world.history("older").await, ["beforeafter", "result"]);
}

#[tokio::test(start_paused = true)]
async fn a_load_that_the_agent_refuses_leaves_no_journal() {
    let mut world = World::new();
    world.agent_capabilities = json!({ "loadSession": true });
    let (mut editor, mut agent) = world.editor().await;
    let load = editor.load("nothing");
    let request = agent.expect("session/load").await;
    agent.refuse(&request, -32002, "never heard of it");
    assert_says(&editor.error(load).await, "never heard of it");
    assert_eq!(world.listed().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn two_agents_that_say_one_id_get_two_sessions() {
    let mut world = World::new();
    let _first = world.used_session().await;
    let (mut editor, mut agent) = world.editor().await;
    let alias = world.create(&mut editor, &mut agent, "s1").await;
    assert_ne!(alias, "s1");
    editor.prompt(&alias, "who?");
    assert_eq!(agent.expect("session/prompt").await["params"]["sessionId"], "s1");
    agent.say("s1", "second");
    agent.ask_permission("s1");
    for method in ["session/update", "session/request_permission"] {
        assert_eq!(editor.expect(method).await["params"]["sessionId"], alias);
    }
    assert_eq!(world.history("s1").await, ["> hi", "hello", "result"]);
}

#[tokio::test(start_paused = true)]
async fn a_delete_reaches_an_agent_only_for_its_own_session() {
    let mut world = World::new();
    world.agent_capabilities = json!({ "sessionCapabilities": { "delete": {} } });
    let _first = world.used_session().await;
    world.visitor = visitor("another");
    let (mut editor, mut another) = world.editor().await;
    editor.call("session/delete", json!({ "sessionId": "s1" })).await;
    assert_eq!(another.story().await, NOTHING);
    let delete = editor.request("session/delete", json!({ "sessionId": "older" }));
    assert_eq!(another.serve("session/delete", json!({})).await["sessionId"], "older");
    editor.result(delete).await;
}

#[tokio::test(start_paused = true)]
async fn a_taken_name_is_refused_and_its_updates_reach_no_other_session() {
    let mut world = World::new();
    let mut client = world.client().await;
    let params = with_own(json!({ "cwd": "/project" }), json!({ "name": "work" }));
    let [first, second] = [(); 2].map(|()| client.request("session/new", params.clone()));
    let mut agent = world.agent().await;
    for id in ["s1", "s2"] {
        agent.serve("session/new", json!({ "sessionId": id })).await;
    }
    client.result(first).await;
    assert_eq!(client.error(second).await["data"]["cause"], "name_taken");
    agent.say("s2", "stray");
    settle().await;
    assert_eq!(world.payloads("session_update").await, NOTHING);
    let found =
        client.call("_turnwire/find", json!({ "session": "work", "cwd": "/project" })).await;
    assert_eq!(found["session"]["sessionId"], "s1");
}
