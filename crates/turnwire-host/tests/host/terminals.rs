//! The commands that a keeper runs for its agent. These are real processes, so time is real.

use tempfile::TempDir;

use crate::support::*;

async fn session_with_terminals() -> (World, Peer, Peer, TempDir) {
    let mut world = World { client_capabilities: json!({ "terminal": true }), ..World::new() };
    let (project, (mut editor, mut agent)) = (tempfile::tempdir().unwrap(), world.editor().await);
    let new = editor.request("session/new", json!({ "cwd": project.path(), "mcpServers": [] }));
    agent.serve("session/new", json!({ "sessionId": "s1" })).await;
    editor.result(new).await;
    (world, editor, agent, project)
}

async fn start(agent: &mut Peer, script: &str) -> Value {
    let command = json!({ "sessionId": "s1", "command": "/bin/sh", "args": ["-c", script] });
    let mut terminal = agent.call("terminal/create", command).await;
    terminal["sessionId"] = json!("s1");
    terminal
}

async fn recorded_text(world: &World) -> String {
    let pieces = world.payloads("terminal_output").await;
    pieces.iter().filter_map(|piece| piece["text"].as_str()).collect()
}

#[tokio::test]
async fn a_command_outlives_the_editor_and_the_next_one_sees_its_output() {
    let (mut world, mut editor, mut agent, project) = session_with_terminals().await;
    editor.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    let terminal =
        start(&mut agent, "until [ -e go ]; do /bin/sleep 0.02; done; echo '```é'; exit 3").await;
    let content = json!([{ "type": "terminal", "terminalId": terminal["terminalId"] }]);
    agent.update(
        "s1",
        json!({ "sessionUpdate": "tool_call", "toolCallId": "t1", "content": content }),
    );
    editor.expect("session/update").await;
    drop(editor);
    std::fs::write(project.path().join("go"), "").unwrap();
    assert_eq!(agent.call("terminal/wait_for_exit", terminal.clone()).await["exitCode"], 3);
    assert_eq!(agent.call("terminal/output", terminal).await["output"], "```é\n");

    let mut editor = world.guest().await;
    editor.call("session/load", json!({ "sessionId": "s1", "cwd": project.path() })).await;
    let updates = editor.drain().await;
    let last = updates.iter().rfind(|it| it["params"]["update"]["toolCallId"] == "t1").unwrap();
    let shown = &last["params"]["update"]["content"][0]["content"]["text"];
    assert_eq!(shown, "````\n```é\n\n[exited with status 3]\n````");
}

#[tokio::test]
async fn a_flood_is_recorded_by_its_start_and_its_end() {
    let (world, _editor, mut agent, _project) = session_with_terminals().await;
    let script = "echo first; /bin/sleep 0.3; /usr/bin/yes | /usr/bin/head -c 20000000; echo last";
    let terminal = start(&mut agent, script).await;
    agent.call("terminal/wait_for_exit", terminal).await;
    settle().await;
    let text = recorded_text(&world).await;
    assert!(text.starts_with("first\n") && text.ends_with("last\n") && text.contains("left out"));
    assert!(text.len() < 4 << 20);
}

#[tokio::test]
async fn a_policy_judges_a_terminal_as_a_command() {
    let (world, _editor, mut agent, project) = session_with_terminals().await;
    let mut client = world.attached(json!({})).await;
    for (policy, is_allowed) in [("none", false), ("reads", false), ("all", true)] {
        let prompt = json!({ "sessionId": "s1", "key": policy, "prompt": [], "approve": policy });
        client.call("_turnwire/prompt", prompt).await;
        let turn = agent.expect("session/prompt").await;
        if is_allowed {
            let terminal = start(&mut agent, ": >ran").await;
            agent.call("terminal/wait_for_exit", terminal).await;
        } else {
            let command = json!({ "sessionId": "s1", "command": ": >ran" });
            assert_says(&agent.fail("terminal/create", command).await, "policy");
        }
        assert_eq!(project.path().join("ran").exists(), is_allowed);
        agent.end_turn(&turn);
    }
    assert_eq!(world.payloads("notice").await.len(), 2);
}

#[tokio::test]
async fn a_command_is_work_and_ends_with_its_agent() {
    let (world, mut editor, mut agent, _project) = session_with_terminals().await;
    let prompt = editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    let terminal = start(&mut agent, "echo $$; exec /bin/sleep 600").await;
    agent.request("terminal/wait_for_exit", terminal);
    agent.end_turn(&turn);
    editor.result(prompt).await;
    settle().await;
    assert_eq!(world.listed().await[0]["state"], "running");
    let pid = recorded_text(&world).await.trim().parse().unwrap();
    assert!(turnwire_host::Process::find(pid).is_some());
    crash(agent).await;
    assert_eq!(turnwire_host::Process::find(pid), None);
}
