//! Updates for a session that the agent has not opened.

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn what_a_session_wrote_before_it_failed_to_open_reaches_no_other() {
    let mut world = World { settings: json!({ "modes": modes("ask") }), ..World::new() };
    let (mut editor, mut agent) = world.used_session().await;
    let mut client = world.attached(json!({})).await;

    let new = editor.request("session/new", json!({ "cwd": "/project", "mcpServers": [] }));
    let request = agent.expect("session/new").await;
    agent.say("ghost", "private");
    agent.update(
        "ghost",
        json!({ "sessionUpdate": "current_mode_update", "currentModeId": "bold" }),
    );
    agent.refuse(&request, -32603, "no luck");
    editor.error(new).await;

    assert_eq!(client.expect("_turnwire/stray").await["params"]["update"], chunk("private"));
    assert_eq!(editor.story().await, [STRAYED]);
    assert_eq!(world.payloads("stray_output").await, [json!({ "agentSessionId": "ghost" })]);
    assert!(!json!(world.journal("s1").await).to_string().contains("private"));
    let loaded = world.guest().await.call("session/load", opening("s1")).await;
    assert_eq!(loaded["modes"]["currentModeId"], "ask");
}

#[tokio::test(start_paused = true)]
async fn a_subagent_that_writes_before_it_is_announced_loses_nothing() {
    let mut world = World { client_capabilities: json!({ "subagents": {} }), ..World::new() };
    let (mut editor, agent) = world.used_session().await;
    agent.say("child", "early");
    settle().await;
    agent.update("s1", json!({ "sessionUpdate": "subagent_update", "sessionId": "child" }));
    agent.say("child", "late");
    assert_eq!(editor.story().await, [STRAYED, "subagent_update", "early", "late"]);
}

#[tokio::test(start_paused = true)]
async fn a_request_of_an_unknown_session_is_refused_and_recorded() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.used_session().await;
    let asked = agent.ask_permission("ghost");
    assert_eq!(agent.error(asked).await["code"], -32002);
    assert_eq!(editor.story().await, [STRAYED]);
    assert_eq!(world.payloads("stray_output").await.len(), 1);
}
