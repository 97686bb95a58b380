//! Records as lines of text, gathered into runs that are stored and passed on whole.

use std::sync::Arc;

use turnwire::{
    Json, UpdateKind,
    durable::{Entry, Missing, Record, SessionState, wire},
    proto::{Batch, JsonError, Message, RawUpdate, method::UPDATE_START, object},
};

/// A run of updates is sealed at this size.
const SEGMENT_BYTES: usize = 64 << 10;
/// The kind of a line that stands in for an update which a later one replaces. It is never stored.
pub(crate) const SUPERSEDED: &str = "superseded";

/// Consecutive records. Clones share them.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Segment {
    /// The first one's offset.
    pub first: u64,
    /// The last one's.
    pub last: u64,
    /// Whether it is one record that the session's state depends on. Opening a journal reads only
    /// these.
    pub is_landmark: bool,
    /// One line a record: time, kind, child session, `_meta` and payload, with tabs between.
    pub text: Arc<String>,
}

/// One record's fields. `child` and `meta` are JSON, or empty.
pub(crate) struct Line<'a> {
    pub offset: u64,
    pub ts: &'a str,
    pub kind: &'a str,
    pub child: &'a str,
    pub meta: &'a str,
    pub payload: &'a str,
}

impl Segment {
    /// Folds its records into a session's state. For a journal that is being opened, it is enough
    /// to do that with the landmarks, and then to skip to the last offset.
    pub fn apply_to(&self, state: &mut SessionState) {
        self.lines(0).for_each(|line| line.apply_to(state));
    }

    /// Its records from an offset on.
    pub(crate) fn lines(&self, from: u64) -> impl Iterator<Item = Line<'_>> {
        let mut start = 0;
        let ends = memchr::memchr_iter(b'\n', self.text.as_bytes());
        let lines = ends.map(move |end| &self.text[std::mem::replace(&mut start, end + 1)..end]);
        let lines = lines.zip(self.first..);
        lines
            .skip(from.saturating_sub(self.first) as usize)
            .map(|(line, offset)| Line::parse(offset, line))
    }
}

/// Segments as text, for a copy on another machine: each is a line of `first last landmark`, and
/// then its own lines.
impl Segment {
    pub(crate) fn write_copy(&self, out: &mut Batch) {
        out.push_parts(&[&format!("{} {} {}", self.first, self.last, self.is_landmark)]);
        for line in self.text.split_terminator('\n') {
            out.push_parts(&[line]);
        }
    }

    /// `None` unless the text is whole segments.
    #[cfg(feature = "cluster")]
    pub(crate) fn read_copies(text: &str) -> Option<Vec<Self>> {
        let (mut lines, mut segments) = (text.split_inclusive('\n'), Vec::new());
        while let Some(heading) = lines.next() {
            let mut words = heading.split_ascii_whitespace();
            let (first, last) = (words.next()?.parse().ok()?, words.next()?.parse().ok()?);
            let is_landmark = words.next()?.parse().ok()?;
            let text = Arc::new((first..=last).map(|_| lines.next()).collect::<Option<String>>()?);
            segments.push(Self { first, last, is_landmark, text });
        }
        Some(segments)
    }
}

impl<'a> Line<'a> {
    #[inline]
    pub fn parse(offset: u64, mut rest: &'a str) -> Self {
        let [ts, kind, child, meta] = std::array::from_fn(|_| {
            let end = rest.bytes().position(|byte| byte == b'\t').unwrap_or(rest.len());
            let field = &rest[..end];
            rest = rest.get(end + 1..).unwrap_or_default();
            field
        });
        Self { offset, ts, kind, child, meta, payload: rest }
    }

    pub fn apply_to(&self, state: &mut SessionState) {
        state.apply(&self.record_or_missing(state.id()));
    }

    pub fn record_or_missing(&self, root: &str) -> Record {
        let offset = self.offset;
        self.record(root).unwrap_or(Record {
            offset,
            ts: 0,
            entry: Entry::Missing(Missing::only(offset)),
        })
    }

    /// Checks every field, and so may be given any text. `root` is the session's id.
    pub fn record(&self, root: &str) -> Option<Record> {
        let entry = if self.kind == Entry::UPDATE {
            let mut batch = Batch::default();
            self.notify(Json::from(root).as_str(), &mut batch);
            let Ok(Message::Update(update)) =
                Message::parse_with_depth(batch.into_frames().next()?, wire::MAX_DEPTH)
            else {
                return None;
            };
            Entry::Update(update)
        } else {
            let is_name =
                self.kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            Entry::read(self.kind, self.payload().ok()?).ok().filter(|_| is_name)?
        };
        Some(Record { offset: self.offset, ts: self.ts.parse().ok()?, entry })
    }

    pub fn payload(&self) -> Result<Json, JsonError> {
        Json::parse(self.payload.to_owned())
    }

    /// Appends the notification that carries it. `session` is the root's id as JSON.
    #[inline]
    pub fn notify(&self, session: &str, out: &mut Batch) {
        let mut digits = itoa::Buffer::new();
        let offset = digits.format(self.offset);
        if self.kind != Entry::UPDATE {
            return out.push_parts(&[
                r#"{"jsonrpc":"2.0","method":""#,
                wire::RECORD,
                r#"","params":{"sessionId":"#,
                session,
                r#","offset":"#,
                offset,
                r#","ts":"#,
                self.ts,
                r#","kind":""#,
                self.kind,
                r#"","payload":"#,
                self.payload,
                "}}",
            ]);
        }
        let (id, root) = match self.child {
            "" => (session, ["", ""]),
            child => (child, [r#","root":"#, session]),
        };
        let others = self.meta.strip_prefix('{').map_or(["", "}"], |members| [",", members]);
        out.push_parts(&[
            UPDATE_START,
            id,
            r#","update":"#,
            self.payload,
            r#","_meta":{"turnwire":{"offset":"#,
            offset,
            r#","ts":"#,
            self.ts,
            root[0],
            root[1],
            "}",
            others[0],
            others[1],
            "}}",
        ]);
    }

    /// The record as an object, for `_turnwire/read`.
    pub fn to_json(&self) -> Result<Json, JsonError> {
        let optional =
            |field: &str| (!field.is_empty()).then(|| Json::parse(field.to_owned())).transpose();
        Ok(object! {
            "offset": self.offset,
            "kind": self.kind,
            "ts": optional(self.ts)?,
            "payload": self.payload()?,
            "sessionId": optional(self.child)?,
            "_meta": optional(self.meta)?,
        })
    }
}

/// Numbers new records, and holds them until they are stored.
#[derive(Debug, Default)]
pub struct Writer {
    head: u64,
    sealed: Vec<Segment>,
    open: String,
    open_records: u64,
    bytes: usize,
}

impl Writer {
    /// For a journal whose last offset is `head`.
    pub fn new(head: u64) -> Self {
        Self { head, ..Self::default() }
    }

    /// The last offset given out.
    pub fn head(&self) -> u64 {
        self.head
    }

    /// How many bytes wait to be stored.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Appends a record of the session with this id, under the next offset.
    pub fn record(&mut self, record: &Record, root: &str) {
        match &record.entry {
            Entry::Update(update) => self.update(record.ts, update, update.session_id() != root),
            entry => self.entry(record.ts, entry),
        }
    }

    /// Appends anything but an update.
    pub fn entry(&mut self, ts: u64, entry: &Entry) {
        self.line(ts, [entry.kind(), "", "", entry.payload().as_str()], true);
    }

    /// Appends an update.
    #[inline]
    pub fn update(&mut self, ts: u64, update: &RawUpdate, is_child: bool) {
        let is_landmark = match update.kind() {
            UpdateKind::SubagentUpdate => true,
            UpdateKind::AvailableCommandsUpdate
            | UpdateKind::CurrentModeUpdate
            | UpdateKind::ConfigOptionUpdate
            | UpdateKind::SessionInfoUpdate => !is_child,
            _ => false,
        };
        // An agent's own `_meta.turnwire` is never believed. Between tokens, a tab is a space.
        let meta = update.meta().and_then(|meta| wire::others_meta(&meta));
        let meta = meta.as_ref().map_or("", Json::as_str);
        let meta = if meta.contains('\t') { &meta.replace('\t', " ") } else { meta };
        let child = if is_child { update.quoted_session_id() } else { "" };
        self.line(ts, [Entry::UPDATE, child, meta, update.json_text()], is_landmark);
    }

    #[inline]
    fn line(&mut self, ts: u64, fields: [&str; 4], is_landmark: bool) {
        if is_landmark {
            self.seal(false);
        }
        let start = self.open.len();
        self.open.reserve(fields.iter().map(|field| field.len()).sum::<usize>() + 32);
        self.open.push_str(itoa::Buffer::new().format(ts));
        for field in fields {
            self.open.push('\t');
            self.open.push_str(field);
        }
        self.open.push('\n');
        self.bytes += self.open.len() - start;
        self.head += 1;
        self.open_records += 1;
        if is_landmark || self.open.len() >= SEGMENT_BYTES {
            self.seal(is_landmark);
        }
    }

    fn seal(&mut self, is_landmark: bool) {
        if self.open_records > 0 {
            let first = self.head + 1 - std::mem::take(&mut self.open_records);
            let text = Arc::new(std::mem::take(&mut self.open));
            self.sealed.push(Segment { first, last: self.head, is_landmark, text });
        }
    }

    /// Takes all that waits.
    pub fn take(&mut self) -> Vec<Segment> {
        self.seal(false);
        self.bytes = 0;
        std::mem::take(&mut self.sealed)
    }
}

/// Gathers lines that were stored into segments again.
pub(super) struct Gathering {
    segments: Vec<Segment>,
    open: Vec<u8>,
    /// The offsets of the first line in `open`, and of the line that comes next.
    first: u64,
    next: u64,
    bytes: usize,
}

impl Gathering {
    pub fn new(first: u64) -> Self {
        Self { segments: Vec::new(), open: Vec::new(), first, next: first, bytes: 0 }
    }

    pub fn next(&self) -> u64 {
        self.next
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Takes a line without its line feed.
    #[inline]
    pub fn push(&mut self, line: &[u8], is_landmark: bool) {
        if is_landmark {
            self.seal(false);
        } else if self.open.is_empty() {
            self.open.reserve(SEGMENT_BYTES.max(line.len()) + 512);
        }
        self.open.extend_from_slice(line);
        self.open.push(b'\n');
        (self.next, self.bytes) = (self.next + 1, self.bytes + line.len() + 1);
        if is_landmark || self.open.len() >= SEGMENT_BYTES {
            self.seal(is_landmark);
        }
    }

    /// Only the first of a gap's records is a landmark, since the state needs no more.
    pub fn push_missing(&mut self, gap: Missing) {
        self.push(missing_line(gap).as_bytes(), self.next == gap.first);
    }

    pub fn push_superseded(&mut self) {
        self.push(["0", SUPERSEDED].join("\t").as_bytes(), false);
    }

    pub fn finish(mut self) -> Vec<Segment> {
        self.seal(false);
        self.segments
    }

    fn seal(&mut self, is_landmark: bool) {
        if self.open.is_empty() {
            return;
        }
        let (first, last) = (std::mem::replace(&mut self.first, self.next), self.next - 1);
        self.open.shrink_to_fit();
        let text = String::from_utf8(std::mem::take(&mut self.open)).unwrap_or_else(|_| {
            (missing_line(Missing { first, last }) + "\n").repeat((last + 1 - first) as usize)
        });
        self.segments.push(Segment { first, last, is_landmark, text: Arc::new(text) });
    }
}

fn missing_line(gap: Missing) -> String {
    let entry = Entry::Missing(gap);
    format!("0\t{}\t\t\t{}", entry.kind(), entry.payload())
}
