//! Clients that have opted in to the extension.

use std::time::Duration;

use tokio::time::sleep;

use crate::support::*;

fn from(offset: usize) -> Value {
    with_own(opening("s1"), json!({ "from": offset }))
}

/// The records among some messages, in the shape that `_turnwire/read` gives.
fn records(messages: &[Value]) -> Vec<Value> {
    let record = |message: &Value| {
        let params = &message["params"];
        let (place, kind, payload) = match message["method"].as_str()? {
            "session/update" => (&params["_meta"]["turnwire"], "session_update", &params["update"]),
            "_turnwire/record" => (params, params["kind"].as_str()?, &params["payload"]),
            _ => return None,
        };
        Some(
            json!({ "offset": place["offset"], "ts": place["ts"], "kind": kind, "payload": payload }),
        )
    };
    messages.iter().filter_map(record).collect()
}

#[tokio::test(start_paused = true)]
async fn a_load_from_an_offset_includes_it_and_marks_the_end_of_history() {
    let mut world = World::new();
    let _session = world.used_session().await;
    let mut client = world.client().await;
    let around = |records: &[&'static str]| {
        [&["_turnwire/attached"], records, &["result", "_turnwire/caught_up"]].concat()
    };
    client.request("session/load", from(3));
    assert_eq!(client.story().await, around(&["hello", "turn_completed"]));
    client.request("session/load", with_own(opening("s1"), json!({ "last": 1 })));
    assert_eq!(client.story().await, around(&["turn_completed"]));
    client.request("session/load", from(5));
    assert_eq!(client.story().await, around(&[]));
}

#[tokio::test(start_paused = true)]
async fn an_offset_past_the_end_or_from_another_journal_is_an_error() {
    let mut world = World::new();
    let _session = world.used_session().await;
    let mut client = world.client().await;
    assert_eq!(client.fail("session/load", from(6)).await["code"], -32602);
    let foreign = with_own(opening("s1"), json!({ "from": 2, "journal": "another" }));
    assert_eq!(client.fail("session/load", foreign).await["code"], -32002);
    assert_eq!(client.story().await, NOTHING);
}

#[tokio::test(start_paused = true)]
async fn an_agents_own_offsets_and_records_are_never_believed() {
    let mut world = World::new();
    let (mut editor, mut agent) = world.session().await;
    let mut client = world.client().await;
    client.call("session/resume", opening("s1")).await;
    client.drain().await;
    let meta = json!({ "turnwire": { "offset": 99, "root": "x" }, "mine": 1 });
    agent.notify(
        "session/update",
        json!({ "sessionId": "s1", "update": chunk("a"), "_meta": meta }),
    );
    agent.notify("_turnwire/detached", json!({ "sessionId": "s1" }));
    let seen = client.drain().await;
    assert_eq!((seen.len(), &records(&seen)[0]["offset"]), (1, &json!(2)));
    assert_eq!(seen[0]["params"]["_meta"]["turnwire"].get("root"), None);
    assert_eq!(editor.expect("session/update").await["params"]["_meta"], json!({ "mine": 1 }));

    let prompt = editor.prompt("s1", "hi");
    agent.serve("session/prompt", json!({ "stopReason": "end_turn", "_meta": meta })).await;
    assert_eq!(editor.result(prompt).await["_meta"], json!({ "mine": 1 }));
}

#[tokio::test(start_paused = true)]
async fn a_prompt_sent_again_joins_its_turn() {
    let mut world = World::new();
    let (_editor, mut agent) = world.session().await;
    for _ in 0..2 {
        let mut client = world.client().await;
        client.call("session/load", opening("s1")).await;
        let prompt = json!({ "sessionId": "s1", "key": "k", "prompt": blocks("hi") });
        client.call("_turnwire/prompt", prompt).await;
    }
    agent.serve("session/prompt", json!({ "stopReason": "end_turn" })).await;
    assert_eq!(agent.story().await, NOTHING);
    assert_eq!(column(&world.payloads("turn_completed").await, "key"), ["k"]);
}

#[tokio::test(start_paused = true)]
async fn a_notification_of_ours_sent_as_a_request_gets_an_error() {
    let mut client = World::new().client().await;
    assert_eq!(client.fail("_turnwire/authenticated", json!({})).await["code"], -32601);
}

#[tokio::test(start_paused = true)]
async fn history_and_live_are_the_journal_wherever_a_client_attaches() {
    for seed in 0..6 {
        let (mut world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let (mut editor, mut agent) = world.session().await;
        let prompt = editor.prompt("s1", "hi");
        let turn = agent.expect("session/prompt").await;
        let mut readers = Vec::new();
        // Each step adds one record.
        let mut question = None;
        for step in 0..30 {
            world.disk.set(Health::Slow(Duration::from_millis(random.u64(0..6))));
            for start in [1, random.usize(1..=step + 2)] {
                let mut client = world.client().await;
                client.request("session/load", from(start));
                readers.push((start, client));
            }
            match (question.take(), random.u8(0..10)) {
                (Some(id), _) => agent.notify("$/cancel_request", json!({ "requestId": id })),
                (_, 0) => question = Some(agent.ask_permission("s1")),
                (_, 1) => agent.update("s1", json!({ "sessionUpdate": "session_info_update" })),
                (_, 2) => agent.say("s1", &"x".repeat(random.usize(..70_000))),
                _ => agent.say("s1", &step.to_string()),
            }
            sleep(Duration::from_millis(random.u64(1..4))).await;
        }
        agent.end_turn(&turn);
        editor.result(prompt).await;
        let journal = world.journal("s1").await;
        assert!(journal.len() >= 33, "seed {seed}");
        assert_eq!(column(&journal, "offset"), Vec::from_iter(1..=journal.len()));
        for (start, mut reader) in readers {
            let seen = reader.drain().await;
            assert!(records(&seen) == journal[start - 1..], "seed {seed}, from {start}");
            let mark = seen.iter().position(|it| it["method"] == "_turnwire/caught_up").unwrap();
            assert_eq!(seen[mark]["params"]["next"], start + records(&seen[..mark]).len());
        }
    }
}
