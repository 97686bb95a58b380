//! Ctrl-C, other signals and `--timeout`: cancel first, and end the agent if that does not work.

use std::{io, sync::OnceLock, time::Duration};

use tokio::{
    sync::{Mutex, Notify, SetOnce},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{exit::Status, sessions::CANCEL_PATIENCE, unix::signals::Signals};

/// How long the agent may take over a cancel before the user is told.
const SILENT_PATIENCE: Duration = Duration::from_secs(1);
/// How long blocked output may hold up the exit, once the agent is gone.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub struct Interrupts {
    signals: Mutex<Signals>,
    deadline: Option<Instant>,
    /// Cancels the turn, once there is one.
    cancel: OnceLock<Box<dyn Fn() + Send + Sync>>,
    turn_ended: CancellationToken,
    cause: SetOnce<Status>,
    slow_cancel: Notify,
    gave_up: OnceLock<()>,
}

impl Interrupts {
    /// A durable turn heeds only Ctrl-C. Any other signal ends this process and leaves the turn.
    pub fn listen(limit: Option<Duration>, is_durable: bool) -> io::Result<Self> {
        let signals = if is_durable { Signals::ctrl_c()? } else { Signals::all()? };
        Ok(Self {
            signals: Mutex::new(signals),
            deadline: limit.and_then(|limit| Instant::now().checked_add(limit)),
            cancel: OnceLock::new(),
            turn_ended: CancellationToken::new(),
            cause: SetOnce::new(),
            slow_cancel: Notify::new(),
            gave_up: OnceLock::new(),
        })
    }

    /// What interrupted the run, if anything has.
    pub fn cause(&self) -> Option<Status> {
        self.cause.get().copied()
    }

    /// Completes when something has.
    pub async fn interrupted(&self) {
        self.cause.wait().await;
    }

    /// Completes once, with what to tell the user, if the agent is slow to answer a cancel.
    pub async fn cancel_is_slow(&self) -> &'static str {
        self.slow_cancel.notified().await;
        "waiting for the agent to stop; Ctrl-C ends it now"
    }

    /// Whether the agent was ended because it did not answer the cancel.
    pub fn gave_up(&self) -> bool {
        self.gave_up.get().is_some()
    }

    pub fn turn_started(&self, cancel: impl Fn() + Send + Sync + 'static) {
        if self.cause().is_some() {
            cancel();
        }
        _ = self.cancel.set(Box::new(cancel));
    }

    pub fn turn_ended(&self) {
        self.turn_ended.cancel();
    }

    /// Runs `work`, which ends by itself once the turn is cancelled or the agent is gone, unless
    /// its output is blocked.
    pub async fn supervise<E>(
        &self,
        end_agent: impl Future<Output = ()>,
        work: impl Future<Output = Result<Status, E>>,
    ) -> Result<Status, E> {
        tokio::select! {
            biased;
            status = work => status,
            cause = self.interrupt(end_agent) => Ok(cause),
        }
    }

    async fn interrupt(&self, end_agent: impl Future<Output = ()>) -> Status {
        let cause = tokio::select! {
            cause = self.signal() => cause,
            Some(Some(())) = self.turn_ended.run_until_cancelled(self.timed_out()) => Status::TimedOut,
        };
        _ = self.cause.set(cause);
        if let Some(cancel) = self.cancel.get().filter(|_| !self.turn_ended.is_cancelled()) {
            cancel();
            if timeout(SILENT_PATIENCE, self.signal()).await.is_err() {
                self.slow_cancel.notify_one();
                _ = timeout(CANCEL_PATIENCE - SILENT_PATIENCE, self.signal()).await;
            }
            _ = self.gave_up.set(());
        }
        end_agent.await;
        sleep(LAST_OUTPUT).await;
        cause
    }

    async fn timed_out(&self) -> Option<()> {
        tokio::time::sleep_until(self.deadline?).await;
        Some(())
    }

    async fn signal(&self) -> Status {
        self.signals.lock().await.next().await
    }
}

/// The failure of a run that was interrupted before it had a turn.
pub fn stopped_before_ready() -> anyhow::Error {
    anyhow::anyhow!("stopped before the agent was ready")
}
