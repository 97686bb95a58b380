use std::fmt::Write;

use unicode_width::UnicodeWidthStr;

use super::{one_line, printable};

/// A longer cell pushes only its own row aside.
const MAX_COLUMN_WIDTH: usize = 48;

/// Rows in columns. A cell is shown on one line, and cannot drive the terminal.
pub fn table(headings: &[&str], rows: impl Iterator<Item = Vec<String>>) -> String {
    let cell = |text: String| printable(&one_line(&text)).replace('\t', " ");
    let rows = rows.map(|row| row.into_iter().map(cell).collect());
    let rows: Vec<Vec<_>> =
        [headings.iter().map(|it| it.to_string()).collect()].into_iter().chain(rows).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max().unwrap_or(0);
    let widths: Vec<_> = (0..headings.len()).map(|it| width(it).min(MAX_COLUMN_WIDTH)).collect();
    let mut text = String::new();
    for row in &rows {
        for (cell, width) in row.iter().zip(&widths) {
            _ = write!(text, "{cell}{:1$}", "", width.saturating_sub(cell.width()) + 2);
        }
        text.truncate(text.trim_end_matches(' ').len());
        text.push('\n');
    }
    text
}
