//! Turns that must not pass for a success, and turns that never start.

use std::time::Duration;

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_cancelled_turn_is_cancelled_whatever_the_agent_answers() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    editor.notify("session/cancel", json!({ "sessionId": "s1" }));
    agent.expect("session/cancel").await;
    agent.end_turn(&turn);

    assert_eq!(editor.result(prompt).await["stopReason"], "cancelled");
    let [ending] = &world.payloads("turn_completed").await[..] else { panic!() };
    assert_eq!(ending["stopReason"], "cancelled");
    assert_eq!(ending["result"], json!({ "stopReason": "end_turn" }));
}

#[tokio::test(start_paused = true)]
async fn codexs_model_failure_fails_that_turn_alone() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let failing = editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    let meta = json!({ "codex": { "threadStatus": { "type": "systemError" } } });
    agent.update("s1", json!({ "sessionUpdate": "session_info_update", "_meta": meta }));
    agent.end_turn(&turn);
    assert_eq!(editor.error(failing).await["data"]["cause"], "model_failed");

    let next = editor.prompt("s1", "again");
    agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
    assert_eq!(editor.result(next).await["stopReason"], "end_turn");
}

#[tokio::test(start_paused = true)]
async fn a_revival_that_hangs_ends_with_its_prompt_and_blocks_no_other() {
    for is_cancelled in [true, false] {
        let mut world = World::new();
        let (mut editor, agent) = world.used_session().await;
        crash(agent).await;
        let stuck = editor.prompt("s1", "stuck");
        let mut hung = world.agent().await;
        hung.expect("session/resume").await;
        if is_cancelled {
            editor.notify("session/cancel", json!({ "sessionId": "s1" }));
            assert_eq!(editor.result(stuck).await["stopReason"], "cancelled");
        } else {
            tokio::time::sleep(Duration::from_secs(299)).await;
            assert_eq!(editor.error(stuck).await["data"]["cause"], "agent_hung");
        }
        hung.exit_when_told().await;

        editor.prompt("s1", "next");
        let mut agent = world.agent().await;
        agent.serve("session/resume", json!({})).await;
        assert_eq!(agent.expect("session/prompt").await["params"]["prompt"], blocks("next"));
    }
}
