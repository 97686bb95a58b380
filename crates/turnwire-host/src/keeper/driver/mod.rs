//! Carries out a keeper's rules on tokio.

mod effects;
mod tap;
mod terminals;

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{FuturesUnordered, SelectAll},
};
use tokio::{
    sync::Notify,
    time::{Instant, sleep, timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;
use turnwire::{
    CloseReason, RpcError, Transport,
    durable::wire,
    internal::Outbox,
    proto::{Malformed, Message},
    transport::{Batch, Frame, FrameReader},
};

use super::{
    ClientId, Introduction, Keeper, Need,
    readers::{FEED_BYTES, MAX_UNSENT_BYTES},
};
use crate::{
    Launcher,
    host::{Frames, frames, real_spelling},
    journal::{self, Journal, KeeperAddress, KeeperLog, Store},
};
use tap::Tap;
use terminals::KeepersTerminals;

const MAX_CLIENTS: usize = 4096;
/// How long a link past that limit has to introduce itself, and so to learn of it.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(1);
/// An agent that leaves this much of its input unread is ended.
const MAX_UNREAD_BYTES: usize = 256 << 20;

const MAX_UNSENT_STDERR_BYTES: usize = 1 << 20;
/// A command's output is gathered for this long, so that it makes few records.
const OUTPUT_PAUSE: Duration = Duration::from_millis(100);
/// How long work that a turn left running holds an agent that has no client.
const MAX_WORK: Duration = Duration::from_hours(12);
/// How long an agent whose sessions are all blank waits for a client.
const LINGERING: Duration = Duration::from_secs(3);

/// What a keeper works with.
#[derive(Clone)]
pub struct KeeperOptions {
    /// Where its journals are.
    pub store: Arc<dyn Store>,
    /// How it starts agents.
    pub launcher: Arc<dyn Launcher>,
    /// How long it keeps a silent agent that has no client and no work.
    pub idle: Duration,
}

/// The outcome of an effect, to be applied to the driver.
type Outcome = Box<dyn FnOnce(&mut Driver) + Send>;

struct Driver {
    keeper: Keeper,
    parts: KeeperOptions,
    agent: Option<Outbox>,
    agent_reader: Option<Box<dyn FrameReader>>,
    agents_started: u64,
    /// The client that the agent was last started for.
    agent_starter: Arc<Introduction>,
    log: KeeperLog,
    stderr: Tap,
    /// The start of the agent's latest line of standard error.
    unlogged: String,
    terminals: KeepersTerminals,
    clients: BTreeMap<ClientId, Outbox>,
    journals: BTreeMap<Arc<str>, Arc<dyn Journal>>,
    running: FuturesUnordered<BoxFuture<'static, Outcome>>,
}

impl KeeperOptions {
    /// Runs a keeper for `first` and for the links that arrive later, until it is not needed or
    /// `arrivals` ends. It drops `arrivals` as soon as it has decided to leave.
    /// After `hurry`, it keeps no agent warm.
    pub async fn run(
        self,
        address: KeeperAddress,
        first: Transport,
        arrivals: impl Stream<Item = Transport>,
        hurry: CancellationToken,
    ) {
        let (idle, mut last_heard, mut last_needed) = (self.idle, Instant::now(), Instant::now());
        let (launcher, stderr_news) = (self.launcher.clone(), Arc::<Notify>::default());
        let resolver = move |cwd: &str| launcher.check_directory(cwd).map(|()| real_spelling(cwd));
        let mut driver = Driver {
            log: self.store.open_log(&address.socket),
            stderr: Tap::new(stderr_news.clone(), MAX_UNSENT_STDERR_BYTES),
            unlogged: String::new(),
            terminals: KeepersTerminals::default(),
            agent_starter: Arc::default(),
            keeper: Keeper::new(address, Box::new(resolver)),
            parts: self,
            agent: None,
            agent_reader: None,
            agents_started: 0,
            clients: BTreeMap::new(),
            journals: BTreeMap::new(),
            running: FuturesUnordered::new(),
        };
        driver.await_terminal_output();
        let mut last_need = Need::Needed;
        let mut arrivals = Some(Box::pin(arrivals));
        let (mut links, mut last_client) = (SelectAll::<Frames<ClientId>>::new(), 0);
        let (mut arrived, mut from_agent) = (Some(first), Vec::new());
        loop {
            if let Some(link) = arrived.take_if(|_| driver.clients.len() >= MAX_CLIENTS) {
                tokio::spawn(timeout(REFUSAL_PATIENCE, turn_away(link)));
            } else if let Some(link) = arrived.take() {
                last_client += 1;
                driver.clients.insert(last_client, Outbox::start_lean(link.writer));
                links.push(frames(last_client, link.reader));
            }
            driver.step();
            // A link that has not introduced itself yet is a client too.
            let need = match driver.keeper.need() {
                Need::Gone => return driver.clients.values().for_each(Outbox::hang_up),
                _ if !driver.clients.is_empty() => Need::Needed,
                need => need,
            };
            match std::mem::replace(&mut last_need, need) {
                Need::Needed => last_needed = Instant::now(),
                Need::Working => last_heard = Instant::now(),
                _ => {}
            }
            let leave_at = match need {
                Need::Needed | Need::Gone => None,
                Need::Working => Some(last_needed + MAX_WORK),
                Need::Idle => last_heard.checked_add(idle),
                Need::Lingering => Some(last_needed + LINGERING.min(idle)),
                Need::Unneeded => Some(Instant::now()),
            };
            let reads_agent = driver.keeper.wants_agent_input();
            let outcome: Outcome = tokio::select! {
                           biased;
                           Some(outcome) = driver.running.next() => outcome,
                           Some((client, read)) = links.next() => {
                               last_heard = Instant::now();
                               Box::new(move |driver| driver.handle_client(client, read))
                           }
                           link = or_never(arrivals.as_mut().map(|it| it.next())) => {
                               arrivals.take_if(|_| link.is_none());
                               arrived = link;
                               if arrived.is_some() { continue } else { Box::new(|driver| driver.keeper.leave()) }
                           }
                           () = stderr_news.notified() => Box::new(|driver| driver.share_stderr(false)),
            read = or_never(driver.agent_reader.as_mut().map(|it| it.read(&mut from_agent))), if reads_agent => {
                               last_heard = Instant::now();
                               driver.keeper.set_time(journal::now());
                               driver.handle_agent(&mut from_agent, read);
                               continue;
                           }
                           _ = or_never(leave_at.map(|at| timeout_at(at, hurry.cancelled()))) => {
                               arrivals = None;
                               Box::new(|driver| driver.keeper.leave())
                           }
                       };
            driver.keeper.set_time(journal::now());
            outcome(&mut driver);
            // A step looks at every client, so all that is ready goes into one.
            while let Some(Some(outcome)) = driver.running.next().now_or_never() {
                outcome(&mut driver);
            }
        }
    }
}

/// Answers the introduction, since a link that just closes looks like a keeper that is leaving.
async fn turn_away(mut link: Transport) {
    let (mut frames, mut refusal) = (Vec::new(), Batch::default());
    _ = link.reader.read(&mut frames).await;
    if let Some(Ok(Message::Request { id, .. })) = frames.into_iter().next().map(Message::parse) {
        let why = "its keeper has 4,096 clients, and takes no more until one leaves";
        refusal.response(&id, &Err(RpcError::internal(why)));
        _ = link.writer.write(&refusal).await;
    }
}

async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

impl Driver {
    fn handle_client(&mut self, client: ClientId, read: Result<Vec<Frame>, CloseReason>) {
        match read {
            Ok(frames) if self.clients.contains_key(&client) => {
                let messages = frames
                    .into_iter()
                    .flat_map(|frame| Message::parse_with_depth(frame, wire::MAX_DEPTH));
                for message in messages {
                    self.keeper.handle_client(client, message);
                }
            }
            _ => self.disconnect(client),
        }
    }

    fn share_stderr(&mut self, is_last: bool) {
        let text = self.stderr.read(is_last);
        if !text.is_empty() {
            self.keeper.handle_stderr(&text);
        }
        // A secret may come in two pieces, so the log waits for the end of its line.
        self.unlogged += &text;
        let end = match self.unlogged.rfind('\n') {
            _ if is_last || self.unlogged.len() > MAX_UNSENT_STDERR_BYTES => self.unlogged.len(),
            Some(line_feed) => line_feed + 1,
            None => return,
        };
        self.log.write(self.keeper.without_secrets(self.unlogged.drain(..end).as_str()).as_bytes());
    }

    fn await_terminal_output(&mut self) {
        let news = self.terminals.news.clone();
        let gathered = async move {
            news.notified().await;
            sleep(OUTPUT_PAUSE).await;
        };
        self.start(gathered, |driver, ()| {
            driver.record_terminal_output();
            driver.await_terminal_output();
        });
    }

    fn record_terminal_output(&mut self) {
        for (session, process, piece) in self.terminals.take() {
            self.keeper.handle_terminal_output(&session, process, piece);
        }
    }

    fn handle_agent_gone(&mut self, why: &str) {
        self.share_stderr(true);
        let why = &self.keeper.without_secrets(why);
        // The rest repeats the agent's standard error, which the log has already.
        self.log.note(why.split([';', '\n']).next().unwrap_or_default());
        self.record_terminal_output();
        self.keeper.handle_agent_gone(why);
    }

    fn disconnect(&mut self, client: ClientId) {
        if let Some(outbox) = self.clients.remove(&client) {
            outbox.hang_up();
        }
        self.keeper.handle_client_gone(client);
    }

    fn handle_agent(&mut self, frames: &mut Vec<Frame>, read: Result<(), CloseReason>) {
        let handled = frames.drain(..).try_for_each(|frame| match Message::parse(frame) {
            Ok(message) => {
                self.keeper.handle_agent(message);
                Ok(())
            }
            Err(Malformed::Broken { at }) => Err(CloseReason::BrokenFrame { at }),
            Err(_) => Ok(()),
        });
        if let Err(reason) = handled.and(read)
            && let Some((mut reader, outbox)) = self.agent_reader.take().zip(self.agent.take())
        {
            let ended = async move {
                let reason = turnwire::internal::examine_close(reason, &mut *reader).await;
                drop(reader);
                outbox.hang_up();
                outbox.finished().await;
                reason
            };
            self.start(ended, |driver, reason| driver.handle_agent_gone(&reason.to_string()));
        }
    }

    fn step(&mut self) {
        loop {
            self.keeper.advance();
            self.flush();
            // After the flush, since an agent that is stuck may cause no further step.
            if self.agent.as_ref().is_some_and(|agent| agent.queued_bytes() > MAX_UNREAD_BYTES)
                && self.keeper.context.agent.is_ready()
            {
                self.keeper
                    .stop_agent(RpcError::internal("The agent left 256 MiB of input unread"));
            }
            let Some(first) = self.keeper.poll_effect() else { return };
            self.perform(first);
            while let Some(effect) = self.keeper.poll_effect() {
                self.perform(effect);
            }
        }
    }

    fn flush(&mut self) {
        let frames = self.keeper.to_agent();
        if let Some(agent) = self.agent.as_ref().filter(|_| !frames.is_empty()) {
            _ = agent.push(|batch| batch.take_from(frames));
        }
        frames.clear();
        let mut full = Vec::new();
        for (client, frames) in self.keeper.to_clients() {
            if let Some(outbox) = self.clients.get(&client) {
                // After a whole helping there may be more, even if another thread has sent it already.
                let may_want_more = frames.len() >= FEED_BYTES;
                _ = outbox.push(|batch| batch.take_from(frames));
                full.extend((may_want_more || outbox.is_full()).then(|| (client, outbox.clone())));
            }
            frames.clear();
        }
        for (client, outbox) in full {
            if outbox.queued_bytes() > MAX_UNSENT_BYTES {
                self.disconnect(client);
            } else if !self.keeper.set_client_full(client, true) {
                self.start(async move { outbox.room().await }, move |driver, ()| {
                    _ = driver.keeper.set_client_full(client, false)
                });
            }
        }
    }

    fn start<T: Send + 'static>(
        &mut self,
        work: impl Future<Output = T> + Send + 'static,
        then: impl FnOnce(&mut Self, T) + Send + 'static,
    ) {
        self.running.push(
            work.map(|done| -> Outcome { Box::new(move |driver| then(driver, done)) }).boxed(),
        );
    }
}
