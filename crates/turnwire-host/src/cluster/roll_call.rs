//! Finds out which nodes are live, for a process that has not been following the bucket.
//!
//! The age of an announcement cannot tell that. Its time comes from another machine's clock, and
//! after an outage of NATS every announcement is old.

use std::{collections::HashMap, time::Duration};

use futures_util::future::join_all;
use tokio::time::{MissedTickBehavior, interval};
use turnwire::remote::jetstream::async_nats::{Request, jetstream::kv};

use super::{
    Bus, BusError, Member,
    announce::BEAT,
    node_call,
    view::{ClusterView, LOST_AFTER_BEATS},
};

/// A node that is slower than this is asked again, and is also heard by its next announcement.
const PING_PATIENCE: Duration = Duration::from_secs(1);

pub(super) struct RollCall<'a> {
    /// The bucket as of the latest call. It is certain only of the nodes that were called.
    pub view: ClusterView,
    bus: &'a Bus,
    watch: kv::Watch,
}

impl<'a> RollCall<'a> {
    pub async fn start(bus: &'a Bus) -> Result<Self, BusError> {
        let (view, watch) = ClusterView::default().reload(bus).await?;
        Ok(Self { view, bus, watch })
    }

    /// Calls the nodes that `select` picks, and gives the ids of the live ones.
    pub async fn call_members(
        &mut self,
        select: impl Fn(&Member) -> bool,
    ) -> Result<Vec<String>, BusError> {
        let members = self.view.nodes.values().filter(|member| select(member));
        self.call(members.map(|member| member.id.clone()).collect()).await
    }

    /// Whether any node that has another key is live.
    pub async fn hears_strangers(&mut self) -> Result<bool, BusError> {
        let strangers = self.view.strangers.keys().cloned().collect();
        let live = self.call(strangers).await?;
        // During a change of key, a stranger may have come back with ours.
        Ok(live.iter().any(|id| self.view.strangers.contains_key(id)))
    }

    /// A node is live if it answers or announces itself. It is lost if another node has found it
    /// so, or once it has been silent here for ten seconds in which NATS answered.
    async fn call(&mut self, ids: Vec<String>) -> Result<Vec<String>, BusError> {
        let announced_before: HashMap<_, _> =
            ids.iter().map(|id| (id, self.view.announced_at(id))).collect();
        let (mut awaited, mut live) = (ids.clone(), Vec::new());
        let mut beats = interval(BEAT);
        beats.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for _ in 0..LOST_AFTER_BEATS {
            if awaited.is_empty() {
                break;
            }
            beats.tick().await;
            let answers = join_all(awaited.iter().map(|id| self.bus.ping(id))).await;
            self.view.advance(self.bus, &mut self.watch).await?;
            for (id, has_answered) in std::mem::take(&mut awaited).into_iter().zip(answers) {
                let announced_at = self.view.announced_at(&id);
                if announced_at.is_none() {
                    continue;
                }
                if has_answered || announced_at != announced_before[&id] {
                    live.push(id);
                } else if !self.view.nodes.get(&id).is_some_and(|member| member.is_lost()) {
                    awaited.push(id);
                }
            }
        }
        for id in &ids {
            if let Some(member) = self.view.nodes.get_mut(id) {
                member.set_lost(!live.contains(id));
            }
        }
        Ok(live)
    }
}

impl Bus {
    /// A node of any version or key refuses an empty call, which shows that it runs.
    async fn ping(&self, node: &str) -> bool {
        let request = Request::new().timeout(Some(PING_PATIENCE));
        self.client.send_request(node_call::subject(node), request).await.is_ok()
    }
}
