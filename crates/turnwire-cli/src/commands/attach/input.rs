//! Where `attach` gets its lines: a person at a terminal, or a script.

use std::io::{self, BufRead, IsTerminal, Read};

use tokio::sync::mpsc;

use super::editor::{Editor, Typed};
use crate::{prompt::MAX_PROMPT_BYTES, render::Screen, unix::terminal};

pub enum Input {
    Terminal(Box<Editor>),
    Script { lines: mpsc::Receiver<io::Result<String>>, is_asked: bool },
}

impl Input {
    pub fn open() -> io::Result<Self> {
        let can_draw = std::env::var_os("TERM").is_none_or(|term| term != "dumb");
        if io::stdin().is_terminal() && io::stdout().is_terminal() && can_draw {
            return Ok(Self::Terminal(Box::new(Editor::open()?)));
        }
        let (sender, lines) = mpsc::channel(1);
        std::thread::spawn(move || {
            std::iter::from_fn(read_line).try_for_each(|line| sender.blocking_send(line))
        });
        Ok(Self::Script { lines, is_asked: false })
    }

    pub fn is_terminal(&self) -> bool {
        matches!(self, Self::Terminal(_))
    }

    /// Writes the screen's pending text. `question` is the request that awaits our answer.
    pub async fn draw(&mut self, screen: &mut Screen, question: Option<u64>) -> io::Result<()> {
        match self {
            Self::Terminal(editor) => editor.draw(&screen.take(), question),
            Self::Script { lines, is_asked } => {
                let is_new = question.is_some() && !std::mem::replace(is_asked, true);
                // A person's lines are typed ahead here, not planned.
                while is_new && io::stdin().is_terminal() && lines.try_recv().is_ok() {
                    terminal::discard_typeahead(io::stdin());
                }
                *is_asked = question.is_some();
                screen.flush().await
            }
        }
    }

    /// Dropping the future loses nothing.
    pub async fn next(&mut self) -> io::Result<Typed> {
        match self {
            Self::Terminal(editor) => editor.next().await,
            Self::Script { lines, is_asked } => Ok(match lines.recv().await.transpose()? {
                Some(text) => Typed::Line { text, is_answer: *is_asked },
                None => Typed::End,
            }),
        }
    }

    pub async fn close(mut self, screen: &mut Screen) -> io::Result<()> {
        screen.end_line();
        self.draw(screen, None).await?;
        screen.drain().await
    }
}

fn read_line() -> Option<io::Result<String>> {
    let mut line = Vec::new();
    match io::stdin().lock().take(MAX_PROMPT_BYTES as u64 + 1).read_until(b'\n', &mut line) {
        Ok(0) => None,
        Ok(..=MAX_PROMPT_BYTES) => Some(Ok(String::from_utf8_lossy(&line).trim_end().into())),
        Ok(_) => Some(Err(io::Error::other("a line is larger than the limit of 16 MiB"))),
        Err(error) => Some(Err(error)),
    }
}
