//! Knowing a process again, after whoever started it has gone.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

/// A process, by its id and its start time, since ids are reused.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Process {
    /// Its id.
    pub pid: u32,
    /// When it started, in a form that is only compared.
    pub started: String,
}

impl Process {
    /// The running process with this id.
    pub fn find(pid: u32) -> Option<Self> {
        Some(Self { pid, started: start_time(pid)? })
    }

    pub(crate) fn is_running(&self) -> bool {
        self.running().is_some()
    }

    fn running(&self) -> Option<Pid> {
        pid_of(self.pid).filter(|_| Self::find(self.pid).as_ref() == Some(self))
    }

    /// Asks a keeper to leave, and kills it if it does not.
    pub(crate) async fn end(&self) {
        let Some(pid) = self.running() else { return };
        _ = kill_process(pid, Signal::TERM);
        if !self.ends_within(Duration::from_secs(5)).await {
            _ = kill_process(pid, Signal::KILL);
            self.ends_within(Duration::from_secs(1)).await;
        }
    }

    /// Ends an agent that `keeper` started, and its children, which may have outlived it.
    pub(crate) async fn end_group(&self, keeper: Option<&Self>) {
        let Some(group) = pid_of(self.pid).filter(|_| self.has_group(keeper)) else { return };
        for signal in [Signal::TERM, Signal::KILL] {
            _ = kill_process_group(group, signal);
            if wait_until(Duration::from_secs(1), || !self.has_group(keeper)).await {
                return;
            }
        }
    }

    /// Whether the group that this process led still has a member. Once it is empty another may get
    /// its id, but that one would not also be in the keeper's login session.
    fn has_group(&self, keeper: Option<&Self>) -> bool {
        if self.is_running() {
            return true;
        }
        let Some(keeper) = keeper.filter(|_| is_since_boot(&self.started)) else { return false };
        let are_ids_reused = Self::find(self.pid).is_some() || Self::find(keeper.pid).is_some();
        !are_ids_reused && has_member(self.pid, keeper.pid)
    }

    async fn ends_within(&self, limit: Duration) -> bool {
        wait_until(limit, || !self.is_running()).await
    }
}

fn pid_of(id: u32) -> Option<Pid> {
    Pid::from_raw(id.try_into().ok()?)
}

/// No call waits for processes that are not our children, so this polls.
async fn wait_until(limit: Duration, is_done: impl Fn() -> bool) -> bool {
    let deadline = Instant::now() + limit;
    while !is_done() {
        if Instant::now() >= deadline {
            return false;
        }
        sleep(Duration::from_millis(5)).await;
    }
    true
}

/// The fields of a live process's `stat` that follow its name.
#[cfg(target_os = "linux")]
fn stat(pid: impl std::fmt::Display) -> Option<Vec<String>> {
    let stat = std::fs::read(format!("/proc/{pid}/stat")).ok()?;
    let stat = String::from_utf8_lossy(&stat);
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().map(String::from).collect();
    (fields.len() > 19 && fields[0] != "Z").then_some(fields)
}

#[cfg(target_os = "linux")]
fn boot_id() -> String {
    std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default().trim().into()
}

#[cfg(target_os = "linux")]
fn start_time(pid: u32) -> Option<String> {
    Some(format!("{}/{}", boot_id(), stat(pid)?[19]))
}

#[cfg(target_os = "linux")]
fn is_since_boot(started: &str) -> bool {
    started.starts_with(&boot_id())
}

#[cfg(target_os = "linux")]
fn has_member(group: u32, login_session: u32) -> bool {
    let wanted = [group.to_string(), login_session.to_string()];
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| stat(entry.file_name().display()))
        .any(|fields| fields[2..4] == wanted)
}

/// The start time does not tell here, so the two ids alone must.
#[cfg(not(target_os = "linux"))]
fn is_since_boot(_: &str) -> bool {
    true
}

#[cfg(not(target_os = "linux"))]
fn has_member(group: u32, login_session: u32) -> bool {
    let found = std::process::Command::new("pgrep").args(["-g", &group.to_string()]).output();
    let found =
        String::from_utf8(found.map(|it| it.stdout).unwrap_or_default()).unwrap_or_default();
    let mut members = found.lines().filter_map(|line| pid_of(line.parse().ok()?));
    members.any(|member| rustix::process::getsid(Some(member)).ok() == pid_of(login_session))
}

#[cfg(not(target_os = "linux"))]
fn start_time(pid: u32) -> Option<String> {
    let mut ps = std::process::Command::new("ps");
    ps.args(["-o", "stat=,lstart=", "-p", &pid.to_string()]).envs([("LC_ALL", "C"), ("TZ", "UTC")]);
    let output = String::from_utf8(ps.output().ok()?.stdout).ok()?;
    let (state, started) = output.trim().split_once(' ')?;
    (!state.starts_with('Z')).then(|| started.trim().to_owned())
}
