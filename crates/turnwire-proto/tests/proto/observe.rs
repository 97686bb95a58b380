//! Captures what one thread reports through `tracing` and `metrics`.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    fmt,
    sync::{
        Arc, Once,
        atomic::{AtomicU64, Ordering},
    },
};

use metrics::{Counter, Gauge, Histogram, Key, KeyName, SharedString, Unit};
use tracing::{Event, Metadata, field::Field, span};

thread_local! {
    static EVENTS: RefCell<Option<Vec<String>>> = const { RefCell::new(None) };
}

pub struct Observed {
    /// Each as `LEVEL target field=value ...`.
    pub events: Vec<String>,
    /// By `name label=value`.
    pub counters: BTreeMap<String, u64>,
}

pub fn observe(run: impl FnOnce()) -> Observed {
    install();
    let recorder = Recorder::default();
    EVENTS.set(Some(Vec::new()));
    metrics::with_local_recorder(&recorder, run);
    let counters = recorder.0.take().into_iter();
    Observed {
        events: EVENTS.take().unwrap(),
        counters: counters.map(|(key, count)| (key, count.load(Ordering::Relaxed))).collect(),
    }
}

/// `tracing` caches, for the whole process, whether anybody listens to an event. So one subscriber
/// serves all tests, and is installed before any of them makes a decision.
pub fn install() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing::subscriber::set_global_default(Subscriber).unwrap());
}

struct Subscriber;

impl tracing::Subscriber for Subscriber {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }

    fn event(&self, event: &Event<'_>) {
        EVENTS.with_borrow_mut(|events| {
            let Some(events) = events else { return };
            let mut line = format!("{} {}", event.metadata().level(), event.metadata().target());
            event.record(&mut |field: &Field, value: &dyn fmt::Debug| {
                line += &format!(" {field}={value:?}").replace('"', "");
            });
            events.push(line);
        });
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        span::Id::from_u64(1)
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}

#[derive(Default)]
struct Recorder(RefCell<BTreeMap<String, Arc<AtomicU64>>>);

impl metrics::Recorder for Recorder {
    fn register_counter(&self, key: &Key, _: &metrics::Metadata<'_>) -> Counter {
        let labels = key.labels().map(|label| format!(" {}={}", label.key(), label.value()));
        let name = key.name().to_owned() + &labels.collect::<String>();
        Counter::from_arc(self.0.borrow_mut().entry(name).or_default().clone())
    }

    fn register_gauge(&self, _: &Key, _: &metrics::Metadata<'_>) -> Gauge {
        Gauge::noop()
    }

    fn register_histogram(&self, _: &Key, _: &metrics::Metadata<'_>) -> Histogram {
        Histogram::noop()
    }

    fn describe_counter(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_gauge(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
    fn describe_histogram(&self, _: KeyName, _: Option<Unit>, _: SharedString) {}
}
