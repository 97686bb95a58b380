//! Where standard output and standard error lead, and writing to them.

use std::{
    fs::File,
    io::{self, ErrorKind, IsTerminal, Write},
    os::{
        fd::AsFd,
        unix::fs::{FileTypeExt, MetadataExt},
    },
};

use rustix::event::{PollFd, PollFlags, poll};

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
        Ok(Self {
            output: io::stdout().as_fd().try_clone_to_owned()?.into(),
            error: io::stderr().as_fd().try_clone_to_owned()?.into(),
        })
    }

    pub fn layout(&self) -> io::Result<Layout> {
        let (output, error) = (self.output.metadata()?, self.error.metadata()?);
        let is_same = (output.dev(), output.ino()) == (error.dev(), error.ino());
        let is_piped = output.file_type().is_fifo() || output.file_type().is_socket();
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

/// `write_all`, also where the parent process left the stream non-blocking.
fn write_waiting(mut file: &File, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                _ = poll(&mut [PollFd::new(file, PollFlags::OUT)], None);
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}
