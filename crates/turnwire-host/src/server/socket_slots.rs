//! The slots for sockets that speak HTTP, and who has to give one up when they run out.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

/// The open sockets of one listener.
pub(super) struct SocketSlots {
    max_sockets: usize,
    taken: Mutex<TakenSlots>,
}

/// Each socket is in one of the maps, under a number that counts up.
#[derive(Default)]
struct TakenSlots {
    last_number: u64,
    /// Those whose latest request to `/acp` had an unrestricted token.
    owners: BTreeMap<u64, CancellationToken>,
    others: BTreeMap<u64, CancellationToken>,
}

/// One socket's slot. Dropping it frees the slot.
pub(super) struct SocketSlot {
    slots: Arc<SocketSlots>,
    number: u64,
    /// This is cancelled when the slot has gone to a newer socket.
    pub evicted: CancellationToken,
}

impl SocketSlots {
    pub fn new(max_sockets: usize) -> Arc<Self> {
        Arc::new(Self { max_sockets, taken: Mutex::default() })
    }

    /// A slot for a new socket, if there is one. Nobody knows yet whose socket it is, so it
    /// displaces the oldest that is not the owner's, as long as those have more than half.
    pub fn admit(self: &Arc<Self>) -> Option<SocketSlot> {
        let mut taken = self.taken.lock();
        if taken.owners.len() + taken.others.len() >= self.max_sockets {
            if taken.others.len() <= self.max_sockets.div_ceil(2) {
                return None;
            }
            let (_, oldest) = taken.others.pop_first()?;
            oldest.cancel();
        }
        taken.last_number += 1;
        let (number, evicted) = (taken.last_number, CancellationToken::new());
        taken.others.insert(number, evicted.clone());
        Some(SocketSlot { slots: self.clone(), number, evicted })
    }
}

impl SocketSlot {
    /// Notes whose request the socket carries. A proxy uses one socket for several people in turn.
    pub fn set_is_owners(&self, is_owners: bool) {
        let TakenSlots { owners, others, .. } = &mut *self.slots.taken.lock();
        let (from, to) = if is_owners { (others, owners) } else { (owners, others) };
        if let Some(socket) = from.remove(&self.number) {
            to.insert(self.number, socket);
        }
    }
}

impl Drop for SocketSlot {
    fn drop(&mut self) {
        let mut taken = self.slots.taken.lock();
        taken.owners.remove(&self.number);
        taken.others.remove(&self.number);
    }
}
