//! A tool call's change to a file. Its texts are compared as JSON spells them, since few of their
//! lines are shown.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anstyle::Style;
use similar::{
    Algorithm, ChangeTag, DiffOp, DiffTag, capture_diff_slices_deadline, group_diff_ops,
    udiff::UnifiedHunkHeader,
};
use turnwire::Json;

use super::{BOLD, DIM, GREEN, RED, inert::one_line};

const CONTEXT_LINES: usize = 2;
/// How many lines of each text are compared at first, for a diff that may be cut.
const FIRST_WINDOW: usize = 64;
/// This many equal lines show that the texts are in step again. Fewer are often boilerplate.
const AGREEMENT_LINES: usize = 24;
/// After this, the rest counts as replaced.
const PATIENCE: Duration = Duration::from_millis(100);

/// A diff as it is shown.
pub struct Diff {
    pub lines: Vec<(Style, String)>,
    pub is_cut: bool,
}

impl Diff {
    /// The texts are JSON strings. With `max_lines`, they are compared stretch by stretch, and no
    /// further than is shown.
    pub fn new(path: &Path, old: Option<&Json>, new: &Json, max_lines: Option<usize>) -> Self {
        let label = if old.is_some() { "" } else { " (new)" };
        let mut lines = vec![(BOLD, format!("{}{label}", one_line(&path.to_string_lossy())))];
        let [mut old, mut new] = [old.map_or("\"\"", Json::as_str), new.as_str()].map(Rest::inside);
        drop_common_end(&mut old, &mut new);
        let (deadline, window) =
            (Instant::now() + PATIENCE, max_lines.map_or(usize::MAX, |_| FIRST_WINDOW));
        let mut room = max_lines.unwrap_or(usize::MAX);
        let stretches = std::iter::from_fn(|| next_stretch(&mut old, &mut new, window, deadline));
        for Hunk { header, changes } in stretches.flatten() {
            lines.extend((room > 0).then_some((DIM, header)));
            lines.extend(changes.iter().take(room).map(|&(tag, line)| {
                let style = match tag {
                    ChangeTag::Insert => GREEN,
                    ChangeTag::Delete => RED,
                    ChangeTag::Equal => DIM,
                };
                let line = Json::parse(format!("\"{line}\"")).expect("it has whole escapes");
                (style, format!("{tag}{}", line.text().unwrap_or_default().trim_end()))
            }));
            if changes.len() > room {
                lines.push((DIM, "… the rest is not shown".into()));
                return Self { lines, is_cut: true };
            }
            room -= changes.len();
        }
        Self { lines, is_cut: false }
    }
}

struct Hunk<'a> {
    header: String,
    changes: Vec<(ChangeTag, &'a str)>,
}

/// What is still to be compared of a text, and the number of lines before it.
struct Rest<'a> {
    text: &'a str,
    line: usize,
}

impl<'a> Rest<'a> {
    fn inside(string: &'a str) -> Self {
        Self { text: &string[1..string.len() - 1], line: 0 }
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
        letter = Some(at + 1).filter(|_| at != letter)?;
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

/// Slices are compared far faster than their bytes one by one.
const STRIDE: usize = 256;

fn common_start(one: &[u8], other: &[u8]) -> usize {
    let passed = STRIDE * equal_run(one.chunks_exact(STRIDE), other.chunks_exact(STRIDE));
    passed + equal_run(one[passed..].iter(), other[passed..].iter())
}

fn common_end(one: &[u8], other: &[u8]) -> usize {
    let passed = STRIDE * equal_run(one.rchunks_exact(STRIDE), other.rchunks_exact(STRIDE));
    passed + equal_run(one.iter().rev().skip(passed), other.iter().rev().skip(passed))
}

fn equal_run<I: Iterator<Item: PartialEq>>(one: I, other: I) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}
