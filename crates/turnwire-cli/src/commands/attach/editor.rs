//! The line being typed. It keeps a row of its own below the output, even in mid-sentence.

use std::{
    collections::VecDeque,
    future::poll_fn,
    io::{self, Write},
};

use crossterm::{
    cursor::{MoveToColumn, MoveUp},
    event::{
        DisableBracketedPaste, EnableBracketedPaste, Event, EventStream, KeyCode, KeyModifiers,
    },
    execute, queue,
    style::Print,
    terminal::{self, Clear, ClearType},
};
use futures_util::StreamExt;
use tui_input::{Input, backend::crossterm::EventHandler};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{prompt::MAX_PROMPT_BYTES, render::printable, unix::signals::Signals};

const MAX_HISTORY: usize = 200;
const TAB_STOP: usize = 8;

pub enum Typed {
    /// The line has changed, and must be drawn again.
    Edited,
    Line {
        text: String,
        is_answer: bool,
    },
    Interrupt,
    End,
}

pub struct Editor {
    keys: EventStream,
    terminated: Signals,
    line: Input,
    /// Earlier prompts, the latest first.
    history: VecDeque<String>,
    /// Where in the history the line is from, and the draft that it replaced.
    recalled: Option<(usize, Input)>,
    /// The request on the screen.
    question: Option<u64>,
    /// The same, once all that was typed before it has been read. The line is then its answer.
    answering: Option<u64>,
    /// Where the output's last row ends.
    column: usize,
    /// Whether our row is below an unfinished one, which the next output continues.
    is_below_open_row: bool,
}

impl Editor {
    pub fn open() -> io::Result<Self> {
        let terminated = Signals::termination()?;
        terminal::enable_raw_mode()?;
        let editor = Self {
            keys: EventStream::new(),
            terminated,
            line: Input::default(),
            history: VecDeque::new(),
            recalled: None,
            question: None,
            answering: None,
            column: 0,
            is_below_open_row: false,
        };
        execute!(io::stdout(), EnableBracketedPaste)?;
        Ok(editor)
    }

    /// Writes `output` above the line.
    pub fn draw(&mut self, output: &str, question: Option<u64>) -> io::Result<()> {
        self.question = question;
        if self.answering.take_if(|it| Some(*it) != question).is_some() {
            self.line.reset();
        }
        let width = terminal::size().map_or(0, |(columns, _)| columns.into());
        let width = if width == 0 { 80 } else { width };
        let mut frame = Vec::new();
        queue!(frame, MoveToColumn(0), Clear(ClearType::UntilNewLine))?;
        if !output.is_empty() {
            let mut output = output;
            if self.is_below_open_row {
                queue!(frame, MoveUp(1), MoveToColumn(self.column as u16))?;
            } else if self.column >= width {
                // The full row has been ended already.
                (self.column, output) = (0, output.strip_prefix('\n').unwrap_or(output));
            }
            frame.extend(output.replace('\n', "\r\n").as_bytes());
            self.advance(output, width);
            if self.column > 0 {
                frame.extend(b"\r\n");
            }
            self.is_below_open_row = (1..width).contains(&self.column);
        }
        self.draw_line(&mut frame, width)?;
        io::stdout().write_all(&frame).and_then(|()| io::stdout().flush())
    }

    /// Follows the terminal's cursor over the output.
    fn advance(&mut self, output: &str, width: usize) {
        for character in anstream::adapter::strip_str(output).flat_map(str::chars) {
            let cells = character.width().unwrap_or(0);
            self.column = match character {
                '\n' => 0,
                '\t' => (self.column + 1).next_multiple_of(TAB_STOP).min(width - 1),
                _ if self.column + cells > width => cells,
                _ => self.column + cells,
            };
        }
    }

    /// A line that is longer than the row scrolls sideways.
    fn draw_line(&self, frame: &mut Vec<u8>, width: usize) -> io::Result<()> {
        let is_asking = self.answering.is_some() || self.line.value().is_empty();
        let label = match self.question {
            Some(_) if is_asking => "Allow? [y/n/number] ",
            Some(_) => "(a request waits) > ",
            None => "> ",
        };
        let label = if label.len() < width { label } else { "" };
        let mut room = width - label.len() - 1;
        let mut fits = |character: &char| {
            let left = room.checked_sub(character.width().unwrap_or(0));
            left.map(|left| room = left).is_some()
        };
        let visible = |character| match character {
            '\n' => '⏎',
            '\t' => ' ',
            other => other,
        };
        let text = self.line.value();
        let cursor = text.char_indices().nth(self.line.cursor()).map_or(text.len(), |(at, _)| at);
        let before: Vec<_> =
            text[..cursor].chars().rev().map(visible).take_while(&mut fits).collect();
        let after: String = text[cursor..].chars().map(visible).take_while(&mut fits).collect();
        let before = format!("{label}{}", String::from_iter(before.iter().rev()));
        queue!(frame, Print(&before), Print(after), MoveToColumn(before.width() as u16))
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Typed> {
        let event = poll_fn(|context| {
            if self.terminated.poll_next(context).is_ready() {
                return None.into();
            }
            let event = self.keys.poll_next_unpin(context);
            // Only a line that is begun with the request in view answers it.
            if event.is_pending() && self.line.value().is_empty() {
                self.answering = self.question;
            }
            event
        });
        Ok(event.await.transpose()?.map_or(Typed::End, |event| self.handle(&event)))
    }

    fn handle(&mut self, event: &Event) -> Typed {
        let is_empty = self.line.value().is_empty();
        let key = match event {
            Event::Key(key) => (key.code, key.modifiers.contains(KeyModifiers::CONTROL)),
            Event::Paste(text) => return self.paste(text),
            _ => return Typed::Edited,
        };
        match key {
            (KeyCode::Char('d'), true) if is_empty => return Typed::End,
            (KeyCode::Char('c'), true) if is_empty => return Typed::Interrupt,
            (KeyCode::Char('c'), true) => (self.line, self.recalled) = Default::default(),
            (KeyCode::Enter, _) | (KeyCode::Char('j'), true) => return self.submit(),
            (KeyCode::Up, _) | (KeyCode::Char('p'), true) => self.recall(1),
            (KeyCode::Down, _) | (KeyCode::Char('n'), true) => self.recall(-1),
            _ => _ = self.line.handle_event(event),
        }
        Typed::Edited
    }

    /// Pasted lines stay one prompt.
    fn paste(&mut self, text: &str) -> Typed {
        let (line, cursor) = (self.line.value(), self.line.cursor());
        if line.len() + text.len() <= MAX_PROMPT_BYTES {
            let text = printable(&text.replace("\r\n", "\n").replace('\r', "\n")).into_owned();
            let pasted =
                line.chars().take(cursor).chain(text.chars()).chain(line.chars().skip(cursor));
            self.line = Input::new(pasted.collect()).with_cursor(cursor + text.chars().count());
        }
        Typed::Edited
    }

    fn submit(&mut self) -> Typed {
        let (text, is_answer) =
            (String::from(std::mem::take(&mut self.line)), self.answering.take().is_some());
        self.recalled = None;
        if !is_answer && !text.trim().is_empty() && self.history.front() != Some(&text) {
            self.history.push_front(text.clone());
            self.history.truncate(MAX_HISTORY);
        }
        Typed::Line { text, is_answer }
    }

    fn recall(&mut self, step: isize) {
        let now = self.recalled.as_ref().map_or(-1, |(index, _)| *index as isize);
        match usize::try_from(now + step) {
            Ok(index) if index < self.history.len() => {
                let left = std::mem::replace(&mut self.line, self.history[index].as_str().into());
                self.recalled.get_or_insert((index, left)).0 = index;
            }
            Ok(_) => {}
            Err(_) => {
                if let Some((_, draft)) = self.recalled.take() {
                    self.line = draft;
                }
            }
        }
    }
}

impl Drop for Editor {
    fn drop(&mut self) {
        let erase = Clear(ClearType::UntilNewLine);
        _ = execute!(io::stdout(), MoveToColumn(0), erase, DisableBracketedPaste);
        _ = terminal::disable_raw_mode();
    }
}
