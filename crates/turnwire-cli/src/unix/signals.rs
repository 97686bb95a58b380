//! The signals that ask a command to end.

use std::{
    future::poll_fn,
    io,
    task::{Context, Poll},
};

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::exit::Status;

const INTERRUPT: (SignalKind, Status) = (SignalKind::interrupt(), Status::Interrupted);
const QUIT: (SignalKind, Status) = (SignalKind::quit(), Status::Quit);
const TERMINATE: (SignalKind, Status) = (SignalKind::terminate(), Status::Terminated);
const HANG_UP: (SignalKind, Status) = (SignalKind::hangup(), Status::HungUp);

/// Some signals that are caught, each with the exit status that stands for it.
pub struct Signals(Vec<(Signal, Status)>);

impl Signals {
    pub fn all() -> io::Result<Self> {
        // A handler for hang-ups would undo what `nohup` asked for.
        if ignores_hang_ups() {
            Self::catch(&[INTERRUPT, QUIT, TERMINATE])
        } else {
            Self::catch(&[INTERRUPT, QUIT, TERMINATE, HANG_UP])
        }
    }

    pub fn ctrl_c() -> io::Result<Self> {
        Self::catch(&[INTERRUPT])
    }

    pub fn termination() -> io::Result<Self> {
        Self::catch(&[TERMINATE])
    }

    pub fn ctrl_c_and_termination() -> io::Result<Self> {
        Self::catch(&[INTERRUPT, TERMINATE])
    }

    fn catch(kinds: &[(SignalKind, Status)]) -> io::Result<Self> {
        let mut signals = Vec::new();
        for &(kind, status) in kinds {
            signals.push((signal(kind)?, status));
        }
        Ok(Self(signals))
    }

    pub async fn next(&mut self) -> Status {
        poll_fn(|context| self.poll_next(context)).await
    }

    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Status> {
        for (signal, status) in &mut self.0 {
            if signal.poll_recv(context).is_ready() {
                return Poll::Ready(*status);
            }
        }
        Poll::Pending
    }
}

#[allow(unsafe_code)]
fn ignores_hang_ups() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
