//! Builders and drivers that several topics share.

use std::{
    num::{NonZeroU64, NonZeroUsize},
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
    task::{Poll, Wake, Waker},
};

use proptest::test_runner::{Config, RngSeed};
use turnwire_proto::{
    Batch, DeliveryGap, DeliveryLimits, Frame, Malformed, Message, RawUpdate, ReassemblyLimits,
    SessionEvent, Stamp, SubscriberId, TurnEvent, Update, UpdateKind,
};

/// Permission requests and outcomes are both text.
pub type Delivery = turnwire_proto::Delivery<String, String>;
pub type TurnReader = turnwire_proto::TurnReader<String, String>;

/// The same cases on every run, and no files left behind.
pub fn cases(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() }
}

pub fn tseq(number: u64) -> NonZeroU64 {
    NonZeroU64::new(number).unwrap()
}

pub fn reassembly_limits(frames: usize, bytes: usize) -> ReassemblyLimits {
    ReassemblyLimits {
        max_buffered_frames: NonZeroUsize::new(frames).unwrap(),
        max_buffered_bytes: NonZeroUsize::new(bytes).unwrap(),
    }
}

pub fn parse(text: &str) -> Result<Message, Malformed> {
    Message::parse(Frame::new(text.to_owned()))
}

pub fn as_update(frame: Frame) -> RawUpdate {
    match Message::parse(frame) {
        Ok(Message::Update(update)) => update,
        other => panic!("not an update: {other:?}"),
    }
}

pub fn update_with_params(params: &str) -> RawUpdate {
    let frame = format!(r#"{{"jsonrpc":"2.0","method":"session/update","params":{params}}}"#);
    as_update(Frame::new(frame))
}

pub fn chunk(session: &str, text: &str) -> RawUpdate {
    let mut batch = Batch::default();
    batch.text_chunk(&session.into(), UpdateKind::AgentMessageChunk, text);
    as_update(batch.frames().next().unwrap())
}

pub fn text_of(update: &Update) -> String {
    update.text().unwrap().into_owned()
}

/// What a one-letter chunk for a one-letter session counts towards the limits.
pub fn weight() -> usize {
    let mut delivery = delivery();
    let _turn = delivery.open_turn("s").unwrap();
    send(&mut delivery, "s", "x");
    delivery.queued_bytes()
}

pub fn delivery() -> Delivery {
    delivery_with(|_| {})
}

pub fn delivery_with(change: impl FnOnce(&mut DeliveryLimits)) -> Delivery {
    crate::observe::install();
    let mut limits = DeliveryLimits::default();
    change(&mut limits);
    Delivery::new(limits)
}

/// Sends one chunk for each letter.
pub fn send(delivery: &mut Delivery, session: &str, letters: &str) -> Vec<Stamp> {
    letters.chars().map(|one| delivery.handle_update(chunk(session, &one.to_string()))).collect()
}

/// Reads all that a turn has now: chunks as their text, `(a permission)`, and the end as `|count`.
pub fn read(delivery: &mut Delivery, turn: &mut TurnReader) -> String {
    let mut seen = String::new();
    while let Some(event) = next_event(delivery, turn, None) {
        seen += &match event {
            TurnEvent::Update(update) => text_of(&update),
            TurnEvent::Permission(request) => format!("({request})"),
            TurnEvent::End { count } => format!("|{count}"),
        };
    }
    seen
}

pub fn next_event(
    delivery: &mut Delivery,
    turn: &mut TurnReader,
    waker: Option<&Waker>,
) -> Option<TurnEvent<String>> {
    turn.next_event().or_else(|| {
        let is_ready = !turn.has_ended() && delivery.poll_turn(turn, waker).is_ready();
        is_ready.then(|| turn.next_event().expect("a ready turn has an event"))
    })
}

pub fn ended(outcome: &str) -> Option<Result<String, DeliveryGap>> {
    Some(Ok(outcome.to_owned()))
}

pub fn events(delivery: &mut Delivery, id: SubscriberId) -> Vec<SessionEvent> {
    std::iter::from_fn(|| match delivery.poll_subscriber(id, Waker::noop()) {
        Poll::Ready(event) => event,
        Poll::Pending => None,
    })
    .collect()
}

/// Reads all that a subscriber has now: chunks as their text, and gaps as `[missed]`.
pub fn watch(delivery: &mut Delivery, id: SubscriberId) -> String {
    let show = |event| match event {
        SessionEvent::Update(update) => text_of(&update),
        SessionEvent::Gap { missed } => format!("[{missed}]"),
    };
    events(delivery, id).into_iter().map(show).collect()
}

/// Counts how often its wakers are woken.
#[derive(Clone, Default)]
pub struct Wakes(Arc<Count>);

#[derive(Default)]
struct Count(AtomicUsize);

impl Wake for Count {
    fn wake(self: Arc<Self>) {
        self.0.fetch_add(1, Ordering::Relaxed);
    }
}

impl Wakes {
    pub fn waker(&self) -> Waker {
        self.0.clone().into()
    }

    pub fn count(&self) -> usize {
        self.0.0.load(Ordering::Relaxed)
    }
}
