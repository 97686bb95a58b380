//! Journals in memory whose appends can be slow, stuck or failing.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use serde_json::{Value, json};
use tokio::sync::watch;
use turnwire::{
    Json,
    durable::Entry,
    proto::{Frame, Message},
};
use turnwire_host::journal::{
    Claimed, Journal, JournalError, Memory, Segment, Store, Stored, Summary, Writer,
};

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Health {
    #[default]
    Good,
    Slow(Duration),
    Stuck,
    Full,
}

#[derive(Clone, Default)]
pub struct Disk {
    memory: Memory,
    health: watch::Sender<Health>,
}

struct OnDisk(Arc<dyn Journal>, Disk);

impl Disk {
    pub fn set(&self, health: Health) {
        self.health.send_replace(health);
    }
}

#[async_trait]
impl Store for Disk {
    async fn create(&self, summary: Summary) -> Result<Arc<dyn Journal>, JournalError> {
        Ok(Arc::new(OnDisk(self.memory.create(summary).await?, self.clone())))
    }

    async fn claim(&self, id: &str) -> Result<Claimed, JournalError> {
        let claimed = self.memory.claim(id).await?;
        Ok(Claimed { journal: Arc::new(OnDisk(claimed.journal, self.clone())), ..claimed })
    }

    async fn remove(&self, id: &str) -> Result<(), JournalError> {
        self.memory.remove(id).await
    }

    async fn expire(&self, id: &str, changed_by: u64) -> Result<bool, JournalError> {
        self.memory.expire(id, changed_by).await
    }

    async fn get(&self, id: &str) -> Result<Option<Stored>, JournalError> {
        self.memory.get(id).await
    }

    async fn named(&self, cwd: &str, name: &str) -> Result<Option<Stored>, JournalError> {
        self.memory.named(cwd, name).await
    }

    async fn list(&self) -> Result<Vec<Stored>, JournalError> {
        self.memory.list().await
    }
}

#[async_trait]
impl Journal for OnDisk {
    async fn append(&self, new: Vec<Segment>, sum: Option<Summary>) -> Result<(), JournalError> {
        let health = *self.1.health.subscribe().wait_for(|it| *it != Health::Stuck).await.unwrap();
        match health {
            Health::Full => {
                return Err(JournalError::Io { place: "disk".into(), cause: "no space".into() });
            }
            Health::Slow(delay) => tokio::time::sleep(delay).await,
            _ => {}
        }
        self.0.append(new, sum).await
    }

    async fn read(&self, from: u64, max_bytes: usize) -> Result<Vec<Segment>, JournalError> {
        if let Health::Slow(delay) = { *self.1.health.borrow() } {
            tokio::time::sleep(delay).await;
        }
        self.0.read(from, max_bytes).await
    }

    async fn delete(&self) -> Result<(), JournalError> {
        self.0.delete().await
    }
}

/// Records, given as kind and payload, that follow offset `head`.
pub fn segments(head: u64, records: &[(&str, Value)]) -> Vec<Segment> {
    let mut writer = Writer::new(head);
    for (kind, payload) in records {
        if *kind == Entry::UPDATE {
            let params = json!({ "sessionId": "any", "update": payload });
            let Message::Update(update) = message(None, "session/update", params) else { panic!() };
            writer.update(1_000, &update, false);
        } else {
            writer.entry(1_000, &Entry::read(kind, Json::from(payload.clone())).unwrap());
        }
    }
    writer.take()
}

/// Each record's offset and text.
pub fn lines(segments: &[Segment]) -> Vec<(u64, String)> {
    segments.iter().flat_map(|it| (it.first..).zip(it.text.lines().map(String::from))).collect()
}

pub fn message(id: Option<u64>, method: &str, params: Value) -> Message {
    let mut message = json!({ "jsonrpc": "2.0", "method": method, "params": params });
    id.into_iter().for_each(|id| message["id"] = json!(id));
    Message::parse(Frame::new(message.to_string())).unwrap()
}

pub fn summary(id: &str) -> Summary {
    Summary { id: id.into(), cwd: "/project".into(), ..Summary::default() }
}

/// A session with one whole turn, in which the agent said these texts.
pub fn one_turn(id: &str, texts: &[&str]) -> Vec<(&'static str, Value)> {
    let created =
        json!({ "sessionId": id, "agentSessionId": id, "journal": "j", "cwd": "/project" });
    let started = json!({ "turn": 1, "key": "k", "prompt": super::blocks("hi") });
    let mut records = vec![("session_created", created), ("turn_started", started)];
    records.extend(texts.iter().map(|text| (Entry::UPDATE, super::chunk(text))));
    records.push(("turn_completed", json!({ "turn": 1, "key": "k", "count": texts.len() })));
    records
}

/// Leaves a journal in a store, unlocked.
pub async fn plant(store: &dyn Store, summary: Summary, records: &[(&str, Value)]) {
    let journal = store.create(summary.clone()).await.unwrap();
    let summary = Summary { records: records.len() as u64, ..summary };
    journal.append(segments(0, records), Some(summary)).await.unwrap();
}
