//! Sending signals, and hearing them.

use std::io;

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process, kill_process_group};
use tokio::signal::unix::{SignalKind, signal};

/// Signals a process. It is no error if that has gone.
pub fn send(pid: u32, signal: Signal) {
    if let Some(pid) = pid_of(pid) {
        _ = kill_process(pid, signal);
    }
}

/// Signals every member of a process group.
pub fn send_to_group(group: u32, signal: Signal) {
    if let Some(group) = pid_of(group) {
        _ = kill_process_group(group, signal);
    }
}

pub(super) fn pid_of(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

/// Handles some signals by doing nothing.
///
/// A background job ignores SIGINT and SIGQUIT, and its children would inherit that, but they
/// inherit no handler. With SIGXFSZ handled, a write past the size limit fails as on a full disk.
pub fn disarm() -> io::Result<()> {
    let file_too_large = SignalKind::from_raw(Signal::XFSZ.as_raw());
    for kind in [SignalKind::interrupt(), SignalKind::quit(), file_too_large] {
        drop(signal(kind)?);
    }
    Ok(())
}

/// Listens for SIGTERM from now on. The future ends when one has come.
pub fn termination() -> io::Result<impl Future<Output = ()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    Ok(async move {
        terminate.recv().await;
    })
}
