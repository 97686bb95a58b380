//! When the reader pauses, and which turn fails when it cannot.

use std::task::Waker;

use turnwire_proto::{DeliveryGap, DeliveryLimits, Scope};

use crate::support::{
    Delivery, TurnReader, Wakes, delivery_with, ended, read, send, watch, weight,
};

fn may_read(delivery: &mut Delivery) -> bool {
    delivery.poll_may_read(Waker::noop()).is_ready()
}

/// A reader that has paused for the turn on session `s`.
fn paused() -> (Delivery, TurnReader, Wakes) {
    let mut delivery = delivery_with(|limits| limits.pause_bytes = 3 * weight());
    let (turn, reader) = (delivery.open_turn("s").unwrap(), Wakes::default());
    send(&mut delivery, "s", "ab");
    assert!(may_read(&mut delivery));
    send(&mut delivery, "s", "c");
    assert!(delivery.poll_may_read(&reader.waker()).is_pending());
    (delivery, turn, reader)
}

fn with_room_for(updates: usize) -> Delivery {
    delivery_with(|limits| limits.max_queued_bytes = updates * weight())
}

#[test]
fn the_default_limits_are_as_documented() {
    let expected = DeliveryLimits {
        pause_bytes: 1 << 20,
        max_queued_bytes: 128 << 20,
        max_subscriber_bytes: 16 << 20,
        max_held_updates: 1024,
        max_held_bytes: 16 << 20,
    };
    assert_eq!(DeliveryLimits::default(), expected);
}

#[test]
fn the_reader_resumes_when_the_owner_catches_up() {
    let (mut delivery, mut turn, reader) = paused();
    assert_eq!(read(&mut delivery, &mut turn), "abc");
    assert_eq!((reader.count(), may_read(&mut delivery)), (1, true));
}

#[test]
fn the_reader_resumes_when_the_owner_leaves() {
    let (mut delivery, turn, reader) = paused();
    delivery.abandon(turn.token());
    assert_eq!((reader.count(), may_read(&mut delivery), delivery.queued_bytes()), (1, true, 0));
}

#[test]
fn the_reader_reads_on_just_while_another_owner_is_starved() {
    let (mut delivery, _slow, reader) = paused();
    let (mut other, owner) = (delivery.open_turn("t").unwrap(), Wakes::default());
    assert!(delivery.poll_turn(&mut other, None).is_pending());
    assert_eq!(reader.count(), 0);

    assert!(delivery.poll_turn(&mut other, Some(&owner.waker())).is_pending());
    assert_eq!((reader.count(), may_read(&mut delivery)), (1, true));
    delivery.stop_waiting(other.token());
    assert!(!may_read(&mut delivery));

    assert!(delivery.poll_turn(&mut other, Some(&owner.waker())).is_pending());
    send(&mut delivery, "t", "x");
    assert_eq!((owner.count(), may_read(&mut delivery)), (1, false));
}

#[test]
fn the_reader_reads_on_just_while_a_response_is_awaited() {
    let (mut delivery, _slow, reader) = paused();
    delivery.start_waiting_on_response();
    delivery.start_waiting_on_response();
    assert_eq!(reader.count(), 1);
    delivery.stop_waiting_on_response();
    assert!(may_read(&mut delivery));
    delivery.stop_waiting_on_response();
    assert!(!may_read(&mut delivery));
}

#[test]
fn the_reader_pauses_at_the_limit_if_that_comes_before_the_pause() {
    let mut delivery = with_room_for(2);
    let mut turn = delivery.open_turn("s").unwrap();
    send(&mut delivery, "s", "ab");
    assert!(!may_read(&mut delivery));
    assert_eq!(read(&mut delivery, &mut turn), "ab");
}

#[test]
fn past_the_limit_only_the_turn_furthest_behind_fails() {
    let mut delivery = with_room_for(6);
    let subscriber = delivery.subscribe(Scope::Session("t"));
    let [mut first, mut behind, mut last] =
        ["s", "t", "u"].map(|id| delivery.open_turn(id).unwrap());
    send(&mut delivery, "t", "a");
    assert_eq!(read(&mut delivery, &mut behind), "a");
    send(&mut delivery, "s", "12");
    send(&mut delivery, "t", "bcd");
    send(&mut delivery, "u", "x");
    assert_eq!(delivery.queued_bytes(), 6 * weight());

    send(&mut delivery, "u", "y");
    send(&mut delivery, "t", "e");
    assert_eq!(delivery.queued_bytes(), 4 * weight());
    assert_eq!(delivery.open_turn_of("t"), Some(behind.token()));
    ["s", "t", "u"].into_iter().for_each(|id| delivery.close_turn(id, "done".into()));

    assert_eq!(read(&mut delivery, &mut behind), "|4");
    assert_eq!(behind.take_outcome(), Some(Err(DeliveryGap { expected: 4, received: 1 })));
    for (turn, seen) in [(&mut first, "12|2"), (&mut last, "xy|2")] {
        assert_eq!(read(&mut delivery, turn), seen);
        assert_eq!(turn.take_outcome(), ended("done"));
    }
    assert_eq!(watch(&mut delivery, subscriber), "abcde");
}

#[test]
fn a_finished_turn_that_is_given_up_is_no_success() {
    let mut delivery = with_room_for(3);
    let [mut unread, _other] = ["s", "t"].map(|id| delivery.open_turn(id).unwrap());
    send(&mut delivery, "s", "abc");
    delivery.close_turn("s", "done".into());
    send(&mut delivery, "t", "x");
    assert_eq!(read(&mut delivery, &mut unread), "|3");
    assert_eq!(unread.take_outcome(), Some(Err(DeliveryGap { expected: 3, received: 0 })));
}

#[test]
fn an_owner_that_stalls_with_a_batch_in_hand_does_not_fail_one_that_keeps_up() {
    let mut delivery = with_room_for(3);
    let [mut stalled, mut prompt] = ["s", "t"].map(|id| delivery.open_turn(id).unwrap());
    send(&mut delivery, "s", "abc");
    assert!(delivery.poll_turn(&mut stalled, None).is_ready());
    assert!(!may_read(&mut delivery));
    for letter in ["w", "x", "y", "z"] {
        send(&mut delivery, "t", letter);
        assert_eq!(read(&mut delivery, &mut prompt), letter);
    }
    send(&mut delivery, "s", "defg");
    assert_eq!(read(&mut delivery, &mut stalled), "abc|7");
    assert_eq!(delivery.queued_bytes(), 0);
}
