//! Keeps a session's name unique in its directory, across all nodes.
//!
//! A session's entry holds its name. Until there is an entry, the node that makes the session lists
//! a claim in its announcement. So a claim ends with its node's process, and is written again with
//! each beat if NATS loses it. A node goes ahead only if it finds no rival after announcing its own
//! claim. The bucket has one order, so of two rivals at least one sees the other.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::{Instant, sleep};
use turnwire::{
    Json, RpcError,
    durable::{
        Call,
        wire::{self, NewSession},
    },
    proto::{Id, Message},
};

use super::{
    BusError, NodeState,
    view::{PATIENCE, PAUSE, bus_is_down},
};
use crate::journal::{JournalError, Stored, Summary, digest};

/// A name in its directory.
#[derive(Clone)]
struct SessionName {
    cwd: String,
    name: String,
}

impl SessionName {
    fn key(&self) -> String {
        digest(&[&self.cwd, &self.name])
    }

    fn belongs_to(&self, session: &Summary) -> bool {
        session.cwd == self.cwd && session.name.as_ref() == Some(&self.name)
    }
}

/// Keeps other requests from a name. Once dropped, it lasts until the session that was made, if
/// any, has its entry.
struct NameClaim {
    node: Arc<NodeState>,
    name: SessionName,
}

impl Drop for NameClaim {
    fn drop(&mut self) {
        let (node, name) = (self.node.clone(), self.name.clone());
        self.node.spawn(async move {
            while node.publish_named(&name).await.is_err() {
                sleep(PAUSE).await;
            }
            node.own.lock().claims.remove(&name.key());
            _ = node.announce().await;
        });
    }
}

/// The claims of the requests that one link's keeper has yet to answer.
#[derive(Default)]
pub(super) struct PendingNames(Mutex<Vec<(Id, NameClaim)>>);

impl PendingNames {
    /// Claims the name that a request gives to a new session. Any other message needs no claim.
    pub async fn claim(&self, node: &Arc<NodeState>, message: &Message) -> Result<(), RpcError> {
        if let Message::Request { id, method, params } = message
            && Call::parse(method).makes_session()
            && let Some((name, earlier_id)) = wanted_name(params)
        {
            let claim = node.claim(name, earlier_id.as_deref()).await?;
            self.0.lock().push((id.clone(), claim));
        }
        Ok(())
    }

    /// The keeper has answered a request, with a session or with an error.
    pub fn release(&self, request: &Id) {
        let mut pending = self.0.lock();
        if let Some(index) = pending.iter().position(|(id, _)| id == request) {
            pending.remove(index);
        }
    }
}

/// The name in a request's parameters, and the id of the blank session that it makes anew, if any.
fn wanted_name(params: &Json) -> Option<(SessionName, Option<String>)> {
    let own: NewSession = wire::decode_own(params).ok()?;
    let name = SessionName { cwd: params.get_text("cwd").unwrap_or_default(), name: own.name? };
    Some((name, own.session_id))
}

enum Availability {
    Free,
    Taken,
    /// Another request may be about to get the name, or its entry is being written again.
    Undecided,
}

impl NodeState {
    /// Waits while a rival makes its session, so that the loser finds that session, or gets the
    /// name after all.
    async fn claim(
        self: &Arc<Self>,
        name: SessionName,
        earlier_id: Option<&str>,
    ) -> Result<NameClaim, RpcError> {
        let deadline = Instant::now() + PATIENCE;
        let mut claim = None;
        loop {
            let first_rival = self.first_rival(&name);
            if first_rival.as_ref().is_some_and(|rival| *rival < self.id) {
                // Of two nodes that have both announced a claim, the greater id gives way.
                claim = None;
            } else if first_rival.is_none() && claim.is_none() {
                claim = self.start_claim(&name);
            }
            let is_announced = claim.is_some() && self.announce().await.is_ok();
            self.catch_up().await?;
            let availability = match self.publish_named(&name).await {
                Ok(true) => Availability::Taken,
                Ok(false) => self.availability(&name, earlier_id),
                Err(_) => Availability::Undecided,
            };
            let is_late = Instant::now() >= deadline;
            match (availability, claim) {
                (Availability::Free, Some(claim)) if is_announced => return Ok(claim),
                (Availability::Free, Some(_)) if is_late => return Err(bus_is_down()),
                (Availability::Taken, _) => return Err(name_taken()),
                _ if is_late => return Err(name_taken()),
                (_, kept) => claim = kept,
            }
            sleep(PAUSE).await;
        }
    }

    /// Gives `None` if another request to this node has a claim to the name.
    fn start_claim(self: &Arc<Self>, name: &SessionName) -> Option<NameClaim> {
        let is_first = self.own.lock().claims.insert(name.key());
        is_first.then(|| NameClaim { node: self.clone(), name: name.clone() })
    }

    /// The least id among the other live nodes that claim the name.
    fn first_rival(&self, name: &SessionName) -> Option<String> {
        self.view.borrow().claimants(&name.key(), &self.id).min().cloned()
    }

    /// Claims and entries are read from one view, since a rival swaps the one for the other.
    fn availability(&self, name: &SessionName, earlier_id: Option<&str>) -> Availability {
        let view = self.view.borrow();
        let holder = view.sessions.values().find(|entry| {
            let session = &entry.stored.summary;
            name.belongs_to(session) && self.is_elsewhere(entry) && earlier_id != Some(&session.id)
        });
        match holder {
            Some(entry) if entry.is_remembered => Availability::Undecided,
            Some(_) => Availability::Taken,
            None if view.claimants(&name.key(), &self.id).next().is_some() => {
                Availability::Undecided
            }
            None => Availability::Free,
        }
    }

    /// Enters this node's session of that name in the directory, and says whether there is one.
    async fn publish_named(&self, name: &SessionName) -> Result<bool, BusError> {
        let Some(stored) = self.options.host.store().named(&name.cwd, &name.name).await? else {
            return Ok(false);
        };
        self.publish(&stored.summary.id).await?;
        Ok(true)
    }
}

fn name_taken() -> RpcError {
    JournalError::NameTaken.to_rpc("")
}

/// Fails if what was found is several sessions with one name in one directory. Local commands on
/// two nodes can make such twins. Choosing one would send a prompt, or `rm`, to a guess.
pub(super) fn check_for_twins(found: &[Stored]) -> Result<(), RpcError> {
    let [Stored { summary: Summary { cwd, name: Some(name), .. }, .. }, _, ..] = found else {
        return Ok(());
    };
    let shared = SessionName { cwd: cwd.clone(), name: name.clone() };
    if !found.iter().all(|stored| shared.belongs_to(&stored.summary)) {
        return Ok(());
    }
    let mut twins = Vec::new();
    for Stored { summary, node, is_unreachable, .. } in found {
        let node = node.as_deref().unwrap_or_default();
        let remark = if *is_unreachable { " (unreachable)" } else { "" };
        twins.push(format!("{} on node {node}{remark}", summary.id));
    }
    twins.sort();
    let mut advice = String::from("delete the others with `turnwire rm ID`");
    if found.iter().any(|stored| stored.is_unreachable) {
        advice += ", or with `turnwire node forget NODE` if their node is gone for good";
    }
    Err(RpcError::invalid_params(format!(
        "Several sessions are named `{name}` in {cwd}: {}. Give an id in place of the name. To \
         leave the name to one of them, {advice}",
        twins.join(", ")
    )))
}
