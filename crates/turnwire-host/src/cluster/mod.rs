//! Hosts on several machines as one, over NATS JetStream. `docs/cluster.md` has the rules.
//!
//! A [`Node`] announces itself and its sessions in a key-value bucket, and keeps a view of that
//! bucket. A gateway on any node reaches a session by a call to the session's own node, which checks
//! the token and relays a link to the keeper. While that node is lost, a stand-in serves the
//! session's mirror.

mod announce;
mod bus;
mod call;
mod key;
mod mirror;
mod relay;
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
use turnwire::{RpcError, proto::object};

use crate::{
    Host, Launch,
    journal::{digest, private_folder},
    tokens::{Tokens, write_once},
};
pub use bus::{Bus, BusError};
pub use key::ClusterKey;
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
    shared: Arc<Shared>,
    _member: Arc<DropGuard>,
}

struct Shared {
    options: NodeOptions,
    bus: Bus,
    /// Tells this machine from another that had its name.
    home: String,
    id: String,
    /// Has a file for each session that it has entered in the directory.
    receipts: PathBuf,
    view: watch::Sender<view::View>,
    own: Mutex<announce::Own>,
    inbox: call::Inbox,
    copies: stand_in::Copies,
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
        crate::host::allow_many_files();
        let left = CancellationToken::new();
        let member = Arc::new(left.clone().drop_guard());
        let shared = Arc::new(Shared {
            id: digest(&[&options.name, &home]),
            copies: stand_in::Copies::new(folder.join("copies"))?,
            receipts: private_folder(&folder.join("entered"))?,
            options,
            bus,
            home,
            view: watch::Sender::default(),
            own: Mutex::default(),
            inbox: call::Inbox::new()?,
            left,
            _lock: lock,
        });
        // First, since the others' silence is measured up to the latest announcement.
        _ = shared.announce().await;
        shared.spawn(shared.clone().beat());
        shared.spawn(shared.clone().follow());
        // Revocations are learnt before the first call is taken.
        shared.catch_up().await.map_err(|error| error.message)?;
        shared.check_identity().await?;
        let calls = shared.bus.client.subscribe(call::subject(&shared.id)).await?;
        shared.spawn(shared.clone().serve_calls(calls));
        shared.spawn(shared.clone().publish_sessions());
        shared.spawn(shared.clone().mirror_sessions());
        Ok(Self { shared, _member: member })
    }
}

impl Shared {
    fn spawn(&self, work: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.left.clone().run_until_cancelled_owned(work));
    }

    async fn check_identity(&self) -> Result<(), BusError> {
        let (name, folder) = (&self.options.name, self.options.state.join("cluster"));
        let clash = |Member { node, id, .. }: &Member| match () {
            _ if *id == self.id => None,
            _ if node.name == *name => {
                Some(format!("it already has a node named `{name}`; choose another name"))
            }
            _ if node.home == self.home => Some(format!(
                "`{}` had this state folder within the last ten seconds. If this is a copy of it, remove {}",
                node.name,
                folder.display()
            )),
            _ => None,
        };
        let why = {
            let view = self.view.borrow();
            let is_alone = view.live().all(|it| it.id == self.id);
            let is_outsider = is_alone && view.has_strangers(view.latest_announcement());
            view.live().find_map(clash).or_else(|| is_outsider.then(|| view::OTHER_KEY.into()))
        };
        let Some(why) = why else { return Ok(()) };
        self.left.cancel();
        self.bus.directory.delete(view::node_key(&self.id)).await?;
        Err(why.into())
    }
}

/// The cluster's own failure, which is no agent's.
fn refusal(message: impl ToString) -> RpcError {
    RpcError::internal(message).with_data(object! { "cause": "cluster" })
}

impl std::fmt::Debug for Node {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_tuple("Node").field(&self.shared.options.name).finish()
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
