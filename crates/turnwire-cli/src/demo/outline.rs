//! A file's outline: its headings, or else its top-level definitions.

use crate::render::counted;

const MAX_ENTRIES: usize = 40;
const DEFINITIONS: [&str; 14] = [
    "fn", "pub", "impl", "struct", "enum", "trait", "mod", "class", "def", "async", "func",
    "function", "export", "type",
];

pub fn describe(name: &str, text: &str) -> String {
    let text_only = text.trim_start_matches('\u{feff}');
    let is_markdown = name.to_lowercase().ends_with(".md");
    let entries = if is_markdown { headings(text_only) } else { definitions(text_only) };
    let (lines, bytes) = (counted(text.lines().count(), "line"), counted(text.len(), "byte"));
    let mut description = format!("{name}: {lines}, {bytes}\n");
    description.extend(entries.iter().take(MAX_ENTRIES).map(|entry| format!("  {entry:.100}\n")));
    if entries.len() > MAX_ENTRIES {
        description += &format!("  and {} more\n", entries.len() - MAX_ENTRIES);
    }
    description
}

fn headings(text: &str) -> Vec<String> {
    let mut is_code = false;
    let heading = |line: &str| {
        is_code ^= line.starts_with("```");
        let (marks, title) = line.split_once(' ').filter(|_| !is_code)?;
        let is_heading = (1..=6).contains(&marks.len()) && marks.bytes().all(|mark| mark == b'#');
        is_heading.then(|| format!("{}{}", "  ".repeat(marks.len() - 1), title.trim()))
    };
    text.lines().filter_map(heading).collect()
}

fn definitions(text: &str) -> Vec<String> {
    let defines = |line: &&str| {
        line.starts_with('[')
            || line.split([' ', '<', '(']).next().is_some_and(|word| DEFINITIONS.contains(&word))
    };
    text.lines().filter(defines).map(|line| line.trim_end_matches([' ', '{', ':']).into()).collect()
}
