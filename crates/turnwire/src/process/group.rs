use std::{
    io,
    process::ExitStatus,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{process::Command, sync::SetOnce, time::Instant};

use crate::unix::{self, Signal, SignalTarget};

const TERM_TO_KILL: Duration = Duration::from_secs(1);

/// A child and whatever it starts. Dropping this kills them all.
pub(crate) struct ProcessGroup {
    members: Arc<Members>,
    exit: Arc<SetOnce<ExitStatus>>,
}

struct Members {
    target: SignalTarget,
    /// Once the group is empty its id may be reused, so it must not be signalled.
    is_gone: AtomicBool,
}

impl ProcessGroup {
    pub fn spawn(mut command: Command) -> io::Result<Self> {
        unix::lead_new_group(&mut command);
        Self::start(command, SignalTarget::Group)
    }

    /// The child stays in our group, so that it can use the terminal, and only it is signalled.
    pub fn spawn_in_foreground(command: Command) -> io::Result<Self> {
        Self::start(command, SignalTarget::Process)
    }

    fn start(mut command: Command, target_of: fn(u32) -> SignalTarget) -> io::Result<Self> {
        let mut child = command.spawn()?;
        let target = target_of(child.id().expect("it is not reaped"));
        let members = Arc::new(Members { target, is_gone: AtomicBool::new(false) });
        let group = Self { members: members.clone(), exit: Arc::default() };
        let exit = group.exit.clone();
        tokio::spawn(async move {
            let status = child.wait().await.unwrap_or_default();
            // This notes an empty group now, before its id can be reused.
            members.any_left();
            _ = exit.set(status);
        });
        Ok(group)
    }

    pub fn id(&self) -> u32 {
        self.members.target.id()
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
        if !self.target.exists() {
            self.is_gone.store(true, Ordering::Relaxed);
        }
        !self.is_gone.load(Ordering::Relaxed)
    }

    fn signal(&self, signal: Signal) {
        if self.any_left() {
            self.target.send(signal);
        }
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        self.members.signal(Signal::KILL);
    }
}
