//! Ctrl-C, other signals and `--timeout`: cancel first, and end the agent if that does not work.

use std::{io, sync::OnceLock, time::Duration};

use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    sync::Mutex,
    time::{Instant, sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use turnwire::{Client, Session};

use crate::exit::Status;

/// How long the agent has to answer a cancel.
const PATIENCE: Duration = Duration::from_secs(5);
/// How long blocked output may hold up the exit, once the agent is gone.
const LAST_OUTPUT: Duration = Duration::from_secs(1);

pub struct Interrupts {
    signals: Mutex<[Signal; 3]>,
    deadline: Option<Instant>,
    session: OnceLock<Session>,
    turn_ended: CancellationToken,
    cause: OnceLock<Status>,
}

impl Interrupts {
    pub fn listen(limit: Option<Duration>) -> io::Result<Self> {
        let signals = [
            signal(SignalKind::interrupt())?,
            signal(SignalKind::terminate())?,
            signal(SignalKind::hangup())?,
        ];
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let (session, turn_ended, cause) = Default::default();
        Ok(Self { signals: Mutex::new(signals), deadline, session, turn_ended, cause })
    }

    /// What interrupted the run, if anything has.
    pub fn cause(&self) -> Option<Status> {
        self.cause.get().copied()
    }

    pub fn turn_started(&self, session: &Session) {
        _ = self.session.set(session.clone());
        if self.cause().is_some() {
            session.cancel();
        }
    }

    pub fn turn_ended(&self) {
        self.turn_ended.cancel();
    }

    /// Runs `work`, which ends by itself once the turn is cancelled or the agent is gone, unless
    /// its output is blocked.
    pub async fn supervise(
        &self,
        client: &Client,
        work: impl Future<Output = io::Result<Status>>,
    ) -> io::Result<Status> {
        tokio::select! {
            biased;
            status = work => status,
            cause = self.interrupt(client) => Ok(cause),
        }
    }

    async fn interrupt(&self, client: &Client) -> Status {
        let cause = tokio::select! {
            cause = self.signal() => cause,
            Some(Some(())) = self.turn_ended.run_until_cancelled(self.timed_out()) => Status::TimedOut,
        };
        _ = self.cause.set(cause);
        if let Some(session) = self.session.get().filter(|_| !self.turn_ended.is_cancelled()) {
            session.cancel();
            _ = timeout(PATIENCE, self.signal()).await;
        }
        client.close().await;
        sleep(LAST_OUTPUT).await;
        cause
    }

    async fn timed_out(&self) -> Option<()> {
        tokio::time::sleep_until(self.deadline?).await;
        Some(())
    }

    async fn signal(&self) -> Status {
        let [interrupt, terminate, hangup] = &mut *self.signals.lock().await;
        tokio::select! {
            _ = interrupt.recv() => Status::Interrupted,
            _ = terminate.recv() => Status::Terminated,
            _ = hangup.recv() => Status::HungUp,
        }
    }
}
