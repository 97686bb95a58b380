//! Feeds checked JSON to a type that goes by its shape, as ACP's tagged unions do.
//!
//! Such a type buffers all that it reads. `serde_json` would unescape each string byte by byte and
//! have it copied; here the finished string is handed over.

use std::borrow::Cow;

use serde::de::{DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor};
use serde_json::Error;

use super::scan::Scanner;
use crate::Frame;

pub(super) struct Reader<'de> {
    text: &'de str,
    scanner: Scanner<'de>,
}

impl<'de> Reader<'de> {
    pub fn new(text: &'de Frame) -> Self {
        Self { text, scanner: Scanner::new(text) }
    }

    /// Reads the next element or key, unless `close` comes first.
    fn next<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
        close: u8,
    ) -> Result<Option<T::Value>, Error> {
        self.scanner.eat(b',');
        (self.scanner.peek() != close).then(|| seed.deserialize(self)).transpose()
    }

    fn close<T>(&mut self, bracket: u8, value: T) -> Result<T, Error> {
        self.scanner.eat(bracket).then_some(value).ok_or_else(|| Error::custom("too many elements"))
    }
}

impl<'de> Deserializer<'de> for &mut Reader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.scanner.eat(b'{') {
            return visitor.visit_map(&mut *self).and_then(|value| self.close(b'}', value));
        }
        if self.scanner.eat(b'[') {
            return visitor.visit_seq(&mut *self).and_then(|value| self.close(b']', value));
        }
        if self.scanner.peek() == b'"' {
            return match self.scanner.text().expect("the text was checked") {
                Cow::Borrowed(text) => visitor.visit_borrowed_str(text),
                Cow::Owned(text) => visitor.visit_string(text),
            };
        }
        let scalar = self.scanner.value().expect("the text was checked");
        serde_json::Deserializer::from_str(&self.text[scalar.range()]).deserialize_any(visitor)
    }

    /// A derived union would take a number for the index of a variant.
    fn deserialize_identifier<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.scanner.peek() {
            b'"' => self.deserialize_any(visitor),
            _ => Err(Error::custom("a tag is no string")),
        }
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map struct enum ignored_any
    }
}

impl<'de> SeqAccess<'de> for Reader<'de> {
    type Error = Error;

    fn next_element_seed<T: DeserializeSeed<'de>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Error> {
        self.next(seed, b']')
    }
}

impl<'de> MapAccess<'de> for Reader<'de> {
    type Error = Error;

    fn next_key_seed<K: DeserializeSeed<'de>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Error> {
        self.next(seed, b'}')
    }

    fn next_value_seed<V: DeserializeSeed<'de>>(&mut self, seed: V) -> Result<V::Value, Error> {
        self.scanner.eat(b':');
        seed.deserialize(self)
    }
}
