//! What happens past a keeper's limits.

use crate::support::*;

fn new_session() -> Value {
    json!({ "cwd": "/", "mcpServers": [] })
}

#[tokio::test(start_paused = true)]
async fn a_long_name_or_key_is_refused() {
    let mut world = World::new();
    let (_editor, mut agent) = world.session().await;
    let mut client = world.client().await;
    let named = with_own(new_session(), json!({ "name": "n".repeat(257) }));
    let (request, _its_agent) = (client.request("session/new", named), world.agent().await);
    assert_says(&client.error(request).await, "256 bytes");
    client.call("session/resume", opening("s1")).await;
    let prompt = json!({ "sessionId": "s1", "key": "k".repeat(256), "prompt": [] });
    assert_says(&client.fail("_turnwire/prompt", prompt).await, "255");
    assert_eq!(agent.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn the_request_after_1024_open_ones_is_refused() {
    let mut world = World::new();
    let (_editor, mut agent) = world.session().await;
    let last = (0..=1024).fold(0, |_, _| agent.ask_permission("s1"));
    assert_says(&agent.error(last).await, "1,024");
    assert_eq!(world.payloads("request_opened").await.len(), 1024);
}

#[tokio::test(start_paused = true)]
async fn the_session_after_1024_is_refused() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.editor().await;
    let last = (0..=1024).fold(0, |_, _| editor.request("session/new", new_session()));
    assert_says(&editor.error(last).await, "1,024");
    assert_eq!(agent.drain().await.len(), 1024);
}
