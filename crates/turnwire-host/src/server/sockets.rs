//! The places for sockets that speak HTTP, and who has to give one up when they run out.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// The open sockets of one listener.
pub(super) struct Sockets {
    max_sockets: usize,
    table: Mutex<Table>,
}

/// Each socket is in one of the maps, under a number that counts up.
#[derive(Default)]
struct Table {
    last_number: u64,
    /// Those whose latest request to `/acp` had an unrestricted token.
    owners: BTreeMap<u64, CancellationToken>,
    others: BTreeMap<u64, CancellationToken>,
}

/// One socket's place. Dropping it frees the place.
pub(super) struct SocketPlace {
    sockets: Arc<Sockets>,
    number: u64,
    /// Cancelled when the place has gone to a newer socket.
    pub evicted: CancellationToken,
}

impl Sockets {
    pub fn new(max_sockets: usize) -> Arc<Self> {
        Arc::new(Self { max_sockets, table: Mutex::default() })
    }

    /// A place for a new socket, if there is one. Nobody knows yet whose socket it is, so it
    /// displaces the oldest that is not the owner's, as long as those have more than half.
    pub fn admit(self: &Arc<Self>) -> Option<SocketPlace> {
        let mut table = self.table.lock();
        if table.owners.len() + table.others.len() >= self.max_sockets {
            if table.others.len() <= self.max_sockets.div_ceil(2) {
                return None;
            }
            let (_, oldest) = table.others.pop_first()?;
            oldest.cancel();
        }
        table.last_number += 1;
        let (number, evicted) = (table.last_number, CancellationToken::new());
        table.others.insert(number, evicted.clone());
        Some(SocketPlace { sockets: self.clone(), number, evicted })
    }
}

impl SocketPlace {
    /// Notes whose request the socket carries. A proxy uses one socket for several people in turn.
    pub fn set_is_owners(&self, is_owners: bool) {
        let Table { owners, others, .. } = &mut *self.sockets.table.lock();
        let (from, to) = if is_owners { (others, owners) } else { (owners, others) };
        if let Some(socket) = from.remove(&self.number) {
            to.insert(self.number, socket);
        }
    }
}

impl Drop for SocketPlace {
    fn drop(&mut self) {
        let mut table = self.sockets.table.lock();
        table.owners.remove(&self.number);
        table.others.remove(&self.number);
    }
}
