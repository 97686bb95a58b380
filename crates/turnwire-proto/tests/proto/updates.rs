//! Views on an update, and what happens to what ACP does not define.

use proptest::prelude::*;
use turnwire_proto::{RawUpdate, StopReason, TurnEvent, UpdateKind, schema::SessionUpdate};

use crate::{
    json_text,
    support::{cases, chunk, delivery, next_event, update_with_params},
};

fn update(json: &str) -> RawUpdate {
    update_with_params(&format!(r#"{{"sessionId":"s","update":{json}}}"#))
}

#[test]
fn a_known_update_has_a_typed_view() {
    assert!(matches!(chunk("s", "hi").decode(), Ok(SessionUpdate::AgentMessageChunk(_))));
}

proptest! {
    #![proptest_config(cases(500))]

    #[test]
    fn the_typed_view_is_what_the_reference_reads(
        json in json_text::object(vec![
            (json_text::member("sessionUpdate", Just(r#""tool_call""#.into())), [1, 30, 1]),
            (json_text::member("toolCallId", json_text::string()), [1, 30, 1]),
            (json_text::member("title", json_text::string()), [1, 30, 1]),
            (json_text::member("rawInput", json_text::value()), [1, 30, 1]),
            (json_text::member("content", json_text::value()), [1, 1, 0]),
        ]),
    ) {
        prop_assert_eq!(update(&json).decode().ok(), serde_json::from_str(&json).ok());
    }
}

#[test]
fn only_the_agents_message_is_text() {
    for (kind, text) in [
        ("agent_message_chunk", Some("hi")),
        ("agent_thought_chunk", None),
        ("user_message_chunk", None),
    ] {
        let json =
            format!(r#"{{"sessionUpdate":"{kind}","content":{{"type":"text","text":"hi"}}}}"#);
        assert_eq!(update(&json).kind().name(), kind);
        assert_eq!(update(&json).text().as_deref(), text);
        assert_eq!(update(&json).chunk_text().as_deref(), Some("hi"));
    }
}

#[test]
fn unknown_kinds_fields_and_content_are_delivered_as_they_came() {
    let novelties = [
        (r#"{"sessionUpdate":"hologram", "depth":1.50}"#, UpdateKind::Unknown, false),
        (r#"{"sessionUpdate":7}"#, UpdateKind::Unknown, false),
        (r#"{"sessionUpdate":1,"content":{"type":"text","text":"x"}}"#, UpdateKind::Unknown, false),
        ("null", UpdateKind::Unknown, false),
        (r#"{"sessionUpdate":"plan","entries":[],"mood":"calm"}"#, UpdateKind::Plan, true),
        (
            r#"{"sessionUpdate":"agent_message_chunk","content":{"type":"smell","text":"rose"}}"#,
            UpdateKind::AgentMessageChunk,
            false,
        ),
    ];
    let mut delivery = delivery();
    let mut turn = delivery.open_turn("s").unwrap();
    for (ordinal, (json, kind, is_typed)) in (0..).zip(novelties) {
        delivery.handle_update(update(json));
        let event = next_event(&mut delivery, &mut turn, None);
        let Some(TurnEvent::Update(update)) = event else { panic!("{event:?}") };
        assert_eq!((update.json_text(), update.stamp.ordinal), (json, ordinal));
        assert_eq!((update.kind(), update.decode().is_ok(), update.text()), (kind, is_typed, None));
    }
}

#[test]
fn an_unknown_stop_reason_keeps_its_name() {
    for name in ["end_turn", "max_tokens", "max_turn_requests", "refusal", "cancelled", "bored"] {
        let reason = StopReason::from(name);
        assert_eq!(reason.to_string(), name);
        assert_eq!(matches!(reason, StopReason::Unknown(_)), name == "bored");
    }
}

#[test]
fn a_compacted_update_is_the_same_update_in_other_memory() {
    let shared = chunk("s", "hi");
    let mut own = shared.clone();
    assert_eq!(own.frame().as_ptr(), shared.frame().as_ptr());
    own.compact();
    assert_ne!(own.frame().as_ptr(), shared.frame().as_ptr());
    assert_eq!(own, shared);
}
