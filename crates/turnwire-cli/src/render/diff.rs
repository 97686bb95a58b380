//! A tool call's change to a file.

use std::{
    borrow::Cow,
    path::Path,
    time::{Duration, Instant},
};

use similar::{
    Algorithm, ChangeTag, capture_diff_slices_deadline, group_diff_ops, udiff::UnifiedHunkHeader,
};

use super::{BOLD, DIM, GREEN, RED, console::Console, counted, inert::one_line};

const CONTEXT_LINES: usize = 2;

#[derive(Hash)]
pub struct Diff<'a> {
    pub path: Cow<'a, str>,
    pub old_text: Option<Cow<'a, str>>,
    pub new_text: Cow<'a, str>,
}

impl Diff<'_> {
    /// Says whether all of it fitted in `max_lines`.
    pub fn show(&self, cwd: &Path, console: &mut Console, max_lines: usize) -> bool {
        let path = Path::new(&*self.path);
        let path = one_line(&path.strip_prefix(cwd).unwrap_or(path).to_string_lossy());
        let label = if self.old_text.is_some() { "" } else { " (new)" };
        console.note(BOLD, format_args!("  {path}{label}"));
        let (old, new) =
            (split(self.old_text.as_deref().unwrap_or_default()), split(&self.new_text));
        let deadline = Instant::now() + Duration::from_millis(100);
        let edits = capture_diff_slices_deadline(Algorithm::Myers, &old, &new, Some(deadline));
        let mut lines = 0;
        for hunk in group_diff_ops(edits, CONTEXT_LINES) {
            if lines < max_lines {
                console.note(DIM, format_args!("  {}", UnifiedHunkHeader::new(&hunk)));
            }
            for change in hunk.iter().flat_map(|edit| edit.iter_changes(&old, &new)) {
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
            console.note(DIM, format_args!("  … {} not shown", counted(lines - max_lines, "line")));
        }
        lines <= max_lines
    }
}

/// Lines with their line feeds.
fn split(text: &str) -> Vec<&str> {
    let (ends, mut start) = (memchr::memchr_iter(b'\n', text.as_bytes()).map(|at| at + 1), 0);
    let lines = ends.chain([text.len()]).map(|end| &text[std::mem::replace(&mut start, end)..end]);
    lines.filter(|line| !line.is_empty()).collect()
}
