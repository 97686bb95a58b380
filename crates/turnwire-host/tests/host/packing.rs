//! What a journal on disk makes of its records: it is small, and gives each back byte for byte.

use fastrand::Rng;
use tempfile::tempdir;
use turnwire_host::journal::{Folder, Store};

use crate::support::*;

pub type Records = Vec<(&'static str, Value)>;

pub fn noise(random: &mut Rng, bytes: usize) -> String {
    (0..bytes).map(|_| random.alphanumeric()).collect()
}

pub fn output(call: &str, text: &str) -> Value {
    let content = json!([{ "type": "content", "content": { "type": "text", "text": text } }]);
    json!({ "sessionUpdate": "tool_call_update", "toolCallId": call, "content": content })
}

/// A turn of chunks, and of outputs that grow, scroll, change in the middle or start again.
pub fn busy_turn(random: &mut Rng, steps: usize) -> Records {
    let (mut records, mut outputs) = (one_turn("s1", &[]), vec![String::new(); 10]);
    let mut ending = records.pop().unwrap();
    for _ in 0..steps {
        let (call, bytes) = (random.usize(..10).min(random.usize(..10)), random.usize(1..3000));
        let (text, id) = (&mut outputs[call], format!("t{call}"));
        let place = random.usize(..=text.len());
        match random.usize(..16) {
            0 => *text = noise(random, bytes),
            1 => _ = text.drain(..place / 4),
            2 => text.insert_str(place, &noise(random, bytes / 100)),
            3 => text.truncate(place),
            4..8 => {
                let word = random.choice(["é ", "\"", "\\", "\n", "", "word "]).unwrap();
                let mut chunk = chunk(word);
                chunk["messageId"] = json!(format!("m{}", records.len() / 50));
                records.extend(vec![("session_update", chunk); random.usize(1..4)]);
                continue;
            }
            8 => {
                let title = noise(random, 5);
                let update = json!({ "sessionUpdate": "tool_call_update", "toolCallId": id, "title": title });
                records.push(("session_update", update));
                continue;
            }
            _ => *text += &noise(random, bytes),
        }
        records.push(("session_update", output(&id, text)));
    }
    ending.1["count"] = json!(records.len() - 2);
    records.push(ending);
    records
}

/// Stores them in commits of this many, checks what is read back, and gives the size at rest.
async fn stored_bytes(records: &Records, mut commit_size: impl FnMut() -> usize) -> u64 {
    let root = tempdir().unwrap();
    let (store, mut written) = (Folder::new(&root), Vec::new());
    let journal = store.create(summary("s1")).await.unwrap();
    while written.len() < records.len() {
        let end = records.len().min(written.len() + commit_size());
        let commit = segments(written.len() as u64, &records[written.len()..end]);
        written.extend(lines(&commit));
        journal.append(commit, None).await.unwrap();
    }
    assert!(lines(&journal.read(1, usize::MAX).await.unwrap()) == written);
    drop(journal);
    let journal = store.claim("s1").await.unwrap().journal;
    for from in [written.len() / 2, 0, written.len() - 1] {
        let read = journal.read(from as u64 + 1, usize::MAX).await.unwrap();
        assert!(lines(&read) == written[from..], "from {from}");
    }
    store.get("s1").await.unwrap().unwrap().bytes
}

#[tokio::test]
async fn every_record_comes_back_byte_for_byte() {
    for seed in 0..8 {
        let mut random = Rng::with_seed(seed);
        stored_bytes(&busy_turn(&mut random, 500), || random.usize(1..40)).await;
    }
}

#[tokio::test]
async fn a_growing_output_costs_about_its_final_size() {
    let (mut random, mut records, mut text) =
        (Rng::with_seed(1), one_turn("s1", &[]), String::new());
    for _ in 0..300 {
        text += &noise(&mut random, 200);
        records.push(("session_update", output("t", &text)));
    }
    assert!(stored_bytes(&records, || 1).await < text.len() as u64);
}

#[tokio::test]
async fn a_queued_prompt_is_stored_once() {
    let prompt = blocks(&noise(&mut Rng::with_seed(1), 1_000_000));
    let mut records = one_turn("s1", &[]);
    records.push(("prompt_queued", json!({ "key": "two", "prompt": prompt })));
    records.push(("turn_started", json!({ "turn": 2, "key": "two", "prompt": prompt })));
    assert!(stored_bytes(&records, || 1).await < 1_000_000);
}

#[tokio::test]
async fn words_that_come_one_to_a_commit_are_packed_together() {
    let mut random = Rng::with_seed(1);
    let words: Vec<_> = (0..1000).map(|_| noise(&mut random, 5)).collect();
    let records = one_turn("s1", &Vec::from_iter(words.iter().map(String::as_str)));
    assert!(stored_bytes(&records, || 1).await < 10_000);
}
