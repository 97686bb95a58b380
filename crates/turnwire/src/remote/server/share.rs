//! A limited resource, of which restricted clients get half at most.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A number of units, such as connections or bytes. Clones draw on the same units.
#[derive(Clone)]
pub(super) struct Pool {
    all: Arc<Semaphore>,
    /// A restricted client takes from this too.
    restricted: Arc<Semaphore>,
}

/// What one client has taken from a [`Pool`]. Dropping it gives that back.
pub(super) struct Share {
    pool: Pool,
    is_restricted: bool,
    of_all: Option<OwnedSemaphorePermit>,
    of_restricted: Option<OwnedSemaphorePermit>,
}

/// A [`Pool`] has too little left for this client.
pub(super) struct Exhausted;

impl Pool {
    pub fn new(units: usize) -> Self {
        Self {
            all: Arc::new(Semaphore::new(units)),
            restricted: Arc::new(Semaphore::new(units / 2)),
        }
    }

    /// A share that has nothing yet.
    pub fn share(&self, is_restricted: bool) -> Share {
        Share { pool: self.clone(), is_restricted, of_all: None, of_restricted: None }
    }
}

impl Share {
    /// Takes more units, at once or not at all.
    pub fn grow(&mut self, units: usize) -> Result<(), Exhausted> {
        if self.is_restricted {
            take(&self.pool.restricted, units, &mut self.of_restricted)?;
        }
        take(&self.pool.all, units, &mut self.of_all)
    }

    /// Takes over what the same client has in another share.
    pub fn merge(&mut self, other: Self) {
        other.of_all.into_iter().for_each(|more| hold(more, &mut self.of_all));
        other.of_restricted.into_iter().for_each(|more| hold(more, &mut self.of_restricted));
    }

    /// Gives everything back.
    pub fn clear(&mut self) {
        (self.of_all, self.of_restricted) = (None, None);
    }
}

fn take(
    from: &Arc<Semaphore>,
    units: usize,
    held: &mut Option<OwnedSemaphorePermit>,
) -> Result<(), Exhausted> {
    let units = units.try_into().map_err(|_| Exhausted)?;
    let more = from.clone().try_acquire_many_owned(units).map_err(|_| Exhausted)?;
    hold(more, held);
    Ok(())
}

fn hold(more: OwnedSemaphorePermit, held: &mut Option<OwnedSemaphorePermit>) {
    match held {
        Some(held) => held.merge(more),
        None => *held = Some(more),
    }
}
