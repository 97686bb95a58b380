//! Turn delivery: stamps a connection's updates, and queues them for owners and subscribers.

mod early;
mod reader;
mod stamp;
mod subscribers;
mod turns;

use std::task::{Poll, Waker};

use crate::{
    Decision, RawUpdate,
    internal::{Subject, Telemetry},
};
use early::EarlyUpdates;
pub use reader::{DeliveryGap, TurnEvent, TurnReader};
pub use stamp::{Stamp, Stamper, TurnBusy, TurnToken, Update};
use subscribers::Subscribers;
pub use subscribers::{Scope, SessionEvent, SubscriberId};
use turns::TurnQueues;

/// One connection's turn delivery. ACP's updates carry no turn id and no number, so the receiver
/// gives them both.
///
/// Feed it every inbound frame, in order, from one place. Each turn's owner then reads one stream:
/// the updates, one end marker with their count, and the outcome. `P` is your type for a permission
/// request, and `O` for an outcome.
///
/// - **A turn is open from its prompt to its response**, even if its owner has left, so its
///   stragglers never enter the next turn.
/// - **A slow owner pauses the connection** ([`poll_may_read`](Self::poll_may_read)), unless that
///   would starve another consumer. Past a limit, the turn that is furthest behind fails with a
///   [`DeliveryGap`].
/// - **A slow subscriber stalls nobody.** It gets a [`SessionEvent::Gap`].
///
/// ```
/// use std::task::Waker;
/// use turnwire_proto::{Batch, Delivery, Message, TurnEvent, UpdateKind};
///
/// let mut delivery = Delivery::<(), &str>::default();
/// let mut turn = delivery.open_turn("s1")?; // and send the prompt
///
/// let mut wire = Batch::default();
/// wire.text_chunk(&"s1".into(), UpdateKind::AgentMessageChunk, "Hello");
/// for frame in wire.frames() {
///     match Message::parse(frame) {
///         Ok(Message::Update(update)) => _ = delivery.handle_update(update),
///         _ => delivery.handle_other_frame(),
///     }
/// }
/// delivery.close_turn("s1", "end_turn"); // when the prompt's response arrives
///
/// assert!(delivery.poll_turn(&mut turn, Some(Waker::noop())).is_ready());
/// let Some(TurnEvent::Update(update)) = turn.next_event() else { panic!() };
/// assert_eq!((update.stamp.ordinal, update.text().as_deref()), (0, Some("Hello")));
/// assert_eq!(turn.next_event(), Some(TurnEvent::End { count: 1 }));
/// assert_eq!(turn.take_outcome(), Some(Ok("end_turn")));
/// # Ok::<(), turnwire_proto::TurnBusy>(())
/// ```
#[derive(Debug)]
pub struct Delivery<P, O> {
    stamper: Stamper,
    turns: TurnQueues<P, O>,
    subscribers: Subscribers,
    early: EarlyUpdates,
    /// Bytes of updates received so far.
    position: u64,
    limits: DeliveryLimits,
    telemetry: Telemetry,
}

/// The bounds of a [`Delivery`]. An update counts as its frame and about 100 bytes more.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DeliveryLimits {
    /// With this much queued for turns, the reader pauses unless a consumer is starved. 1 MiB.
    pub pause_bytes: usize,
    /// Past this much, not counting the batch that each owner has in hand, the turn that is
    /// furthest behind fails. 128 MiB.
    pub max_queued_bytes: usize,
    /// How far a subscriber may fall behind, not counting its largest update. 16 MiB.
    pub max_subscriber_bytes: usize,
    /// How many updates are held for a session that cannot be subscribed to yet. 1,024.
    pub max_held_updates: usize,
    /// Their size in all. 16 MiB.
    pub max_held_bytes: usize,
}

impl Default for DeliveryLimits {
    fn default() -> Self {
        Self {
            pause_bytes: 1 << 20,
            max_queued_bytes: 128 << 20,
            max_subscriber_bytes: 16 << 20,
            max_held_updates: 1024,
            max_held_bytes: 16 << 20,
        }
    }
}

impl DeliveryLimits {
    fn can_hold(&self, count: usize, bytes: usize, update: &Update) -> bool {
        count < self.max_held_updates && bytes + update.weight() <= self.max_held_bytes
    }
}

impl<P, O> Default for Delivery<P, O> {
    fn default() -> Self {
        Self::new(DeliveryLimits::default())
    }
}

/// What the connection's reader calls.
impl<P, O> Delivery<P, O> {
    /// Delivery for a new connection.
    pub fn new(limits: DeliveryLimits) -> Self {
        Self {
            stamper: Stamper::default(),
            turns: TurnQueues::new(limits),
            subscribers: Subscribers::default(),
            early: EarlyUpdates::default(),
            position: 0,
            limits,
            telemetry: Telemetry::default(),
        }
    }

    /// Ready when the reader should read more; otherwise `waker` is woken when it should.
    pub fn poll_may_read(&mut self, waker: &Waker) -> Poll<()> {
        self.turns.poll_may_read(waker)
    }

    /// Stamps an update, and queues it for its turn's owner and for subscribers.
    #[inline]
    pub fn handle_update(&mut self, raw: RawUpdate) -> Stamp {
        self.position += raw.frame().len() as u64;
        let stamp = self.stamper.stamp(&raw.session_id());
        let update = Update { stamp, raw };
        self.publish(&update);
        if let Some(token) = stamp.turn {
            self.turns.push_update(token, update, self.position);
            if self.turns.is_overfull() {
                self.shed();
            }
        }
        stamp
    }

    #[inline]
    fn publish(&mut self, update: &Update) {
        let session = update.session_id();
        let Stamp { turn, ordinal, .. } = update.stamp;
        let mut subject = Subject {
            session: Some(&session),
            turn: turn.map(TurnToken::get),
            ordinal: Some(ordinal),
            ..Subject::default()
        };
        for _ in 0..self.subscribers.publish(&session, update, self.position, &self.limits) {
            self.telemetry.record(Decision::Gap, subject);
        }
        if turn.is_some() || !self.early.is_expecting() || self.stamper.knows(&session) {
            return self.telemetry.record(Decision::Emit, subject);
        }
        let is_held = self.early.hold(&session, update, &self.limits);
        subject.buffered = Some(self.early.len());
        self.telemetry.record(if is_held { Decision::Buffer } else { Decision::Gap }, subject);
    }

    #[cold]
    fn shed(&mut self) {
        while self.turns.is_overfull()
            && let Some(turn) = self.turns.give_up_one()
        {
            let subject = Subject {
                session: Some(turn.session),
                turn: Some(turn.token.get()),
                buffered: Some(turn.dropped),
                ..Subject::default()
            };
            self.telemetry.record(Decision::Gap, subject);
        }
    }

    /// Counts an inbound frame that is not an update.
    pub fn handle_other_frame(&mut self) {
        self.stamper.count_frame();
    }

    /// Puts a permission request in its place in the session's turn. Gives it back if no owner
    /// would read it.
    pub fn queue_permission(&mut self, session: &str, request: P) -> Result<(), P> {
        match self.stamper.open_turn_of(session) {
            Some(token) => self.turns.push_permission(token, request),
            None => Err(request),
        }
    }

    /// Closes the session's turn, when its response arrives or the connection closes.
    pub fn close_turn(&mut self, session: &str, outcome: O) {
        if let Some((token, _)) = self.stamper.close_turn(session) {
            self.turns.end(token, outcome);
        }
    }

    /// Ends every subscription, after what it has queued. Close the open turns first.
    pub fn close(&mut self) {
        self.subscribers.close();
    }

    /// How many bytes are queued for turns, or in their owners' hands.
    pub fn queued_bytes(&self) -> usize {
        self.turns.bytes()
    }
}

/// Sessions.
impl<P, O> Delivery<P, O> {
    /// A `session/new` is being sent: from now on, updates for unknown sessions are held.
    pub fn expect_session(&mut self) {
        self.early.expect();
    }

    /// That request has ended, with the session's id if it succeeded.
    pub fn settle_session(&mut self, session: Option<&str>) {
        if let Some(session) = session {
            self.add_session(session);
        }
        self.early.settle();
    }

    /// Makes a session known. Updates outside its turns now wait for its first subscriber.
    pub fn add_session(&mut self, session: &str) {
        if !self.stamper.knows(session) {
            self.stamper.add_session(session);
            self.subscribers.add_session(session, self.early.claim(session));
        }
    }

    /// Forgets a session that was closed.
    pub fn remove_session(&mut self, session: &str) {
        self.stamper.remove_session(session);
        self.subscribers.remove_session(session);
    }
}

/// What consumers call.
impl<P, O> Delivery<P, O> {
    /// Opens a turn. Call it before the prompt is sent.
    pub fn open_turn(&mut self, session: &str) -> Result<TurnReader<P, O>, TurnBusy> {
        self.add_session(session);
        let token = self.stamper.open_turn(session)?;
        self.turns.open(token, session);
        Ok(TurnReader::new(token, session, self.telemetry.clone()))
    }

    /// The session's open turn.
    pub fn open_turn_of(&self, session: &str) -> Option<TurnToken> {
        self.stamper.open_turn_of(session)
    }

    /// Gives `reader` its next batch. If there is none and a `waker` is given, the owner counts as
    /// starved until it is woken or calls [`stop_waiting`](Self::stop_waiting).
    pub fn poll_turn(&mut self, reader: &mut TurnReader<P, O>, waker: Option<&Waker>) -> Poll<()> {
        self.turns.poll(reader, waker)
    }

    /// The owner has turned to something else, so the reader need not read on for its sake.
    pub fn stop_waiting(&mut self, turn: TurnToken) {
        self.turns.stop_waiting(turn);
    }

    /// Ends the owner's stream now, as at a deadline, unless it has ended. The turn stays open,
    /// and its stragglers go to subscribers only.
    pub fn cut_short(&mut self, turn: TurnToken, outcome: O) -> bool {
        self.turns.end(turn, outcome)
    }

    /// The owner has left. The turn stays open, and its stragglers go to subscribers only.
    pub fn abandon(&mut self, turn: TurnToken) {
        self.turns.abandon(turn);
    }

    /// A consumer awaits a response, so the reader must read on. Pair each call with
    /// [`stop_waiting_on_response`](Self::stop_waiting_on_response).
    pub fn start_waiting_on_response(&mut self) {
        self.turns.start_waiting_on_response();
    }

    /// That consumer has its response, or has given up.
    pub fn stop_waiting_on_response(&mut self) {
        self.turns.stop_waiting_on_response();
    }

    /// Adds a subscriber.
    pub fn subscribe(&mut self, scope: Scope<'_>) -> SubscriberId {
        if let Scope::Session(session) = scope
            && !self.stamper.knows(session)
        {
            // It may come before the response that names its session.
            self.subscribers.add_session(session, self.early.claim(session));
        }
        self.subscribers.subscribe(scope)
    }

    /// A subscriber's next event; `None` after the connection has closed.
    pub fn poll_subscriber(
        &mut self,
        id: SubscriberId,
        waker: &Waker,
    ) -> Poll<Option<SessionEvent>> {
        self.subscribers.poll(id, waker)
    }

    /// Removes a subscriber.
    pub fn unsubscribe(&mut self, id: SubscriberId) {
        self.subscribers.unsubscribe(id);
    }
}

/// Keeps a queue's memory close to its count of bytes. An update shares its read buffer with its
/// neighbours on the wire, so a few small ones left waiting could keep many buffers alive.
#[derive(Debug, Default)]
struct Lag {
    /// The connection's position when the queue was last empty.
    since: u64,
}

impl Lag {
    const SHARED_BYTES: u64 = 512 << 10;

    #[inline]
    fn keep(&mut self, update: &mut Update, position: u64, queue_is_empty: bool) {
        if queue_is_empty {
            self.since = position;
        } else if position - self.since > Self::SHARED_BYTES && update.frame().len() < 128 << 10 {
            update.raw.compact();
        }
    }
}

impl Update {
    fn compacted(&self) -> Self {
        let mut copy = self.clone();
        copy.raw.compact();
        copy
    }
}
