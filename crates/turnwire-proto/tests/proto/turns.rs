//! Stamps, and the stream that a turn's owner reads.

use turnwire_proto::{Scope, Stamp, TurnBusy, TurnEvent, internal::Stamper};

use crate::support::{chunk, delivery, ended, next_event, read, send, update_with_params, watch};

#[test]
fn a_turn_is_its_events_in_order_then_the_count_then_the_outcome() {
    let mut delivery = delivery();
    let mut turn = delivery.open_turn("s").unwrap();
    send(&mut delivery, "s", "ab");
    delivery.queue_permission("s", "may I".into()).unwrap();
    send(&mut delivery, "s", "c");
    delivery.close_turn("s", "done".into());
    send(&mut delivery, "s", "z");
    assert_eq!(turn.take_outcome(), None);
    assert_eq!(read(&mut delivery, &mut turn), "ab(may I)c|3");
    assert_eq!(turn.take_outcome(), ended("done"));
}

#[test]
fn stragglers_of_a_turn_that_lost_its_owner_reach_subscribers_and_not_the_next_turn() {
    for is_abandoned in [false, true] {
        let mut delivery = delivery();
        let subscriber = delivery.subscribe(Scope::Session("s"));
        let mut first = delivery.open_turn("s").unwrap();
        send(&mut delivery, "s", "a");
        if is_abandoned {
            delivery.abandon(first.token());
        } else {
            assert!(delivery.cut_short(first.token(), "deadline".into()));
        }
        assert_eq!(delivery.open_turn("s").unwrap_err(), TurnBusy(first.token()));
        assert_eq!(send(&mut delivery, "s", "b")[0].turn, Some(first.token()));
        assert_eq!(delivery.queue_permission("s", "late".into()), Err("late".into()));
        delivery.close_turn("s", "cancelled".into());

        let mut second = delivery.open_turn("s").unwrap();
        send(&mut delivery, "s", "c");
        assert_eq!(read(&mut delivery, &mut second), "c");
        assert_eq!(watch(&mut delivery, subscriber), "abc");
        if !is_abandoned {
            assert_eq!(read(&mut delivery, &mut first), "a|1");
            assert_eq!(first.take_outcome(), ended("deadline"));
        }
    }
}

#[test]
fn the_peers_meta_is_passed_on_and_steers_no_stamp() {
    let mut delivery = delivery();
    let mut other = delivery.open_turn("other").unwrap();
    let mut turn = delivery.open_turn("s").unwrap();
    let claims = r#""turn":1,"turnId":1,"ordinal":41,"rx_seq":99,"tseq":5"#;
    let meta = format!(r#""_meta":{{{claims},"sessionId":"other"}}"#);
    let params = format!(r#"{{"sessionId":"s",{claims},"update":{{{claims},{meta}}},{meta}}}"#);
    for ordinal in 0..3 {
        delivery.handle_update(update_with_params(&params));
        let event = next_event(&mut delivery, &mut turn, None);
        let Some(TurnEvent::Update(update)) = event else { panic!("{event:?}") };
        assert_eq!(update.stamp, Stamp { turn: Some(turn.token()), ordinal, rx_seq: ordinal + 1 });
        assert_eq!(update.params().as_str(), params);
    }
    assert_eq!(read(&mut delivery, &mut other), "");
}

#[test]
fn a_session_is_the_same_however_its_id_is_escaped() {
    let mut delivery = delivery();
    let turn = delivery.open_turn("a/é").unwrap();
    let update = update_with_params(r#"{"sessionId":"\u0061\/\u00e9","update":{}}"#);
    assert_eq!(delivery.handle_update(update).turn, Some(turn.token()));
}

#[test]
fn a_backlog_of_several_batches_arrives_whole() {
    let mut delivery = delivery();
    let mut turn = delivery.open_turn("s").unwrap();
    let mut expected = String::new();
    for number in 0..40 {
        let text = format!("{number:40000}");
        delivery.handle_update(chunk("s", &text));
        delivery.queue_permission("s", number.to_string()).unwrap();
        expected += &format!("{text}({number})");
    }
    delivery.close_turn("s", "done".into());
    assert!(read(&mut delivery, &mut turn) == expected + "|40");
    assert_eq!((turn.take_outcome(), delivery.queued_bytes()), (ended("done"), 0));
}

#[test]
fn removing_a_session_spares_its_open_turn() {
    let mut delivery = delivery();
    let mut turn = delivery.open_turn("s").unwrap();
    delivery.remove_session("s");
    assert_eq!(delivery.open_turn_of("s"), Some(turn.token()));
    send(&mut delivery, "s", "a");
    delivery.close_turn("s", "done".into());
    assert_eq!(read(&mut delivery, &mut turn), "a|1");
}

#[test]
fn a_token_is_not_reused_after_its_session_is_forgotten() {
    let mut stamper = Stamper::default();
    let first = stamper.open_turn("s").unwrap();
    assert_eq!([stamper.close_turn("s"), stamper.close_turn("s")], [Some((first, 0)), None]);
    stamper.remove_session("s");
    assert!(!stamper.knows("s"));
    assert_ne!(stamper.open_turn("s").unwrap(), first);
}

#[test]
fn a_flood_of_strangers_does_not_disturb_a_known_sessions_ordinals() {
    let mut stamper = Stamper::default();
    assert_eq!(stamper.stamp("s").ordinal, 0);
    stamper.add_session("s");
    for number in 0..3000 {
        let stranger = format!("{number:1000}");
        assert_eq!([0; 2].map(|_| stamper.stamp(&stranger).ordinal), [0, 1]);
        assert!(!stamper.knows(&stranger));
    }
    assert_eq!(stamper.stamp("s"), Stamp { turn: None, ordinal: 1, rx_seq: 6002 });
}
