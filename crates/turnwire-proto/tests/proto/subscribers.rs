//! Onlookers, and what they are told when they fall behind.

use std::task::{Poll, Waker};

use proptest::{collection::vec, prelude::*};
use turnwire_proto::{Scope, SessionEvent, Update};

use crate::support::{
    Wakes, cases, chunk, delivery, delivery_with, events, read, send, watch, weight,
};

const SCOPES: [Scope; 4] =
    [Scope::Session("s"), Scope::Session("t"), Scope::Connection, Scope::OutsideTurns];

proptest! {
    #![proptest_config(cases(200))]

    #[test]
    fn every_update_is_received_or_counted_in_a_gap_at_its_place(
        limit in 1..3000usize,
        steps in vec((0..3usize, 0..400usize, 0..12usize, 1..4usize), 0..80),
    ) {
        let mut delivery = delivery_with(|limits| limits.max_subscriber_bytes = limit);
        let ids = SCOPES.map(|scope| delivery.subscribe(scope));
        let _turn = delivery.open_turn("s").unwrap();
        let (mut sent, mut seen) = (Vec::new(), SCOPES.map(|_| Vec::new()));
        for (session, size, reader, count) in steps {
            let raw = chunk(["s", "t", "stranger"][session], &"x".repeat(size));
            sent.push(Update { stamp: delivery.handle_update(raw.clone()), raw });
            for &id in ids.get(reader).into_iter().cycle().take(count) {
                if let Poll::Ready(event) = delivery.poll_subscriber(id, Waker::noop()) {
                    seen[reader].push(event.unwrap());
                }
            }
        }
        for ((scope, id), seen) in SCOPES.into_iter().zip(ids).zip(seen) {
            let mut due = sent.iter().filter(|update| match scope {
                Scope::Session(session) => update.session_id() == session,
                Scope::Connection => true,
                Scope::OutsideTurns => update.session_id() != "s",
            });
            for event in seen.into_iter().chain(events(&mut delivery, id)) {
                match event {
                    SessionEvent::Update(update) => prop_assert_eq!(Some(&update), due.next()),
                    SessionEvent::Gap { missed } => {
                        prop_assert!(due.nth(missed as usize - 1).is_some());
                    }
                }
            }
            prop_assert_eq!(due.next(), None);
        }
    }
}

#[test]
fn a_slow_subscriber_gets_one_gap_and_stalls_nobody() {
    let mut delivery = delivery_with(|limits| {
        (limits.max_subscriber_bytes, limits.pause_bytes) = (2 * weight(), 1);
    });
    let [slow, fast] = [0; 2].map(|_| delivery.subscribe(Scope::Session("s")));
    let mut turn = delivery.open_turn("s").unwrap();
    for letter in ["a", "b", "c", "d", "e", "f", "g"] {
        send(&mut delivery, "s", letter);
        assert_eq!(watch(&mut delivery, fast), letter);
        assert_eq!(read(&mut delivery, &mut turn), letter);
        assert!(delivery.poll_may_read(Waker::noop()).is_ready());
    }
    assert_eq!(watch(&mut delivery, slow), "abc[4]");
    send(&mut delivery, "s", "h");
    assert_eq!(watch(&mut delivery, slow), "h");
}

#[test]
fn one_large_update_is_not_falling_behind() {
    let mut delivery = delivery_with(|limits| limits.max_subscriber_bytes = 2 * weight());
    let (subscriber, large) = (delivery.subscribe(Scope::Connection), "x".repeat(10_000));
    delivery.handle_update(chunk("s", &large));
    send(&mut delivery, "s", "ab");
    assert_eq!(watch(&mut delivery, subscriber), large + "ab");
    send(&mut delivery, "s", "cdef");
    assert_eq!(watch(&mut delivery, subscriber), "cde[1]");
}

#[test]
fn a_waiting_subscriber_is_woken_by_its_own_updates_and_by_the_close() {
    let (mut delivery, wakes) = (delivery(), Wakes::default());
    let subscriber = delivery.subscribe(Scope::Session("s"));
    assert!(delivery.poll_subscriber(subscriber, &wakes.waker()).is_pending());
    send(&mut delivery, "t", "x");
    assert_eq!(wakes.count(), 0);
    send(&mut delivery, "s", "a");
    assert_eq!((wakes.count(), watch(&mut delivery, subscriber).as_str()), (1, "a"));
    assert!(delivery.poll_subscriber(subscriber, &wakes.waker()).is_pending());
    delivery.close();
    assert_eq!(wakes.count(), 2);
}

#[test]
fn a_subscription_ends_after_what_it_had_queued() {
    let mut delivery = delivery();
    let before = delivery.subscribe(Scope::Connection);
    send(&mut delivery, "s", "ab");
    delivery.close();
    assert_eq!(watch(&mut delivery, before), "ab");
    for id in [before, delivery.subscribe(Scope::Connection)] {
        assert_eq!(delivery.poll_subscriber(id, Waker::noop()), Poll::Ready(None));
    }
}

#[test]
fn unsubscribing_leaves_the_others_alone() {
    for scope in [Scope::Session("s"), Scope::Connection, Scope::OutsideTurns] {
        let mut delivery = delivery();
        let [leaves, stays] = [0; 2].map(|_| delivery.subscribe(scope));
        send(&mut delivery, "s", "a");
        delivery.unsubscribe(leaves);
        send(&mut delivery, "s", "b");
        assert_eq!(delivery.poll_subscriber(leaves, Waker::noop()), Poll::Ready(None));
        assert_eq!(watch(&mut delivery, stays), "ab");
    }
}
