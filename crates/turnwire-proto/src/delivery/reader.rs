//! The owner's end of a turn.

use std::collections::VecDeque;

use crate::{
    Decision, TurnToken, Update,
    internal::{Subject, Telemetry},
};

/// One item of a turn's stream: its updates and permission requests in the order written, then
/// exactly one end marker.
#[derive(Debug, PartialEq)]
pub enum TurnEvent<P> {
    /// The next update.
    Update(Update),
    /// The agent asks before it acts.
    Permission(P),
    /// The end marker. It comes however the turn ends; the outcome says how.
    End {
        /// How many updates the turn had.
        count: u64,
    },
}

/// Fewer updates reached a turn's owner than the turn had.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("delivery_gap: {received} of the turn's {expected} updates arrived")]
pub struct DeliveryGap {
    /// The end marker's count.
    pub expected: u64,
    /// How many were read.
    pub received: u64,
}

/// Reads one turn from a [`Delivery`](crate::Delivery), and checks that nothing is missing.
///
/// It holds a batch of events, so that a `Delivery` behind a lock is locked once per batch.
#[derive(Debug)]
pub struct TurnReader<P, O> {
    token: TurnToken,
    session: Box<str>,
    pub(super) batch: VecDeque<TurnEvent<P>>,
    /// The count and the outcome, once the last batch has been taken. A turn that was given up for
    /// being too far behind has no outcome.
    pub(super) ending: Option<(u64, Option<O>)>,
    received: u64,
    outcome: Option<Result<O, DeliveryGap>>,
    ended: bool,
    telemetry: Telemetry,
}

impl<P, O> TurnReader<P, O> {
    pub(super) fn new(token: TurnToken, session: &str, telemetry: Telemetry) -> Self {
        Self {
            token,
            session: session.into(),
            batch: VecDeque::new(),
            ending: None,
            received: 0,
            outcome: None,
            ended: false,
            telemetry,
        }
    }

    /// The turn's token.
    pub fn token(&self) -> TurnToken {
        self.token
    }

    /// The next event of the batch in hand. On `None`, unless the turn
    /// [has ended](Self::has_ended), call [`Delivery::poll_turn`](crate::Delivery::poll_turn).
    #[inline]
    pub fn next_event(&mut self) -> Option<TurnEvent<P>> {
        let Some(event) = self.batch.pop_front() else { return self.end() };
        self.received += u64::from(matches!(event, TurnEvent::Update(_)));
        Some(event)
    }

    fn end(&mut self) -> Option<TurnEvent<P>> {
        let (count, outcome) = self.ending.take()?;
        let gap = DeliveryGap { expected: count, received: self.received };
        let outcome = outcome.filter(|_| self.received == count).ok_or(gap);
        if outcome.is_err() {
            let subject = Subject {
                session: Some(&self.session),
                turn: Some(self.token.get()),
                ordinal: Some(self.received),
                cause: Some("delivery_gap"),
                ..Subject::default()
            };
            self.telemetry.record(Decision::Fail, subject);
        }
        (self.outcome, self.ended) = (Some(outcome), true);
        Some(TurnEvent::End { count })
    }

    /// Whether the end marker has been read.
    #[inline]
    pub fn has_ended(&self) -> bool {
        self.ended
    }

    /// The outcome, once, after the end marker. A short turn is a gap, never a success.
    pub fn take_outcome(&mut self) -> Option<Result<O, DeliveryGap>> {
        self.outcome.take()
    }
}
