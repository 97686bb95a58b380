//! Child sessions and forks.

use turnwire_host::Access;

use crate::support::*;

async fn with_child(world: &mut World) -> (Peer, Peer) {
    world.client_capabilities = json!({ "subagents": {} });
    let (mut editor, agent) = world.used_session().await;
    agent.update("s1", json!({ "sessionUpdate": "subagent_update", "sessionId": "child" }));
    agent.say("child", "digging");
    let ids = column(&column(&editor.drain().await, "params"), "sessionId");
    assert_eq!(ids, ["s1", "child"]);
    (editor, agent)
}

#[tokio::test(start_paused = true)]
async fn a_child_is_journalled_and_authorised_with_its_root() {
    let mut world = World::new();
    let _session = with_child(&mut world).await;
    assert_eq!(world.journal("s1").await.pop().unwrap()["sessionId"], "child");
    assert_eq!(world.listed().await.len(), 1);
    world.visitor.access = Access { may_drive: false, session: Some("s1".into()) };
    assert_eq!(
        world.history("s1").await,
        ["> hi", "hello", "subagent_update", "digging", "result"]
    );
    world.client_capabilities = json!({});
    assert_eq!(world.history("s1").await, ["> hi", "hello", "result"]);
}

#[tokio::test(start_paused = true)]
async fn a_childs_calls_go_by_its_own_id_to_those_who_know_children() {
    let mut world = World::new();
    let (mut editor, mut agent) = with_child(&mut world).await;
    world.client_capabilities = json!({});
    let mut plain = world.joiner().await;
    agent.ask_permission("child");
    for (client, id) in [(&mut editor, "child"), (&mut plain, "s1")] {
        assert_eq!(client.expect("session/request_permission").await["params"]["sessionId"], id);
    }
    editor.notify("session/cancel", json!({ "sessionId": "child" }));
    assert_eq!(agent.expect("session/cancel").await["params"], json!({ "sessionId": "child" }));
}

#[tokio::test(start_paused = true)]
async fn closing_or_deleting_a_child_leaves_its_root_alone() {
    let mut world = World::new();
    let (mut editor, agent) = with_child(&mut world).await;
    let mut client = world.client().await;
    for method in ["session/load", "session/close", "session/delete"] {
        assert_eq!(editor.fail(method, opening("child")).await["code"], -32602);
        let params = with_own(opening("child"), json!({ "root": "s1" }));
        assert_eq!(client.fail(method, params).await["code"], -32602);
    }
    agent.say("s1", "still here");
    assert_eq!(editor.story().await, ["still here"]);
}

#[tokio::test(start_paused = true)]
async fn a_fork_has_its_own_journal_and_never_comes_back_blank() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.used_session().await;
    let fork = editor.request("session/fork", opening("s1"));
    agent.serve("session/fork", json!({ "sessionId": "twig" })).await;
    assert_eq!(editor.result(fork).await["sessionId"], "twig");
    agent.say("twig", "forked");
    assert_eq!(editor.story().await, ["forked"]);
    drop((editor, agent));
    settle().await;

    let mut editor = world.guest().await;
    editor.load("twig");
    assert_eq!(editor.story().await, ["forked", "result"]);
    editor.prompt("twig", "go on");
    assert_eq!(world.agent().await.expect("session/resume").await["params"]["sessionId"], "twig");
}
