//! The four delivery decisions, reported through `tracing` and `metrics`.

use tracing::Level;

/// What the delivery core did with a frame or an update.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Decision {
    /// Passed it on, in order.
    Emit,
    /// Held it back, until an earlier frame or its session arrives.
    Buffer,
    /// Dropped it for a consumer that was too far behind, and will tell that consumer.
    Gap,
    /// Failed a turn or a transport rather than go on with a hole.
    Fail,
}

impl Decision {
    /// The `decision` field of its event, and label of its counter.
    pub fn name(self) -> &'static str {
        match self {
            Self::Emit => "emit",
            Self::Buffer => "buffer",
            Self::Gap => "gap",
            Self::Fail => "fail",
        }
    }
}

/// What a decision was about. Never a prompt, a tool's output or any other content.
#[derive(Clone, Copy, Debug, Default)]
pub struct Subject<'a> {
    /// The session's id.
    pub session: Option<&'a str>,
    /// The turn's token.
    pub turn: Option<u64>,
    /// The update's ordinal.
    pub ordinal: Option<u64>,
    /// The frame's number on an unordered carrier.
    pub tseq: Option<u64>,
    /// How many are held or queued.
    pub buffered: Option<usize>,
    /// Why it failed, such as `delivery_gap`.
    pub cause: Option<&'static str>,
}

/// Reports decisions as events with the target `turnwire::delivery`, and on the counter
/// `turnwire_delivery_decisions_total` of the recorder that is installed when this is made.
#[derive(Clone, Debug)]
pub struct Telemetry {
    counters: [metrics::Counter; 4],
}

impl Default for Telemetry {
    fn default() -> Self {
        let decisions = [Decision::Emit, Decision::Buffer, Decision::Gap, Decision::Fail];
        Self { counters: decisions.map(counter) }
    }
}

fn counter(decision: Decision) -> metrics::Counter {
    metrics::counter!("turnwire_delivery_decisions_total", "decision" => decision.name())
}

impl Telemetry {
    /// Reports one decision.
    #[inline(always)]
    pub fn record(&self, decision: Decision, subject: Subject<'_>) {
        self.counters[decision as usize].increment(1);
        macro_rules! event {
            ($level:expr) => {
                tracing::event!(
                    target: "turnwire::delivery",
                    $level,
                    decision = decision.name(),
                    session = subject.session,
                    turn = subject.turn,
                    ordinal = subject.ordinal,
                    tseq = subject.tseq,
                    buffered = subject.buffered,
                    cause = subject.cause,
                )
            };
        }
        match decision {
            Decision::Emit => event!(Level::TRACE),
            Decision::Buffer => event!(Level::DEBUG),
            Decision::Gap => event!(Level::WARN),
            Decision::Fail => event!(Level::ERROR),
        }
    }
}
