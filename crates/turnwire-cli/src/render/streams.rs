//! Where standard output and standard error lead, and writing to them.

use std::{
    fs::File,
    io::{self, IsTerminal},
};

use crate::unix::terminal::{duplicate, is_pipe, is_same_file, write_waiting};

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Output,
    Error,
}

/// How standard output relates to standard error.
#[derive(Clone, Copy, PartialEq)]
pub enum Layout {
    /// One terminal, file or pipe takes both.
    Merged,
    /// Output goes to a program, which may print on standard error's terminal.
    Piped,
    Apart,
}

pub struct Streams {
    output: File,
    error: File,
}

impl Streams {
    pub fn open() -> io::Result<Self> {
        turnwire::internal::widen_pipe(io::stdout());
        Ok(Self { output: duplicate(io::stdout())?, error: duplicate(io::stderr())? })
    }

    pub fn layout(&self) -> io::Result<Layout> {
        let is_same = is_same_file(&self.output, &self.error)?;
        let is_piped = is_pipe(&self.output)?;
        Ok(if is_same || (self.output.is_terminal() && self.error.is_terminal()) {
            Layout::Merged
        } else if is_piped && self.error.is_terminal() {
            Layout::Piped
        } else {
            Layout::Apart
        })
    }

    pub fn write(&self, stream: Stream, bytes: &[u8]) -> io::Result<()> {
        match stream {
            Stream::Output => write_waiting(&self.output, bytes),
            // Losing the commentary is no reason to lose the turn.
            Stream::Error => write_waiting(&self.error, bytes).or(Ok(())),
        }
    }
}
