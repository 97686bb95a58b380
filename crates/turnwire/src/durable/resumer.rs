//! Drives a [`Resumption`] over one link after another.

use std::{collections::VecDeque, sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::{sleep, sleep_until, timeout};
use turnwire_proto::{Frame, Malformed, Message, durable::Resumption};

use super::{Connector, Event, watched_link::WatchedLink, wire};
use crate::{CloseReason, Transport};

/// How long the first link may bring nothing.
const FIRST_WORD: Duration = Duration::from_secs(15);
/// The same, if a person may have to log in first, or an agent to start.
const SLOW_FIRST_WORD: Duration = Duration::from_secs(180);
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// A connection to a host that never seems to break.
///
/// When a link breaks or falls silent it connects again, at once and then with a backoff of up to
/// five seconds, for as long as it is polled. Its [`Resumption`] says what to send on the new link.
///
/// It works only while [`next`](Self::next) is awaited, so a slow consumer costs no memory.
pub struct Resumer {
    rules: Resumption,
    connector: Arc<dyn Connector>,
    link: LinkState,
    has_reached_host: bool,
    /// How many attempts there have been since the host was last heard.
    failures: u32,
    /// Frames are handled one at a time, so that a session's state is that of the latest event.
    unhandled: VecDeque<Frame>,
}

enum LinkState {
    Connecting(BoxFuture<'static, Result<Transport, CloseReason>>),
    Up(WatchedLink),
    Failed(CloseReason),
}

impl Resumer {
    /// Connects when first polled. Call [`Resumption::initialize`] before anything else.
    pub fn new(connector: impl Connector) -> Self {
        let connector: Arc<dyn Connector> = Arc::new(connector);
        let first = connector.clone();
        Self {
            rules: Resumption::new(connector.is_local()),
            link: LinkState::Connecting(Box::pin(async move { first.connect(false).await })),
            connector,
            has_reached_host: false,
            failures: 0,
            unhandled: VecDeque::new(),
        }
    }

    /// What it knows of its sessions.
    #[inline]
    pub fn rules(&self) -> &Resumption {
        &self.rules
    }

    /// The way to make calls. They are sent when [`next`](Self::next) is awaited.
    #[inline]
    pub fn rules_mut(&mut self) -> &mut Resumption {
        &mut self.rules
    }

    /// The next event if it has already arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<Event> {
        loop {
            if let Some(event) = self.rules.poll_event() {
                return Some(event);
            }
            let frame = self.unhandled.pop_front()?;
            self.handle_frame(frame);
        }
    }

    /// The next event. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// For good, when the host was never reached, refuses the token or speaks nonsense.
    pub async fn next(&mut self) -> Result<Event, CloseReason> {
        loop {
            let event = self.try_next();
            self.flush();
            if let Some(event) = event {
                return Ok(event);
            }
            match &mut self.link {
                LinkState::Failed(reason) => return Err(reason.clone()),
                LinkState::Connecting(attempt) => match attempt.await {
                    Ok(transport) => {
                        self.link = LinkState::Up(WatchedLink::new(transport));
                        self.rules.handle_link_up();
                    }
                    Err(reason) => self.handle_link_down(reason),
                },
                LinkState::Up(_) => self.read().await,
            }
        }
    }

    pub(super) fn flush(&mut self) {
        if let LinkState::Up(link) = &self.link
            && !self.rules.to_host().is_empty()
        {
            link.send(self.rules.to_host());
        }
    }

    async fn read(&mut self) {
        let LinkState::Up(link) = &mut self.link else { return };
        let (is_remote, is_heard) = (!self.connector.is_local(), self.has_reached_host);
        let answers_at_once = self.connector.answers_at_once(self.rules.starts_agent());
        let patience = if answers_at_once { FIRST_WORD } else { SLOW_FIRST_WORD };
        let deadline = link.opened_at + patience;
        // The empty queue becomes the buffer to read into, without a copy.
        let mut frames = Vec::from(std::mem::take(&mut self.unhandled));
        tokio::select! {
            biased;
            read = link.read(&mut frames, is_remote && is_heard) => match read {
                Ok(()) => self.unhandled = frames.into(),
                Err(reason) => self.handle_link_down(reason),
            },
            () = sleep_until(deadline), if is_remote && !is_heard => {
                // An ssh that asks for a password needs time to restore the terminal.
                let outbox = link.outbox.clone();
                self.link = LinkState::Connecting(Box::pin(async move {
                    outbox.finished().await;
                    Err(CloseReason::Silent(patience))
                }));
            }
        }
    }

    #[inline]
    fn handle_frame(&mut self, frame: Frame) {
        let message = match Message::parse_with_depth(frame, wire::MAX_DEPTH) {
            Ok(message) => message,
            // A link that is cut in the middle of a frame ends like this.
            Err(Malformed::Broken { at }) => {
                return self.handle_link_down(CloseReason::BrokenFrame { at });
            }
            // A shell's start-up files may print before the host does.
            Err(_) => return,
        };
        self.has_reached_host = true;
        if std::mem::take(&mut self.failures) > 0 {
            self.rules.handle_host_back();
        }
        if let Err(why) = self.rules.handle_message(message) {
            self.unhandled.clear();
            let reason = CloseReason::Failed(format!("this is no turnwire host: {why}"));
            self.link = LinkState::Failed(reason);
        }
    }

    fn handle_link_down(&mut self, reason: CloseReason) {
        self.unhandled.clear();
        let reason = self.connector.explain(reason);
        if !self.has_reached_host || reason.would_recur() {
            self.link = LinkState::Failed(reason);
            return;
        }
        self.rules.handle_link_down(reason.to_string());
        let (connector, pause) = (self.connector.clone(), backoff(self.failures));
        self.failures += 1;
        self.link = LinkState::Connecting(Box::pin(async move {
            sleep(pause).await;
            let too_slow = |_| Err(CloseReason::Failed("the host did not answer".into()));
            timeout(RECONNECT_TIMEOUT, connector.connect(true)).await.unwrap_or_else(too_slow)
        }));
    }
}

/// The first attempt is made at once. The pause then doubles, with jitter so that a host's clients
/// do not all return together.
fn backoff(failures: u32) -> Duration {
    let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
    let jitter = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 510.0;
    (FIRST_BACKOFF * (1 << doublings.min(10))).min(MAX_BACKOFF).mul_f64(1.0 - jitter)
}

impl std::fmt::Debug for Resumer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Resumer").finish_non_exhaustive()
    }
}
