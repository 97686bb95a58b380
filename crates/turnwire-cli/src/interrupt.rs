//! Ctrl-C, other signals and `--timeout`: cancel first, and end the agent if that does not work.

use std::{future::poll_fn, io, sync::OnceLock, task::Poll, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::{Mutex, Notify, SetOnce},
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use crate::{
    exit::Status,
    render::{Ending, Screen},
};

/// How long the agent has to answer a cancel.
pub const PATIENCE: Duration = Duration::from_secs(5);
/// How much of that passes before the user is told.
const SILENT_PATIENCE: Duration = Duration::from_secs(1);
/// How long blocked output may hold up the exit, once the agent is gone.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub struct Interrupts {
    signals: Mutex<Vec<(Signal, Status)>>,
    deadline: Option<Instant>,
    /// Cancels the turn, once there is one.
    cancel: OnceLock<Box<dyn Fn() + Send + Sync>>,
    turn_ended: CancellationToken,
    cause: SetOnce<Status>,
    slow_cancel: Notify,
    gave_up: OnceLock<()>,
}

impl Interrupts {
    pub fn listen(limit: Option<Duration>) -> io::Result<Self> {
        let mut signals = vec![
            (signal(SignalKind::interrupt())?, Status::Interrupted),
            (signal(SignalKind::quit())?, Status::Quit),
            (signal(SignalKind::terminate())?, Status::Terminated),
        ];
        if !is_under_nohup() {
            signals.push((signal(SignalKind::hangup())?, Status::HungUp));
        }
        Ok(Self::new(signals, limit))
    }

    /// For a durable turn. Any other signal ends only this process.
    pub fn listen_for_ctrl_c(limit: Option<Duration>) -> io::Result<Self> {
        Ok(Self::new(vec![(signal(SignalKind::interrupt())?, Status::Interrupted)], limit))
    }

    fn new(signals: Vec<(Signal, Status)>, limit: Option<Duration>) -> Self {
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let (cancel, turn_ended, cause, slow_cancel, gave_up) = Default::default();
        Self {
            signals: Mutex::new(signals),
            deadline,
            cancel,
            turn_ended,
            cause,
            slow_cancel,
            gave_up,
        }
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

    /// Shows how the turn ended, and gives the exit status for that.
    pub fn show_ending(&self, ending: &Ending, screen: &mut Screen) -> Status {
        if ending.outcome.is_err() && self.gave_up.get().is_some() {
            screen.warn("the agent did not answer the cancel, so it was ended");
        }
        screen.turn_end(ending);
        ending.status()
    }

    /// Writes the last output. What interrupted the run comes before the turn's own status.
    pub async fn finish(&self, status: Status, mut screen: Screen) -> io::Result<Status> {
        if self.cause() == Some(Status::TimedOut) {
            screen.warn("--timeout has passed");
        }
        screen.finish().await?;
        Ok(self.cause().unwrap_or(status))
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
                _ = timeout(PATIENCE - SILENT_PATIENCE, self.signal()).await;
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
        let mut signals = self.signals.lock().await;
        poll_fn(|context| {
            let mut signals = signals.iter_mut();
            let caught = signals
                .find_map(|(it, status)| it.poll_recv(context).is_ready().then_some(*status));
            caught.map_or(Poll::Pending, Poll::Ready)
        })
        .await
    }
}

/// A handler for hang-ups would undo what `nohup` asked for.
#[allow(unsafe_code)]
fn is_under_nohup() -> bool {
    // SAFETY: zeroes are a valid `sigaction`, and with no new action the call only fills it in.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(libc::SIGHUP, std::ptr::null(), &mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
