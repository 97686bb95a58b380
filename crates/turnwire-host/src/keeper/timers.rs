//! The few things that a keeper does because time has passed.

use std::{sync::Arc, time::Duration};

use super::Keeper;

/// Why a session waits. A number tells one wait from a later one, which replaces it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Timer {
    /// To see whether the agent goes on replaying after a load.
    ReplayPause,
    /// To give up on an agent that does not get the session ready.
    Preparation(u64),
    /// To let a client come back, before the others' declines settle a request without it.
    Absence(u64),
}

impl Timer {
    /// How long it runs.
    pub fn duration(self) -> Duration {
        match self {
            Self::ReplayPause => Duration::from_millis(200),
            Self::Preparation(_) => Duration::from_secs(300),
            Self::Absence(_) => Duration::from_secs(3),
        }
    }
}

impl Keeper {
    /// A timer has run out.
    pub fn handle_timer(&mut self, name: &Arc<str>, timer: Timer) {
        let Some(session) = self.sessions.get(name) else { return };
        match timer {
            Timer::ReplayPause => self.handle_paused(name),
            _ if session.deadline == Some(timer) => self.give_up_preparing(name),
            _ if session.absence == Some(timer) => self.settle_declined(name),
            _ => {}
        }
    }
}
