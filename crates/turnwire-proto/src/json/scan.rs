//! Checks JSON and finds where its parts are, in one pass and without building anything.

use std::{borrow::Cow, ops::Range};

use super::string;
use crate::Frame;

/// A part of the scanned text, in bytes. Empty means absent: no JSON value is empty.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Span {
    start: u32,
    end: u32,
}

impl Span {
    #[inline]
    pub fn range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    #[inline]
    pub fn is_present(self) -> bool {
        self.start != self.end
    }

    #[inline]
    pub fn of(self, text: &str) -> &[u8] {
        &text.as_bytes()[self.range()]
    }

    /// The text of the string here; `None` for any other value.
    #[inline]
    pub fn text(self, json: &str) -> Option<Cow<'_, str>> {
        let range = self.range();
        let is_string = self.of(json).first() == Some(&b'"');
        is_string.then(|| string::unescape(&json[range.start + 1..range.end - 1]))
    }

    #[inline(always)]
    pub fn is_string(self, json: &str, expected: &str) -> bool {
        matches!(self.of(json), [b'"', inside @ .., b'"'] if inside == expected.as_bytes())
            || self.text(json).is_some_and(|text| text == expected)
    }
}

/// The error is the offset of the first byte that does not fit.
pub(crate) type Scanned<T> = Result<T, usize>;

pub(crate) struct Scanner<'a> {
    text: &'a str,
    plain: Range<usize>,
    at: usize,
    /// The deepest nesting within a value that was passed over.
    pub deepest: usize,
}

impl<'a> Scanner<'a> {
    #[inline(always)]
    pub fn new(text: &'a Frame) -> Self {
        Self { text, plain: text.plain(), at: 0, deepest: 0 }
    }

    /// Runs `scan`, which must account for all of `text`.
    #[inline(always)]
    pub fn whole<T>(text: &'a Frame, scan: impl FnOnce(&mut Self) -> Scanned<T>) -> Scanned<T> {
        if u32::try_from(text.len()).is_err() {
            return Err(u32::MAX as usize);
        }
        let mut scanner = Self::new(text);
        let found = scan(&mut scanner)?;
        scanner.peek();
        if scanner.at == text.len() { Ok(found) } else { Err(scanner.at) }
    }

    /// Calls `member` with each key of an object; it must scan the value. Any other kind of value
    /// is passed over.
    #[inline(always)]
    pub fn object(
        &mut self,
        mut member: impl FnMut(&mut Self, &[u8]) -> Scanned<()>,
    ) -> Scanned<Span> {
        if self.peek() != b'{' {
            return self.value();
        }
        let start = self.at;
        self.at += 1;
        if !self.eat(b'}') {
            loop {
                let (inside, escaped) = self.key()?;
                let unescaped;
                let key = if escaped {
                    unescaped = string::unescape(&self.text[inside]);
                    unescaped.as_bytes()
                } else {
                    &self.text.as_bytes()[inside]
                };
                member(self, key)?;
                if !self.eat(b',') {
                    self.expect(b'}')?;
                    break;
                }
            }
        }
        Ok(self.since(start))
    }

    /// The same for the elements of an array.
    pub fn array(&mut self, mut element: impl FnMut(&mut Self) -> Scanned<()>) -> Scanned<Span> {
        if self.peek() != b'[' {
            return self.value();
        }
        let start = self.at;
        self.at += 1;
        let mut has_more = self.peek() != b']';
        while has_more {
            element(self)?;
            has_more = self.eat(b',');
        }
        self.expect(b']').map(|()| self.since(start))
    }

    /// Passes over any value.
    #[inline(always)]
    pub fn value(&mut self) -> Scanned<Span> {
        let first = self.peek();
        let start = self.at;
        if first == b'"' {
            self.string()?;
        } else {
            self.any_value()?;
        }
        Ok(self.since(start))
    }

    /// Iterative, so that no nesting can overflow the stack.
    fn any_value(&mut self) -> Scanned<()> {
        let mut open = Nesting::default();
        loop {
            match self.peek() {
                b'"' => _ = self.string()?,
                bracket @ (b'{' | b'[') => {
                    self.at += 1;
                    self.deepest = self.deepest.max(open.depth + 1);
                    let is_object = bracket == b'{';
                    if !self.eat(if is_object { b'}' } else { b']' }) {
                        open.push(is_object);
                        if is_object {
                            self.key()?;
                        }
                        continue;
                    }
                }
                b't' => self.literal("true")?,
                b'f' => self.literal("false")?,
                b'n' => self.literal("null")?,
                _ => self.number()?,
            }
            loop {
                let Some(in_object) = open.innermost() else { return Ok(()) };
                if self.eat(b',') {
                    if in_object {
                        self.key()?;
                    }
                    break;
                }
                self.expect(if in_object { b'}' } else { b']' })?;
                open.pop();
            }
        }
    }

    /// Passes a string, and gives its text.
    #[inline]
    pub fn text(&mut self) -> Scanned<Cow<'a, str>> {
        let (inside, escaped) = self.string()?;
        let inside = &self.text[inside];
        Ok(if escaped { string::unescape(inside) } else { inside.into() })
    }

    /// Passes a string; gives its inside, and whether that has escapes.
    #[inline(always)]
    fn string(&mut self) -> Scanned<(Range<usize>, bool)> {
        self.expect(b'"')?;
        let start = self.at;
        let (end, escaped) = string::find_end(self.text.as_bytes(), start, &self.plain)?;
        self.at = end + 1;
        Ok((start..end, escaped))
    }

    /// The same for a key and its colon.
    #[inline(always)]
    fn key(&mut self) -> Scanned<(Range<usize>, bool)> {
        let key = self.string()?;
        self.expect(b':').map(|()| key)
    }

    fn literal(&mut self, word: &str) -> Scanned<()> {
        if !self.text.as_bytes()[self.at..].starts_with(word.as_bytes()) {
            return Err(self.at);
        }
        self.at += word.len();
        Ok(())
    }

    fn number(&mut self) -> Scanned<()> {
        self.eat_adjacent(b"-");
        if !self.eat_adjacent(b"0") {
            self.digits()?;
        }
        if self.eat_adjacent(b".") {
            self.digits()?;
        }
        if self.eat_adjacent(b"eE") {
            self.eat_adjacent(b"+-");
            self.digits()?;
        }
        Ok(())
    }

    fn digits(&mut self) -> Scanned<()> {
        let start = self.at;
        while self.byte().is_ascii_digit() {
            self.at += 1;
        }
        if self.at > start { Ok(()) } else { Err(start) }
    }

    #[inline(always)]
    fn eat_adjacent(&mut self, any_of: &[u8]) -> bool {
        let found = any_of.contains(&self.byte());
        self.at += usize::from(found);
        found
    }

    #[inline(always)]
    pub fn eat(&mut self, byte: u8) -> bool {
        if self.byte() == byte || self.peek() == byte {
            self.at += 1;
            return true;
        }
        false
    }

    #[inline(always)]
    fn expect(&mut self, byte: u8) -> Scanned<()> {
        if self.eat(byte) { Ok(()) } else { Err(self.at) }
    }

    /// The next byte that is not white space.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\r' | b'\n') {
                return byte;
            }
            self.at += 1;
        }
    }

    /// Zero at the end, which no rule accepts.
    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn since(&self, start: usize) -> Span {
        Span { start: start as u32, end: self.at as u32 }
    }
}

/// A stack of bits, set for an object and clear for an array. It allocates past 64 levels only.
#[derive(Default)]
struct Nesting {
    depth: usize,
    inner: u64,
    outer: Vec<u64>,
}

impl Nesting {
    fn push(&mut self, is_object: bool) {
        if self.depth > 0 && self.depth.is_multiple_of(64) {
            self.outer.push(self.inner);
        }
        self.inner = self.inner << 1 | u64::from(is_object);
        self.depth += 1;
    }

    fn pop(&mut self) {
        self.depth -= 1;
        self.inner >>= 1;
        if self.depth.is_multiple_of(64) {
            self.inner = self.outer.pop().unwrap_or(0);
        }
    }

    fn innermost(&self) -> Option<bool> {
        (self.depth > 0).then_some(self.inner & 1 == 1)
    }
}

/// Whether valid JSON nests more than `limit` levels.
pub(crate) fn is_deeper_than(json: &Frame, limit: usize) -> bool {
    json.len() > 2 * limit
        && memchr::memchr2_iter(b'{', b'[', json.as_bytes()).nth(limit).is_some()
        && Scanner::whole(json, |scanner| scanner.value().map(|_| scanner.deepest > limit))
            .expect("the text was checked")
}
