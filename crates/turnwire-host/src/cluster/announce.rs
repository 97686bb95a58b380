//! What a node writes to the bucket: itself, its sessions and its revocations.

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    sync::Arc,
    time::Duration,
};

use tokio::time::{Instant, MissedTickBehavior, interval_at, sleep};
use turnwire::{RpcError, durable::wire::State};

use super::{
    Announcement, BusError, NodeState,
    view::{self, SessionDigest, SessionEntry},
};
use crate::{
    gateway::Operation,
    host::Sessions,
    journal::{Stored, Summary},
};

pub(super) const BEAT: Duration = Duration::from_secs(2);
/// How often the sessions that have a keeper are looked at.
pub(super) const GLANCE: Duration = Duration::from_secs(1);
/// All are looked at as often, unless that would take more than one part in this of the time.
const SCAN_SHARE: u32 = 200;

/// What a node knows of itself.
#[derive(Default)]
pub(super) struct OwnState {
    pub sessions: HashMap<String, Stored>,
    pub beat: u64,
    /// Whether the mirrors that were whole must be checked again.
    pub doubts_mirrors: bool,
    /// Whether all entries must be checked at the next glance.
    pub doubts_entries: bool,
    /// Digests of the names that it is giving to new sessions.
    pub claims: BTreeSet<String>,
    /// The receipts that had no session at the last scan.
    pub deleted: HashSet<SessionDigest>,
    /// Sessions that changed unobserved, and so may have been deleted and made again under one id.
    pub perhaps_remade: HashSet<String>,
    reservations: u32,
}

impl OwnState {
    fn load(&self) -> u32 {
        let is_live = |it: &&Stored| it.is_held && it.summary.state != State::Stopped;
        self.sessions.values().filter(is_live).count() as u32 + self.reservations
    }
}

/// Counts an agent that has no session yet as load, until it is dropped.
pub(super) struct LoadReservation(Arc<NodeState>);

impl Drop for LoadReservation {
    fn drop(&mut self) {
        self.0.own.lock().reservations -= 1;
    }
}

impl NodeState {
    pub(super) fn reserve_load(self: &Arc<Self>) -> Result<LoadReservation, RpcError> {
        let (mut own, name) = (self.own.lock(), &self.options.name);
        if super::is_draining(&self.options.state) {
            return Err(super::refusal(format!(
                "Node {name} is draining, until `turnwire node drain --undo` is run there"
            )));
        } else if own.load() >= self.options.capacity {
            return Err(super::refusal(format!("Node {name} is full")));
        }
        own.reservations += 1;
        Ok(LoadReservation(self.clone()))
    }

    /// What fails is done again at the next beat.
    pub(super) async fn beat(self: Arc<Self>) {
        let mut beats = interval_at(Instant::now() + BEAT, BEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            beats.tick().await;
            self.own.lock().beat += 1;
            if self.announce().await.is_ok() {
                _ = self.publish_revocations().await;
            }
        }
    }

    pub(super) async fn announce(&self) -> Result<(), BusError> {
        // An older announcement that overtook a newer one would withdraw a claim.
        let _in_order = self.announcing.lock().await;
        let (options, lost) = (&self.options, self.view.borrow().lost_nodes());
        let (load, beat, claims) = {
            let own = self.own.lock();
            (own.load(), own.beat, own.claims.clone())
        };
        let announcement = Announcement {
            name: options.name.clone(),
            agents: options.agents.keys().cloned().collect(),
            default_agent: options.default_agent.as_ref().map(crate::Launch::label),
            load,
            capacity: options.capacity,
            is_draining: super::is_draining(&options.state),
            home: self.home.clone(),
            key: self.inbox.public_key.clone(),
            beat,
            claims,
            lost,
        };
        self.bus.put(view::node_key(&self.id), &announcement).await
    }

    async fn publish_revocations(&self) -> Result<(), BusError> {
        let mut tokens = self.options.tokens.revoked();
        tokens.retain(|token| !self.view.borrow().revoked.contains(token));
        for token in tokens {
            self.bus.put(view::revocation_key(&token), &()).await?;
        }
        Ok(())
    }

    /// Any process of this machine may change a session, so the folder is looked at again and again.
    pub(super) async fn publish_sessions(self: Arc<Self>) {
        let mut next_scan = Instant::now();
        loop {
            let started = Instant::now();
            let mut due: Vec<_> = {
                let own = self.own.lock();
                own.sessions.iter().filter(|(_, it)| it.is_held).map(|(id, _)| id.clone()).collect()
            };
            let doubts_entries = std::mem::take(&mut self.own.lock().doubts_entries);
            if doubts_entries || started >= next_scan {
                due = self.scan().await.unwrap_or(due);
                next_scan = started + started.elapsed() * SCAN_SHARE;
            }
            for session in due {
                if self.publish(&session).await.is_err() {
                    next_scan = started;
                    break;
                }
            }
            sleep(GLANCE).await;
        }
    }

    /// The sessions whose entries or receipts are out of date. It also notes the deleted ones.
    async fn scan(&self) -> Result<Vec<String>, BusError> {
        // Receipts are read first, so that a session that is made meanwhile does not look deleted.
        let mut receipts = self.receipts.all()?;
        let listed = self.options.host.answer(Operation::List).await?;
        let listed: HashMap<_, _> =
            listed.into_iter().map(|it| (it.summary.id.clone(), it)).collect();
        let (view, mut own) = (self.view.borrow(), self.own.lock());
        let mut due = Vec::new();
        for (id, stored) in &listed {
            let has_receipt = receipts.remove(&SessionDigest::of(id));
            let has_changed = view.session(id) != Some(&self.entry(stored));
            if has_changed || !has_receipt {
                due.push(id.clone());
            }
            if has_changed && has_receipt && !own.sessions.contains_key(id) {
                own.perhaps_remade.insert(id.clone());
            }
        }
        // A session that is too damaged to give its id is listed under that id's digest.
        receipts.retain(|receipt| !listed.contains_key(receipt.as_str()));
        own.deleted = receipts;
        let entered =
            view.sessions.values().filter(|it| it.home == self.home && !it.owner.is_empty());
        let known = entered.map(|it| &it.stored.summary.id).chain(own.sessions.keys());
        due.extend(known.filter(|id| !listed.contains_key(*id)).cloned());
        own.sessions.extend(listed);
        Ok(due)
    }

    /// Brings one session's entry up to date, unless another machine has a session of that id.
    pub(super) async fn publish(&self, session: &str) -> Result<(), BusError> {
        // A folder that cannot be read says nothing of the session.
        let Ok(stored) = self.options.host.store().get(session).await else { return Ok(()) };
        let wanted = stored.as_ref().map(|stored| self.entry(stored));
        match stored {
            Some(stored) => self.own.lock().sessions.insert(session.into(), stored),
            None => self.own.lock().sessions.remove(session),
        };
        let entered = self.view.borrow().session(session).cloned();
        if entered.as_ref().is_some_and(|it| it.home != self.home) {
            return Ok(());
        }
        let digest = SessionDigest::of(session);
        let (key, has_receipt) = (view::session_key(&digest), self.receipts.has(&digest));
        match (wanted, entered) {
            (Some(wanted), entered) => {
                if !has_receipt {
                    self.receipts.add(&digest);
                }
                if entered.as_ref() != Some(&wanted) {
                    self.bus.put(key, &wanted).await?;
                    let was_lost = has_receipt && entered.is_none_or(|it| it.is_remembered);
                    self.own.lock().doubts_mirrors |= was_lost;
                }
            }
            // The receipt stays for `finish_deletions`, since the mirror may still be written to.
            (None, _) if has_receipt => self.bus.remove_session(&digest).await?,
            // This folder never had it, so it is an old backup or a copy. The mirror may be all there is.
            (None, Some(entry)) if !entry.is_remembered => {
                self.bus.put(key, &SessionEntry { owner: String::new(), ..entry }).await?
            }
            _ => {}
        }
        Ok(())
    }

    fn entry(&self, stored: &Stored) -> SessionEntry {
        let summary = Summary { keeper: None, agent_process: None, ..stored.summary.clone() };
        let node = Some(self.options.name.clone());
        let stored = Stored { summary, node, error: None, ..stored.clone() };
        SessionEntry {
            owner: self.id.clone(),
            home: self.home.clone(),
            stored,
            is_remembered: false,
        }
    }
}
