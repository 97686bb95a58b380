//! What a cluster keeps on NATS.

use std::time::Duration;

use serde::{Serialize, de::DeserializeOwned};
use tokio::time::{Instant, sleep};
use turnwire::remote::jetstream::{
    JetStream,
    async_nats::{
        Client,
        jetstream::{self, Context, kv, stream},
    },
};

use super::{
    ClusterKey, Member,
    roll_call::RollCall,
    view::{self, ClusterView, SessionDigest},
};

const DIRECTORY: &str = "TURNWIRE";
const MIRROR: &str = "TURNWIRE_MIRROR";
/// A request to a server that has just died gets no answer, and is best made again soon.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Servers that have just started take a while to choose their leaders.
const OPENING: Duration = Duration::from_secs(15);

/// Why something could not be done on the bus. Its text is a sentence for the user.
pub type BusError = Box<dyn std::error::Error + Send + Sync>;

/// A connection to NATS, with a cluster's bucket and streams.
#[derive(Clone, Debug)]
pub struct Bus {
    pub(super) client: Client,
    pub(super) context: Context,
    pub(super) links: JetStream,
    /// Nodes, sessions and revocations, in one order.
    pub(super) directory: kv::Store,
    pub(super) mirror: stream::Stream,
    pub(super) key: ClusterKey,
    replicas: usize,
}

impl Bus {
    /// Makes the bucket and the streams that are missing, each on this many servers.
    pub async fn open(client: Client, key: ClusterKey, replicas: usize) -> Result<Self, BusError> {
        let deadline = Instant::now() + OPENING;
        loop {
            match Self::try_open(client.clone(), key.clone(), replicas).await {
                Err(_) if client.server_info().cluster.is_some() && Instant::now() < deadline => {
                    sleep(REQUEST_TIMEOUT / 4).await;
                }
                opened => return opened,
            }
        }
    }

    async fn try_open(client: Client, key: ClusterKey, replicas: usize) -> Result<Self, BusError> {
        let mut context = jetstream::new(client.clone());
        context.set_timeout(REQUEST_TIMEOUT);
        let mirror = stream::Config {
            name: MIRROR.into(),
            subjects: vec!["turnwire.mirror.>".into()],
            allow_rollup: true,
            num_replicas: replicas,
            ..stream::Config::default()
        };
        let mirror = context.get_or_create_stream(mirror).await?;
        // By hand, since the client's own way reads account figures that NATS 2.9 does not give.
        let bucket = stream::Config {
            name: format!("KV_{DIRECTORY}"),
            subjects: vec![format!("$KV.{DIRECTORY}.>")],
            max_messages_per_subject: 1,
            discard: stream::DiscardPolicy::New,
            allow_rollup: true,
            deny_delete: true,
            num_replicas: replicas,
            ..stream::Config::default()
        };
        context.get_or_create_stream(bucket).await?;
        let directory = context.get_key_value(DIRECTORY).await?;
        let links = JetStream::open(client.clone(), replicas).await?;
        Ok(Self { client, context, links, directory, mirror, key, replicas })
    }

    pub(super) async fn put(&self, key: String, value: &impl Serialize) -> Result<(), BusError> {
        let sealed = self.key.secret_of(&key).seal("", serde_json::to_vec(value)?);
        Ok(self.directory.put(key, sealed.into()).await.map(drop)?)
    }

    /// `None` for an entry that was deleted, or that none of our nodes wrote.
    pub(super) fn value<T: DeserializeOwned>(&self, entry: &kv::Entry) -> Option<T> {
        serde_json::from_slice(&self.key.secret_of(&entry.key).open("", entry.value.to_vec())?).ok()
    }

    pub(super) async fn last_revision(&self) -> Result<u64, BusError> {
        Ok(self.directory.stream.get_info().await?.state.last_sequence)
    }

    /// For servers that have come back with nothing.
    pub(super) async fn restore(&self) -> Result<(), BusError> {
        Self::try_open(self.client.clone(), self.key.clone(), self.replicas).await.map(drop)
    }

    /// The bucket as it is now, with certainty about the nodes that `select` picks.
    async fn survey(&self, select: impl Fn(&Member) -> bool) -> Result<ClusterView, BusError> {
        let mut roll_call = RollCall::start(self).await?;
        if roll_call.view.nodes.is_empty() && roll_call.hears_strangers().await? {
            return Err(view::OTHER_KEY.into());
        }
        roll_call.call_members(select).await?;
        Ok(roll_call.view)
    }

    /// The cluster's nodes, by name. It takes up to ten seconds if one is silent, and no other node
    /// has found it lost yet.
    pub async fn nodes(&self) -> Result<Vec<Member>, BusError> {
        let mut nodes: Vec<_> = self.survey(|_| true).await?.nodes.into_values().collect();
        nodes.sort_by(|one, other| one.node.name.cmp(&other.node.name));
        Ok(nodes)
    }

    /// Removes the lost nodes of this name, and the entries and mirrors of the unreachable sessions
    /// that were theirs. It says how many sessions that were. A node that returns brings them back.
    pub async fn forget(&self, name: &str) -> Result<usize, BusError> {
        let view = self.survey(|member| member.node.name == name).await?;
        let nodes: Vec<_> =
            view.nodes.values().filter(|it| it.node.name == name && it.is_lost()).collect();
        let sessions = view.sessions.values().map(|entry| view.describe(entry));
        let sessions: Vec<_> =
            sessions.filter(|it| it.is_unreachable && it.node.as_deref() == Some(name)).collect();
        if nodes.is_empty() && sessions.is_empty() {
            return Err(format!(
                "no lost node is named `{name}`; a live one must stop first. See `turnwire node ls`"
            )
            .into());
        }
        for session in &sessions {
            self.remove_session(&SessionDigest::of(&session.summary.id)).await?;
        }
        for node in nodes {
            self.directory.delete(view::node_key(&node.id)).await?;
        }
        Ok(sessions.len())
    }

    /// The entry goes last, so that a failure leaves a reason to try again.
    pub(super) async fn remove_session(&self, session: &SessionDigest) -> Result<(), BusError> {
        self.purge_mirror(session).await?;
        Ok(self.directory.delete(view::session_key(session)).await?)
    }
}
