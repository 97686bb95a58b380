//! What the system says of processes that are not our children.

pub use system::{family_tree, group_has_member, is_since_boot, start_time};

/// A process's place among the others.
pub struct Relative {
    pub pid: u32,
    pub parent: u32,
    pub group: u32,
}

impl Relative {
    fn parse(pid: &str, parent: &str, group: &str) -> Option<Self> {
        Some(Self {
            pid: pid.parse().ok()?,
            parent: parent.parse().ok()?,
            group: group.parse().ok()?,
        })
    }
}

#[cfg(target_os = "linux")]
mod system {
    use std::fs;

    use super::Relative;

    // These are positions among the fields that `stat` gives.
    const STATE: usize = 0;
    const PARENT: usize = 1;
    const GROUP: usize = 2;
    const LOGIN_SESSION: usize = 3;
    const START_TIME: usize = 19;

    /// When a live process started, in a form that is only compared.
    pub fn start_time(pid: u32) -> Option<String> {
        Some(format!("{}/{}", boot_id(), stat(pid)?[START_TIME]))
    }

    /// Whether a [`start_time`] is from after the machine last started.
    pub fn is_since_boot(started: &str) -> bool {
        started.starts_with(&boot_id())
    }

    /// Whether a live process is in both this group and this login session.
    pub fn group_has_member(group: u32, login_session: u32) -> bool {
        let (group, login_session) = (group.to_string(), login_session.to_string());
        all().any(|(_, fields)| fields[GROUP] == group && fields[LOGIN_SESSION] == login_session)
    }

    /// Every live process.
    pub fn family_tree() -> Vec<Relative> {
        all()
            .filter_map(|(pid, fields)| Relative::parse(&pid, &fields[PARENT], &fields[GROUP]))
            .collect()
    }

    fn all() -> impl Iterator<Item = (String, Vec<String>)> {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let names = entries.filter_map(|entry| entry.file_name().into_string().ok());
        names.filter_map(|pid| stat(&pid).map(|fields| (pid, fields)))
    }

    /// The fields of a live process's `stat` that follow its name.
    fn stat(pid: impl std::fmt::Display) -> Option<Vec<String>> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        let (_, after_name) = stat.rsplit_once(')')?;
        let fields: Vec<_> = after_name.split_whitespace().map(String::from).collect();
        (fields.len() > START_TIME && fields[STATE] != "Z").then_some(fields)
    }

    fn boot_id() -> String {
        fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use std::process::Command;

    use super::Relative;
    use crate::unix::signals::pid_of;

    /// Every live process.
    pub fn family_tree() -> Vec<Relative> {
        let Ok(listed) = Command::new("ps").args(["-A", "-o", "pid=,ppid=,pgid="]).output() else {
            return Vec::new();
        };
        let parse = |line: &str| {
            let mut words = line.split_whitespace();
            Relative::parse(words.next()?, words.next()?, words.next()?)
        };
        String::from_utf8_lossy(&listed.stdout).lines().filter_map(parse).collect()
    }

    /// When a live process started, in a form that is only compared.
    pub fn start_time(pid: u32) -> Option<String> {
        let mut ps = Command::new("ps");
        ps.args(["-o", "stat=,lstart=", "-p", &pid.to_string()]);
        ps.envs([("LC_ALL", "C"), ("TZ", "UTC")]);
        let output = String::from_utf8(ps.output().ok()?.stdout).ok()?;
        let (state, started) = output.trim().split_once(' ')?;
        (!state.starts_with('Z')).then(|| started.trim().to_owned())
    }

    /// A start time names no boot here, so it is always taken to be from this one.
    pub fn is_since_boot(_: &str) -> bool {
        true
    }

    /// Whether a live process is in both this group and this login session.
    pub fn group_has_member(group: u32, login_session: u32) -> bool {
        let Ok(found) = Command::new("pgrep").args(["-g", &group.to_string()]).output() else {
            return false;
        };
        let found = String::from_utf8_lossy(&found.stdout);
        let mut members = found.lines().filter_map(|line| pid_of(line.parse().ok()?));
        members.any(|member| rustix::process::getsid(Some(member)).ok() == pid_of(login_session))
    }
}
