//! Numbering frames, and the JSON form of packets.

use proptest::prelude::*;
use turnwire_proto::{Envelope, Frame, Json, Packet};

use crate::{
    json_text,
    support::{cases, reassembly_limits, tseq},
};

fn unwrap(text: &str) -> Option<Packet> {
    Packet::from_json(&Frame::new(text.to_owned()))
}

fn packet() -> impl Strategy<Value = Packet> {
    let number = || prop_oneof![1..10u64, 1..=u64::MAX, Just(u64::MAX)].prop_map(tseq);
    prop_oneof![
        (number(), json_text::value()).prop_map(|(tseq, value)| {
            Packet::Frame { tseq, frame: Frame::new(format!(r#"{{"s":0,"f":{value}}}"#)) }
        }),
        (number(), 1..=usize::MAX, 1..=usize::MAX).prop_map(|(next, frames, bytes)| {
            Packet::Ack { next, limits: reassembly_limits(frames, bytes) }
        }),
        number().prop_map(|next| Packet::End { next }),
    ]
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn any_packet_survives_its_json_form(packet in packet()) {
        let json = packet.to_json();
        prop_assert!(Json::parse(json.clone().into_bytes()).is_ok());
        prop_assert_eq!(Packet::from_json(&json), Some(packet));
    }
}

#[test]
fn frames_are_numbered_from_one_and_the_end_follows_the_last() {
    let mut envelope = Envelope::default();
    assert_eq!(envelope.end(), Packet::End { next: tseq(1) });
    for number in 1..=3 {
        let json = envelope.wrap(Frame::new(r#"{ "id":1.0 }"#)).to_json();
        assert_eq!(json.as_str(), format!(r#"{{"acpenv":1,"s":{number},"f":{{ "id":1.0 }}}}"#));
    }
    assert_eq!(envelope.end().to_json().as_str(), r#"{"acpenv":1,"end":4}"#);
}

#[test]
fn a_report_names_the_next_number_and_both_limits() {
    let ack = Packet::Ack { next: tseq(5), limits: reassembly_limits(6, 7) };
    assert_eq!(ack.to_json().as_str(), r#"{"acpenv":1,"ack":5,"frames":6,"bytes":7}"#);
}

#[test]
fn key_order_white_space_and_unknown_members_do_not_matter() {
    assert_eq!(
        unwrap(r#" { "f" : {"s":9} , "lane":[1], "\u0073": 2, "acpenv": 1 } "#),
        Some(Packet::Frame { tseq: tseq(2), frame: Frame::new(r#"{"s":9}"#) })
    );
}

#[test]
fn anything_else_is_not_enveloped() {
    let whole = ["", "log text", "[]", "1", "{}", r#"{"jsonrpc":"2.0","method":"a"}"#];
    let members = [
        r#""s":1,"f":{}"#,
        r#""acpenv":2,"s":1,"f":{}"#,
        r#""acpenv":"1","s":1,"f":{}"#,
        r#""acpenv":1"#,
        r#""acpenv":1,"s":1"#,
        r#""acpenv":1,"f":{}"#,
        r#""acpenv":1,"s":0,"f":{}"#,
        r#""acpenv":1,"s":-1,"f":{}"#,
        r#""acpenv":1,"s":1.5,"f":{}"#,
        r#""acpenv":1,"s":"1","f":{}"#,
        r#""acpenv":1,"s":18446744073709551616,"f":{}"#,
        r#""acpenv":1,"s":1,"f":[]"#,
        r#""acpenv":1,"s":1,"f":"{}""#,
        r#""acpenv":1,"s":1,"f":{"#,
        r#""acpenv":1,"s":1,"f":{}}"#,
        r#""acpenv":1,"ack":1"#,
        r#""acpenv":1,"ack":0,"frames":1,"bytes":1"#,
        r#""acpenv":1,"ack":1,"frames":0,"bytes":1"#,
        r#""acpenv":1,"ack":1,"frames":1,"bytes":0"#,
        r#""acpenv":1,"end":0"#,
    ];
    let objects = members.map(|members| format!("{{{members}}}"));
    for text in whole.into_iter().chain(objects.iter().map(String::as_str)) {
        assert_eq!(unwrap(text), None, "{text}");
    }
}
