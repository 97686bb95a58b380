//! A tool call's change to a file as the lines of a unified diff, for the page and the terminal.
//!
//! The texts are compared as JSON spells them, since few of their lines are shown.

use std::time::Instant;

use similar::{
    Algorithm, ChangeTag, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops,
    udiff::UnifiedHunkHeader,
};
use turnwire::Json;

use crate::likeness::{common_end, common_start};

const CONTEXT_LINES: usize = 2;
/// How many lines of each text a glance compares at first.
const FIRST_WINDOW: usize = 64;
/// This many equal lines show that the texts are in step again. Fewer are often boilerplate.
const AGREEMENT_LINES: usize = 24;

/// How much of the texts is compared at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Comparison {
    /// All, for the shortest diff.
    Whole,
    /// Stretch by stretch, no further than the lines that are taken.
    Glance,
}

/// The lines from one JSON string to another; any other value counts as no text. Each starts with
/// `@`, `+`, `-`, `\` or a space. What is left at the deadline counts as replaced.
///
/// A carriage return is `␍`, and white space at the end of a changed line is `·`.
pub fn lines<'a>(
    old: Option<&'a Json>,
    new: Option<&'a Json>,
    comparison: Comparison,
    deadline: Instant,
) -> impl Iterator<Item = String> + 'a {
    let [mut old, mut new] = [old, new].map(Rest::inside);
    drop_common_end(&mut old, &mut new);
    let window = if comparison == Comparison::Glance { FIRST_WINDOW } else { usize::MAX };
    let stretches = std::iter::from_fn(move || next_stretch(&mut old, &mut new, window, deadline));
    stretches.flatten().flat_map(Hunk::lines)
}

struct Hunk<'a> {
    header: String,
    changes: Vec<(ChangeTag, &'a str)>,
}

impl Hunk<'_> {
    fn lines(self) -> impl Iterator<Item = String> {
        let Self { header, changes } = self;
        let lines = (0..changes.len()).flat_map(move |index| {
            let (tag, written) = changes[index];
            let text = Json::parse(format!("\"{written}\"")).expect("it has whole escapes");
            let text = text.text().unwrap_or_default();
            // An edit's texts may be any part of a file, so this is said only where it is the change.
            let gains_line_feed = |(other, line): &(ChangeTag, &str)| {
                let rest = line.strip_prefix(written).unwrap_or_default();
                *other != tag && matches!(rest, "\\n" | "\\r\\n")
            };
            let lacks_line_feed = tag != ChangeTag::Equal
                && !text.ends_with('\n')
                && changes.iter().any(gains_line_feed);
            let note = lacks_line_feed.then(|| "\\ No newline at end of file".into());
            std::iter::once(shown(tag, text.trim_end_matches('\n'))).chain(note)
        });
        std::iter::once(header).chain(lines)
    }
}

fn shown(tag: ChangeTag, line: &str) -> String {
    let (body, mut shown) = (line.trim_end(), tag.to_string());
    let end = line[body.len()..].chars().filter(|_| tag != ChangeTag::Equal);
    shown.extend(body.chars().chain(end.map(|it| if it == '\r' { it } else { '·' })));
    shown.replace('\r', "␍")
}

/// What is still to be compared of a text, and the number of lines before it.
struct Rest<'a> {
    text: &'a str,
    line: usize,
}

impl<'a> Rest<'a> {
    fn inside(string: Option<&'a Json>) -> Self {
        let inside = string.and_then(|it| it.as_str().strip_prefix('"')?.strip_suffix('"'));
        Self { text: inside.unwrap_or_default(), line: 0 }
    }

    fn pass(&mut self, lines: usize, bytes: usize) {
        (self.line, self.text) = (self.line + lines, &self.text[bytes..]);
    }

    fn first_lines(&self, count: usize) -> Vec<&'a str> {
        let (ends, mut start) = (line_ends(self.text.as_bytes()).chain([self.text.len()]), 0);
        let lines = ends.map(|end| &self.text[std::mem::replace(&mut start, end)..end]);
        lines.filter(|line| !line.is_empty()).take(count).collect()
    }
}

/// The place after each escaped line feed.
fn line_ends(text: &[u8]) -> impl Iterator<Item = usize> {
    let mut letter = usize::MAX;
    memchr::memchr_iter(b'\\', text).filter_map(move |at| {
        letter = (at != letter).then_some(at + 1)?;
        match text[letter..] {
            [b'n', ..] => Some(at + 2),
            [b'u', b'0', b'0', b'0', b'a' | b'A', ..] => Some(at + 6),
            _ => None,
        }
    })
}

/// Keeps enough of it for the last change's context.
fn drop_common_end<'a>(old: &mut Rest<'a>, new: &mut Rest<'a>) {
    let [one, other] = [old.text, new.text].map(str::as_bytes);
    let start = common_start(one, other);
    let same = &one[one.len() - common_end(&one[start..], &other[start..])..];
    // After anything but a backslash, both texts are known to be outside an escape's first half.
    let Some(known) = same.iter().position(|&byte| byte != b'\\') else { return };
    let same = &same[known + 1..];
    let dropped = line_ends(same).nth(CONTEXT_LINES).map_or(0, |kept| same.len() - kept);
    for rest in [old, new] {
        rest.text = &rest.text[..rest.text.len() - dropped];
    }
}

/// Passes over what is the same, and then compares ever more lines until the texts agree again.
fn next_stretch<'a>(
    old: &mut Rest<'a>,
    new: &mut Rest<'a>,
    mut window: usize,
    deadline: Instant,
) -> Option<Vec<Hunk<'a>>> {
    let same = &old.text.as_bytes()[..common_start(old.text.as_bytes(), new.text.as_bytes())];
    if same.len() == old.text.len().max(new.text.len()) {
        return None;
    }
    let ends: Vec<_> = std::iter::once(0).chain(line_ends(same)).collect();
    let passed = ends.len().saturating_sub(1 + CONTEXT_LINES);
    old.pass(passed, ends[passed]);
    new.pass(passed, ends[passed]);
    let (old_lines, new_lines, edits, end) = loop {
        let (old, new) = (old.first_lines(window), new.first_lines(window));
        let mut edits = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
        let agrees =
            |it: &DiffOp| it.tag() == DiffTag::Equal && it.old_range().len() >= AGREEMENT_LINES;
        if old.len().max(new.len()) < window {
            let end = (old.len(), new.len());
            break (old, new, edits, end);
        } else if let Some(index) = edits.iter().skip(1).position(agrees) {
            edits.truncate(index + 2);
            let equal = edits[index + 1];
            break (old, new, edits, (equal.old_range().start, equal.new_range().start));
        }
        window *= 4;
    };
    let hunk = |edits: &Vec<DiffOp>| {
        let (first, last) = (edits.first()?, edits.last()?);
        let whole = DiffOp::Replace {
            old_index: old.line + first.old_range().start,
            old_len: last.old_range().end - first.old_range().start,
            new_index: new.line + first.new_range().start,
            new_len: last.new_range().end - first.new_range().start,
        };
        let changes = edits.iter().flat_map(|edit| edit.iter_changes(&old_lines, &new_lines));
        Some(Hunk {
            header: UnifiedHunkHeader::new(&[whole]).to_string(),
            changes: changes.map(|change| (change.tag(), change.value())).collect(),
        })
    };
    let hunks = group_diff_ops(edits, CONTEXT_LINES).iter().filter_map(hunk).collect();
    old.pass(end.0, old_lines[..end.0].iter().map(|line| line.len()).sum());
    new.pass(end.1, new_lines[..end.1].iter().map(|line| line.len()).sum());
    Some(hunks)
}
