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
        Pid::from_raw(self.pid.try_into().ok()?)
            .filter(|_| Self::find(self.pid).as_ref() == Some(self))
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

    /// Ends an agent and its children.
    pub(crate) async fn end_group(&self) {
        let Some(leader) = self.running() else { return };
        _ = kill_process_group(leader, Signal::TERM);
        self.ends_within(Duration::from_secs(1)).await;
        _ = kill_process_group(leader, Signal::KILL);
    }

    async fn ends_within(&self, limit: Duration) -> bool {
        let deadline = Instant::now() + limit;
        while self.is_running() && Instant::now() < deadline {
            sleep(Duration::from_millis(5)).await;
        }
        !self.is_running()
    }
}

#[cfg(target_os = "linux")]
fn start_time(pid: u32) -> Option<String> {
    let stat =
        String::from_utf8_lossy(&std::fs::read(format!("/proc/{pid}/stat")).ok()?).into_owned();
    let fields: Vec<_> = stat.rsplit_once(')')?.1.split_whitespace().collect();
    let ticks = fields.get(19).filter(|_| fields[0] != "Z")?;
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    Some(format!("{}/{ticks}", boot.trim()))
}

#[cfg(not(target_os = "linux"))]
fn start_time(pid: u32) -> Option<String> {
    let mut ps = std::process::Command::new("ps");
    ps.args(["-o", "stat=,lstart=", "-p", &pid.to_string()]).envs([("LC_ALL", "C"), ("TZ", "UTC")]);
    let output = String::from_utf8(ps.output().ok()?.stdout).ok()?;
    let (state, started) = output.trim().split_once(' ')?;
    (!state.starts_with('Z')).then(|| started.trim().to_owned())
}
