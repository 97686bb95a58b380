//! JSON that stays as it was written, and is decoded only on demand.

mod edit;
mod read;
pub(crate) mod scan;
pub(crate) mod string;
pub(crate) mod write;

use std::{borrow::Cow, fmt};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::Frame;
use scan::{Scanned, Scanner, Span};

/// One valid JSON value, with the bytes that its author wrote. Clones share them.
///
/// ```
/// use turnwire_proto::Json;
///
/// let json = Json::parse(r#"{"id": 9007199254740993, "text": "half \ud83d"}"#)?;
/// assert_eq!(json.get("id").unwrap().as_str(), "9007199254740993");
/// assert_eq!(json.get("text").unwrap().decode::<String>()?, "half \u{fffd}");
/// # Ok::<(), turnwire_proto::JsonError>(())
/// ```
#[derive(Clone)]
pub struct Json {
    text: Frame,
    max_depth: u16,
    /// Whether it is known to nest less than that, which saves a pass when it is decoded.
    is_shallow: bool,
}

/// Why text could not be read or written as JSON of the wanted shape.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(String);

impl From<serde_json::Error> for JsonError {
    fn from(error: serde_json::Error) -> Self {
        Self(error.to_string())
    }
}

impl Json {
    /// How deeply a value may nest when it is decoded. Carrying it has no such limit.
    pub const DEFAULT_MAX_DEPTH: u16 = 128;

    /// Checks that `text` is one JSON value.
    pub fn parse(text: impl Into<bytes::Bytes>) -> Result<Self, JsonError> {
        let text = Frame::new(text);
        let span = Scanner::whole(&text, Scanner::value)
            .map_err(|at| JsonError(format!("invalid JSON at byte {at}")))?;
        Ok(Self::checked(text, Self::DEFAULT_MAX_DEPTH).slice(span))
    }

    /// Serialises `value`. It fails if the result is not one JSON value, which a handwritten
    /// `Serialize` can bring about.
    pub fn encode(value: &(impl Serialize + ?Sized)) -> Result<Self, JsonError> {
        let mut text = Vec::with_capacity(128);
        write::write(value, &mut text)?;
        Self::parse(text).map_err(|error| JsonError(format!("the value was serialised as {error}")))
    }

    /// `null`.
    pub fn null() -> Self {
        Self::constant("null")
    }

    pub(crate) fn constant(json: &'static str) -> Self {
        Self::checked(Frame::from_line(json.into()), Self::DEFAULT_MAX_DEPTH)
    }

    /// An object of these members, each kept as it is written.
    pub fn object<'a>(members: impl IntoIterator<Item = (&'a str, &'a Json)>) -> Self {
        let mut text = Vec::with_capacity(64);
        text.push(b'{');
        for (key, value) in members {
            if text.len() > 1 {
                text.push(b',');
            }
            string::quote(key, &mut text);
            text.push(b':');
            text.extend_from_slice(value.as_str().as_bytes());
        }
        text.push(b'}');
        Self::checked(Frame::from_line(text.into()), Self::DEFAULT_MAX_DEPTH)
    }

    /// The caller must have scanned `text`, or have built it from valid JSON alone.
    #[inline]
    pub(crate) fn checked(text: Frame, max_depth: u16) -> Self {
        Self { text, max_depth, is_shallow: false }
    }

    #[inline]
    pub(crate) fn nesting_at_most(self, depth: usize) -> Self {
        Self { is_shallow: depth <= self.max_depth.into(), ..self }
    }

    pub(crate) fn slice(&self, span: Span) -> Self {
        Self { text: self.text.slice(span.range()), ..*self }
    }

    /// The JSON text.
    #[inline]
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// The JSON text as a frame.
    pub fn as_frame(&self) -> &Frame {
        &self.text
    }

    /// Whether it is `null`.
    pub fn is_null(&self) -> bool {
        self.as_str() == "null"
    }

    /// The text of a string; `None` for any other value.
    pub fn text(&self) -> Option<Cow<'_, str>> {
        let inside = self.as_str().strip_prefix('"')?.strip_suffix('"')?;
        Some(string::unescape(inside))
    }

    /// A member of an object; `None` if it is absent, or this is no object.
    pub fn get(&self, key: &str) -> Option<Json> {
        let mut found = None;
        self.for_each_member(|name, value| {
            if name == key.as_bytes() {
                found = Some(value);
            }
        });
        found.map(|span| self.slice(span))
    }

    /// The text of a member that is a string.
    pub fn get_text(&self, key: &str) -> Option<String> {
        Some(self.get(key)?.text()?.into_owned())
    }

    /// The members of an object, in order; none for any other value.
    pub fn members(&self) -> Vec<(String, Json)> {
        Scanner::whole(&self.text, |it| self.scan_members(it, |it, _| it.value()))
            .expect("the text was checked")
    }

    /// The same, and in one pass those of each element of the member `list`, such as a tool call's
    /// `content`.
    #[doc(hidden)]
    pub fn members_and_those_of(
        &self,
        list: &str,
        mut visit: impl FnMut(Vec<(String, Json)>),
    ) -> Vec<(String, Json)> {
        let mut element =
            |it: &mut Scanner| self.scan_members(it, |it, _| it.value()).map(&mut visit);
        let value = |it: &mut Scanner, key: &[u8]| match key == list.as_bytes() {
            true => it.array(&mut element),
            false => it.value(),
        };
        Scanner::whole(&self.text, |it| self.scan_members(it, value)).expect("the text was checked")
    }

    fn scan_members(
        &self,
        scanner: &mut Scanner,
        mut value: impl FnMut(&mut Scanner, &[u8]) -> Scanned<Span>,
    ) -> Scanned<Vec<(String, Json)>> {
        let mut members = Vec::new();
        scanner.object(|scanner, key| {
            let name = String::from_utf8_lossy(key).into_owned();
            value(scanner, key).map(|span| members.push((name, self.slice(span))))
        })?;
        Ok(members)
    }

    fn for_each_member(&self, mut visit: impl FnMut(&[u8], Span)) {
        Scanner::whole(&self.text, |scanner| {
            scanner.object(|scanner, key| scanner.value().map(|value| visit(key, value)))
        })
        .expect("the text was checked");
    }

    /// Decodes it. Half of a surrogate pair reads as U+FFFD.
    pub fn decode<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        self.check_depth()?;
        let decode = |text: &str| {
            let mut deserializer = serde_json::Deserializer::from_str(text);
            deserializer.disable_recursion_limit();
            T::deserialize(&mut deserializer)
        };
        decode(&self.text).or_else(|error| match string::mend_surrogates(&self.text) {
            Cow::Owned(mended) => Ok(decode(&mended)?),
            Cow::Borrowed(_) => Err(error.into()),
        })
    }

    /// The same, but faster, for a type that asks only what shape each value has.
    pub(crate) fn decode_by_shape<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        self.check_depth()?;
        Ok(T::deserialize(&mut read::Reader::new(&self.text))?)
    }

    fn check_depth(&self) -> Result<(), JsonError> {
        if !self.is_shallow && scan::is_deeper_than(&self.text, self.max_depth.into()) {
            return Err(JsonError(format!("nested more than {} levels deep", self.max_depth)));
        }
        Ok(())
    }

    /// Decodes a result. Peers write an empty one as `null` as often as `{}`.
    pub fn decode_result<T: DeserializeOwned>(&self) -> Result<T, JsonError> {
        self.decode()
            .or_else(|error| if self.is_null() { Self::object([]).decode() } else { Err(error) })
    }

    /// A copy that does not keep the rest of its read buffer alive.
    pub fn compact(&self) -> Self {
        Self { text: self.text.compact(), ..*self }
    }
}

impl From<serde_json::Value> for Json {
    fn from(value: serde_json::Value) -> Self {
        Self::encode(&value).expect("a value has string keys only")
    }
}

impl From<&str> for Json {
    /// The JSON string with this text.
    fn from(text: &str) -> Self {
        let mut quoted = Vec::with_capacity(text.len() + 2);
        string::quote(text, &mut quoted);
        Self::checked(Frame::from_line(quoted.into()), Self::DEFAULT_MAX_DEPTH)
    }
}

impl PartialEq for Json {
    /// Compares the text, so `1.0` is not `1`.
    fn eq(&self, other: &Self) -> bool {
        self.text == other.text
    }
}

impl Eq for Json {}

impl Serialize for Json {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let raw: &RawValue = serde_json::from_str(&self.text).map_err(serde::ser::Error::custom)?;
        serializer.serialize_newtype_struct(write::RAW, raw)
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let raw: Box<str> = Box::<RawValue>::deserialize(deserializer)?.into();
        Self::parse(String::from(raw)).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl fmt::Debug for Json {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}
