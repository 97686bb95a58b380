//! The queues between the connection's reader and the turns' owners, and when the reader may read.

use std::{
    collections::VecDeque,
    task::{Poll, Waker},
};

use foldhash::HashMap;

use super::{DeliveryLimits, Lag};
use crate::{TurnEvent, TurnReader, TurnToken, Update};

/// An owner takes at most this much at once, so that the rest can still be given up.
const BATCH_BYTES: usize = 512 << 10;
const MAX_SPARES: usize = 16;

#[derive(Debug)]
pub(super) struct TurnQueues<P, O> {
    queues: HashMap<TurnToken, Queue<P, O>>,
    /// Queued or in an owner's hands, over all turns.
    bytes: usize,
    /// The part of `bytes` that is in owners' hands.
    taken_bytes: usize,
    /// Consumers that wait with nothing to read.
    starved: usize,
    paused_reader: Option<Waker>,
    /// Emptied queues, shared so that a thousand turns do not each keep a large one.
    spares: Vec<VecDeque<TurnEvent<P>>>,
    limits: DeliveryLimits,
}

#[derive(Debug)]
struct Queue<P, O> {
    session: Box<str>,
    events: VecDeque<TurnEvent<P>>,
    queued_bytes: usize,
    /// The batch that the owner holds; it counts until the owner asks for more.
    taken_bytes: usize,
    count: u64,
    lag: Lag,
    /// `Some(None)` when the turn was given up.
    outcome: Option<Option<O>>,
    starved_owner: Option<Waker>,
}

/// A turn that was given up, for the record.
pub(super) struct GivenUp<'a> {
    pub token: TurnToken,
    pub session: &'a str,
    pub dropped: usize,
}

impl<P, O> TurnQueues<P, O> {
    pub fn new(limits: DeliveryLimits) -> Self {
        let (queues, spares) = Default::default();
        Self { queues, bytes: 0, taken_bytes: 0, starved: 0, paused_reader: None, spares, limits }
    }

    pub fn open(&mut self, token: TurnToken, session: &str) {
        let queue = Queue {
            session: session.into(),
            events: VecDeque::new(),
            queued_bytes: 0,
            taken_bytes: 0,
            count: 0,
            lag: Lag::default(),
            outcome: None,
            starved_owner: None,
        };
        self.queues.insert(token, queue);
    }

    #[inline]
    pub fn push_update(&mut self, token: TurnToken, mut update: Update, position: u64) {
        let weight = update.weight();
        let Some(queue) = self.writable(token) else { return };
        queue.lag.keep(&mut update, position, queue.events.is_empty());
        queue.events.push_back(TurnEvent::Update(update));
        queue.count += 1;
        queue.queued_bytes += weight;
        self.bytes += weight;
    }

    pub fn push_permission(&mut self, token: TurnToken, request: P) -> Result<(), P> {
        let Some(queue) = self.writable(token) else { return Err(request) };
        queue.events.push_back(TurnEvent::Permission(request));
        Ok(())
    }

    pub fn end(&mut self, token: TurnToken, outcome: O) -> bool {
        self.writable(token).map(|queue| queue.outcome = Some(Some(outcome))).is_some()
    }

    /// The turn's queue, with its owner woken, unless its stream has ended.
    #[inline]
    fn writable(&mut self, token: TurnToken) -> Option<&mut Queue<P, O>> {
        let queue = self.queues.get_mut(&token).filter(|queue| queue.outcome.is_none())?;
        if let Some(owner) = queue.starved_owner.take() {
            self.starved -= 1;
            owner.wake();
        }
        if queue.events.capacity() == 0 {
            queue.events = self.spares.pop().unwrap_or_default();
        }
        Some(queue)
    }

    /// A batch in an owner's hands cannot be given up. If it counted here, other turns would fail
    /// in its place.
    #[inline]
    pub fn is_overfull(&self) -> bool {
        self.bytes - self.taken_bytes > self.limits.max_queued_bytes
    }

    /// Drops the updates of the turn that is furthest behind, and ends its stream.
    pub fn give_up_one(&mut self) -> Option<GivenUp<'_>> {
        let behind = self.queues.iter_mut().filter(|(_, queue)| queue.queued_bytes > 0);
        let (&token, queue) = behind.max_by_key(|(token, queue)| (queue.queued_bytes, **token))?;
        self.bytes -= std::mem::take(&mut queue.queued_bytes);
        queue.outcome = Some(None);
        let dropped = std::mem::take(&mut queue.events).len();
        Some(GivenUp { token, session: &queue.session, dropped })
    }

    pub fn poll(&mut self, reader: &mut TurnReader<P, O>, waker: Option<&Waker>) -> Poll<()> {
        let token = reader.token();
        self.stop_waiting(token);
        let Some(queue) = self.queues.get_mut(&token).filter(|_| reader.batch.is_empty()) else {
            return Poll::Ready(());
        };
        self.taken_bytes -= queue.taken_bytes;
        self.bytes -= std::mem::take(&mut queue.taken_bytes);
        let spent = queue.take_batch(&mut reader.batch);
        if spent.capacity() > 0 && self.spares.len() < MAX_SPARES {
            self.spares.push(spent);
        }
        self.taken_bytes += queue.taken_bytes;
        let mut poll = Poll::Ready(());
        if let Some(outcome) = queue.outcome.take_if(|_| queue.events.is_empty()) {
            reader.ending = Some((queue.count, outcome));
            self.bytes -= queue.taken_bytes;
            self.taken_bytes -= queue.taken_bytes;
            self.queues.remove(&token);
        } else if reader.batch.is_empty() {
            queue.starved_owner = waker.cloned();
            self.starved += usize::from(waker.is_some());
            poll = Poll::Pending;
        }
        self.resume_reader();
        poll
    }

    pub fn stop_waiting(&mut self, token: TurnToken) {
        let owner = self.queues.get_mut(&token).and_then(|queue| queue.starved_owner.take());
        self.starved -= usize::from(owner.is_some());
    }

    pub fn abandon(&mut self, token: TurnToken) {
        self.stop_waiting(token);
        if let Some(queue) = self.queues.remove(&token) {
            self.bytes -= queue.queued_bytes + queue.taken_bytes;
            self.taken_bytes -= queue.taken_bytes;
            self.resume_reader();
        }
    }

    pub fn start_waiting_on_response(&mut self) {
        self.starved += 1;
        self.resume_reader();
    }

    pub fn stop_waiting_on_response(&mut self) {
        self.starved -= 1;
    }

    pub fn poll_may_read(&mut self, waker: &Waker) -> Poll<()> {
        if self.may_read() {
            return Poll::Ready(());
        }
        self.paused_reader = Some(waker.clone());
        Poll::Pending
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    fn may_read(&self) -> bool {
        self.bytes < self.limits.pause_bytes.min(self.limits.max_queued_bytes) || self.starved > 0
    }

    fn resume_reader(&mut self) {
        if self.may_read()
            && let Some(reader) = self.paused_reader.take()
        {
            reader.wake();
        }
    }
}

impl<P, O> Queue<P, O> {
    /// Fills the empty `batch`; gives back a queue that is no longer needed.
    fn take_batch(&mut self, batch: &mut VecDeque<TurnEvent<P>>) -> VecDeque<TurnEvent<P>> {
        if self.queued_bytes <= BATCH_BYTES {
            self.taken_bytes = std::mem::take(&mut self.queued_bytes);
            return std::mem::replace(batch, std::mem::take(&mut self.events));
        }
        while self.taken_bytes < BATCH_BYTES
            && let Some(event) = self.events.pop_front()
        {
            if let TurnEvent::Update(update) = &event {
                self.taken_bytes += update.weight();
            }
            batch.push_back(event);
        }
        self.queued_bytes -= self.taken_bytes;
        VecDeque::new()
    }
}
