//! A tool call's change to a file.

use std::{
    path::{Path, PathBuf},
    time::{Duration, Instant},
};

use turnwire::Json;
use turnwire_host::diff::{self, Comparison};

use super::{
    BOLD, DIM, GREEN, RED,
    console::Console,
    inert::{one_line, shortened},
};

const MAX_GLANCED_LINES: usize = 60;
const PATIENCE: Duration = Duration::from_millis(100);

/// Each part is a JSON string.
#[derive(Clone)]
pub struct Edit {
    pub path: Json,
    pub old: Option<Json>,
    pub new: Json,
}

impl Edit {
    pub fn compact(&self) -> Self {
        let old = self.old.as_ref().map(Json::compact);
        Self { path: self.path.compact(), old, new: self.new.compact() }
    }

    pub fn parts(&self) -> [&str; 3] {
        [self.path.as_str(), self.old.as_ref().map_or("", Json::as_str), self.new.as_str()]
    }

    /// Says whether all of it was shown. A glance cuts long lines and long diffs.
    pub fn show(&self, cwd: &Path, comparison: Comparison, console: &mut Console) -> bool {
        let path = PathBuf::from(&*self.path.text().unwrap_or_default());
        let path = one_line(&path.strip_prefix(cwd).unwrap_or(&path).to_string_lossy());
        // Agents give no old text for a file that they write over, too.
        let label = if self.old.is_some() { "" } else { " (the whole file)" };
        console.note(BOLD, format_args!("  {path}{label}"));
        let (is_glance, deadline) = (comparison == Comparison::Glance, Instant::now() + PATIENCE);
        let (mut shown, mut is_whole) = (0, true);
        for line in diff::lines(self.old.as_ref(), Some(&self.new), comparison, deadline) {
            if is_glance && shown == MAX_GLANCED_LINES {
                console.note(DIM, "  … the rest is not shown");
                return false;
            }
            let style = match line.as_bytes()[0] {
                b'+' => GREEN,
                b'-' => RED,
                _ => DIM,
            };
            shown += usize::from(!line.starts_with('@'));
            let cut = if is_glance { shortened(&line) } else { line.as_str().into() };
            is_whole &= cut == line;
            console.note(style, format_args!("  {cut}"));
        }
        is_whole
    }
}
