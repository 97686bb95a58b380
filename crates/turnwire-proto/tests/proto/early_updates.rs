//! Updates that come before anybody can subscribe to their session.

use turnwire_proto::{Scope, SessionEvent, Stamp};

use crate::support::{Delivery, delivery, delivery_with, events, send, watch, weight};

fn subscribe_and_watch(delivery: &mut Delivery, session: &str) -> String {
    let subscriber = delivery.subscribe(Scope::Session(session));
    watch(delivery, subscriber)
}

#[test]
fn updates_before_the_response_reach_the_first_subscriber_with_their_stamps() {
    let mut delivery = delivery();
    delivery.expect_session();
    send(&mut delivery, "s", "ab");
    delivery.handle_other_frame();
    delivery.settle_session(Some("s"));
    send(&mut delivery, "s", "c");
    let [first, second] = [0; 2].map(|_| delivery.subscribe(Scope::Session("s")));
    send(&mut delivery, "s", "d");

    let stamps = events(&mut delivery, first).into_iter().map(|event| match event {
        SessionEvent::Update(update) => update.stamp,
        gap => panic!("{gap:?}"),
    });
    let expected = [(0, 1), (1, 2), (2, 4), (3, 5)];
    let expected = expected.map(|(ordinal, rx_seq)| Stamp { turn: None, ordinal, rx_seq });
    assert_eq!(stamps.collect::<Vec<_>>(), expected);
    assert_eq!(watch(&mut delivery, second), "d");
}

#[test]
fn a_subscriber_that_comes_before_the_response_gets_each_update_once() {
    let mut delivery = delivery();
    delivery.expect_session();
    send(&mut delivery, "s", "ab");
    let subscriber = delivery.subscribe(Scope::Session("s"));
    send(&mut delivery, "s", "c");
    delivery.settle_session(Some("s"));
    send(&mut delivery, "s", "d");
    assert_eq!(watch(&mut delivery, subscriber), "abcd");
    assert_eq!(subscribe_and_watch(&mut delivery, "s"), "");
}

#[test]
fn sessions_that_open_together_each_get_their_own() {
    let mut delivery = delivery();
    (0..3).for_each(|_| delivery.expect_session());
    for (session, letters) in [("s", "a"), ("t", "x"), ("s", "b")] {
        send(&mut delivery, session, letters);
    }
    delivery.settle_session(None);
    delivery.settle_session(Some("s"));
    send(&mut delivery, "t", "y");
    delivery.settle_session(Some("t"));
    assert_eq!(["s", "t"].map(|id| subscribe_and_watch(&mut delivery, id)), ["ab", "xy"]);
}

#[test]
fn past_either_limit_the_rest_is_one_gap() {
    for (updates, bytes) in [(3, usize::MAX), (usize::MAX, 3 * weight())] {
        for (sent, seen) in [("ab", "ab"), ("abc", "abc"), ("abcd", "abc[1]"), ("abcde", "abc[2]")]
        {
            // The limits hold on both sides of the response.
            for before in 0..=sent.len() {
                let mut delivery = delivery_with(|limits| {
                    (limits.max_held_updates, limits.max_held_bytes) = (updates, bytes);
                });
                delivery.expect_session();
                send(&mut delivery, "s", &sent[..before]);
                delivery.settle_session(Some("s"));
                send(&mut delivery, "s", &sent[before..]);
                assert_eq!(subscribe_and_watch(&mut delivery, "s"), seen, "{before}");
            }
        }
    }
}

#[test]
fn room_that_is_freed_does_not_move_a_gap() {
    let mut delivery = delivery_with(|limits| limits.max_held_updates = 2);
    (0..2).for_each(|_| delivery.expect_session());
    send(&mut delivery, "t", "x");
    send(&mut delivery, "s", "ab");
    delivery.settle_session(Some("t"));
    send(&mut delivery, "s", "c");
    delivery.settle_session(Some("s"));
    assert_eq!(subscribe_and_watch(&mut delivery, "s"), "a[2]");
}

#[test]
fn a_session_crowded_out_by_strangers_is_still_told_of_its_loss() {
    let mut delivery = delivery_with(|limits| limits.max_held_updates = 1);
    delivery.expect_session();
    let name = |number: usize| format!("{number:20000}");
    for number in 0..=60 {
        send(&mut delivery, &name(number), "x");
    }
    delivery.settle_session(Some(&name(60)));
    let subscriber = delivery.subscribe(Scope::Session(&name(60)));
    assert!(matches!(events(&mut delivery, subscriber)[..], [SessionEvent::Gap { missed: 1.. }]));
}

#[test]
fn strangers_reach_a_subscriber_of_the_connection_and_are_not_kept() {
    let mut delivery = delivery();
    let everything = delivery.subscribe(Scope::Connection);
    send(&mut delivery, "s", "a");
    delivery.expect_session();
    send(&mut delivery, "t", "b");
    delivery.settle_session(None);
    for session in ["s", "t"] {
        delivery.add_session(session);
        assert_eq!(subscribe_and_watch(&mut delivery, session), "");
    }
    assert_eq!(watch(&mut delivery, everything), "ab");
}

#[test]
fn only_updates_outside_turns_wait_and_only_while_the_session_lives() {
    let mut delivery = delivery();
    for session in ["s", "t"] {
        delivery.add_session(session);
        send(&mut delivery, session, "a");
        let _turn = delivery.open_turn(session).unwrap();
        send(&mut delivery, session, "b");
        delivery.close_turn(session, "done".into());
        send(&mut delivery, session, "c");
    }
    delivery.remove_session("t");
    assert_eq!(["s", "t"].map(|id| subscribe_and_watch(&mut delivery, id)), ["ac", ""]);
}
