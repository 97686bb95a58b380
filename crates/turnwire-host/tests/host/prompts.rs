//! Several drivers in one session.

use crate::support::*;

fn cancel(editor: &Peer) {
    editor.notify("session/cancel", json!({ "sessionId": "s1" }));
}

#[tokio::test(start_paused = true)]
async fn prompts_run_in_arrival_order_and_each_sender_gets_its_own_response() {
    let mut world = World::new();
    let (mut first, mut agent) = world.session().await;
    let mut second = world.joiner().await;
    let one = first.prompt("s1", "one");
    settle().await;
    let two = second.prompt("s1", "two");
    settle().await;
    let three = first.prompt("s1", "three");
    for text in ["one", "two", "three"] {
        let [turn] = &agent.drain().await[..] else { panic!("not one at a time") };
        assert_eq!(turn["params"]["prompt"], blocks(text));
        agent.respond(turn, json!({ "stopReason": "end_turn", "echo": text }));
    }
    assert_eq!(first.result(one).await["echo"], "one");
    assert_eq!(second.result(two).await["echo"], "two");
    assert_eq!(first.result(three).await["echo"], "three");
    assert_eq!(first.story().await, ["> two", RUNNING, ENDED]);
    assert_eq!(second.story().await, ["> one", RUNNING, ENDED, "> three", RUNNING, ENDED]);
}

#[tokio::test(start_paused = true)]
async fn at_most_64_prompts_wait() {
    let mut world = World::new();
    let (mut editor, _agent) = world.session().await;
    let ids: Vec<_> = (0..66).map(|_| editor.prompt("s1", "hi")).collect();
    assert_says(&editor.error(ids[65]).await, "64 prompts");
    assert_eq!(editor.story().await, NOTHING);
    assert_eq!(world.payloads("prompt_queued").await.len(), 64);
}

#[tokio::test(start_paused = true)]
async fn a_cancel_ends_the_senders_own_prompts_before_anothers_turn() {
    let mut world = World::new();
    let (mut first, mut agent) = world.session().await;
    let mut second = world.joiner().await;
    let running = first.prompt("s1", "running");
    let turn = agent.expect("session/prompt").await;
    let queued = second.prompt("s1", "queued");
    cancel(&second);
    assert_eq!(second.result(queued).await["stopReason"], "cancelled");
    assert_eq!(agent.story().await, NOTHING);
    assert_eq!(world.payloads("prompt_queued").await[0]["prompt"], blocks("queued"));
    assert_eq!(world.payloads("prompt_dropped").await.len(), 1);

    cancel(&second);
    agent.expect("session/cancel").await;
    agent.respond(&turn, json!({ "stopReason": "cancelled" }));
    assert_eq!(first.result(running).await["stopReason"], "cancelled");
}

#[tokio::test(start_paused = true)]
async fn a_cancel_spares_what_others_have_queued() {
    let mut world = World::new();
    let (mut first, mut agent) = world.session().await;
    let mut second = world.joiner().await;
    first.prompt("s1", "running");
    first.prompt("s1", "mine");
    let turn = agent.expect("session/prompt").await;
    second.prompt("s1", "theirs");
    cancel(&first);
    agent.expect("session/cancel").await;
    agent.respond(&turn, json!({ "stopReason": "cancelled" }));
    assert_eq!(agent.expect("session/prompt").await["params"]["prompt"], blocks("theirs"));
    assert_eq!(agent.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn notices_tell_of_a_running_turn_and_of_a_queued_prompt() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    editor.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    world.client_capabilities = json!({ "session": { "notices": {} } });
    assert_eq!(world.history("s1").await, ["> hi", "result", "notice"]);
    let mut late = world.joiner().await;
    late.prompt("s1", "me too");
    editor.prompt("s1", "and me");
    assert_eq!(late.story().await, ["notice"]);
    assert_eq!(editor.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn others_see_a_change_of_settings() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let mut other = world.joiner().await;
    editor.request("session/set_mode", json!({ "sessionId": "s1", "modeId": "bold" }));
    agent.serve("session/set_mode", json!({})).await;
    assert_eq!(other.expect("session/update").await["params"]["update"]["currentModeId"], "bold");
    let options = json!([{ "id": "model", "currentValue": "big" }]);
    let wish = json!({ "sessionId": "s1", "configId": "model", "value": "big" });
    editor.request("session/set_config_option", wish);
    agent.serve("session/set_config_option", json!({ "configOptions": options })).await;
    assert_eq!(other.expect("session/update").await["params"]["update"]["configOptions"], options);
}

#[tokio::test(start_paused = true)]
async fn a_turns_ending_has_its_count_and_the_whole_error() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    let turn = agent.expect("session/prompt").await;
    agent.say("s1", "one");
    agent.ask_permission("s1");
    agent.say("s1", "two");
    agent.refuse(&turn, 429, "slow down");
    let error = json!({ "code": 429, "message": "slow down" });
    assert_eq!(editor.error(prompt).await, error);
    let [ending] = &world.payloads("turn_completed").await[..] else { panic!() };
    assert_eq!((&ending["count"], &ending["error"]), (&json!(2), &error));
}
