//! Deleting a session because it is old.

use crate::support::*;

const AN_HOUR: u64 = 3_600_000;

async fn expire(world: &World, silent_for: u64, force: bool) -> Value {
    let params = json!({ "sessionId": "s1", "silentFor": silent_for, "force": force });
    world.client().await.call("_turnwire/expire", params).await["deleted"].take()
}

#[tokio::test(start_paused = true)]
async fn a_session_that_was_just_used_stays_with_or_without_a_keeper() {
    let mut world = World::new();
    let (editor, agent) = world.used_session().await;
    assert_eq!(expire(&world, AN_HOUR, true).await, false);

    drop(editor);
    crash(agent).await;
    assert_eq!(expire(&world, AN_HOUR, true).await, false);
    assert_eq!(expire(&world, 0, false).await, true);
    assert!(world.listed().await.is_empty());
}

#[tokio::test(start_paused = true)]
async fn a_session_with_an_open_turn_goes_only_by_force() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.used_session().await;
    let prompt = editor.prompt("s1", "after the listing");
    agent.expect("session/prompt").await;
    assert_eq!(expire(&world, 0, false).await, false);
    assert_eq!(agent.story().await, NOTHING);

    assert_eq!(expire(&world, 0, true).await, true);
    assert_says(&editor.error(prompt).await, "deleted");
}
