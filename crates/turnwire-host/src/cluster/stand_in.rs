//! Serves a lost node's session from its mirror, to be read and no more, until that node is back.

use std::{
    collections::HashMap,
    io,
    path::PathBuf,
    sync::{Arc, Weak},
};

use parking_lot::Mutex;
use tempfile::TempDir;
use tokio::sync::OnceCell;
use turnwire::{
    RpcError, Transport,
    durable::{
        Call,
        wire::{self, Position},
    },
    proto::{Cause, Message},
};

use super::{
    BusError, NodeState,
    relay::{RelayRules, Verdict, relay},
    view::ClusterView,
};
use crate::{
    Host,
    host::{Sessions, links},
    journal::{Folder, Store, Stored, Summary},
    keeper::Introduction,
    unix::files::private_folder,
};

/// The mirrors that are being read, each downloaded once for all its readers.
pub(super) struct MirrorCopies {
    folder: PathBuf,
    open: Mutex<HashMap<String, Weak<OnceCell<MirrorCopy>>>>,
}

struct MirrorCopy {
    host: Host,
    head: u64,
    _folder: TempDir,
}

impl MirrorCopies {
    /// Removes those that an earlier process left.
    pub fn new(folder: PathBuf) -> io::Result<Self> {
        std::fs::remove_dir_all(private_folder(&folder)?)?;
        Ok(Self { folder: private_folder(&folder)?, open: Mutex::default() })
    }

    fn share(&self, session: &str) -> Arc<OnceCell<MirrorCopy>> {
        let mut open = self.open.lock();
        open.retain(|_, copy| copy.strong_count() > 0);
        let copy = open.get(session).and_then(Weak::upgrade).unwrap_or_default();
        open.insert(session.into(), Arc::downgrade(&copy));
        copy
    }
}

struct StandIn {
    node: Arc<NodeState>,
    stored: Stored,
    head: u64,
    _copy: Arc<OnceCell<MirrorCopy>>,
}

impl NodeState {
    /// Gives `None` if the mirror cannot be had just now.
    pub(super) async fn stand_in(
        self: &Arc<Self>,
        stored: &Stored,
        introduction: &Introduction,
    ) -> Option<Result<Transport, RpcError>> {
        let session = &stored.summary.id;
        let shared = self.copies.share(session);
        let copy = match shared.get_or_try_init(|| self.copy(session)).await {
            Ok(copy) => copy,
            Err(_) if self.catch_up().await.is_err() => return None,
            Err(why) => {
                let why =
                    format!("{}, and its copy cannot be read: {why}", unreachable(stored).message);
                return Some(Err(RpcError::internal(why)));
            }
        };
        let (keeper, head) = (copy.host.link(Some(session), introduction).await, copy.head);
        Some(keeper.map(|keeper| {
            let rules = StandIn { node: self.clone(), stored: stored.clone(), head, _copy: shared };
            let (near, far) = links::pair();
            self.spawn(relay(far, keeper, rules));
            near
        }))
    }

    async fn copy(&self, session: &str) -> Result<MirrorCopy, BusError> {
        let folder = TempDir::new_in(&self.copies.folder)?;
        let store = Folder::of_copies(folder.path());
        let journal = store.create(Summary { id: session.into(), ..Summary::default() }).await?;
        let head = self.bus.download(session, &*journal).await?;
        let host = Host::for_reading(Arc::new(store));
        Ok(MirrorCopy { host, head, _folder: folder })
    }
}

impl RelayRules for StandIn {
    fn judge(&self, message: &Message) -> Verdict {
        let Message::Request { method, params, .. } = message else { return Verdict::Drop };
        let position: Position = wire::decode_own(params).unwrap_or_default();
        match Call::parse(method) {
            // A client that has seen more than the mirror has waits for the node, as do these two.
            Call::LoadSession
                if position.journal.is_some() && position.from > Some(self.head + 1) =>
            {
                Verdict::Drop
            }
            Call::Cancel | Call::Answer => Verdict::Drop,
            Call::LoadSession | Call::ResumeSession | Call::CloseSession | Call::Read
                if self.head > 0 =>
            {
                Verdict::Pass
            }
            _ => Verdict::Refuse(unreachable(&self.stored)),
        }
    }

    async fn ended(&self) {
        let is_over = |view: &ClusterView| {
            view.session(&self.stored.summary.id)
                .is_none_or(|it| view.live_node(&it.owner).is_some())
        };
        _ = self.node.view.subscribe().wait_for(is_over).await;
    }
}

pub(super) fn unreachable(stored: &Stored) -> RpcError {
    let node = stored.node.as_deref().unwrap_or_default();
    RpcError::internal(format!("This session is on node {node}, which is unreachable"))
        .with_cause(Cause::Unreachable)
}
