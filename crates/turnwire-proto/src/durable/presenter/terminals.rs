//! The keeper's terminals, shown as text, since an editor knows only the terminals that it runs.

use std::collections::VecDeque;

use crate::{Json, durable::TerminalOutput, object};

const MAX_TERMINALS: usize = 256;
/// A tool call's content is sent whole with each change, so only the end of the output is shown.
const MAX_SHOWN_BYTES: usize = 16 << 10;

/// The latest terminals of one session.
#[derive(Default)]
pub(super) struct Terminals(VecDeque<Terminal>);

struct Terminal {
    id: String,
    text: String,
    shown_in: Option<ToolCall>,
}

/// A tool call that has terminals among its content.
#[derive(Clone)]
struct ToolCall {
    session: String,
    id: Json,
    content: Json,
}

impl Terminals {
    #[inline]
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes a record. If a tool call shows that terminal, this gives its session and new fields.
    pub fn apply(&mut self, piece: &TerminalOutput) -> Option<(String, Json)> {
        if self.find(&piece.terminal_id).is_none() {
            self.0.truncate(MAX_TERMINALS - 1);
            let id = piece.terminal_id.clone();
            self.0.push_front(Terminal { id, text: String::new(), shown_in: None });
        }
        let terminal = self.find(&piece.terminal_id)?;
        terminal.text += &piece.text;
        if let Some(failure) = piece.failure() {
            terminal.text += &format!("\n[{failure}]");
        }
        if terminal.text.len() > MAX_SHOWN_BYTES {
            let start = terminal.text.ceil_char_boundary(terminal.text.len() - MAX_SHOWN_BYTES);
            terminal.text.replace_range(..start, "…");
        }
        let call = terminal.shown_in.clone()?;
        let content = self.as_text(&call)?;
        Some((call.session, object! { "toolCallId": call.id, "content": content }))
    }

    /// A tool call's update with text in place of terminals, if it has any of these.
    pub fn replace_in(&mut self, session: &str, update: &Json) -> Option<Json> {
        let (id, content) = (update.given("toolCallId")?, update.given("content")?);
        for terminal in &mut self.0 {
            terminal.shown_in.take_if(|call| call.id == id && call.session == session);
        }
        let content = self.as_text(&ToolCall { session: session.into(), id, content })?;
        Some(update.with("content", &content))
    }

    fn as_text(&mut self, call: &ToolCall) -> Option<Vec<Json>> {
        let (mut content, mut has_terminal) = (call.content.elements(), false);
        for item in &mut content {
            let Some(id) = item.get_text("terminalId") else { continue };
            let Some(terminal) = self.find(&id) else { continue };
            terminal.shown_in = Some(call.clone());
            let text = object! { "type": "text", "text": fenced(&terminal.text) };
            (*item, has_terminal) = (object! { "type": "content", "content": text }, true);
        }
        has_terminal.then_some(content)
    }

    fn find(&mut self, id: &str) -> Option<&mut Terminal> {
        self.0.iter_mut().find(|terminal| terminal.id == id)
    }
}

/// Editors read a tool call's text as Markdown, and no output may end its own block.
fn fenced(text: &str) -> String {
    let longest_run = text.split(|it| it != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat((longest_run + 1).max(3));
    format!("{fence}\n{}\n{fence}", text.trim_end_matches('\n'))
}
