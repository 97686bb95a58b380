//! Knowing a process again, after whoever started it has gone.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};

use crate::unix::{
    process_table::{family_tree, group_has_member, is_since_boot, start_time},
    signals::{self, Signal},
};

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
        Self::find(self.pid).as_ref() == Some(self)
    }

    /// Whether an agent has a descendant outside its own group. Its helpers and MCP servers stay in
    /// that group, and a command gets one of its own so that it can be ended alone.
    pub(crate) fn has_background_command(&self) -> bool {
        let (mut others, mut ancestors) = (family_tree(), vec![self.pid]);
        while let Some(ancestor) = ancestors.pop() {
            for child in others.extract_if(.., |process| process.parent == ancestor) {
                if child.group != self.pid {
                    return true;
                }
                ancestors.push(child.pid);
            }
        }
        false
    }

    /// Asks a keeper to leave, and kills it if it does not.
    pub(crate) async fn end(&self) {
        if !self.is_running() {
            return;
        }
        signals::send(self.pid, Signal::TERM);
        if !self.ends_within(Duration::from_secs(5)).await {
            signals::send(self.pid, Signal::KILL);
            self.ends_within(Duration::from_secs(1)).await;
        }
    }

    /// Ends an agent that `keeper` started, and its children, which may have outlived it.
    pub(crate) async fn end_group(&self, keeper: Option<&Self>) {
        if !self.has_group(keeper) {
            return;
        }
        for signal in [Signal::TERM, Signal::KILL] {
            signals::send_to_group(self.pid, signal);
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
        !are_ids_reused && group_has_member(self.pid, keeper.pid)
    }

    async fn ends_within(&self, limit: Duration) -> bool {
        wait_until(limit, || !self.is_running()).await
    }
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
