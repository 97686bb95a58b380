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
/// How many lines of each text are compared at first, where they differ.
const FIRST_WINDOW: usize = 16;
/// After this, the rest counts as replaced.
const PATIENCE: Duration = Duration::from_millis(100);

/// A diff as it is shown.
pub struct Diff {
    pub lines: Vec<(Style, String)>,
    pub is_cut: bool,
}

impl Diff {
    /// The texts are JSON strings, and are compared only as far as `max_lines` reach.
    pub fn new(path: &Path, old: Option<&Json>, new: &Json, max_lines: usize) -> Self {
        let label = if old.is_some() { "" } else { " (new)" };
        let mut lines = vec![(BOLD, format!("{}{label}", one_line(&path.to_string_lossy())))];
        let [mut old, mut new] = [old.map_or("\"\"", Json::as_str), new.as_str()].map(Rest::inside);
        let (deadline, mut room) = (Instant::now() + PATIENCE, max_lines);
        while let Some(Hunk { header, changes }) = next_hunk(&mut old, &mut new, deadline) {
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

/// Passes over what is the same, and then compares ever more lines until the texts agree again.
fn next_hunk<'a>(old: &mut Rest<'a>, new: &mut Rest<'a>, deadline: Instant) -> Option<Hunk<'a>> {
    let same = &old.text.as_bytes()[..first_difference(old.text.as_bytes(), new.text.as_bytes())?];
    let ends: Vec<_> = std::iter::once(0).chain(line_ends(same)).collect();
    let passed = ends.len().saturating_sub(1 + CONTEXT_LINES);
    old.pass(passed, ends[passed]);
    new.pass(passed, ends[passed]);
    let mut window = FIRST_WINDOW;
    let (old_lines, new_lines, edits, agreement) = loop {
        let (old, new) = (old.first_lines(window), new.first_lines(window));
        let mut edits = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
        let parts_hunks =
            |it: &DiffOp| it.tag() == DiffTag::Equal && it.old_range().len() > 2 * CONTEXT_LINES;
        if let Some(index) = edits.iter().skip(1).position(parts_hunks) {
            edits.truncate(index + 2);
            let equal = edits[index + 1];
            break (old, new, edits, (equal.old_range().start, equal.new_range().start));
        } else if old.len().max(new.len()) < window {
            let ends = (old.len(), new.len());
            break (old, new, edits, ends);
        }
        window *= 4;
    };
    let edits = group_diff_ops(edits, CONTEXT_LINES).concat();
    let (first, last) = (edits.first()?, edits.last()?);
    let whole = DiffOp::Replace {
        old_index: old.line + first.old_range().start,
        old_len: last.old_range().end - first.old_range().start,
        new_index: new.line + first.new_range().start,
        new_len: last.new_range().end - first.new_range().start,
    };
    old.pass(agreement.0, old_lines[..agreement.0].iter().map(|line| line.len()).sum());
    new.pass(agreement.1, new_lines[..agreement.1].iter().map(|line| line.len()).sum());
    let changes = edits.iter().flat_map(|edit| edit.iter_changes(&old_lines, &new_lines));
    Some(Hunk {
        header: UnifiedHunkHeader::new(&[whole]).to_string(),
        changes: changes.map(|change| (change.tag(), change.value())).collect(),
    })
}

fn first_difference(one: &[u8], other: &[u8]) -> Option<usize> {
    const STRIDE: usize = 256;
    let strides = one.chunks_exact(STRIDE).zip(other.chunks_exact(STRIDE));
    let start = STRIDE * strides.take_while(|(one, other)| one == other).count();
    (start..one.len().max(other.len())).find(|&at| one.get(at) != other.get(at))
}
