//! A stock editor's load gets the conversation, and not the raw stream.

use std::collections::BTreeMap;

use fastrand::Rng;
use tempfile::tempdir;
use turnwire_host::journal::Folder;

use crate::{
    packing::{busy_turn, noise, output},
    support::{network::*, *},
};

/// What an editor shows: its messages and tool calls in order, and each call's state.
#[derive(Default, PartialEq)]
struct Screen {
    items: Vec<(Value, String)>,
    calls: BTreeMap<String, Value>,
}

impl Screen {
    fn of<'a>(updates: impl IntoIterator<Item = &'a Value>) -> Self {
        let mut screen = Self::default();
        updates.into_iter().for_each(|update| screen.show(update));
        screen
    }

    fn show(&mut self, update: &Value) {
        if let Some(id) = update["toolCallId"].as_str() {
            if !self.calls.contains_key(id) {
                self.items.push((json!(id), String::new()));
            }
            for (name, value) in update.as_object().unwrap() {
                self.calls.entry(id.into()).or_default()[name] = value.clone();
            }
        } else if update["sessionUpdate"] == "agent_message_chunk" {
            if self.items.last().is_none_or(|(id, _)| *id != update["messageId"]) {
                self.items.push((update["messageId"].clone(), String::new()));
            }
            self.items.last_mut().unwrap().1 += update["content"]["text"].as_str().unwrap();
        }
    }
}

fn updates(messages: &[Value]) -> impl Iterator<Item = &Value> {
    messages.iter().map(|message| &message["params"]["update"]).filter(|it| it.is_object())
}

#[tokio::test(start_paused = true)]
async fn an_editor_shows_the_same_from_far_fewer_updates() {
    for seed in 0..8 {
        let (root, records) = (tempdir().unwrap(), busy_turn(&mut Rng::with_seed(seed), 500));
        plant(&Folder::new(&root), summary("s1"), &records).await;
        let mut world = World::on(Folder::new(&root));
        let mut editor = world.guest().await;
        editor.call("session/load", opening("s1")).await;

        let messages = editor.drain().await;
        let raw = records.iter().map(|(_, payload)| payload);
        assert!(Screen::of(updates(&messages)) == Screen::of(raw), "seed {seed}");
        assert!(messages.len() < 50, "seed {seed}: {} updates", messages.len());
        assert_eq!(world.journal("s1").await.len(), records.len());
    }
}

#[tokio::test(start_paused = true)]
async fn a_link_that_breaks_at_any_frame_of_a_load_changes_nothing() {
    let (root, records) = (tempdir().unwrap(), busy_turn(&mut Rng::with_seed(1), 120));
    plant(&Folder::new(&root), summary("s1"), &records).await;
    let mut world = World::on(Folder::new(&root));
    for frame in 0..40 {
        let network = Network::new(&world.host, 0);
        let mut editor = network.editor();
        let greeting = editor.request("initialize", json!({ "protocolVersion": 1 }));
        let _agent = world.agent().await;
        editor.result(greeting).await;
        let frame = network.state().frames[DOWN] + frame;
        network.state().faults.push(Fault { direction: DOWN, frame, effect: Break::CUT });
        editor.call("session/load", opening("s1")).await;

        let raw = records.iter().map(|(_, payload)| payload);
        assert!(Screen::of(updates(&editor.drain().await)) == Screen::of(raw), "frame {frame}");
    }
}

#[tokio::test(start_paused = true)]
async fn calls_of_different_turns_stay_apart_though_they_share_an_id() {
    let (root, start) = (tempdir().unwrap(), noise(&mut Rng::with_seed(1), 1000));
    let outputs = ["a", "ab", "abc"].map(|end| output("t", &format!("{start}{end}")));
    let mut records = one_turn("s1", &[]);
    records.splice(2..2, outputs[..2].iter().map(|it| ("session_update", it.clone())));
    records[4].1["count"] = json!(2);
    records.push(("turn_started", json!({ "turn": 2, "key": "two", "prompt": blocks("more") })));
    records.push(("session_update", outputs[2].clone()));
    plant(&Folder::new(&root), summary("s1"), &records).await;

    let mut world = World::on(Folder::new(&root));
    let mut editor = world.guest().await;
    editor.call("session/load", opening("s1")).await;
    let messages = editor.drain().await;
    assert!(updates(&messages).filter(|it| it["toolCallId"] == "t").eq(&outputs[1..]));
}
