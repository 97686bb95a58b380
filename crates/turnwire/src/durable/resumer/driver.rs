//! Drives the resumer's rules over one link after another.

use std::{sync::Arc, time::Duration};

use futures_util::future::BoxFuture;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use turnwire_proto::{Frame, Framer, Malformed, Message, object};

use super::Resume;
use crate::{
    CloseReason, Json, RpcError, Transport,
    durable::{
        Event,
        wire::{self, HEARTBEAT_INTERVAL, Hello},
    },
    transport::{FrameReader, HOP_ALLOWANCE, Outbox, async_trait},
};

/// A link that brings nothing for this many heartbeats is replaced. That takes up to 10 s, and a
/// host that no longer hears us takes up to 4 s to fall silent.
const MAX_SILENT_BEATS: u32 = 4;
/// A new link gets this many more, since ssh shakes hands after it has started.
const HANDSHAKE_BEATS: u32 = 2;
/// How long the first link may bring nothing.
const FIRST_WORD: Duration = Duration::from_secs(15);
/// The same, if a person may have to log in first, or an agent to start.
const SLOW_FIRST_WORD: Duration = Duration::from_secs(180);
const RECONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const MAX_BACKOFF: Duration = Duration::from_secs(5);

/// Opens links to one host.
#[async_trait]
pub trait Connector: Send + Sync + 'static {
    /// Opens a link. A reconnect must not prompt the user. After [`CloseReason::Refused`] there is
    /// no other attempt.
    async fn connect(&self, is_reconnect: bool) -> Result<Transport, CloseReason>;

    /// Whether the host is on this machine. Its links then need no heartbeat, and its agents may
    /// use the client's files.
    fn is_local(&self) -> bool {
        false
    }

    /// Whether the first link, once open, waits for neither a person nor an agent before the host is
    /// heard. It is then given up after 15 s of silence, and otherwise after 3 minutes.
    fn answers_at_once(&self, _starts_agent: bool) -> bool {
        false
    }

    /// Words the end of a link for a person.
    fn explain(&self, reason: CloseReason) -> CloseReason {
        reason
    }
}

/// A connection to a host that never seems to break.
///
/// It remembers each session's next offset and what is in flight. When a link breaks or falls
/// silent it connects again, at once and then with a backoff of up to five seconds, for as long as
/// it is polled. It then attaches where it stopped, and repeats the requests that are safe to
/// repeat; any other whose fate is unknown fails, and says so.
///
/// It works only while [`next`](Self::next) is awaited, so a slow consumer costs no memory.
pub struct Resumer {
    pub(in crate::durable) rules: Resume,
    connector: Arc<dyn Connector>,
    link: Link,
    has_reached_host: bool,
    first_patience: Duration,
    /// Attempts since the host was last heard.
    failures: u32,
    frames: Vec<Frame>,
}

enum Link {
    Connecting(BoxFuture<'static, Result<Transport, CloseReason>>),
    Up(Up),
    Failed(CloseReason),
}

struct Up {
    reader: Box<dyn FrameReader>,
    outbox: Outbox,
    since: Instant,
    next_beat: Instant,
    /// The reader's progress at the last beat, unless a frame has come since.
    progress: Option<u64>,
    patience: u32,
}

impl Drop for Up {
    fn drop(&mut self) {
        self.outbox.hang_up();
    }
}

impl Resumer {
    /// Connects when first polled. Call [`initialize`](Self::initialize) before anything else.
    pub fn new(connector: impl Connector) -> Self {
        let connector: Arc<dyn Connector> = Arc::new(connector);
        let first = connector.clone();
        let link = Link::Connecting(Box::pin(async move { first.connect(false).await }));
        Self {
            rules: Resume::default(),
            connector,
            link,
            has_reached_host: false,
            first_patience: SLOW_FIRST_WORD,
            failures: 0,
            frames: Vec::new(),
        }
    }

    /// Sends `initialize` with these parameters, opted in to the extension. With `start` the host
    /// starts an agent, and answers with its capabilities.
    pub fn initialize(&mut self, params: &Json, start: bool) -> u64 {
        if self.connector.answers_at_once(start) {
            self.first_patience = FIRST_WORD;
        }
        let is_local = self.connector.is_local();
        let mut params = params.with("protocolVersion", &1);
        if let Some(capabilities) = params.get("clientCapabilities").filter(|_| !is_local) {
            params = params.with("clientCapabilities", &capabilities.with("fs", &()));
        }
        let hello =
            Hello { version: wire::VERSION, start, heartbeat: !is_local, authenticate: None };
        self.request("initialize", wire::with_own(&params, &hello))
    }

    /// Sends a request, now or when the link is back. Its [`Event::Response`] has this number.
    pub fn request(&mut self, method: &str, params: Json) -> u64 {
        self.rules.request(method, params)
    }

    /// Sends a notification, at most once.
    pub fn notify(&mut self, method: &str, params: Json) {
        self.rules.notify(method, params);
    }

    /// Answers an [`Event::Request`].
    pub fn respond(&mut self, id: u64, result: &Result<Json, RpcError>) {
        self.rules.respond(id, result);
    }

    /// The next event if it has already arrived.
    #[inline]
    pub fn try_next(&mut self) -> Option<Event> {
        self.rules.events.pop_front()
    }

    /// The next event. Dropping the future loses nothing.
    ///
    /// # Errors
    ///
    /// For good, when the host was never reached, refuses the token or speaks nonsense.
    pub async fn next(&mut self) -> Result<Event, CloseReason> {
        loop {
            self.flush();
            if let Some(event) = self.try_next() {
                return Ok(event);
            }
            match &mut self.link {
                Link::Failed(reason) => return Err(reason.clone()),
                Link::Connecting(attempt) => match attempt.await {
                    Ok(transport) => self.link_up(transport),
                    Err(reason) => self.link_down(reason),
                },
                Link::Up(up) => {
                    // A server has a thousand of these waiting.
                    self.rules.events.shrink_to_fit();
                    let is_remote = !self.connector.is_local();
                    let (is_heard, deadline) =
                        (self.has_reached_host, up.since + self.first_patience);
                    tokio::select! {
                        biased;
                        read = up.read(&mut self.frames, is_remote && is_heard) => match read {
                            Ok(()) => self.handle_frames(),
                            Err(reason) => self.link_down(reason),
                        },
                        () = sleep_until(deadline), if is_remote && !is_heard => {
                            let (outbox, waited) = (up.outbox.clone(), self.first_patience);
                            // An ssh that asks for a password needs time to restore the terminal.
                            self.link = Link::Connecting(Box::pin(async move {
                                outbox.finished().await;
                                Err(CloseReason::Silent(waited))
                            }));
                        }
                    }
                }
            }
        }
    }

    pub(in crate::durable) fn flush(&mut self) {
        if let Link::Up(up) = &self.link
            && !self.rules.out.is_empty()
        {
            _ = up.outbox.push(|batch| batch.append(&self.rules.out));
            self.rules.out.clear();
        }
    }

    fn handle_frames(&mut self) {
        let mut frames = std::mem::take(&mut self.frames);
        self.rules.events.reserve(frames.len());
        for frame in frames.drain(..) {
            let message = match Message::parse_with_depth(frame, wire::MAX_DEPTH) {
                Ok(message) => message,
                // A link that is cut in the middle of a frame ends like this.
                Err(Malformed::Broken { at }) => {
                    return self.link_down(CloseReason::BrokenFrame { at });
                }
                // A shell's start-up files may print before the host does.
                Err(_) => continue,
            };
            self.has_reached_host = true;
            if std::mem::take(&mut self.failures) > 0 {
                self.rules.events.push_back(Event::Online);
            }
            if let Err(why) = self.rules.handle(message) {
                self.link =
                    Link::Failed(CloseReason::Failed(format!("this is no turnwire host: {why}")));
                return;
            }
        }
        self.frames = frames;
    }

    fn link_up(&mut self, mut transport: Transport) {
        transport.reader.limit_frames(Framer::DEFAULT_MAX_FRAME_BYTES + HOP_ALLOWANCE);
        self.link = Link::Up(Up {
            reader: transport.reader,
            outbox: Outbox::start(transport.writer),
            since: Instant::now(),
            next_beat: Instant::now() + HEARTBEAT_INTERVAL,
            progress: None,
            patience: MAX_SILENT_BEATS + HANDSHAKE_BEATS,
        });
        self.rules.link_up();
    }

    fn link_down(&mut self, reason: CloseReason) {
        let reason = self.connector.explain(reason);
        if !self.has_reached_host
            || matches!(reason, CloseReason::FrameTooLarge(_) | CloseReason::Refused(_))
        {
            self.link = Link::Failed(reason);
            return;
        }
        self.rules.link_down();
        self.rules.events.push_back(Event::Offline(reason));
        let (connector, pause) = (self.connector.clone(), backoff(self.failures));
        self.failures += 1;
        self.link = Link::Connecting(Box::pin(async move {
            sleep(pause).await;
            let too_slow = |_| Err(CloseReason::Failed("the host did not answer".into()));
            timeout(RECONNECT_TIMEOUT, connector.connect(true)).await.unwrap_or_else(too_slow)
        }));
    }
}

/// None at first; then doubling, with jitter so that a host's clients do not all return at once.
fn backoff(failures: u32) -> Duration {
    let Some(doublings) = failures.checked_sub(1) else { return Duration::ZERO };
    let jitter = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 510.0;
    (FIRST_BACKOFF * (1 << doublings.min(10))).min(MAX_BACKOFF).mul_f64(1.0 - jitter)
}

impl Up {
    async fn read(&mut self, frames: &mut Vec<Frame>, beats: bool) -> Result<(), CloseReason> {
        loop {
            // First, so that a busy link still tells the host that we are here.
            if beats && Instant::now() >= self.next_beat {
                self.beat()?;
            }
            tokio::select! {
                biased;
                read = self.reader.read(frames) => {
                    (self.progress, self.patience) = (None, MAX_SILENT_BEATS);
                    return read;
                }
                () = sleep_until(self.next_beat), if beats => {}
            }
        }
    }

    /// Silence is counted in beats, so time in which nobody polled does not count.
    fn beat(&mut self) -> Result<(), CloseReason> {
        self.next_beat = Instant::now() + HEARTBEAT_INTERVAL;
        _ = self.outbox.push(|batch| batch.notification(wire::HEARTBEAT, &object! {}));
        let progress = Some(self.reader.progress());
        if std::mem::replace(&mut self.progress, progress) != progress {
            self.patience = self.patience.max(MAX_SILENT_BEATS);
            return Ok(());
        }
        self.patience -= 1;
        if self.patience > 0 {
            Ok(())
        } else {
            Err(CloseReason::Failed("the link fell silent".into()))
        }
    }
}

impl std::fmt::Debug for Resumer {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Resumer").finish_non_exhaustive()
    }
}
