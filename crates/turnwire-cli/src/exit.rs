//! Exit statuses.

use std::io;

use turnwire::StopReason;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    Success = 0,
    Failure = 1,
    Usage = 2,
    /// The turn stopped for a reason other than `end_turn`.
    Stopped = 3,
    TimedOut = 124,
    HungUp = 129,
    Interrupted = 130,
    Quit = 131,
    /// Whoever read standard output has gone.
    BrokenPipe = 141,
    Terminated = 143,
}

impl From<&StopReason> for Status {
    fn from(reason: &StopReason) -> Self {
        if *reason == StopReason::EndTurn { Self::Success } else { Self::Stopped }
    }
}

impl From<&anyhow::Error> for Status {
    fn from(error: &anyhow::Error) -> Self {
        match error.downcast_ref().map(io::Error::kind) {
            Some(io::ErrorKind::BrokenPipe) => Self::BrokenPipe,
            _ if error.is::<Usage>() => Self::Usage,
            _ => Self::Failure,
        }
    }
}

/// A mistake in how the command was called.
#[derive(Debug)]
pub struct Usage(pub String);

impl std::fmt::Display for Usage {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str(&self.0)
    }
}

impl std::error::Error for Usage {}
