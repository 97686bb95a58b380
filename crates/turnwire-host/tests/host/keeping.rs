//! When keepers stop and leave, and what they leave behind.

use std::time::Duration;

use async_trait::async_trait;
use tokio::{net::UnixListener, sync::mpsc, time::sleep};
use turnwire::{CloseReason, Transport, durable::Connector};
use turnwire_host::{
    Host,
    journal::{Folder, KeeperAddress, Store, Summary},
};

use crate::support::*;

#[tokio::test(start_paused = true)]
async fn a_keeper_with_no_client_and_no_session_leaves_at_once() {
    let (_, agent) = World::new().editor().await;
    agent.exit_when_told().await;
}

#[tokio::test(start_paused = true)]
async fn a_keeper_leaves_once_its_lone_agent_has_been_silent() {
    let mut world = World::new();
    let (editor, agent) = world.used_session().await;
    sleep(IDLE * 2).await;
    drop(editor);
    for _ in 0..2 {
        sleep(IDLE - Duration::from_secs(30)).await;
        assert_eq!(world.listed().await[0]["state"], "idle");
        agent.say("s1", "musing");
    }
    sleep(IDLE).await;
    agent.exit_when_told().await;
    settle().await;
    assert!(!world.disk.get("s1").await.unwrap().unwrap().is_held);
    assert_eq!(world.history("s1").await, ["> hi", "hello", "musingmusing", "result"]);
}

/// Links that the test supplies, one by one.
struct Supplied(tokio::sync::Mutex<mpsc::UnboundedReceiver<Transport>>);

#[async_trait]
impl Connector for Supplied {
    async fn connect(&self, _: bool) -> Result<Transport, CloseReason> {
        self.0.lock().await.recv().await.ok_or(CloseReason::Closed)
    }

    fn is_local(&self) -> bool {
        true
    }
}

#[tokio::test(start_paused = true)]
async fn a_blank_session_goes_with_its_keeper_and_a_resumer_makes_it_anew() {
    let mut world = World::new();
    world.settings = json!({ "modes": modes("bold") });
    let ((links, supply), (near, far)) = (mpsc::unbounded_channel(), Transport::pair());
    let (host, visitor) = (world.host.clone(), world.visitor.clone());
    let first_link = tokio::spawn(async move { host.serve(far, visitor).await });
    links.send(near).unwrap();
    let mut editor = Peer::new(Transport::durable(Supplied(supply.into())));
    editor.request("initialize", world.hello());
    let mut agent = world.agent().await;
    world.create(&mut editor, &mut agent, "s1").await;
    let set = editor.request("session/set_mode", json!({ "sessionId": "s1", "modeId": "ask" }));
    agent.serve("session/set_mode", json!({})).await;
    editor.result(set).await;

    first_link.abort();
    sleep(IDLE).await;
    agent.exit_when_told().await;
    settle().await;
    assert_eq!(world.listed().await, NOTHING);

    links.send(world.link()).unwrap();
    let prompt = editor.prompt("s1", "hi");
    let mut agent = world.agent().await;
    agent.serve("session/new", json!({ "sessionId": "fresh", "modes": modes("bold") })).await;
    assert_eq!(agent.serve("session/set_mode", json!({})).await["modeId"], "ask");
    agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
    editor.result(prompt).await;
    assert_eq!(world.history("s1").await, ["> hi", "result"]);
}

#[tokio::test(start_paused = true)]
async fn a_stop_needs_force_to_end_anothers_turn_and_outlasts_a_deaf_agent() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.used_session().await;
    world.create(&mut editor, &mut agent, "busy").await;
    let prompt = editor.prompt("busy", "hi");
    agent.expect("session/prompt").await;
    let mut client = world.client().await;
    assert_says(&client.fail("_turnwire/stop", json!({ "sessionId": "s1" })).await, "--force");
    client.call("_turnwire/stop", json!({ "sessionId": "s1", "force": true })).await;
    assert_eq!(editor.error(prompt).await["data"]["cause"], "stopped");
    assert_eq!(column(&world.listed().await, "state"), ["stopped"; 2]);
}

#[tokio::test(start_paused = true)]
async fn whoever_next_sees_a_dead_keepers_session_ends_each_prompt_once() {
    for is_listed_first in [true, false] {
        let world = World::new();
        let mut records = one_turn("s1", &["half"]);
        records.pop();
        let question = json!({ "request": 4, "method": "elicitation/create", "params": {} });
        records.push(("request_opened", question));
        records.push(("prompt_queued", json!({ "key": "next", "prompt": [] })));
        records.push(("from_the_future", json!({})));
        let keeper = Some(KeeperAddress::default());
        plant(&world.disk, Summary { keeper, ..summary("s1") }, &records).await;
        if is_listed_first {
            assert_eq!(world.listed().await[0]["state"], "stopped");
            assert_eq!(world.disk.get("s1").await.unwrap().unwrap().summary.records, 9);
        }
        for _ in 0..2 {
            let added = world.journal("s1").await.split_off(records.len());
            let kinds = ["request_resolved", "turn_completed", "prompt_dropped"];
            assert_eq!(column(&added, "kind"), kinds);
            assert_eq!(added[1]["payload"]["count"], 1);
            assert_eq!(added[1]["payload"]["error"]["data"]["cause"], "interrupted");
            settle().await;
        }
        assert!(world.agents.is_empty());
    }
}

#[tokio::test(start_paused = true)]
async fn clients_that_race_for_a_stopped_session_share_one_keeper() {
    let mut world = World::new();
    plant(&world.disk, summary("s1"), &one_turn("s1", &["hello"])).await;
    world.disk.set(Health::Slow(Duration::from_millis(100)));
    let mut editors = [world.guest().await, world.guest().await, world.guest().await];
    editors.iter_mut().for_each(|editor| _ = editor.load("s1"));
    for editor in &mut editors {
        assert_eq!(editor.story().await, ["> hi", "hello", "result"]);
    }
}

#[tokio::test]
async fn a_keeper_of_another_version_is_named_with_its_remedy() {
    let root = tempfile::tempdir_in("/tmp").unwrap();
    let keeper = Some(KeeperAddress { socket: "future".into(), process: None });
    let _lock = Folder::new(&root).create(Summary { keeper, ..summary("s1") }).await.unwrap();
    std::fs::create_dir(root.path().join("keepers")).unwrap();
    let socket = UnixListener::bind(root.path().join("keepers/future")).unwrap();
    let mut editor = World::around(|agents| Host::embedded(&root, agents)).guest().await;
    let load = editor.load("s1");
    let (input, output) = socket.accept().await.unwrap().0.into_split();
    let mut keeper = Peer::new(Transport::stream(input, output));
    keeper.serve("_turnwire/introduce", json!({ "version": 2 })).await;
    assert_says(&editor.error(load).await, "another version of turnwire. `turnwire stop`");
}
