//! `Json`, with `serde_json` as the reference.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};
use turnwire_proto::Json;

use crate::{
    json_text::{self, is_valid, mutated, nested},
    support::cases,
};

fn parse(text: &str) -> Json {
    Json::parse(text.to_owned()).unwrap()
}

fn assert_agrees(text: &str) {
    let json = Json::parse(text.to_owned());
    assert_eq!(json.is_ok(), is_valid(text), "{text:?}");
    let (Ok(json), Ok(value)) = (json, serde_json::from_str::<Value>(text)) else { return };
    assert_eq!(json.as_str(), text.trim().replace('\n', "\t"));
    assert_eq!(json.decode::<Value>().unwrap(), value);
    assert_eq!(json.text().as_deref(), value.as_str(), "{text:?}");
    assert_eq!(json.is_null(), value.is_null());
    assert_eq!(
        Json::of(&value).decode::<Value>(),
        Json::parse(value.to_string()).unwrap().decode()
    );

    let members = value.as_object().cloned().unwrap_or_default();
    let found = json.members().into_iter().map(|(key, member)| (key, member.decode()));
    let found: serde_json::Map<_, _> = found.map(|(key, value)| (key, value.unwrap())).collect();
    assert_eq!(found, members);
    for key in members.keys().map(String::as_str).chain(["absent"]) {
        let member = json.get(key).map(|member| member.decode::<Value>().unwrap());
        assert_eq!(member.as_ref(), members.get(key));

        let mut inner = Vec::new();
        assert_eq!(json.members_and_those_of(key, |it| inner.push(it)), json.members());
        let lists = json.members().into_iter().filter(|(name, _)| name == key);
        let elements = lists.flat_map(|(_, list)| list.elements());
        assert_eq!(inner, elements.map(|it| it.members()).collect::<Vec<_>>());
    }
}

proptest! {
    #![proptest_config(cases(1000))]

    #[test]
    fn any_spelling_reads_as_the_reference_reads_it(
        value in json_text::value(),
        space in json_text::space(),
    ) {
        prop_assert!(is_valid(&value));
        assert_agrees(&format!("{space}{value}{space}"));
    }

    #[test]
    fn damaged_text_gets_the_verdict_of_the_reference(text in mutated(json_text::value())) {
        assert_agrees(&text);
    }

    #[test]
    fn any_text_is_quoted_and_read_back(text in json_text::text()) {
        let json = Json::from(text.as_str());
        prop_assert_eq!(&serde_json::from_str::<String>(json.as_str()).unwrap(), &text);
        prop_assert_eq!(json.text().unwrap(), text);
    }
}

#[test]
fn the_corners_of_the_grammar_get_the_verdict_of_the_reference() {
    let corners = r#"| |-|01|-01|1.|.5|1.e1|1e|1e+|+1|- 1|1 .5|1 e1|0x1|NaN|tru|truee|nul|1 2|[1,]|[,1]
        |[1 2]|[}|{]|[1}|{"a":1]|{"a"}|{"a":}|{"a":1,}|{a:1}|{1:1}|[[]|[]]|"|"\|"\"|"\x"|"\u12"|"\u12g4"
        |"\u+123"|"\é"|'a'|-0.0e-0|[[],{}]|{"":{}}"#;
    corners.split('|').for_each(assert_agrees);
    ["\u{feff}1", "1\0", "\x0c1", "\u{a0}1", "\"\t\""].into_iter().for_each(assert_agrees);
}

#[test]
fn a_line_feed_is_white_space_between_tokens_and_an_error_in_a_string() {
    assert_eq!(parse("[\n1\n]").decode(), Ok([1]));
    assert!(!parse("[\n1\n]").as_str().contains('\n'));
    assert!(Json::parse("\"a\nb\"").is_err());
}

#[test]
fn escapes_and_wide_characters_work_at_every_offset_in_a_block() {
    let runs = [1, 2, 3, 4, 63, 64, 65, 128].map(|count| "\\".repeat(count));
    let others = ["é", "😀", r"\ud83d\ude00", r"\u00e9", r"\u00e", r"\q", "\\\"", "\x1f", r"\t€"];
    // Blocks are counted from the start of a string, and again from its first escape.
    for start in ["", r"\n"] {
        for offset in 0..=130 {
            for piece in runs.iter().map(String::as_str).chain(others) {
                let inside = format!("{start}{}{piece}", "x".repeat(offset));
                for end in ["", "\"", "\"é\""] {
                    assert_agrees(&format!("\"{inside}{end}"));
                }
            }
        }
    }
}

#[test]
fn half_of_a_surrogate_pair_is_kept_and_reads_as_a_replacement_character() {
    for (inside, text) in [
        (r"\ud83d", "?"),
        (r"\ude00", "?"),
        (r"\ude00\ud83d", "??"),
        (r"a\ud83db", "a?b"),
        (r"\ud83d\n", "?\n"),
        (r"\ud83d\u0041", "?A"),
        (r"\ud83d\ud83d\ude00", "?😀"),
        (r"\\ud83d\udfff", r"\ud83d?"),
    ] {
        let (quoted, text) = (format!("\"{inside}\""), text.replace('?', "\u{fffd}"));
        assert_eq!(parse(&quoted).as_str(), quoted);
        assert_eq!(parse(&quoted).text().unwrap(), text);
        let object = parse(&format!("{{{quoted}:{quoted}}}"));
        assert_eq!(object.get_text(&text), Some(text.clone()));
        assert_eq!(object.decode(), Ok(json!({ &text: text })));
    }
}

#[test]
fn invalid_utf8_is_replaced_in_a_string_and_refused_outside_one() {
    let json = Json::parse(&b"\"a\xc3(\xff\xe2\x82\""[..]).unwrap();
    assert_eq!(json.text().unwrap(), "a\u{fffd}(\u{fffd}\u{fffd}");
    assert!(Json::parse(&b"[1\xff]"[..]).is_err());
}

#[test]
fn values_pass_through_serde_as_they_were_written() {
    let text = r#"[1e999, 123456789012345678901234567890, 1.10, "\ud83d"]"#;
    let json: Json = serde_json::from_str(text).unwrap();
    assert_eq!(Json::encode(&[&json]).unwrap().as_str(), format!("[{text}]"));
    let object = Json::object([("a\"", &json), ("", &Json::null())]);
    assert_eq!(object.compact().as_str(), format!(r#"{{"a\"":{text},"":null}}"#));
    assert!(json.decode::<Value>().is_err());
}

#[test]
fn decoding_stops_exactly_past_128_levels() {
    for (depth, fits) in [(127, true), (128, true), (129, false)] {
        for text in [nested(depth), "[".repeat(depth) + &"]".repeat(depth)] {
            assert_eq!(parse(&text).decode::<Value>().is_ok(), fits, "{text}");
        }
    }
}

#[test]
fn brackets_side_by_side_or_in_strings_are_not_depth() {
    let wide = json!([vec![json!([{}]); 300], "[{".repeat(300)]);
    assert_eq!(parse(&wide.to_string()).decode(), Ok(wide));
}

#[test]
fn any_depth_is_carried() {
    let text = nested(100_000);
    let json = parse(&text);
    assert!(Json::encode(&json).unwrap().as_str() == text);
    assert_eq!(json.get("a").unwrap().as_str().len(), text.len() - 6);
    assert_eq!(json.decode::<Value>().unwrap_err().to_string(), "nested more than 128 levels deep");
}

#[test]
fn a_wrong_bracket_is_found_at_any_depth() {
    let text = nested(200);
    assert!(Json::parse(text.clone()).is_ok());
    for at in text.len() - 200..text.len() {
        let mut wrong = text.clone().into_bytes();
        wrong[at] ^= b']' ^ b'}';
        assert_eq!(
            Json::parse(wrong).unwrap_err().to_string(),
            format!("invalid JSON at byte {at}")
        );
    }
}

#[test]
fn every_shape_of_type_is_encoded_as_the_reference_encodes_it() {
    #[derive(serde::Serialize)]
    enum Shape {
        Unit,
        Newtype(Option<char>),
        Tuple(u128, f32),
        Struct { raw: Json },
    }
    #[derive(serde::Serialize)]
    struct All {
        shapes: Vec<Shape>,
        numbered: BTreeMap<u8, ()>,
        pair: (bool, [i8; 0]),
        none: Vec<BTreeMap<String, f64>>,
    }
    let raw = Shape::Struct { raw: parse("[1.0, 9007199254740993]") };
    let all = All {
        shapes: vec![Shape::Unit, Shape::Newtype(Some('"')), Shape::Tuple(u128::MAX, 0.1), raw],
        numbered: [(1, ()), (2, ())].into(),
        pair: (true, []),
        none: vec![BTreeMap::new(), [(",".into(), f64::NAN)].into()],
    };
    assert_eq!(Json::of(&all).as_str(), serde_json::to_string(&all).unwrap());
    let impossible = [BTreeMap::from([((1, 2), 3)])];
    assert_eq!(Json::encode(&impossible).unwrap_err().to_string(), "key must be a string");
}
