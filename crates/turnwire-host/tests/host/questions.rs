//! Permission and elicitation requests.

use turnwire_host::Access;

use crate::support::*;

const ASK: &str = "session/request_permission";

fn cancelled() -> Value {
    json!({ "outcome": { "outcome": "cancelled" } })
}

#[tokio::test(start_paused = true)]
async fn a_request_waits_for_a_driver_and_follows_its_load_response() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    editor.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    let asked = agent.ask_permission("s1");
    editor.expect(ASK).await;
    drop(editor);
    tokio::time::sleep(IDLE * 3).await;
    assert_eq!(world.history("s1").await, ["> hi", RUNNING, "result", ASK]);
    assert_eq!(agent.story().await, NOTHING);
    assert_eq!(world.listed().await[0]["state"], "waiting");

    let mut late = world.guest().await;
    late.load("s1");
    assert_eq!(late.serve(ASK, selected("yes")).await, permission("s1"));
    assert_eq!(agent.result(asked).await, selected("yes"));
    assert_eq!(world.history("s1").await, ["> hi", RUNNING, "result"]);
}

#[tokio::test(start_paused = true)]
async fn the_first_answer_wins_and_a_stale_one_settles_nothing() {
    let mut world = World::new();
    let (mut quick, mut agent) = world.session().await;
    let mut slow = world.joiner().await;
    let first = agent.ask_permission("s1");
    let stale = slow.expect(ASK).await;
    quick.serve(ASK, selected("no")).await;
    assert_eq!(agent.result(first).await, selected("no"));
    assert_eq!(slow.expect("$/cancel_request").await["params"]["requestId"], stale["id"]);
    assert_eq!(quick.story().await, NOTHING);

    agent.ask_permission("s1");
    slow.expect(ASK).await;
    slow.respond(&stale, selected("yes"));
    let answer = json!({ "sessionId": "s1", "request": 2, "result": selected("yes") });
    world.client().await.call("_turnwire/answer", answer).await;
    assert_eq!(agent.story().await, NOTHING);
    let resolved = json!({ "request": 2, "choice": "no", "by": "client" });
    assert_eq!(world.payloads("request_resolved").await, [resolved]);
}

#[tokio::test(start_paused = true)]
async fn the_agent_is_told_cancelled_once_every_driver_has_declined() {
    let mut world = World::new();
    let (mut first, mut agent) = world.session().await;
    let (mut second, mut third) = (world.joiner().await, world.joiner().await);
    world.visitor.access = Access { may_drive: false, session: None };
    let mut viewer = world.joiner().await;
    let asked = agent.ask_permission("s1");
    let dialog = first.expect(ASK).await;
    first.refuse(&dialog, -32603, "no screen");
    second.serve(ASK, selected("never offered")).await;
    assert_eq!(agent.story().await, NOTHING);
    assert_eq!(viewer.story().await, [WAITS]);
    third.serve(ASK, cancelled()).await;
    assert_eq!(agent.result(asked).await, cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_cancel_the_turns_failure_and_the_agent_each_settle_it_for_all() {
    for by in ["cancel", "turn_end", "agent"] {
        let mut world = World::new();
        let (mut editor, mut agent) = world.session().await;
        let mut other = world.joiner().await;
        editor.prompt("s1", "hi");
        let turn = agent.expect("session/prompt").await;
        let asked = agent.ask_permission("s1");
        let dialogs = [editor.expect(ASK).await, other.expect(ASK).await];
        match by {
            "cancel" => editor.notify("session/cancel", json!({ "sessionId": "s1" })),
            "turn_end" => agent.refuse(&turn, -32603, "out of luck"),
            _ => agent.notify("$/cancel_request", json!({ "requestId": asked })),
        }
        assert_eq!(agent.result(asked).await, cancelled());
        for (mut client, dialog) in [editor, other].into_iter().zip(dialogs) {
            assert_eq!(
                client.expect("$/cancel_request").await["params"]["requestId"],
                dialog["id"]
            );
        }
        assert_eq!(column(&world.payloads("request_resolved").await, "by"), [by]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_form_goes_only_to_those_who_take_it_and_its_content_is_not_stored() {
    let mut world = World::new();
    world.client_capabilities = json!({ "elicitation": { "form": {} } });
    let (mut editor, mut agent) = world.session().await;
    world.client_capabilities = json!({});
    let mut plain = world.joiner().await;
    let asked = agent.request("elicitation/create", json!({ "sessionId": "s1", "mode": "form" }));
    let filled = json!({ "action": "accept", "content": { "password": "hunter2" } });
    editor.serve("elicitation/create", filled.clone()).await;
    assert_eq!(agent.result(asked).await, filled);
    assert_eq!(plain.story().await, [WAITS]);
    assert!(!json!(world.journal("s1").await).to_string().contains("hunter2"));
}

#[tokio::test(start_paused = true)]
async fn a_prompts_policy_answers_with_nobody_there() {
    let mut world = World::new();
    let (_, mut agent) = world.session().await;
    let mut client = world.client().await;
    client.call("session/load", opening("s1")).await;
    let prompt = json!({ "sessionId": "s1", "key": "k", "prompt": [], "approve": "reads" });
    client.call("_turnwire/prompt", prompt).await;
    drop(client);
    for (kind, option) in [("read", "yes"), ("execute", "no")] {
        agent.update(
            "s1",
            json!({ "sessionUpdate": "tool_call", "toolCallId": "t1", "kind": kind }),
        );
        assert_eq!(agent.call(ASK, permission("s1")).await, selected(option));
    }
}

#[tokio::test(start_paused = true)]
async fn a_decline_waits_neither_for_a_reader_nor_for_a_client_that_left() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let _reader = world.attached(json!({ "answersOnly": [] })).await;
    let asked = agent.ask_permission("s1");
    editor.serve(ASK, cancelled()).await;
    assert_eq!(agent.result(asked).await, cancelled());

    let other = world.joiner().await;
    let asked = agent.ask_permission("s1");
    editor.serve(ASK, cancelled()).await;
    assert_eq!(agent.story().await, NOTHING);
    drop(other);
    assert_eq!(agent.result(asked).await, cancelled());
}

#[tokio::test(start_paused = true)]
async fn a_subagent_does_not_borrow_the_kind_of_its_parents_call() {
    let mut world = World::new();
    let (_, mut agent) = world.session().await;
    let prompt = json!({ "sessionId": "s1", "key": "k", "prompt": [], "approve": "reads" });
    world.attached(json!({})).await.call("_turnwire/prompt", prompt).await;
    agent.update("s1", json!({ "sessionUpdate": "subagent_update", "sessionId": "child" }));
    agent.update("s1", json!({ "sessionUpdate": "tool_call", "toolCallId": "t1", "kind": "read" }));
    assert_eq!(agent.call(ASK, permission("child")).await, selected("no"));
    assert_eq!(agent.call(ASK, permission("s1")).await, selected("yes"));
}
