//! What happens past a keeper's limits.

use tokio::time::{Instant, timeout};
use turnwire::transport::{Batch, Frame};

use crate::support::*;

/// A message with these members, in which `PAD` stands for this many bytes.
fn padded(members: &str, bytes: usize) -> Frame {
    let (before, after) = members.split_once("PAD").unwrap();
    Frame::new(format!(r#"{{"jsonrpc":"2.0",{before}{}{after}}}"#, "x".repeat(bytes)))
}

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

#[tokio::test(start_paused = true)]
async fn an_agent_that_leaves_256_mib_unread_is_ended() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let prompt = editor.prompt("s1", "hi");
    agent.expect("session/prompt").await;
    // Its refusal repeats the id.
    let request = |bytes| padded(r#""id":"PAD","method":"session/request_permission""#, bytes);
    // The first is stuck in the write, and the others queue behind it.
    agent.send_frame(&request(64 << 10));
    settle().await;
    let large = request(1 << 20);
    for _ in 0..255 {
        agent.send_frame(&large);
        settle().await;
    }
    assert_eq!(editor.story().await, [STRAYED]);
    agent.send_frame(&large);
    assert_says(&editor.error(prompt).await, "256 MiB of input unread");
}

#[tokio::test(start_paused = true)]
async fn an_agent_waits_while_2_mib_wait_for_the_disk_and_loses_nothing() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    world.disk.set(Health::Stuck);
    // The first is stuck in the append, and the others queue behind it.
    agent.say("s1", "first");
    settle().await;
    // This request is answered as soon as it is read, and needs no disk.
    let mut is_heard_after = async |kib: usize| {
        agent.say("s1", &"x".repeat(kib << 10));
        settle().await;
        agent.ask_permission("unknown");
        agent.story().await == ["error"]
    };
    assert!(is_heard_after(2040).await);
    assert!(!is_heard_after(8).await);
    world.disk.set(Health::Good);
    assert_eq!(agent.story().await, ["error"]);
    let sizes: Vec<_> = editor.story().await.iter().map(String::len).collect();
    assert_eq!(sizes, [5, 2040 << 10, STRAYED.len(), 8 << 10]);
}

#[tokio::test(start_paused = true)]
async fn an_editor_that_leaves_128_mib_of_responses_unread_waits() {
    let mut editor = World::new().link();
    // Its refusal repeats the id.
    let request = Batch::from_iter([padded(r#""id":"PAD","method":"_early""#, 1 << 20)]);
    let mut taken = 0;
    while let Ok(written) = timeout(IDLE, editor.writer.write(&request)).await {
        written.unwrap();
        taken += 1;
        assert!(taken <= 130, "it reads on");
    }
    assert!(taken >= 128, "{taken}");
    let mut responses = Vec::new();
    while responses.len() <= taken {
        timeout(IDLE, editor.reader.read(&mut responses)).await.unwrap().unwrap();
    }
}

#[tokio::test(start_paused = true)]
async fn a_client_whose_heartbeats_end_is_dropped_after_60_s() {
    let world = World::new();
    let mut client = Peer::new(world.link());
    let hello = with_own(world.hello(), json!({ "version": 1, "heartbeat": true }));
    client.call("initialize", hello).await;
    let started = Instant::now();
    timeout(IDLE, async { while client.next().await.is_some() {} }).await.unwrap();
    assert!((60..=64).contains(&started.elapsed().as_secs()), "{:?}", started.elapsed());
}
