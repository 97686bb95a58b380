//! Tool calls: a line when one starts or fails, and its diffs once.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    time::Duration,
};

use serde::Deserialize;
use similar::{ChangeTag, TextDiff};
use turnwire::{Json, UpdateKind, proto::RawUpdate};

use super::{BOLD, DIM, GREEN, PLAIN, RED, console::Console, inert::one_line};

/// Finished calls are forgotten; this bounds those that an agent never finishes.
const MAX_OPEN_CALLS: usize = 10_000;
const MAX_DIFF_LINES: usize = 60;
const MAX_FAILURE_LINES: usize = 5;

#[derive(Default)]
pub struct ToolCalls {
    /// By the hash of their ids, which may be of any length.
    open: HashMap<u64, Call>,
    hasher: RandomState,
}

#[derive(Default)]
struct Call {
    title: String,
    kind: String,
    shown_title: Option<String>,
    /// The hash of the paths and new texts last shown.
    shown_diffs: Option<u64>,
}

#[derive(Deserialize, Hash)]
#[serde(rename_all = "camelCase")]
struct Diff {
    path: String,
    old_text: Option<String>,
    new_text: String,
}

/// A tool call's members. Each is read on its own, so an odd one spoils no other.
struct Fields(Vec<(String, Json)>);

impl Fields {
    fn get(&self, name: &str) -> Option<&Json> {
        self.0.iter().rev().find(|(key, _)| key == name).map(|(_, value)| value)
    }

    fn line(&self, name: &str) -> Option<String> {
        Some(one_line(&self.get(name)?.text()?))
    }

    fn content(&self) -> Vec<Json> {
        self.get("content").and_then(|content| content.decode().ok()).unwrap_or_default()
    }

    fn has_ended(&self) -> bool {
        matches!(self.line("status").as_deref(), Some("completed" | "failed"))
    }
}

impl ToolCalls {
    fn key(&self, fields: &Fields) -> u64 {
        self.hasher.hash_one(fields.get("toolCallId").and_then(Json::text))
    }

    fn merge(&mut self, fields: &Fields) -> &mut Call {
        if self.open.len() >= MAX_OPEN_CALLS {
            self.open.clear();
        }
        let call = self.open.entry(self.key(fields)).or_default();
        if let Some(title) = fields.line("title") {
            call.title = title;
        }
        if let Some(kind) = fields.line("kind") {
            call.kind = kind;
        }
        call
    }

    /// Remembers what a later permission request may leave out.
    #[inline]
    pub fn note_kind(&mut self, update: &RawUpdate) {
        if matches!(update.kind(), UpdateKind::ToolCall | UpdateKind::ToolCallUpdate) {
            let fields = Fields(update.json().members());
            self.merge(&fields);
            self.forget_if_ended(&fields);
        }
    }

    fn forget_if_ended(&mut self, fields: &Fields) {
        if fields.has_ended() {
            self.open.remove(&self.key(fields));
        }
    }

    /// Shows what is new, and gives what the status line should say.
    pub fn show(&mut self, update: &Json, console: &mut Console) -> String {
        let (fields, hasher) = (Fields(update.members()), self.hasher.clone());
        let call = self.merge(&fields);
        call.show(&fields, &hasher, console, MAX_DIFF_LINES);
        if fields.line("status").as_deref() == Some("failed") {
            console.note(RED, format_args!("✗ {}", call.title));
            let texts =
                fields.content().into_iter().filter_map(|it| it.get("content")?.get_text("text"));
            for line in texts.collect::<String>().lines().take(MAX_FAILURE_LINES) {
                console.note(DIM, format_args!("  {}", one_line(line)));
            }
        }
        let activity = if fields.has_ended() { "working".into() } else { call.title.clone() };
        self.forget_if_ended(&fields);
        activity
    }

    /// Gives the kind of a call that needs permission. A person sees all of it, uncut.
    pub fn ask(
        &mut self,
        request: &Json,
        console: Option<&mut Console>,
        is_for_person: bool,
    ) -> String {
        let (fields, hasher) = (Fields(request.members()), self.hasher.clone());
        let call = self.merge(&fields);
        match console {
            Some(console) if is_for_person => {
                let title =
                    fields.get("title").and_then(Json::text).unwrap_or((&call.title).into());
                console.note(BOLD, format_args!("? {title}"));
                (call.shown_title, call.shown_diffs) = (Some(call.title.clone()), None);
                call.show(&fields, &hasher, console, usize::MAX);
                if let Some(input) = fields.get("rawInput").filter(|_| call.shown_diffs.is_none()) {
                    console.note(DIM, format_args!("  {input}"));
                }
            }
            Some(console) => call.show(&fields, &hasher, console, MAX_DIFF_LINES),
            None => {}
        }
        call.kind.clone()
    }

    pub fn title(&self, request: &Json) -> &str {
        let call = self.open.get(&self.key(&Fields(request.members())));
        call.map(|call| call.title.as_str()).filter(|it| !it.is_empty()).unwrap_or("a tool call")
    }
}

impl Call {
    fn show(
        &mut self,
        fields: &Fields,
        hasher: &RandomState,
        console: &mut Console,
        max_lines: usize,
    ) {
        if !self.title.is_empty() && self.shown_title.as_ref() != Some(&self.title) {
            console.note(PLAIN, format_args!("• {}", self.title));
            self.shown_title = Some(self.title.clone());
        }
        if !fields.get("content").is_some_and(|content| content.as_str().contains("\"newText\"")) {
            return;
        }
        let diffs: Vec<Diff> = fields.content().iter().filter_map(|it| it.decode().ok()).collect();
        let hash = Some(hasher.hash_one(&diffs));
        if !diffs.is_empty() && std::mem::replace(&mut self.shown_diffs, hash) != hash {
            diffs.iter().for_each(|diff| diff.show(console, max_lines));
        }
    }
}

impl Diff {
    fn show(&self, console: &mut Console, max_lines: usize) {
        let label = if self.old_text.is_some() { "" } else { " (new)" };
        console.note(BOLD, format_args!("  {}{label}", one_line(&self.path)));
        let diff = TextDiff::configure()
            .timeout(Duration::from_millis(100))
            .diff_lines(self.old_text.as_deref().unwrap_or_default(), &self.new_text);
        let mut lines = 0;
        for hunk in diff.unified_diff().context_radius(2).iter_hunks() {
            if lines < max_lines {
                console.note(DIM, format_args!("  {}", hunk.header()));
            }
            for change in hunk.iter_changes() {
                lines += 1;
                let style = match change.tag() {
                    _ if lines > max_lines => continue,
                    ChangeTag::Insert => GREEN,
                    ChangeTag::Delete => RED,
                    ChangeTag::Equal => DIM,
                };
                console
                    .note(style, format_args!("  {}{}", change.tag(), change.value().trim_end()));
            }
        }
        if lines > max_lines {
            console.note(DIM, format_args!("  … {} more lines", lines - max_lines));
        }
    }
}
