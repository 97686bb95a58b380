//! Starting a process that outlives its parent, and what such a process does first.

use std::{
    ffi::{OsStr, OsString},
    fs::File,
    io,
    os::fd::{AsFd, OwnedFd},
    path::Path,
    process::Stdio,
};

use rustix::{
    fs::{Access, access},
    process::{Resource, Rlimit, getrlimit, setrlimit},
};
use tokio::process::Command;

use super::sockets::BoundSocket;

const WANTED_OPEN_FILES: u64 = 10_240;
const SHELL: &str = "/bin/sh";

/// Fails if `program` is a path that cannot be run, which [`command`] would not notice.
pub fn check_program(program: &OsStr) -> io::Result<()> {
    // The shell looks for a bare name on the `PATH`.
    if Path::new(program).parent() == Some(Path::new("")) {
        return Ok(());
    }
    Ok(access(program, Access::EXEC_OK)?)
}

/// A command that starts `words` in the background, with a socket as its standard input. A `wrapper`
/// is a command that runs its further arguments.
pub fn command(wrapper: Option<Command>, words: &[OsString], socket: BoundSocket) -> Command {
    // A pipe that we inherited would never end while the daemon had it.
    close_fds::set_fds_cloexec_threadsafe(3, &[]);
    let mut shell = match wrapper {
        Some(mut wrapper) => {
            wrapper.arg(SHELL).kill_on_drop(true);
            wrapper
        }
        None => Command::new(SHELL),
    };
    // The shell leaves at once, so an editor that kills its children's children misses the daemon.
    shell.args(["-c", r#"exec 3<&0; "$@" <&3 3<&- &"#, "sh"]).args(words).process_group(0);
    shell.stdin(OwnedFd::from(socket.0)).stdout(Stdio::null()).stderr(Stdio::null());
    shell
}

/// Starts a login session of this process's own, so that no terminal's signals reach it.
pub fn leave_terminal() -> io::Result<()> {
    rustix::process::setsid()?;
    Ok(())
}

/// Takes the socket that [`command`] passed, so that no child inherits it as its input.
pub fn take_socket() -> io::Result<BoundSocket> {
    let socket = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(BoundSocket(socket.into()))
}

/// Each session and each client takes a few descriptors, and the usual limit is 1,024.
pub fn allow_many_files() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    let wanted = maximum.unwrap_or(u64::MAX).min(WANTED_OPEN_FILES);
    if current.is_some_and(|current| current < wanted) {
        _ = setrlimit(Resource::Nofile, Rlimit { current: Some(wanted), maximum });
    }
}
