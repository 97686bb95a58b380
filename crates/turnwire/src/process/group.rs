use std::{
    io,
    process::ExitStatus,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use rustix::process::{
    Pid, Signal, kill_process, kill_process_group, test_kill_process, test_kill_process_group,
};
use tokio::{process::Command, sync::SetOnce, time::Instant};

const TERM_TO_KILL: Duration = Duration::from_secs(1);

/// A child and whatever it starts. Dropping this kills them all.
pub(crate) struct ProcessGroup {
    members: Arc<Members>,
    exit: Arc<SetOnce<ExitStatus>>,
}

struct Members {
    leader: Pid,
    is_group: bool,
    /// Once the group is empty its id may be reused, so it must not be signalled.
    is_gone: AtomicBool,
}

impl ProcessGroup {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        command.process_group(0);
        Self::start(command, true)
    }

    /// The child stays in our group, so that it can use the terminal, and only it is signalled.
    pub fn spawn_in_foreground(command: Command) -> io::Result<Self> {
        Self::start(command, false)
    }

    fn start(mut command: Command, is_group: bool) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let leader = child.id().and_then(|id| Pid::from_raw(id as i32)).expect("it is not reaped");
        let members = Arc::new(Members { leader, is_group, is_gone: AtomicBool::new(false) });
        let group = Self { members: members.clone(), exit: Arc::default() };
        let exit = group.exit.clone();
        tokio::spawn(async move {
            let status = child.wait().await.unwrap_or_default();
            members.any_left();
            _ = exit.set(status);
        });
        Ok(group)
    }

    pub fn id(&self) -> u32 {
        self.members.leader.as_raw_nonzero().get() as u32
    }

    /// The leader's exit status, once it has one.
    pub fn exit(&self) -> &Arc<SetOnce<ExitStatus>> {
        &self.exit
    }

    /// Sends TERM, and KILL a second later to whatever is left.
    pub async fn end(&self) {
        self.members.signal(Signal::TERM);
        let (deadline, mut pause) = (Instant::now() + TERM_TO_KILL, Duration::from_millis(1));
        // No call waits for processes that are not our children, so poll.
        while self.members.any_left() && Instant::now() < deadline {
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(20));
        }
        self.members.signal(Signal::KILL);
        self.exit.wait().await;
    }
}

impl Members {
    fn any_left(&self) -> bool {
        let probe = if self.is_group { test_kill_process_group } else { test_kill_process };
        if probe(self.leader).is_err() {
            self.is_gone.store(true, Ordering::Relaxed);
        }
        !self.is_gone.load(Ordering::Relaxed)
    }

    fn signal(&self, signal: Signal) {
        if self.any_left() {
            let kill = if self.is_group { kill_process_group } else { kill_process };
            _ = kill(self.leader, signal);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.members.signal(Signal::KILL);
    }
}
