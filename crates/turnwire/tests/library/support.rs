//! Runtimes on which a hang is a failure, and other things that several topics share.

use std::time::Duration;

use serde_json::{Value, json};
use tokio::{
    runtime::Builder,
    time::{sleep, timeout},
};
use turnwire::{
    Error,
    proto::{Gate, Handshake, METHODS, Method, Side},
    transport::{Batch, Frame},
};

use crate::observe;

pub const SECOND: Duration = Duration::from_secs(1);
pub const DAY: Duration = Duration::from_secs(24 * 60 * 60);
const MOMENT: Duration = Duration::from_millis(1);

/// One thread, whose clock jumps ahead whenever every task waits.
pub fn on_virtual_time<T>(test: impl Future<Output = T>) -> T {
    run(Builder::new_current_thread().start_paused(true), 100 * DAY, test)
}

/// Several threads, and the real clock.
pub fn on_threads<T>(test: impl Future<Output = T>) -> T {
    run(Builder::new_multi_thread().worker_threads(3), 40 * SECOND, test)
}

fn run<T>(runtime: &mut Builder, patience: Duration, test: impl Future<Output = T>) -> T {
    observe::install();
    let runtime = runtime.enable_all().build().unwrap();
    runtime.block_on(async { timeout(patience, test).await.expect("the test hangs") })
}

/// On virtual time, lets every other task run until it waits.
pub async fn settle() {
    sleep(MOMENT).await;
}

/// On virtual time, whether `future` still waits once everything else does.
pub async fn stalls(future: impl Future) -> bool {
    timeout(MOMENT, future).await.is_err()
}

/// The `fail` events of a test on virtual time, checked against their counter.
pub fn failures_of(test: impl Future<Output = ()>) -> Vec<String> {
    let mut observed = observe::observe(|| on_virtual_time(test));
    observed.events.retain(|event| event.contains("decision=fail"));
    let counted = observed.counters["turnwire_delivery_decisions_total decision=fail"];
    assert_eq!(counted, observed.events.len() as u64);
    observed.events
}

pub fn batch(line: impl ToString) -> Batch {
    Batch::from_iter([Frame::new(line.to_string())])
}

/// The table's methods that `receiver` takes only behind a gate.
pub fn gated_methods(receiver: Side) -> Vec<&'static Method> {
    let is_gated =
        |method: &&Method| method.receiver == Some(receiver) && method.gate != Gate::Open;
    let methods: Vec<_> = METHODS.iter().filter(is_gated).collect();
    assert!(methods.len() >= 10);
    methods
}

/// The half of a handshake, or the result of `session/new`, that opens `gate` and no other.
pub fn opening(gate: Gate) -> Value {
    let mut half = json!({});
    match gate {
        Gate::Session(member) => half[member] = json!([]),
        gate => Handshake::advertise(&mut half, gate),
    }
    half
}

pub fn is_unadvertised<T>(result: Result<T, Error>) -> bool {
    matches!(result, Err(Error::NotAdvertised { .. }))
}
