//! A turn runs with the settings that its prompt asks for, or the prompt is refused.

use crate::support::*;

const PROMPT: &str = "_turnwire/prompt";
const SET_MODE: &str = "session/set_mode";

fn prompt_in(mode: &str) -> Value {
    json!({ "sessionId": "s1", "key": mode, "prompt": blocks(mode), "settings": [{ "mode": mode }] })
}

fn world_with_modes() -> World {
    World { settings: json!({ "modes": modes("ask") }), ..World::new() }
}

#[tokio::test(start_paused = true)]
async fn of_two_prompts_with_different_modes_the_second_is_refused() {
    for is_stopped in [false, true] {
        let mut world = world_with_modes();
        let (_editor, agent) = world.used_session().await;
        let (mut first, mut second) =
            (world.attached(json!({})).await, world.attached(json!({})).await);
        let mut agent = Some(agent);
        if is_stopped {
            crash(agent.take().unwrap()).await;
        }

        first.call(PROMPT, prompt_in("ask")).await;
        assert_eq!(second.fail(PROMPT, prompt_in("bold")).await["data"]["cause"], "busy");

        let mut agent = match agent {
            Some(agent) => agent,
            None => {
                let mut revived = world.agent().await;
                revived.serve("session/resume", json!({ "modes": modes("ask") })).await;
                revived
            }
        };
        assert_eq!(agent.serve(SET_MODE, json!({})).await["modeId"], "ask");
        assert_eq!(agent.story().await, ["session/prompt"]);
    }
}

#[tokio::test(start_paused = true)]
async fn nobody_changes_the_mode_that_an_open_prompt_asked_for() {
    let mut world = world_with_modes();
    let (mut editor, mut agent) = world.session().await;
    world.attached(json!({})).await.call(PROMPT, prompt_in("ask")).await;
    agent.serve(SET_MODE, json!({})).await;
    let turn = agent.expect("session/prompt").await;

    let change = json!({ "sessionId": "s1", "modeId": "bold" });
    assert_eq!(editor.fail(SET_MODE, change.clone()).await["data"]["cause"], "busy");
    assert_eq!(agent.story().await, NOTHING);

    agent.end_turn(&turn);
    settle().await;
    editor.request(SET_MODE, change);
    assert_eq!(agent.expect(SET_MODE).await["params"]["modeId"], "bold");
}

#[tokio::test(start_paused = true)]
async fn a_turn_waits_for_a_change_that_is_still_with_the_agent() {
    let mut world = world_with_modes();
    let (mut editor, mut agent) = world.session().await;
    editor.request(SET_MODE, json!({ "sessionId": "s1", "modeId": "bold" }));
    let change = agent.expect(SET_MODE).await;
    world.attached(json!({})).await.call(PROMPT, prompt_in("ask")).await;
    assert_eq!(agent.story().await, NOTHING);

    agent.respond(&change, json!({}));
    assert_eq!(agent.serve(SET_MODE, json!({})).await["modeId"], "ask");
    agent.expect("session/prompt").await;
}

#[tokio::test(start_paused = true)]
async fn a_setting_that_the_agent_refuses_drops_the_prompt_and_changes_nothing() {
    let mut world = world_with_modes();
    let (_editor, mut agent) = world.session().await;
    let mut client = world.attached(json!({})).await;
    assert_eq!(client.fail(PROMPT, prompt_in("yolo")).await["data"]["cause"], "not_offered");

    client.call(PROMPT, prompt_in("bold")).await;
    let change = agent.expect(SET_MODE).await;
    agent.refuse(&change, -32603, "not today");
    assert_eq!(agent.serve(SET_MODE, json!({})).await["modeId"], "ask");
    assert_eq!(agent.story().await, NOTHING);
    assert_says(&world.payloads("prompt_dropped").await[0]["error"], "not today");
    assert!(world.payloads("settings_changed").await.is_empty());
}
