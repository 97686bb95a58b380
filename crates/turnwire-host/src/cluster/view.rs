//! What the bucket says: the nodes, whose each session is, and the revoked tokens.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use turnwire::{RpcError, remote::jetstream::async_nats::jetstream::kv};

use super::{Bus, BusError, Shared, announce::BEAT};
use crate::journal::{self, Stored, digest};

/// A node is lost once this many of our own announcements have come back since its last. So no
/// clock is compared with another, and a bus that is down loses nobody.
const LOST_AFTER_BEATS: u64 = 6;
/// Our own announcements come back more often than this, unless the watch has broken.
const SILENCE: Duration = Duration::from_secs(5);
/// How long a client waits for the bus, when it asks for something new.
pub(super) const PATIENCE: Duration = Duration::from_secs(20);
pub(super) const PAUSE: Duration = Duration::from_millis(200);
pub(super) const OTHER_KEY: &str = "the nodes on this NATS account have another key. All of a \
    cluster's need the same TURNWIRE_CLUSTER_KEY, and each cluster an account of its own";

/// What a node says of itself, every two seconds.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Announcement {
    /// Its name.
    pub name: String,
    /// The agents that a client may name.
    pub agents: Vec<String>,
    /// The name, or else the command, of the one for a client that names none.
    pub default_agent: Option<String>,
    /// How many of its sessions have a running agent, or are about to.
    pub load: u32,
    /// The load at which it takes no new session.
    pub capacity: u32,
    /// Whether it takes none anyway.
    pub is_draining: bool,
    /// Tells its state folder from any other.
    pub home: String,
    /// The X25519 key that calls to it are sealed with, in Base64.
    pub key: String,
    /// Counts up. A call names the latest that its sender saw, and so cannot be replayed later.
    pub beat: u64,
}

/// A node, as another sees it.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its last announcement.
    pub node: Announcement,
    pub(super) id: String,
    /// By the bus's clock, in milliseconds since 1970.
    announced_at: u64,
    missed_beats: u64,
}

impl Member {
    /// Whether it has been silent for more than ten seconds.
    pub fn is_lost(&self) -> bool {
        self.missed_beats >= LOST_AFTER_BEATS
    }
}

/// A session in the directory.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Entry {
    /// Its node's id; empty if that node has lost the session.
    pub owner: String,
    /// That node's machine, which may come back under another name.
    pub home: String,
    pub stored: Stored,
}

#[derive(Default)]
pub(super) struct View {
    pub nodes: HashMap<String, Member>,
    /// By their keys in the bucket.
    pub sessions: HashMap<String, Entry>,
    pub revoked: HashSet<String>,
    /// When each node that has another key last announced itself.
    strangers: HashMap<String, u64>,
    revision: u64,
}

pub(super) fn node_key(id: &str) -> String {
    format!("node.{id}")
}

pub(super) fn session_key(id: &str) -> String {
    format!("session.{}", digest(&[id]))
}

pub(super) fn revocation_key(token: &str) -> String {
    format!("revoked.{token}")
}

impl View {
    pub fn live(&self) -> impl Iterator<Item = &Member> {
        self.nodes.values().filter(|it| !it.is_lost())
    }

    pub fn live_node(&self, id: &str) -> Option<&Member> {
        self.nodes.get(id).filter(|it| !it.is_lost())
    }

    pub fn session(&self, id: &str) -> Option<&Entry> {
        self.sessions.get(&session_key(id))
    }

    /// A session as clients see it.
    pub fn describe(&self, entry: &Entry) -> Stored {
        Stored { is_unreachable: self.live_node(&entry.owner).is_none(), ..entry.stored.clone() }
    }

    /// The bucket as it is now, for whoever is no node.
    pub async fn read(bus: &Bus) -> Result<Self, BusError> {
        let (mut view, _) = Self::load(bus, HashMap::new()).await?;
        view.judge_by_age(journal::now());
        if view.nodes.is_empty() && view.has_strangers(journal::now()) {
            return Err(OTHER_KEY.into());
        }
        Ok(view)
    }

    /// All of the bucket, and the watch that brings what follows. What is known of the nodes is
    /// kept, since an announcement that is replaced meanwhile comes only afterwards.
    async fn load(
        bus: &Bus,
        nodes: HashMap<String, Member>,
    ) -> Result<(Self, kv::Watch), BusError> {
        // NATS 2.9 miscounts what a watch has left to deliver, so the end is found by number.
        let last = bus.last_revision().await?;
        let mut watch = bus.directory.watch_all_from_revision(1).await?;
        let mut view = Self { nodes, ..Self::default() };
        while view.revision < last {
            view.apply(bus, &next(&mut watch).await?, None);
        }
        Ok((view, watch))
    }

    pub fn latest_announcement(&self) -> u64 {
        self.nodes.values().map(|it| it.announced_at).max().unwrap_or(0)
    }

    pub fn has_strangers(&self, now: u64) -> bool {
        self.strangers.values().any(|&then| beats_between(then, now) < LOST_AFTER_BEATS)
    }

    fn judge_by_age(&mut self, now: u64) {
        for member in self.nodes.values_mut() {
            member.missed_beats = beats_between(member.announced_at, now);
        }
    }

    /// A value that cannot be read counts as deleted.
    fn apply(&mut self, bus: &Bus, entry: &kv::Entry, own_id: Option<&str>) {
        self.revision = entry.revision;
        match entry.key.split_once('.') {
            Some(("node", id)) => {
                let (earlier, _) = (self.nodes.remove(id), self.strangers.remove(id));
                let announced_at = (entry.created.unix_timestamp_nanos() / 1_000_000) as u64;
                let Some(node) = bus.value::<Announcement>(entry) else {
                    let is_there = entry.operation == kv::Operation::Put;
                    return self.strangers.extend(is_there.then(|| (id.into(), announced_at)));
                };
                if own_id == Some(id)
                    && earlier.as_ref().is_some_and(|it| it.node.beat != node.beat)
                {
                    self.nodes.values_mut().for_each(|it| it.missed_beats += 1);
                }
                let same = earlier.filter(|it| it.announced_at == announced_at);
                let missed_beats = same.map_or(0, |it| it.missed_beats);
                let member = Member { node, id: id.into(), announced_at, missed_beats };
                self.nodes.insert(id.into(), member);
            }
            Some(("session", _)) => match bus.value(entry) {
                Some(session) => _ = self.sessions.insert(entry.key.clone(), session),
                None => _ = self.sessions.remove(&entry.key),
            },
            // Whatever its value, so that writing over it undoes nothing.
            Some(("revoked", token)) => _ = self.revoked.insert(token.into()),
            _ => {}
        }
    }
}

fn beats_between(then: u64, now: u64) -> u64 {
    now.saturating_sub(then).div_ceil(BEAT.as_millis() as u64)
}

async fn next(watch: &mut kv::Watch) -> Result<kv::Entry, BusError> {
    Ok(timeout(SILENCE, watch.next()).await?.ok_or("the watch ended")??)
}

impl Shared {
    /// Keeps the view current, for ever.
    pub(super) async fn follow(self: Arc<Self>) {
        loop {
            _ = self.follow_one_watch().await;
            sleep(PAUSE).await;
            _ = self.bus.restore().await;
        }
    }

    async fn follow_one_watch(&self) -> Result<(), BusError> {
        let known = self.view.borrow().nodes.clone();
        let is_first = known.is_empty();
        let (mut loaded, mut watch) = View::load(&self.bus, known).await?;
        loaded.revoked.iter().try_for_each(|token| self.options.tokens.revoke_id(token))?;
        if is_first {
            loaded.judge_by_age(loaded.latest_announcement());
        }
        self.view.send_replace(loaded);
        // Servers that were away may have lost the ends of mirrors.
        self.own.lock().doubts_mirrors = true;
        loop {
            let entry = next(&mut watch).await?;
            if let Some(("revoked", token)) = entry.key.split_once('.') {
                self.options.tokens.revoke_id(token)?;
            }
            self.view.send_modify(|view| view.apply(&self.bus, &entry, Some(&self.id)));
        }
    }

    /// Waits until the view has all that the bucket had, and this node in it.
    pub(super) async fn catch_up(&self) -> Result<(), RpcError> {
        let caught_up = async {
            let last = loop {
                match self.bus.last_revision().await {
                    Ok(last) => break last,
                    Err(_) => sleep(PAUSE).await,
                }
            };
            let has_it = |view: &View| view.revision >= last && view.nodes.contains_key(&self.id);
            _ = self.view.subscribe().wait_for(has_it).await;
        };
        timeout(PATIENCE, caught_up).await.map_err(|_| bus_is_down())
    }
}

pub(super) fn bus_is_down() -> RpcError {
    super::refusal("The cluster's NATS servers do not answer")
}
