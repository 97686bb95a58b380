//! Files, terminals and unknown methods.

use crate::support::*;

const READ: &str = "fs/read_text_file";

#[tokio::test(start_paused = true)]
async fn files_go_to_the_latest_prompter_then_to_another_editor_and_then_to_the_keeper() {
    let (project, outside) =
        (tempfile::tempdir().unwrap(), tempfile::NamedTempFile::new().unwrap());
    let file = project.path().join("a.txt");
    std::fs::write(&file, "saved").unwrap();
    let mut world = World::new();
    world.client_capabilities = json!({ "fs": { "readTextFile": true } });
    let (mut editor, mut agent) = world.editor().await;
    let new = editor.request("session/new", json!({ "cwd": project.path(), "mcpServers": [] }));
    agent.serve("session/new", json!({ "sessionId": "s1" })).await;
    editor.result(new).await;
    let mut other = world.guest().await;
    other.call("session/load", json!({ "sessionId": "s1", "cwd": project.path() })).await;
    other.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    let params = json!({ "sessionId": "s1", "path": file });

    let read = agent.request(READ, params.clone());
    other.serve(READ, json!({ "content": "unsaved" })).await;
    assert_eq!(agent.result(read).await["content"], "unsaved");

    let pending = agent.request(READ, params.clone());
    for mut editor in [other, editor] {
        editor.expect(READ).await;
    }
    assert_eq!(agent.result(pending).await["content"], "saved");
    assert_eq!(agent.call(READ, params.clone()).await["content"], "saved");
    agent.fail(READ, json!({ "sessionId": "s1", "path": outside.path() })).await;
    assert_eq!(agent.fail("fs/write_text_file", params).await["code"], -32601);
}

#[tokio::test(start_paused = true)]
async fn gemini_alone_is_told_of_a_missing_file_in_its_own_way() {
    for (name, is_usual) in [("gemini-cli", false), ("another", true)] {
        let mut world = World::new();
        world.client_capabilities = json!({ "fs": { "readTextFile": true } });
        world.agent_name = name;
        let (mut editor, mut agent) = world.session().await;
        let read = agent.request(READ, json!({ "sessionId": "s1", "path": "/project/new" }));
        let request = editor.expect(READ).await;
        editor.refuse(&request, -32002, "Resource not found");
        let error = agent.error(read).await;
        assert_eq!(error["code"] == -32002, is_usual);
        assert_eq!(error.as_str().is_some_and(|text| text.contains("ENOENT")), !is_usual);
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_without_a_session_goes_to_the_editor_whose_turn_is_running() {
    let mut world = World::new();
    let (mut starter, mut agent) = world.session().await;
    let mut prompter = world.joiner().await;
    prompter.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    let asked = agent.request("_vendor/ask", json!({}));
    prompter.serve("_vendor/ask", json!(1)).await;
    assert_eq!(agent.result(asked).await, 1);

    // What one editor does not know, another may.
    let asked = agent.request("_vendor/plan", json!({}));
    for editor in [&mut prompter, &mut starter] {
        let request = editor.expect("_vendor/plan").await;
        editor.refuse(&request, -32601, "Method not found");
    }
    assert_eq!(agent.error(asked).await["code"], -32601);
    assert_eq!(column(&world.payloads("notice").await, "refusedMethod"), ["_vendor/plan"]);
    assert!(world.history("s1").await[1].contains("`_vendor/plan` was refused"));
}

#[tokio::test(start_paused = true)]
async fn an_agents_request_does_not_overtake_its_updates() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    agent.say("s1", "first");
    agent.request("_vendor/ask", json!({ "sessionId": "s1" }));
    assert_eq!(editor.story().await, ["first", "_vendor/ask"]);
}

#[tokio::test(start_paused = true)]
async fn unknown_methods_pass_both_ways() {
    let (mut editor, mut agent) = World::new().session().await;
    for params in [json!({ "sessionId": "s1" }), json!({ "n": 1 })] {
        for _ in 0..2 {
            let call = editor.request("_vendor/call", params.clone());
            assert_eq!(agent.serve("_vendor/call", json!(7)).await, params);
            assert_eq!(editor.result(call).await, 7);
            editor.notify("_vendor/note", params.clone());
            assert_eq!(agent.expect("_vendor/note").await["params"], params);
            std::mem::swap(&mut editor, &mut agent);
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_relayed_request_fails_when_its_receiver_goes() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let mut other = world.joiner().await;
    let asked = agent.request("_vendor/ask", json!({ "sessionId": "s1" }));
    editor.expect("_vendor/ask").await;
    drop(editor);
    assert_says(&agent.error(asked).await, "client left");
    let call = other.request("_vendor/call", json!({ "sessionId": "s1" }));
    agent.expect("_vendor/call").await;
    drop(agent);
    assert_eq!(other.error(call).await["data"]["cause"], "agent_ended");
}

#[tokio::test(start_paused = true)]
async fn an_editor_that_ignores_withdrawn_requests_can_still_be_asked() {
    let (mut editor, mut agent) = World::new().session().await;
    for _ in 0..17 {
        for _ in 0..1000 {
            let id = agent.request("_vendor/ask", json!({}));
            agent.notify("$/cancel_request", json!({ "requestId": id }));
        }
        assert_eq!(editor.drain().await.len(), 2000);
        assert_eq!(agent.drain().await.len(), 1000);
    }
}
