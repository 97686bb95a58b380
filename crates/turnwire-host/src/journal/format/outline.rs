//! A block's landmarks, cut down to what a session's state needs. Opening a journal reads only these.

use std::io::Write;

use turnwire::{
    Json,
    durable::{Entry, Prompted, Question, SessionState},
    proto::object,
};

use crate::journal::segment::Line;

/// A shorter record is kept as it is.
const MAX_WHOLE_BYTES: usize = 2048;
/// This is enough for a title and a preview.
const KEPT_CHARACTERS: usize = 600;
const KEPT_BLOCKS: usize = 16;

/// Appends a landmark. It gives what was kept of a record that is no update.
pub fn add(line: &Line, outline: &mut Vec<u8>) -> Option<Entry> {
    let entry = (line.kind != Entry::UPDATE)
        .then(|| Entry::read(line.kind, line.payload().ok()?).ok())
        .flatten();
    let Line { offset, ts, kind, child, payload, .. } = line;
    let is_long = payload.len() > MAX_WHOLE_BYTES;
    let entry = entry.map(|entry| shortened(entry, is_long));
    _ = match &entry {
        Some(entry) if is_long || entry.kind() != *kind => {
            writeln!(outline, "{offset}\t{ts}\t{}\t\t\t{}", entry.kind(), entry.payload())
        }
        _ => writeln!(outline, "{offset}\t{ts}\t{kind}\t{child}\t\t{payload}"),
    };
    entry
}

/// Folds the landmarks that the state has not had. It says whether the outline could be read.
pub fn apply(outline: &[u8], last: u64, state: &mut SessionState) -> bool {
    let Ok(outline) = str::from_utf8(outline) else { return false };
    for line in outline.split_terminator('\n') {
        let Some((Ok(offset), line)) =
            line.split_once('\t').map(|(offset, line)| (offset.parse(), line))
        else {
            return false;
        };
        if (state.next_offset()..=last).contains(&offset) {
            Line::parse(offset, line).apply_to(state);
        }
    }
    true
}

fn shortened(entry: Entry, is_long: bool) -> Entry {
    match entry {
        // These only count, as records of a turn that are no updates.
        Entry::TerminalOutput(_) | Entry::Notice(_) => Entry::Unknown("other".into(), object! {}),
        _ if !is_long => entry,
        Entry::PromptQueued(prompted) => Entry::PromptQueued(short_prompt(prompted)),
        Entry::TurnStarted(prompted) => Entry::TurnStarted(short_prompt(prompted)),
        Entry::Steered(prompted) => Entry::Steered(short_prompt(prompted)),
        Entry::RequestOpened(question) if question.is_permission() => {
            let call = question.tool_call();
            let call = object! { "toolCallId": call.get("toolCallId"), "title": call.get("title") };
            Entry::RequestOpened(Question {
                params: question.params.with("toolCall", &call),
                ..question
            })
        }
        _ => entry,
    }
}

fn short_prompt(prompted: Prompted) -> Prompted {
    let start_of =
        |text: String| text.trim_start().chars().take(KEPT_CHARACTERS).collect::<String>();
    let shorten = |block: Json| {
        let (text, uri) =
            (block.get_text("text").map(start_of), block.get_text("uri").map(start_of));
        object! { "type": block.get("type"), "text": text, "uri": uri }
    };
    let blocks: Vec<_> =
        prompted.prompt.elements().into_iter().take(KEPT_BLOCKS).map(shorten).collect();
    Prompted { prompt: Json::of(&blocks), ..prompted }
}
