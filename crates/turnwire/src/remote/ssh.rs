use std::{
    ffi::OsString,
    process::Command,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use crate::{
    CloseReason, Transport,
    durable::Connector,
    transport::{Obstacle, Subprocess, async_trait},
};

/// The exit status of a shell that has not found its command.
const COMMAND_NOT_FOUND: i32 = 127;

/// Reaches `turnwire acp` on another machine through the system's `ssh`. It needs no server and no
/// token, and your `ssh_config` applies.
///
/// The first connection may ask for a password on the terminal. Later ones never do.
#[derive(Clone, Debug)]
pub struct Ssh {
    program: Vec<OsString>,
    destination: String,
    port: Option<u16>,
    turnwire: String,
    arguments: Vec<String>,
    /// Whether the last reconnect avoided the user's shared connections.
    went_alone: Arc<AtomicBool>,
}

impl Ssh {
    /// Takes `ssh://[user@]host[:port]`.
    pub fn new(url: &str) -> Result<Self, CloseReason> {
        let invalid =
            || CloseReason::Refused(format!("`{url}` is not of the form ssh://[user@]host[:port]"));
        let authority = url.strip_prefix("ssh://").ok_or_else(invalid)?.trim_end_matches('/');
        let (destination, port) = match authority
            .rsplit_once(':')
            .filter(|(_, port)| !port.contains(']'))
        {
            Some((destination, port)) => (destination, Some(port.parse().map_err(|_| invalid())?)),
            None => (authority, None),
        };
        // ssh would read a leading dash as an option, and may put the rest in a command.
        let is_plain = |it: char| it.is_alphanumeric() || "@.-_:[]%+".contains(it);
        if destination.split('@').any(|part| part.is_empty() || part.starts_with('-'))
            || !destination.chars().all(is_plain)
        {
            return Err(invalid());
        }
        let destination = destination.replace(['[', ']'], "");
        Ok(Self {
            program: vec!["ssh".into()],
            destination,
            port,
            turnwire: "turnwire".into(),
            arguments: Vec::new(),
            went_alone: Arc::default(),
        })
    }

    /// Replaces `ssh`, as with `["ssh", "-F", "config"]`.
    pub fn program(self, words: Vec<OsString>) -> Self {
        if words.is_empty() { self } else { Self { program: words, ..self } }
    }

    /// How the far side's shell runs turnwire, such as `~/.cargo/bin/turnwire`. That shell is no
    /// login shell, so its path may be short.
    pub fn remote_command(self, shell_text: impl Into<String>) -> Self {
        Self { turnwire: shell_text.into(), ..self }
    }

    /// The arguments of `turnwire acp` there, such as `["--agent", "claude"]`. Each stays one word.
    pub fn arguments(self, arguments: Vec<String>) -> Self {
        Self { arguments, ..self }
    }

    /// The `ssh` command, with these options, that runs `turnwire acp` with these variables.
    pub fn command(&self, options: &[&str], variables: &[(String, String)]) -> Command {
        let quoted = |word: &str| format!("'{}' ", word.replace('\'', r"'\''"));
        let mut line = String::new();
        if !variables.is_empty() {
            line.push_str("env ");
            line.extend(variables.iter().map(|(name, value)| quoted(&format!("{name}={value}"))));
        }
        line.extend([&self.turnwire, " acp --host local "]);
        line.extend(self.arguments.iter().map(|argument| quoted(argument)));
        let mut ssh = Command::new(&self.program[0]);
        crate::internal::hide_secrets(ssh.args(&self.program[1..]).args(options));
        // One in the user's configuration cannot stand beside ours.
        ssh.args(["-o", "RemoteCommand=none"]);
        ssh.args(self.port.iter().flat_map(|port| ["-p".into(), port.to_string()]));
        ssh.args(["--", &self.destination, line.trim_end()]);
        ssh
    }
}

#[async_trait]
impl Connector for Ssh {
    async fn connect(&self, is_reconnect: bool) -> Result<Transport, CloseReason> {
        let mut options =
            vec!["ConnectTimeout=10", "ServerAliveInterval=5", "ExitOnForwardFailure=no"];
        if is_reconnect {
            options.push("BatchMode=yes");
            // A shared connection may be the one that died, or the only way in without a password.
            let goes_alone = !self.went_alone.fetch_not(Relaxed);
            options.extend(goes_alone.then_some("ControlPath=none"));
        }
        let options: Vec<_> = options.into_iter().flat_map(|it| ["-o", it]).chain(["-T"]).collect();
        let ssh = Subprocess::new(self.command(&options, &[]));
        let ssh = if is_reconnect { ssh } else { ssh.in_foreground() };
        Ok(ssh.spawn().map_err(|error| CloseReason::Refused(error.to_string()))?.0)
    }

    fn explain(&self, reason: CloseReason) -> CloseReason {
        if let CloseReason::Silent(_) = reason {
            let (place, turnwire) = (&self.destination, &self.turnwire);
            return CloseReason::Failed(format!(
                "{reason}. Log in to {place} with ssh, and check that `{turnwire} --version` answers"
            ));
        }
        let CloseReason::Exited(exit) = reason else { return reason };
        let details = format!("ssh to {} {exit}", self.destination);
        match exit.status.code() {
            Some(COMMAND_NOT_FOUND) => {
                CloseReason::Blocked { obstacle: Obstacle::NotInstalled, details }
            }
            _ => CloseReason::Failed(details),
        }
    }
}
