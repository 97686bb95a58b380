//! A history as a conversation: chunks are joined by message, and each tool call has its latest state.
//!
//! Records wait in a window of bounded size, in which later ones are folded into them. A joined
//! message goes under its last chunk's offset and a tool call under its first. So a reader that
//! resumes anywhere gets no text twice, and at worst some updates of a tool call again.

use std::collections::{HashMap, VecDeque};

use turnwire::{
    Json, UpdateKind,
    durable::{Entry, wire},
    proto::{Batch, object},
};

use crate::journal::{Line, SUPERSEDED};

const WINDOW_BYTES: usize = 4 << 20;
/// About what an item takes beside its text.
const ITEM_BYTES: usize = 256;
const MAX_MESSAGE_BYTES: usize = 1 << 20;

pub(super) struct Condenser {
    /// The last offset of the history.
    pub until: u64,
    /// The last offset that has been sent or skipped.
    sent: u64,
    window: VecDeque<Item>,
    bytes: usize,
    /// The offsets of the items that later updates are folded into, by subagent and tool call.
    calls: HashMap<(String, String), u64>,
}

struct Item {
    offset: u64,
    /// The time, the kind, the child and the `_meta`.
    fields: [String; 4],
    payload: String,
    role: Role,
}

enum Role {
    /// A chunk of text. Its payload has this much before the text, and lacks this end.
    Text {
        start_bytes: usize,
        end: String,
    },
    Call {
        key: (String, String),
        has_ended: bool,
    },
    Other,
}

impl Condenser {
    pub fn new(from: u64, until: u64) -> Self {
        Self { until, sent: from - 1, window: VecDeque::new(), bytes: 0, calls: HashMap::new() }
    }

    /// Takes the next record. `session` is the session's id as JSON.
    #[inline]
    pub fn take(&mut self, line: &Line, session: &str, out: &mut Batch) {
        match self.window.back_mut().and_then(|last| last.join(line)) {
            Some(added_bytes) => self.bytes += added_bytes,
            None if line.kind == SUPERSEDED => {}
            None => self.add(line),
        }
        while self.bytes > WINDOW_BYTES && self.window.len() > 1 {
            self.send_first(session, out);
        }
    }

    /// Sends all that waits. `last` is the offset of the last record that was taken.
    pub fn finish(mut self, last: u64, session: &str, out: &mut Batch) {
        while !self.window.is_empty() {
            self.send_first(session, out);
        }
        self.skip_to(last + 1, session, out);
    }

    fn add(&mut self, line: &Line) {
        let update = (line.kind == Entry::UPDATE).then(|| line.payload().ok()).flatten();
        let mut item = Item {
            offset: line.offset,
            fields: [line.ts, line.kind, line.child, line.meta].map(String::from),
            payload: line.payload.into(),
            role: Role::Other,
        };
        match update.as_ref().map(|update| (update, UpdateKind::of(update))) {
            Some((update, kind)) if kind.is_about_tool_call() => {
                let key =
                    (line.child.to_owned(), update.get_text("toolCallId").unwrap_or_default());
                // A terminal's output in `_meta` adds to the earlier, so each piece stays in its place.
                if update.get("_meta").is_some_and(|meta| meta.as_str().contains("terminal_")) {
                    self.calls.remove(&key);
                } else if self.fold_into_call(&key, update, kind) {
                    return;
                } else {
                    self.calls.insert(key.clone(), line.offset);
                    item.role = Role::Call { key, has_ended: has_ended(update) };
                }
            }
            Some((
                update,
                UpdateKind::AgentMessageChunk
                | UpdateKind::AgentThoughtChunk
                | UpdateKind::UserMessageChunk,
            )) => item.open_text(update),
            // A tool call must not name a terminal before that has started.
            None if line.kind == "terminal_output" && line.payload.contains(r#""command":"#) => {
                self.calls.clear()
            }
            // Agents use an id again in a later turn, even if its call has never ended.
            None if line.kind == "turn_started" => self.calls.clear(),
            _ => {}
        }
        self.bytes += item.bytes();
        self.window.push_back(item);
    }

    /// Says whether an earlier item has taken the update.
    fn fold_into_call(&mut self, key: &(String, String), update: &Json, kind: UpdateKind) -> bool {
        let index =
            self.calls.get(key).map(|offset| self.window.partition_point(|it| it.offset < *offset));
        let Some(item) = index.and_then(|index| self.window.get_mut(index)) else { return false };
        let (Role::Call { has_ended: had_ended, .. }, Ok(earlier)) =
            (&mut item.role, Json::parse(item.payload.clone()))
        else {
            return false;
        };
        // Agents use an id again, and only an update can follow an update.
        if kind == UpdateKind::ToolCall && (*had_ended || UpdateKind::of(&earlier) != kind) {
            return false;
        }
        let merged = merged(&earlier, update);
        *had_ended = has_ended(&merged);
        self.bytes = self.bytes + merged.as_str().len() - item.payload.len();
        item.payload = merged.as_str().into();
        true
    }

    fn send_first(&mut self, session: &str, out: &mut Batch) {
        let Some(mut item) = self.window.pop_front() else { return };
        self.bytes -= item.bytes();
        match &item.role {
            Role::Text { end, .. } => item.payload += end,
            Role::Call { key, .. } if self.calls.get(key) == Some(&item.offset) => {
                _ = self.calls.remove(key)
            }
            _ => {}
        }
        self.skip_to(item.offset, session, out);
        let [ts, kind, child, meta] = &item.fields;
        Line { offset: item.offset, ts, kind, child, meta, payload: &item.payload }
            .notify(session, out);
        self.sent = item.offset;
    }

    fn skip_to(&self, next: u64, session: &str, out: &mut Batch) {
        if next > self.sent + 1 {
            let session = Json::parse(session.to_owned()).ok();
            out.notification(
                wire::SKIP,
                &object! { "sessionId": session, "from": self.sent + 1, "to": next - 1 },
            );
        }
    }
}

impl Item {
    fn bytes(&self) -> usize {
        self.payload.len() + self.fields[3].len() + ITEM_BYTES
    }

    /// Leaves the payload open at the end of its text, if it is a chunk of text.
    fn open_text(&mut self, update: &Json) {
        let content =
            update.get("content").filter(|it| it.get_text("type").as_deref() == Some("text"));
        let Some(text) =
            content.and_then(|it| it.get("text")).filter(|it| it.as_str().starts_with('"'))
        else {
            return;
        };
        let Some(place) = update.as_str().substr_range(text.as_str()) else { return };
        self.payload = update.as_str()[..place.end - 1].into();
        self.role = Role::Text {
            start_bytes: place.start + 1,
            end: update.as_str()[place.end - 1..].into(),
        };
    }

    /// Takes a chunk that differs from its own only in its text, and gives that text's length.
    #[inline]
    fn join(&mut self, line: &Line) -> Option<usize> {
        let Role::Text { start_bytes, end } = &self.role else { return None };
        let text =
            line.payload.strip_prefix(&self.payload[..*start_bytes])?.strip_suffix(&**end)?;
        let [_, kind, child, meta] = &self.fields;
        let is_alike = line.kind == kind && line.child == child && line.meta == meta;
        if !is_alike || self.payload.len() >= MAX_MESSAGE_BYTES || !is_inside_one_string(text) {
            return None;
        }
        self.payload += text;
        self.offset = line.offset;
        Some(text.len())
    }
}

/// Whether each quote in it is escaped.
#[inline]
fn is_inside_one_string(text: &str) -> bool {
    let backslashes_before =
        |at: usize| text[..at].bytes().rev().take_while(|byte| *byte == b'\\').count();
    memchr::memchr_iter(b'"', text.as_bytes()).all(|at| backslashes_before(at) % 2 == 1)
}

fn has_ended(call: &Json) -> bool {
    matches!(call.get_text("status").as_deref(), Some("completed" | "failed"))
}

/// A later member replaces an earlier one unless it is null, and the members of `_meta` add up.
fn merged(earlier: &Json, later: &Json) -> Json {
    let mut members = earlier.members();
    for (name, value) in later.members() {
        match members.iter_mut().find(|(known, _)| *known == name) {
            _ if value.is_null() || name == "sessionUpdate" => {}
            Some((_, known)) if name == "_meta" => *known = merged_meta(known, &value, 2),
            Some((_, known)) => *known = value,
            None => members.push((name, value)),
        }
    }
    Json::object(members.iter().map(|(name, value)| (&**name, value)))
}

fn merged_meta(earlier: &Json, later: &Json, depth: usize) -> Json {
    if depth == 0 || !later.as_str().starts_with('{') {
        return later.clone();
    }
    later.members().into_iter().fold(earlier.clone(), |meta, (name, value)| {
        let known = meta.get(&name).unwrap_or_else(Json::null);
        meta.with(&name, &merged_meta(&known, &value, depth - 1))
    })
}
