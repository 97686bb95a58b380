//! Onlookers: each has a bounded inbox, and none can stall the connection.

use std::{
    collections::VecDeque,
    task::{Poll, Waker},
};

use foldhash::HashMap;

use super::{DeliveryLimits, Lag};
use crate::Update;

/// One item of a subscription.
#[derive(Clone, Debug, PartialEq)]
pub enum SessionEvent {
    /// The next update.
    Update(Update),
    /// Updates were dropped at this point, because the subscriber was too far behind.
    Gap {
        /// How many.
        missed: u64,
    },
}

/// Which updates a subscriber gets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope<'a> {
    /// One session's. Its first subscriber also gets what came outside turns before it subscribed.
    Session(&'a str),
    /// Every update on the connection, for known sessions and unknown ones.
    Connection,
    /// Every update on the connection that belongs to no turn.
    OutsideTurns,
}

/// Names a subscriber.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct SubscriberId(u64);

#[derive(Debug, Default)]
pub(super) struct Subscribers {
    last_id: u64,
    inboxes: HashMap<SubscriberId, Inbox>,
    of_session: HashMap<Box<str>, Vec<SubscriberId>>,
    of_connection: Vec<SubscriberId>,
    outside_turns: Vec<SubscriberId>,
    /// What waits for a session's first subscriber.
    backlogs: HashMap<Box<str>, Inbox>,
    closed: bool,
}

#[derive(Debug, Default)]
pub(super) struct Inbox {
    /// The session that it is listed under.
    session: Option<Box<str>>,
    events: VecDeque<SessionEvent>,
    bytes: usize,
    /// The heaviest update since it was last empty. One large frame is not falling behind.
    heaviest: usize,
    lag: Lag,
    waiting: Option<Waker>,
}

impl Subscribers {
    pub fn add_session(&mut self, session: &str, backlog: Inbox) {
        if !self.of_session.contains_key(session) {
            self.backlogs.insert(session.into(), backlog);
        }
    }

    pub fn remove_session(&mut self, session: &str) {
        self.backlogs.remove(session);
    }

    pub fn subscribe(&mut self, scope: Scope<'_>) -> SubscriberId {
        self.last_id += 1;
        let (id, mut inbox) = (SubscriberId(self.last_id), Inbox::default());
        match scope {
            Scope::Session(session) => {
                inbox = self.backlogs.remove(session).unwrap_or_default();
                inbox.session = Some(session.into());
                self.of_session.entry(session.into()).or_default().push(id);
            }
            Scope::Connection => self.of_connection.push(id),
            Scope::OutsideTurns => self.outside_turns.push(id),
        }
        self.inboxes.insert(id, inbox);
        id
    }

    pub fn unsubscribe(&mut self, id: SubscriberId) {
        let session = self.inboxes.remove(&id).and_then(|inbox| inbox.session);
        if let Some(session) = session
            && let Some(ids) = self.of_session.get_mut(&session)
        {
            ids.retain(|other| *other != id);
            if ids.is_empty() {
                self.of_session.remove(&session);
            }
        }
        self.of_connection.retain(|other| *other != id);
        self.outside_turns.retain(|other| *other != id);
    }

    /// Gives each subscriber its copy; says how many gaps that opened.
    #[inline]
    pub fn publish(
        &mut self,
        session: &str,
        update: &Update,
        position: u64,
        limits: &DeliveryLimits,
    ) -> usize {
        let is_outside = update.stamp.turn.is_none();
        if !is_outside && self.of_session.is_empty() && self.of_connection.is_empty() {
            return 0;
        }
        let mut gaps = 0;
        let of_session = self.of_session.get(session).into_iter().flatten();
        let outside = self.outside_turns.iter().filter(|_| is_outside);
        for id in of_session.chain(&self.of_connection).chain(outside) {
            let inbox = self.inboxes.get_mut(id).expect("listed subscribers have inboxes");
            if inbox.bytes - inbox.heaviest.min(inbox.bytes) < limits.max_subscriber_bytes {
                let mut update = update.clone();
                inbox.lag.keep(&mut update, position, inbox.events.is_empty());
                inbox.push(update);
            } else {
                gaps += usize::from(inbox.miss(1));
            }
        }
        if is_outside && let Some(backlog) = self.backlogs.get_mut(session) {
            if limits.can_hold(backlog.events.len(), backlog.bytes, update) {
                backlog.push(update.compacted());
            } else {
                gaps += usize::from(backlog.miss(1));
            }
        }
        gaps
    }

    pub fn poll(&mut self, id: SubscriberId, waker: &Waker) -> Poll<Option<SessionEvent>> {
        let Some(inbox) = self.inboxes.get_mut(&id) else { return Poll::Ready(None) };
        let event = inbox.events.pop_front();
        match &event {
            Some(SessionEvent::Update(update)) => inbox.bytes -= update.weight(),
            Some(SessionEvent::Gap { .. }) => {}
            None if self.closed => {}
            None => {
                inbox.waiting = Some(waker.clone());
                return Poll::Pending;
            }
        }
        if inbox.events.is_empty() {
            inbox.heaviest = 0;
        }
        Poll::Ready(event)
    }

    pub fn close(&mut self) {
        self.closed = true;
        self.inboxes.values_mut().for_each(Inbox::wake);
    }
}

impl Inbox {
    pub fn push(&mut self, update: Update) {
        self.bytes += update.weight();
        self.heaviest = self.heaviest.max(update.weight());
        self.events.push_back(SessionEvent::Update(update));
        self.wake();
    }

    /// Notes dropped updates; says whether that opened a new gap.
    pub fn miss(&mut self, count: u64) -> bool {
        if let Some(SessionEvent::Gap { missed }) = self.events.back_mut() {
            *missed += count;
            return false;
        }
        self.events.push_back(SessionEvent::Gap { missed: count });
        self.wake();
        true
    }

    fn wake(&mut self) {
        if let Some(subscriber) = self.waiting.take() {
            subscriber.wake();
        }
    }
}
