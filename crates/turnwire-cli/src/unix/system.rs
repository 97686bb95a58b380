//! This machine, and its programs.

use std::{io, os::unix::process::CommandExt, process::Command};

pub fn machine_name() -> String {
    rustix::system::uname().nodename().to_string_lossy().into_owned()
}

/// Turns this process into another program. It returns only if that fails.
pub fn become_program(command: &mut Command) -> io::Error {
    command.exec()
}
