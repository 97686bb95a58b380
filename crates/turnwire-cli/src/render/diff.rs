//! A tool call's change to a file.

use std::{path::Path, time::Duration};

use serde::Deserialize;
use similar::{ChangeTag, TextDiff};

use super::{BOLD, DIM, GREEN, RED, console::Console, counted, inert::one_line};

#[derive(Deserialize, Hash)]
#[serde(rename_all = "camelCase")]
pub struct Diff {
    path: String,
    old_text: Option<String>,
    new_text: String,
}

impl Diff {
    /// Says whether all of it fitted in `max_lines`.
    pub fn show(&self, cwd: &Path, console: &mut Console, max_lines: usize) -> bool {
        let path = Path::new(&self.path);
        let path = one_line(&path.strip_prefix(cwd).unwrap_or(path).to_string_lossy());
        let label = if self.old_text.is_some() { "" } else { " (new)" };
        console.note(BOLD, format_args!("  {path}{label}"));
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
            console.note(DIM, format_args!("  … {} not shown", counted(lines - max_lines, "line")));
        }
        lines <= max_lines
    }
}
