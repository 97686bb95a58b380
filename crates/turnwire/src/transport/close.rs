use std::{fmt, process::ExitStatus};

use tokio::time::timeout;
use turnwire_proto::{
    Decision, FrameTooLarge, ReassemblyOverflow,
    internal::{Subject, Telemetry},
};

use super::FrameReader;
use crate::unix;

/// How long to wait after a broken frame, in case the peer died while writing it.
const DYING: std::time::Duration = std::time::Duration::from_millis(250);

/// Why a connection ended.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum CloseReason {
    /// The peer ended its output.
    #[error("the peer closed the connection")]
    PeerClosed,
    /// This side closed it.
    #[error("the connection was closed")]
    Closed,
    /// The peer's process ended.
    #[error("the agent {0}")]
    Exited(Box<Exit>),
    /// The peer sent a frame past the limit.
    #[error(transparent)]
    FrameTooLarge(#[from] FrameTooLarge),
    /// The peer sent a message that is not valid JSON, so something was lost.
    #[error("a message was lost: its JSON is invalid at byte {at}")]
    BrokenFrame {
        /// The offset of the first byte that does not fit.
        at: usize,
    },
    /// An unordered carrier ran too far ahead of a missing frame.
    #[error(transparent)]
    ReassemblyOverflow(#[from] ReassemblyOverflow),
    /// The peer will not have us, as with a wrong token. Trying again is no use.
    #[error("{0}")]
    Refused(String),
    /// The link cannot be made until the user changes something.
    #[error("{details}")]
    Blocked {
        /// What is in the way.
        obstacle: Obstacle,
        /// The same for a person, with the place that was tried.
        details: String,
    },
    /// The link opened, and nothing came over it for this long.
    #[error("the link opened, but the host said nothing for {} s", .0.as_secs())]
    Silent(std::time::Duration),
    /// The link failed.
    #[error("the connection failed: {0}")]
    Failed(String),
}

/// What keeps a link to another machine from being made.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Obstacle {
    /// The far side's shell did not find turnwire.
    NotInstalled,
    /// The token would cross a network in the clear.
    NoEncryption,
    /// No trusted authority has signed the server's certificate.
    UnknownCertificate,
    /// The server needs a token, and none was given.
    NoToken,
}

impl CloseReason {
    /// Whether another attempt is sure to end the same way.
    pub fn would_recur(&self) -> bool {
        match self {
            Self::FrameTooLarge(_) | Self::Refused(_) => true,
            Self::Blocked { obstacle, .. } => {
                matches!(obstacle, Obstacle::NoEncryption | Obstacle::NoToken)
            }
            _ => false,
        }
    }
}

/// Completes the reason for which reading stopped. A broken frame may be the last act of a process,
/// whose exit says more; otherwise a lost frame is reported as a `fail` decision.
pub async fn examine_close(reason: CloseReason, reader: &mut dyn FrameReader) -> CloseReason {
    let cause = match reason {
        CloseReason::FrameTooLarge(_) => "frame_too_large",
        CloseReason::BrokenFrame { .. } => match timeout(DYING, reader.read(&mut Vec::new())).await
        {
            Ok(Err(exit @ CloseReason::Exited(_))) => return exit,
            _ => "broken_frame",
        },
        _ => return reason,
    };
    Telemetry::default()
        .record(Decision::Fail, Subject { cause: Some(cause), ..Subject::default() });
    reason
}

impl From<std::io::Error> for CloseReason {
    fn from(error: std::io::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

/// How a process ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Exit {
    /// Its exit status.
    pub status: ExitStatus,
    /// The last 4 KiB of its standard error. This is the process's own text: it may hold anything.
    pub stderr_tail: String,
}

impl fmt::Display for Exit {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.status.code(), unix::exit_signal(self.status)) {
            (Some(code), _) => write!(formatter, "exited with status {code}")?,
            (None, signal) => write!(formatter, "was killed by signal {}", signal.unwrap_or(0))?,
        }
        match self.stderr_tail.trim_end() {
            "" => Ok(()),
            tail => write!(formatter, "; its last words:\n{tail}"),
        }
    }
}
