//! What the bucket says: the nodes, whose each session is, and the revoked tokens.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use tokio::time::{sleep, timeout};
use turnwire::{RpcError, remote::jetstream::async_nats::jetstream::kv};

use super::{Bus, BusError, NodeState};
use crate::journal::{Stored, digest};

/// A node is lost once this many of our own announcements have come back since its last. So no
/// clock is compared with another, and a bus that is down loses nobody.
pub(super) const LOST_AFTER_BEATS: u64 = 6;
/// How long entries that NATS has lost are remembered. Live nodes write theirs again well before.
const REMEMBERED_BEATS: u64 = 15;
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
    /// Digests of the names that it is giving to new sessions just now.
    pub claims: BTreeSet<String>,
    /// The ids of the nodes that it has found lost, each with the stamp of its last announcement.
    pub lost: BTreeMap<String, u64>,
}

/// A node, as another sees it.
#[derive(Clone, Debug)]
pub struct Member {
    /// Its last announcement.
    pub node: Announcement,
    pub(super) id: String,
    /// The time that NATS stamped on that announcement. It only tells one from another.
    announced_at: u64,
    missed_beats: u64,
}

impl Member {
    /// Whether it has been silent for more than ten seconds.
    pub fn is_lost(&self) -> bool {
        self.missed_beats >= LOST_AFTER_BEATS
    }

    pub(super) fn set_lost(&mut self, is_lost: bool) {
        self.missed_beats = if is_lost { LOST_AFTER_BEATS } else { 0 };
    }
}

/// A session in the directory.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct SessionEntry {
    /// Its node's id; empty if that node has lost the session.
    pub owner: String,
    /// That node's machine, which may come back under another name.
    pub home: String,
    pub stored: Stored,
    /// Whether the bucket has lost it, and it is known only from an earlier view.
    #[serde(skip)]
    pub is_remembered: bool,
}

/// Stands for a session's id in keys, subjects and file names.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct SessionDigest(String);

impl SessionDigest {
    pub fn of(id: &str) -> Self {
        Self(digest(&[id]))
    }

    /// `None` if the text is no digest.
    pub fn parse(text: &str) -> Option<Self> {
        let is_digest = text.len() == 32 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_digest.then(|| Self(text.into()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Default)]
pub(super) struct ClusterView {
    pub nodes: HashMap<String, Member>,
    pub sessions: HashMap<SessionDigest, SessionEntry>,
    pub revoked: HashSet<String>,
    /// The stamp of the last announcement of each node that has another key.
    pub strangers: HashMap<String, u64>,
    revision: u64,
    /// Counts the times that the watch passed over a revision, because a later one had replaced it.
    gaps: u64,
    /// How many of our own announcements have come back since the bucket was loaded.
    own_beats: u64,
}

pub(super) fn node_key(id: &str) -> String {
    format!("node.{id}")
}

pub(super) fn session_key(session: &SessionDigest) -> String {
    format!("session.{}", session.as_str())
}

pub(super) fn revocation_key(token: &str) -> String {
    format!("revoked.{token}")
}

impl ClusterView {
    pub fn live(&self) -> impl Iterator<Item = &Member> {
        self.nodes.values().filter(|it| !it.is_lost())
    }

    pub fn live_node(&self, id: &str) -> Option<&Member> {
        self.nodes.get(id).filter(|it| !it.is_lost())
    }

    pub fn session(&self, id: &str) -> Option<&SessionEntry> {
        self.sessions.get(&SessionDigest::of(id))
    }

    /// A session as clients see it.
    pub fn describe(&self, entry: &SessionEntry) -> Stored {
        Stored { is_unreachable: self.live_node(&entry.owner).is_none(), ..entry.stored.clone() }
    }

    /// The stamp of a node's last announcement, whichever key it has.
    pub fn announced_at(&self, id: &str) -> Option<u64> {
        self.nodes.get(id).map(|member| member.announced_at).or(self.strangers.get(id).copied())
    }

    /// What [`Announcement::lost`] says.
    pub fn lost_nodes(&self) -> BTreeMap<String, u64> {
        let lost = self.nodes.values().filter(|member| member.is_lost());
        lost.map(|member| (member.id.clone(), member.announced_at)).collect()
    }

    /// The ids of the live nodes, other than our own, that claim a name.
    pub fn claimants(&self, name_key: &str, own_id: &str) -> impl Iterator<Item = &String> {
        let others = self.live().filter(move |member| member.id != own_id);
        others.filter(move |member| member.node.claims.contains(name_key)).map(|member| &member.id)
    }

    /// All of the bucket, and the watch that brings what follows. Nodes and sessions that the
    /// bucket says nothing of are kept, since NATS may have lost its disk. Their names would
    /// otherwise seem free until their nodes had written them again.
    pub async fn reload(self, bus: &Bus) -> Result<(Self, kv::Watch), BusError> {
        let Self { nodes, mut sessions, gaps, .. } = self;
        for entry in sessions.values_mut() {
            entry.is_remembered = true;
        }
        let mut view = Self { nodes, sessions, gaps: gaps + 1, ..Self::default() };
        let mut watch = bus.directory.watch_all_from_revision(1).await?;
        view.advance(bus, &mut watch).await?;
        Ok((view, watch))
    }

    /// Takes from the watch all that the bucket has now.
    pub async fn advance(&mut self, bus: &Bus, watch: &mut kv::Watch) -> Result<(), BusError> {
        // NATS 2.9 miscounts what a watch has left to deliver, so the end is found by number.
        let last = bus.last_revision().await?;
        while self.revision < last {
            self.apply(bus, &next(watch).await?, None);
        }
        self.adopt_losses();
        Ok(())
    }

    /// A node that another has found lost is lost here too, unless it has announced itself since.
    fn adopt_losses(&mut self) {
        let losses: Vec<_> = self.nodes.values().flat_map(|it| it.node.lost.clone()).collect();
        for (id, announced_at) in losses {
            if let Some(member) = self.nodes.get_mut(&id)
                && member.announced_at == announced_at
            {
                member.set_lost(true);
            }
        }
    }

    fn count_own_beat(&mut self) {
        for member in self.nodes.values_mut() {
            member.missed_beats += 1;
        }
        self.own_beats += 1;
        if self.own_beats == REMEMBERED_BEATS {
            self.sessions.retain(|_, entry| !entry.is_remembered);
        }
    }

    /// A value that cannot be read counts as deleted.
    fn apply(&mut self, bus: &Bus, entry: &kv::Entry, own_id: Option<&str>) {
        if entry.revision != self.revision + 1 {
            self.gaps += 1;
        }
        self.revision = entry.revision;
        match entry.key.split_once('.') {
            Some(("node", id)) => {
                let earlier = self.nodes.remove(id);
                self.strangers.remove(id);
                let announced_at = (entry.created.unix_timestamp_nanos() / 1_000_000) as u64;
                let Some(node) = bus.value::<Announcement>(entry) else {
                    if entry.operation == kv::Operation::Put {
                        self.strangers.insert(id.into(), announced_at);
                    }
                    return;
                };
                if own_id == Some(id)
                    && earlier.as_ref().is_some_and(|it| it.node.beat != node.beat)
                {
                    self.count_own_beat();
                }
                let same = earlier.filter(|it| it.announced_at == announced_at);
                let missed_beats = same.map_or(0, |it| it.missed_beats);
                let member = Member { node, id: id.into(), announced_at, missed_beats };
                self.nodes.insert(id.into(), member);
            }
            Some(("session", digest)) => {
                let Some(digest) = SessionDigest::parse(digest) else { return };
                match bus.value(entry) {
                    Some(session) => self.sessions.insert(digest, session),
                    None => self.sessions.remove(&digest),
                };
            }
            // Any value revokes, so that writing over it undoes nothing.
            Some(("revoked", token)) => _ = self.revoked.insert(token.into()),
            _ => {}
        }
    }
}

async fn next(watch: &mut kv::Watch) -> Result<kv::Entry, BusError> {
    Ok(timeout(SILENCE, watch.next()).await?.ok_or("the watch ended")??)
}

impl NodeState {
    /// Keeps the view current, for ever.
    pub(super) async fn follow(self: Arc<Self>) {
        loop {
            _ = self.follow_one_watch().await;
            sleep(PAUSE).await;
            _ = self.bus.restore().await;
        }
    }

    async fn follow_one_watch(&self) -> Result<(), BusError> {
        let known = self.view.borrow().clone();
        let (loaded, mut watch) = known.reload(&self.bus).await?;
        for token in &loaded.revoked {
            self.options.tokens.revoke_id(token)?;
        }
        self.view.send_replace(loaded);
        // Servers that were away may have lost entries, and the ends of mirrors.
        {
            let mut own = self.own.lock();
            own.doubts_entries = true;
            own.doubts_mirrors = true;
        }
        loop {
            let entry = next(&mut watch).await?;
            if let Some(("revoked", token)) = entry.key.split_once('.') {
                self.options.tokens.revoke_id(token)?;
            }
            self.view.send_modify(|view| view.apply(&self.bus, &entry, Some(&self.id)));
        }
    }

    /// Learns which nodes were lost before this process began. Its first announcement replaces the
    /// last one of its predecessor, which may be the only record of that.
    pub(super) async fn recall_losses(&self) -> Result<(), BusError> {
        let (ClusterView { nodes, .. }, _) = ClusterView::default().reload(&self.bus).await?;
        self.view.send_replace(ClusterView { nodes, ..ClusterView::default() });
        Ok(())
    }

    /// Waits until the view has all that the bucket had, and this node in it.
    pub(super) async fn catch_up(&self) -> Result<(), RpcError> {
        let caught_up = async { while !self.try_to_catch_up().await {} };
        timeout(PATIENCE, caught_up).await.map_err(|_| bus_is_down())
    }

    async fn try_to_catch_up(&self) -> bool {
        let mut views = self.view.subscribe();
        let (revision, gaps) = {
            let view = views.borrow();
            (view.revision, view.gaps)
        };
        match self.bus.last_revision().await {
            // A bucket that is behind the view has been made anew, and must be loaded first.
            Ok(last) if last >= revision => {
                let has_it = |view: &ClusterView| {
                    view.revision > 0 && view.revision >= last && view.nodes.contains_key(&self.id)
                };
                // What replaced a revision that was passed over may come after `last`.
                views.wait_for(has_it).await.is_ok_and(|view| view.gaps == gaps)
            }
            _ => {
                sleep(PAUSE).await;
                false
            }
        }
    }
}

pub(super) fn bus_is_down() -> RpcError {
    super::refusal("The cluster's NATS servers do not answer")
}
