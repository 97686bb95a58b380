//! Hosts on several machines as one, over NATS JetStream. `docs/cluster.md` has the rules.
//!
//! A [`Node`] announces itself and its sessions in a key-value bucket, and keeps a view of that
//! bucket. A gateway on any node reaches a session by a call to the session's own node, which checks
//! the token and relays a link to the keeper. While that node is lost, a stand-in serves the
//! session's mirror.

mod announce;
mod bus;
mod key;
mod mirror;
mod names;
mod node_call;
mod receipts;
mod relay;
mod roll_call;
mod route;
mod service;
mod stand_in;
mod view;

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};
use turnwire::{RpcError, proto::Cause};

use crate::{
    Host, Launch,
    journal::digest,
    tokens::{Tokens, write_once},
    unix::{daemon::allow_many_files, files::private_folder},
};
pub use bus::{Bus, BusError};
pub use key::ClusterKey;
use roll_call::RollCall;
pub use view::{Announcement, Member};

/// What a node is, and what it offers.
pub struct NodeOptions {
    /// What clients and listings call it.
    pub name: String,
    /// The host's folder.
    pub state: PathBuf,
    /// Its sessions.
    pub host: Host,
    /// Who may reach them, through any node.
    pub tokens: Tokens,
    /// The agent for a client that names none.
    pub default_agent: Option<Launch>,
    /// The agents that a client may name.
    pub agents: BTreeMap<String, Launch>,
    /// With this many live sessions, it takes no new one.
    pub capacity: u32,
}

/// This machine's part in a cluster. It leaves when the last clone is dropped, which ends no turn.
///
/// To let clients in, give it to [`Server::router_in`](crate::server::Server::router_in).
#[derive(Clone)]
pub struct Node {
    state: Arc<NodeState>,
    _member: Arc<DropGuard>,
}

/// What a node's tasks and links have in common.
struct NodeState {
    options: NodeOptions,
    bus: Bus,
    /// Tells this machine from another that had its name.
    home: String,
    id: String,
    receipts: receipts::Receipts,
    view: watch::Sender<view::ClusterView>,
    own: Mutex<announce::OwnState>,
    /// Serialises its announcements.
    announcing: tokio::sync::Mutex<()>,
    inbox: node_call::CallInbox,
    copies: stand_in::MirrorCopies,
    left: CancellationToken,
    _lock: File,
}

impl Node {
    /// Joins the cluster on this bus, and works in the background from then on.
    pub async fn join(bus: Bus, options: NodeOptions) -> Result<Self, BusError> {
        let folder = private_folder(&options.state.join("cluster"))?;
        let lock = File::open(&folder)?;
        lock.try_lock().map_err(
            |_| "another node runs in this state folder; give each its own TURNWIRE_HOME",
        )?;
        write_once(&folder.join("home"), uuid::Uuid::new_v4().simple().to_string().as_bytes())?;
        let home = fs::read_to_string(folder.join("home"))?;
        allow_many_files();
        let left = CancellationToken::new();
        let member = Arc::new(left.clone().drop_guard());
        let state = Arc::new(NodeState {
            id: digest(&[&options.name, &home]),
            copies: stand_in::MirrorCopies::new(folder.join("copies"))?,
            receipts: receipts::Receipts::open(folder.join("entered"))?,
            options,
            bus,
            home,
            view: watch::Sender::default(),
            own: Mutex::default(),
            announcing: tokio::sync::Mutex::default(),
            inbox: node_call::CallInbox::new()?,
            left,
            _lock: lock,
        });
        _ = state.recall_losses().await;
        // It announces itself before it checks its name, so that two newcomers see each other.
        _ = state.announce().await;
        state.spawn(state.clone().beat());
        state.spawn(state.clone().follow());
        // Revocations are learnt before the first call is taken.
        state.catch_up().await.map_err(|error| error.message)?;
        state.check_identity().await?;
        let calls = state.bus.client.subscribe(node_call::subject(&state.id)).await?;
        state.spawn(state.clone().serve_calls(calls));
        state.spawn(state.clone().publish_sessions());
        state.spawn(state.clone().mirror_sessions());
        Ok(Self { state, _member: member })
    }
}

impl NodeState {
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.left.clone().run_until_cancelled_owned(work));
    }

    /// Leaves the cluster again, unless this node may be in it.
    async fn check_identity(&self) -> Result<(), BusError> {
        let checked = self.check_for_clashes().await;
        if checked.is_err() {
            self.left.cancel();
            self.bus.directory.delete(view::node_key(&self.id)).await?;
        }
        checked
    }

    async fn check_for_clashes(&self) -> Result<(), BusError> {
        let name = &self.options.name;
        let is_other = |member: &Member| member.id != self.id;
        let clashes = |member: &Member| {
            is_other(member) && (member.node.name == *name || member.node.home == self.home)
        };
        let is_beyond_doubt = {
            let view = self.view.borrow();
            view.strangers.is_empty() && !view.nodes.values().any(clashes)
        };
        if is_beyond_doubt {
            return Ok(());
        }
        let mut roll_call = RollCall::start(&self.bus).await?;
        if let Some(id) = roll_call.call_members(clashes).await?.first()
            && let Some(Member { node, .. }) = roll_call.view.nodes.get(id)
        {
            if node.name == *name {
                return Err(
                    format!("it already has a node named `{name}`; choose another name").into()
                );
            }
            return Err(format!(
                "the live node `{}` has this state folder. If this is a copy of it, remove {}",
                node.name,
                self.options.state.join("cluster").display()
            )
            .into());
        }
        let has_strangers = !roll_call.view.strangers.is_empty();
        if has_strangers
            && roll_call.call_members(is_other).await?.is_empty()
            && roll_call.hears_strangers().await?
        {
            return Err(view::OTHER_KEY.into());
        }
        Ok(())
    }
}

/// The cluster's own failure, which is no agent's.
fn refusal(message: impl ToString) -> RpcError {
    RpcError::internal(message).with_cause(Cause::Cluster)
}

impl std::fmt::Debug for Node {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Node").field(&self.state.options.name).finish()
    }
}

/// Whether a host's folder has ever joined a cluster.
pub fn has_been_node(state: &Path) -> bool {
    state.join("cluster/home").exists()
}

/// Says whether the node of a host's folder refuses new sessions. That lasts through restarts.
pub fn set_draining(state: &Path, is_draining: bool) -> io::Result<()> {
    let marker = state.join("cluster").join(DRAINING);
    if !has_been_node(state) {
        return Err(io::Error::other(format!("{} has never been a node", state.display())));
    }
    match is_draining {
        true => write_once(&marker, b""),
        false if marker.exists() => fs::remove_file(marker),
        false => Ok(()),
    }
}

fn is_draining(state: &Path) -> bool {
    state.join("cluster").join(DRAINING).exists()
}

const DRAINING: &str = "draining";
