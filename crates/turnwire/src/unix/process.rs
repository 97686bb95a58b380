//! Process groups and signals.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

pub(crate) use rustix::process::Signal;
use rustix::process::{
    Pid, kill_process, kill_process_group, test_kill_process, test_kill_process_group,
};
use tokio::process::Command;

/// Makes the command's process the leader of a new group, which then has the process's id.
pub(crate) fn lead_new_group(command: &mut Command) {
    command.process_group(0);
}

/// The processes that a signal goes to.
#[derive(Clone, Copy)]
pub(crate) enum SignalTarget {
    Process(u32),
    Group(u32),
}

impl SignalTarget {
    pub fn id(self) -> u32 {
        let (Self::Process(id) | Self::Group(id)) = self;
        id
    }

    /// Whether a signal would reach any process.
    pub fn exists(self) -> bool {
        match self {
            Self::Process(_) => test_kill_process(self.pid()).is_ok(),
            Self::Group(_) => test_kill_process_group(self.pid()).is_ok(),
        }
    }

    /// Sends the signal. A failure is ignored, since it means that nothing is left that we may end.
    pub fn send(self, signal: Signal) {
        _ = match self {
            Self::Process(_) => kill_process(self.pid(), signal),
            Self::Group(_) => kill_process_group(self.pid(), signal),
        };
    }

    fn pid(self) -> Pid {
        Pid::from_raw(self.id() as i32).expect("a child's id is positive")
    }
}

/// The number of the signal that ended a process, if one did.
pub(crate) fn exit_signal(status: ExitStatus) -> Option<i32> {
    status.signal()
}

/// A name such as `SIGTERM`, or else the number.
pub(crate) fn signal_name(signal: i32) -> String {
    match signal_hook::low_level::signal_name(signal) {
        Some(name) => name.to_owned(),
        None => signal.to_string(),
    }
}
