//! Tool calls: a line when one starts or fails, its diffs once, and all of it for whoever must
//! approve it.

use std::{collections::HashMap, hash::BuildHasher, path::PathBuf};

use foldhash::quality::RandomState;
use turnwire::{Json, UpdateKind, proto::RawUpdate};
use turnwire_host::diff::Comparison;

use super::{BOLD, DIM, PLAIN, RED, console::Console, edit::Edit, inert::one_line};

/// Finished calls are forgotten; these bound those that an agent never finishes.
const MAX_OPEN_CALLS: usize = 10_000;
const MAX_DETAIL_BYTES: usize = 16 << 20;
const MAX_FAILURE_LINES: usize = 5;
const UNTITLED: &str = "a tool call";

/// The hash of a call's id, which may be of any length.
type Key = u64;

#[derive(Default)]
pub struct ToolCalls {
    /// Paths below it are shown relative to it.
    pub cwd: PathBuf,
    /// Whether nobody can be asked, so that no details have to be kept for them.
    pub is_unattended: bool,
    open: HashMap<Key, Call>,
    hasher: RandomState,
    detail_bytes: usize,
    /// The call whose diffs are the last on the screen, if none of them was cut.
    in_full_view: Option<Key>,
}

#[derive(Default)]
struct Call {
    title: String,
    kind: String,
    details: Details,
    shown_title: Option<String>,
    /// The hash of the diffs last shown.
    shown_diffs: Option<u64>,
    /// The verdict, once permission was asked.
    is_allowed: Option<bool>,
}

/// What a permission request may leave to earlier updates.
#[derive(Default)]
struct Details {
    edits: Vec<Edit>,
    input: Option<Json>,
}

impl Details {
    fn bytes(&self) -> usize {
        let parts = self.edits.iter().flat_map(Edit::parts);
        parts.chain(self.input.iter().map(Json::as_str)).map(str::len).sum()
    }
}

/// An object's members. Each is read on its own, so an odd one spoils no other.
struct Fields {
    members: Vec<(String, Json)>,
    edits: Vec<Edit>,
}

impl Fields {
    fn of(call: &Json) -> Self {
        let mut edits = Vec::new();
        let members = call.members_and_those_of("content", |members| {
            edits.extend(Self { members, edits: Vec::new() }.as_edit());
        });
        Self { members, edits }
    }

    fn get(&self, name: &str) -> Option<&Json> {
        let member = self.members.iter().rev().find(|(key, _)| key == name);
        member.map(|(_, value)| value).filter(|value| !value.is_null())
    }

    fn line(&self, name: &str) -> Option<String> {
        Some(one_line(&self.get(name)?.text()?))
    }

    /// These as one piece of a call's content, if that is a diff.
    fn as_edit(&self) -> Option<Edit> {
        let text = |name| self.get(name).filter(|it| it.as_str().starts_with('"')).cloned();
        Some(Edit { path: text("path")?, new: text("newText")?, old: text("oldText") })
    }

    /// The text of its content, without blank lines and Markdown's fences.
    fn text_lines(&self) -> Vec<String> {
        let texts = items(self.get("content")).filter_map(|it| it.get("content")?.get_text("text"));
        let text = texts.collect::<Vec<_>>().join("\n");
        let lines = text.lines().filter(|line| !matches!(line.trim(), "" | "```"));
        lines.map(String::from).collect()
    }

    fn has_ended(&self) -> bool {
        matches!(self.line("status").as_deref(), Some("completed" | "failed"))
    }

    /// Agents announce a call under a stand-in title while the model still writes its input.
    fn is_placeholder(&self) -> bool {
        self.get("rawInput").is_some_and(|input| input.as_str() == "{}")
            && self.line("status").as_deref() == Some("pending")
            && self.edits.is_empty()
    }
}

fn items(array: Option<&Json>) -> impl Iterator<Item = Json> {
    array.into_iter().flat_map(Json::elements)
}

impl ToolCalls {
    fn key(&self, fields: &Fields) -> Key {
        self.hasher.hash_one(fields.get("toolCallId").and_then(Json::text))
    }

    fn call(&mut self, key: Key) -> &mut Call {
        self.open.entry(key).or_default()
    }

    fn merge(&mut self, fields: &Fields) -> Key {
        if self.open.len() >= MAX_OPEN_CALLS || self.detail_bytes > MAX_DETAIL_BYTES {
            self.make_room();
        }
        let key = self.key(fields);
        let call = self.open.entry(key).or_default();
        if let Some(title) = fields.line("title") {
            call.title = title;
        }
        if let Some(kind) = fields.line("kind") {
            call.kind = kind;
        }
        self.detail_bytes -= call.details.bytes();
        if fields.get("content").is_some() {
            let kept = fields.edits.iter().filter(|_| !self.is_unattended);
            call.details.edits = kept.map(Edit::compact).collect();
        }
        if let Some(input) = fields.get("rawInput").filter(|_| !self.is_unattended) {
            call.details.input = Some(input.compact());
        }
        self.detail_bytes += call.details.bytes();
        key
    }

    fn make_room(&mut self) {
        if self.open.len() >= MAX_OPEN_CALLS {
            self.open.clear();
        }
        self.open.values_mut().for_each(|call| call.details = Details::default());
        self.detail_bytes = 0;
    }

    fn forget(&mut self, key: Key) {
        self.detail_bytes -= self.open.remove(&key).map_or(0, |call| call.details.bytes());
    }

    /// Remembers what a later permission request may leave out, and shows nothing.
    #[inline]
    pub fn remember(&mut self, update: &RawUpdate) {
        if matches!(update.kind(), UpdateKind::ToolCall | UpdateKind::ToolCallUpdate) {
            let fields = Fields::of(&update.json());
            if fields.has_ended() {
                self.forget(self.key(&fields));
            } else {
                self.merge(&fields);
            }
        }
    }

    /// Shows what is new, and gives the call's title while it runs.
    pub fn show(&mut self, update: &Json, console: &mut Console) -> Option<String> {
        let fields = Fields::of(update);
        let key = self.merge(&fields);
        let call = self.call(key);
        let is_news = call.is_allowed != Some(false);
        if is_news && fields.line("status").as_deref() == Some("failed") {
            console.note(RED, format_args!("✗ {}", call.title()));
            for line in fields.text_lines().iter().take(MAX_FAILURE_LINES) {
                console.note(DIM, format_args!("  {}", one_line(line)));
            }
        } else if is_news && !fields.is_placeholder() {
            // A verdict has named the call already.
            if call.is_allowed.is_none() {
                call.show_title(console);
            }
            self.show_diffs(key, &fields.edits, console, Comparison::Glance);
        }
        if fields.has_ended() {
            self.forget(key);
            return None;
        }
        Some(self.call(key).title().into())
    }

    /// Takes in a permission request's call.
    pub fn take_in(&mut self, request: &Json) {
        self.merge(&Fields::of(request));
    }

    /// Shows what has not been seen of a call that a policy will decide on.
    pub fn show_briefly(&mut self, request: &Json, console: &mut Console) {
        let fields = Fields::of(request);
        let key = self.key(&fields);
        if self.call(key).shown_title.is_none() {
            self.call(key).show_title(console);
        }
        self.show_diffs(key, &fields.edits, console, Comparison::Glance);
    }

    /// Shows a person all that a call would do, uncut.
    pub fn show_in_full(&mut self, request: &Json, console: &mut Console) {
        let fields = Fields::of(request);
        let key = self.key(&fields);
        let is_in_view = self.in_full_view == Some(key);
        let call = self.call(key);
        let title = fields.get("title").and_then(Json::text).unwrap_or(call.title().into());
        console.note(BOLD, format_args!("? {title}"));
        if !is_in_view {
            call.shown_diffs = None;
        }
        let edits = call.details.edits.clone();
        self.show_diffs(key, &edits, console, Comparison::Whole);
        for line in fields.text_lines() {
            console.note(PLAIN, format_args!("  {line}"));
        }
        let call = self.call(key);
        // An edit's input only repeats its diff.
        let is_explained = call.kind == "edit" && !edits.is_empty();
        if let Some(input) = call.details.input.as_ref().filter(|_| !is_explained) {
            show_input(input, console);
        }
    }

    /// Notes the verdict, and gives the call's title.
    pub fn decided(&mut self, request: &Json, is_allowed: bool) -> &str {
        let call = self.call(self.key(&Fields::of(request)));
        call.is_allowed = Some(is_allowed);
        call.title()
    }

    fn show_diffs(
        &mut self,
        key: Key,
        edits: &[Edit],
        console: &mut Console,
        comparison: Comparison,
    ) {
        let hash = self.hasher.hash_one(edits.iter().map(Edit::parts).collect::<Vec<_>>());
        if !edits.is_empty() && self.call(key).shown_diffs.replace(hash) != Some(hash) {
            let cut = edits.iter().filter(|it| !it.show(&self.cwd, comparison, console)).count();
            self.in_full_view = (cut == 0).then_some(key);
        }
    }
}

impl Call {
    fn title(&self) -> &str {
        if self.title.is_empty() { UNTITLED } else { &self.title }
    }

    fn show_title(&mut self, console: &mut Console) {
        if !self.title.is_empty() && self.shown_title.as_ref() != Some(&self.title) {
            console.note(PLAIN, format_args!("• {}", self.title));
            self.shown_title = Some(self.title.clone());
        }
    }
}

fn show_input(input: &Json, console: &mut Console) {
    if !input.as_str().starts_with('{') {
        console.note(PLAIN, format_args!("  {input}"));
    }
    for (name, value) in input.members() {
        let value = value.text().unwrap_or(value.as_str().into()).replace('\n', "\n    ");
        console.note(PLAIN, format_args!("  {}: {value}", one_line(&name)));
    }
}
