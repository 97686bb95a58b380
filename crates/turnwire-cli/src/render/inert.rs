//! Keeps an agent's text from steering a terminal.

use std::borrow::Cow;

const MAX_LINE_CHARACTERS: usize = 400;

/// The text with each control character but line feed and tab made visible, and without a carriage
/// return that may end a line. Going by characters, it holds however a sequence is split over chunks.
pub fn printable(text: &str) -> Cow<'_, str> {
    if !text.contains(steers) {
        return text.into();
    }
    let text = text.strip_suffix('\r').unwrap_or(text).replace("\r\n", "\n");
    let visible = text.chars().map(|character| match character {
        _ if !steers(character) => character,
        '\0'..='\x1f' => char::from_u32(0x2400 + u32::from(character)).unwrap_or('?'),
        _ => char::REPLACEMENT_CHARACTER,
    });
    visible.collect::<String>().into()
}

fn steers(character: char) -> bool {
    // Overrides of writing direction can make a command read as another.
    let overrides = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    overrides || (character.is_control() && !matches!(character, '\n' | '\t'))
}

/// A title or a name, cut to one line of bounded length.
pub fn one_line(text: &str) -> String {
    shortened(text.trim()).replace('\n', "⏎")
}

pub fn shortened(text: &str) -> Cow<'_, str> {
    let cut = text.char_indices().nth(MAX_LINE_CHARACTERS);
    cut.map_or(text.into(), |(end, _)| format!("{}…", &text[..end]).into())
}

/// A word as it would be typed at a shell.
pub fn quoted(word: &str) -> String {
    shlex::try_quote(word).map_or_else(|_| format!("{word:?}"), String::from)
}
