//! The one sequential point that numbers updates.

use std::fmt;

use foldhash::HashMap;

use crate::RawUpdate;

/// Where an update stands, as the receiver counted it. Nothing that the peer sends affects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stamp {
    /// The turn that was open on its session, if any.
    pub turn: Option<TurnToken>,
    /// 0, 1, 2 within the turn. Updates outside any turn have a series of their own per session.
    pub ordinal: u64,
    /// The frame's place among all inbound frames of the connection, from 1.
    pub rx_seq: u64,
}

/// Names a turn. The receiver mints it, and never uses it again on that connection.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TurnToken(std::num::NonZeroU64);

impl TurnToken {
    /// 1 for a connection's first turn, 2 for its second, and so on.
    pub fn get(self) -> u64 {
        self.0.get()
    }
}

impl fmt::Display for TurnToken {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A stamped `session/update`. It dereferences to the [`RawUpdate`], which has its content.
#[derive(Clone, Debug, PartialEq)]
pub struct Update {
    /// Where it stands.
    pub stamp: Stamp,
    /// What the agent wrote.
    pub raw: RawUpdate,
}

impl Update {
    /// What it costs to queue.
    #[inline]
    pub(super) fn weight(&self) -> usize {
        self.frame().len() + size_of::<Self>()
    }
}

impl std::ops::Deref for Update {
    type Target = RawUpdate;

    #[inline]
    fn deref(&self) -> &RawUpdate {
        &self.raw
    }
}

/// The session's previous turn has not had its response.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("turn {0} is still open on this session")]
pub struct TurnBusy(pub TurnToken);

/// Stamps one connection's updates. [`Delivery`](crate::Delivery) has one inside; use it alone
/// when you have queues of your own.
///
/// ```
/// use turnwire_proto::internal::Stamper;
///
/// let mut stamper = Stamper::default();
/// let turn = stamper.open_turn("s1")?;
/// assert_eq!(stamper.stamp("s1").turn, Some(turn));
/// assert_eq!(stamper.stamp("s1").ordinal, 1);
/// assert_eq!(stamper.close_turn("s1"), Some((turn, 2)));
/// assert_eq!(stamper.stamp("s1").turn, None);
/// # Ok::<(), turnwire_proto::TurnBusy>(())
/// ```
#[derive(Debug, Default)]
pub struct Stamper {
    rx_seq: u64,
    turns_opened: u64,
    sessions: HashMap<Box<str>, Counts>,
    /// Sessions that only the peer has named, with their next ordinals.
    strangers: Tally,
}

#[derive(Debug, Default)]
struct Counts {
    turn: Option<TurnToken>,
    inside: u64,
    outside: u64,
}

impl Stamper {
    /// Stamps an inbound update for `session`.
    #[inline]
    pub fn stamp(&mut self, session: &str) -> Stamp {
        self.count_frame();
        let (turn, count) = match self.sessions.get_mut(session) {
            Some(Counts { turn: turn @ Some(_), inside, .. }) => (*turn, inside),
            Some(Counts { outside, .. }) => (None, outside),
            None => return self.stamp_stranger(session),
        };
        *count += 1;
        Stamp { turn, ordinal: *count - 1, rx_seq: self.rx_seq }
    }

    fn stamp_stranger(&mut self, session: &str) -> Stamp {
        let ordinal = self.strangers.add(session).unwrap_or_else(|| {
            self.strangers = Tally::default();
            self.strangers.add(session).unwrap_or(0)
        });
        Stamp { turn: None, ordinal, rx_seq: self.rx_seq }
    }

    /// Counts an inbound frame that is not an update.
    #[inline]
    pub fn count_frame(&mut self) {
        self.rx_seq += 1;
    }

    /// Makes `session` known, so that its ordinals are kept however many others the peer names.
    pub fn add_session(&mut self, session: &str) {
        if !self.knows(session) {
            let outside = self.strangers.take(session).unwrap_or(0);
            self.sessions.insert(session.into(), Counts { outside, ..Counts::default() });
        }
    }

    /// Forgets `session`, unless it has an open turn.
    pub fn remove_session(&mut self, session: &str) {
        if self.open_turn_of(session).is_none() {
            self.sessions.remove(session);
        }
    }

    /// Whether `session` was added, or has had a turn.
    pub fn knows(&self, session: &str) -> bool {
        self.sessions.contains_key(session)
    }

    /// Opens a turn. Call it before the prompt is sent.
    pub fn open_turn(&mut self, session: &str) -> Result<TurnToken, TurnBusy> {
        self.add_session(session);
        let counts = self.sessions.get_mut(session).expect("it was just added");
        if let Some(open) = counts.turn {
            return Err(TurnBusy(open));
        }
        let token = TurnToken(std::num::NonZeroU64::MIN.saturating_add(self.turns_opened));
        self.turns_opened += 1;
        (counts.turn, counts.inside) = (Some(token), 0);
        Ok(token)
    }

    /// The session's open turn.
    pub fn open_turn_of(&self, session: &str) -> Option<TurnToken> {
        self.sessions.get(session)?.turn
    }

    /// Closes the session's turn when its response arrives; gives it with its count of updates.
    pub fn close_turn(&mut self, session: &str) -> Option<(TurnToken, u64)> {
        let counts = self.sessions.get_mut(session)?;
        Some((counts.turn.take()?, counts.inside))
    }
}

/// Counts by session, for names that the peer chooses and so must be bounded.
#[derive(Debug, Default)]
pub(super) struct Tally {
    counts: HashMap<Box<str>, u64>,
    bytes: usize,
}

impl Tally {
    const MAX_BYTES: usize = 1 << 20;
    const ENTRY_BYTES: usize = 64;

    /// Counts one more, and gives the count before it; `None` if there is no room for the name.
    pub fn add(&mut self, session: &str) -> Option<u64> {
        if let Some(count) = self.counts.get_mut(session) {
            *count += 1;
            return Some(*count - 1);
        }
        let bytes = self.bytes + session.len() + Self::ENTRY_BYTES;
        (bytes <= Self::MAX_BYTES).then(|| {
            self.bytes = bytes;
            self.counts.insert(session.into(), 1);
            0
        })
    }

    pub fn has(&self, session: &str) -> bool {
        self.counts.contains_key(session)
    }

    pub fn take(&mut self, session: &str) -> Option<u64> {
        let count = self.counts.remove(session)?;
        self.bytes -= session.len() + Self::ENTRY_BYTES;
        Some(count)
    }
}
