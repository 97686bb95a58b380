//! The four decisions, as `tracing` and `metrics` show them.

use turnwire_proto::{
    Decision, DeliveryGap, Scope,
    internal::{Subject, Telemetry},
};

use crate::{
    observe::{Observed, observe},
    support::{chunk, delivery, delivery_with, read, send, watch, weight},
};

/// The counters for emit, buffer, gap and fail, which must agree with the events.
fn counts(observed: &Observed) -> [u64; 4] {
    assert_eq!(observed.counters.len(), 4);
    ["emit", "buffer", "gap", "fail"].map(|name| {
        let label = format!("decision={name}");
        let count = observed.counters[&format!("turnwire_delivery_decisions_total {label}")];
        let events = observed.events.iter().filter(|event| event.contains(&label));
        assert_eq!(events.count() as u64, count, "{name}");
        count
    })
}

#[test]
fn all_four_decisions_say_where_they_fell_and_nothing_of_the_content() {
    let room = weight() * 3 / 2;
    let observed = observe(|| {
        let mut delivery = delivery_with(|limits| {
            (limits.max_held_updates, limits.max_queued_bytes) = (1, room);
        });
        delivery.expect_session();
        (0..2).for_each(|_| _ = delivery.handle_update(chunk("s", "secret")));
        delivery.settle_session(Some("s"));
        let mut turn = delivery.open_turn("s").unwrap();
        (0..2).for_each(|_| _ = delivery.handle_update(chunk("s", "secret")));
        assert_eq!(read(&mut delivery, &mut turn), "|2");
    });
    assert_eq!(
        observed.events,
        [
            "DEBUG turnwire::delivery decision=buffer session=s ordinal=0 buffered=1",
            "WARN turnwire::delivery decision=gap session=s ordinal=1 buffered=1",
            "TRACE turnwire::delivery decision=emit session=s turn=1 ordinal=0",
            "TRACE turnwire::delivery decision=emit session=s turn=1 ordinal=1",
            "WARN turnwire::delivery decision=gap session=s turn=1 buffered=2",
            "ERROR turnwire::delivery decision=fail session=s turn=1 ordinal=0 cause=delivery_gap",
        ]
    );
    assert_eq!(counts(&observed), [2, 1, 2, 1]);
}

#[test]
fn a_whole_turn_only_emits() {
    let observed = observe(|| {
        let mut delivery = delivery();
        let mut turn = delivery.open_turn("s").unwrap();
        send(&mut delivery, "s", "abc");
        delivery.close_turn("s", "done".into());
        assert_eq!(read(&mut delivery, &mut turn), "abc|3");
    });
    assert_eq!(counts(&observed), [3, 0, 0, 0]);
}

#[test]
fn an_update_lost_on_the_way_to_the_owner_fails_the_turn_once() {
    let observed = observe(|| {
        // Another connection's first turn has the same token, so its reader can take a batch.
        let mut thief = delivery().open_turn("s").unwrap();
        let mut delivery = delivery();
        let mut turn = delivery.open_turn("s").unwrap();
        send(&mut delivery, "s", "a");
        assert_eq!(read(&mut delivery, &mut turn), "a");
        send(&mut delivery, "s", "b");
        assert_eq!(read(&mut delivery, &mut thief), "b");
        send(&mut delivery, "s", "c");
        delivery.close_turn("s", "done".into());

        assert_eq!(read(&mut delivery, &mut turn), "c|3");
        let gap = turn.take_outcome().unwrap().unwrap_err();
        assert_eq!(gap, DeliveryGap { expected: 3, received: 2 });
        assert!(gap.to_string().starts_with("delivery_gap"));
        assert_eq!((turn.next_event(), turn.take_outcome()), (None, None));
    });
    assert_eq!(counts(&observed), [3, 0, 0, 1]);
}

#[test]
fn a_subscribers_gap_is_reported_once_where_it_opens() {
    let observed = observe(|| {
        let mut delivery = delivery_with(|limits| limits.max_subscriber_bytes = 1);
        let subscriber = delivery.subscribe(Scope::Connection);
        send(&mut delivery, "s", "abcde");
        assert_eq!(watch(&mut delivery, subscriber), "ab[3]");
    });
    assert_eq!(counts(&observed), [5, 0, 1, 0]);
    assert_eq!(observed.events[2], "WARN turnwire::delivery decision=gap session=s ordinal=2");
}

#[test]
fn a_carrier_can_report_its_own_decisions() {
    let subject = Subject { tseq: Some(9), buffered: Some(4), ..Subject::default() };
    let observed = observe(|| Telemetry::default().record(Decision::Buffer, subject));
    assert_eq!(observed.events, ["DEBUG turnwire::delivery decision=buffer tseq=9 buffered=4"]);
    assert_eq!(counts(&observed), [0, 1, 0, 0]);
}
