//! No implementation of serde's traits can put invalid JSON into a `Json`.

use proptest::prelude::*;
use serde::{
    Deserialize, Serialize, Serializer,
    de::value::{Error, MapDeserializer},
    ser::{Error as _, SerializeMap, SerializeSeq, SerializeStruct, SerializeTuple},
};
use turnwire_proto::Json;

use crate::{
    json_text::{self, is_valid, mutated},
    support::cases,
};

/// The name by which `serde_json` knows text that it must copy unchecked.
const RAW_VALUE: &str = "$serde_json::private::RawValue";

const INVALID_TEXTS: [&str; 8] =
    [r#""\€""#, r#""\""#, "\"a\nb\"", "", "{", "1 2", r#""a","b""#, r#"1},"id":{"a":2"#];

struct PosingAsRaw<'a>(&'a str);

impl Serialize for PosingAsRaw<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut raw = serializer.serialize_struct(RAW_VALUE, 1)?;
        raw.serialize_field(RAW_VALUE, self.0)?;
        raw.end()
    }
}

/// Ways to break serde's rules that need no private name.
#[derive(Debug)]
enum Misuse {
    KeyWithoutValue,
    ValueWithoutKey,
    WrongLength,
    IgnoredError,
}

impl Serialize for Misuse {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::KeyWithoutValue => {
                let mut map = serializer.serialize_map(None)?;
                map.serialize_key("key")?;
                map.end()
            }
            Self::ValueWithoutKey => {
                let mut map = serializer.serialize_map(None)?;
                map.serialize_value("value")?;
                map.end()
            }
            Self::WrongLength => {
                let mut tuple = serializer.serialize_tuple(0)?;
                tuple.serialize_element(&1)?;
                tuple.end()
            }
            Self::IgnoredError => {
                let mut tuple = serializer.serialize_tuple(1)?;
                assert!(tuple.serialize_element(&FailingHalfway).is_err());
                tuple.end()
            }
        }
    }
}

struct FailingHalfway;

impl Serialize for FailingHalfway {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_seq(None)?.serialize_element(&1)?;
        Err(S::Error::custom("halfway"))
    }
}

#[test]
fn invalid_text_that_poses_as_a_raw_value_is_refused() {
    for text in INVALID_TEXTS {
        assert!(Json::encode(&PosingAsRaw(text)).is_err(), "{text}");
    }
    let error = Json::encode(&vec![PosingAsRaw(r#""\€""#)]).unwrap_err();
    assert_eq!(error.to_string(), "the value was serialised as invalid JSON at byte 3");
}

#[test]
fn invalid_text_from_a_deserializer_is_refused() {
    let deserialize = |text: &str| {
        Json::deserialize(MapDeserializer::<_, Error>::new([(RAW_VALUE, text)].into_iter()))
    };
    assert_eq!(deserialize("[1]").unwrap().as_str(), "[1]");
    for text in INVALID_TEXTS {
        assert!(deserialize(text).is_err(), "{text}");
    }
}

#[test]
fn a_type_that_breaks_the_rules_of_serde_is_refused() {
    use Misuse::*;
    for misuse in [KeyWithoutValue, ValueWithoutKey, WrongLength, IgnoredError] {
        assert!(Json::encode(&misuse).is_err(), "{misuse:?}");
    }
}

#[test]
#[should_panic = "invalid JSON"]
fn an_object_cannot_be_given_an_invalid_member() {
    Json::null().with("key", &PosingAsRaw(r#""\€""#));
}

#[test]
fn white_space_around_a_raw_value_is_dropped() {
    assert_eq!(Json::of(&PosingAsRaw(" \"a\"\n")).text().unwrap(), "a");
    assert!(Json::of(&PosingAsRaw(" null ")).is_null());
}

proptest! {
    #![proptest_config(cases(1000))]

    #[test]
    fn a_raw_value_is_encoded_only_if_it_is_valid(text in mutated(json_text::value())) {
        prop_assert_eq!(Json::encode(&PosingAsRaw(&text)).is_ok(), is_valid(&text));
    }
}
