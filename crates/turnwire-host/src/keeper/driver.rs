//! Carries out a keeper's rules on tokio.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use futures_util::{
    FutureExt, Stream, StreamExt,
    future::BoxFuture,
    stream::{FuturesUnordered, SelectAll},
};
use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use turnwire::{
    CloseReason, Json, RpcError, Transport,
    client::Files,
    durable::{Call, wire},
    internal::Outbox,
    proto::{Malformed, Message},
    transport::{Batch, Frame, FrameReader},
};

use super::{
    ClientId, Effect, FileOperation, Keeper, Need, READ_BYTES,
    readers::{FEED_BYTES, MAX_UNSENT_BYTES},
};
use crate::{
    Launcher, Process,
    host::{Frames, frames},
    journal::{self, Journal, JournalError, KeeperAddress, Store},
};

const MAX_CLIENTS: usize = 4096;
/// How long a link past that limit has to introduce itself, and so to learn of it.
const REFUSAL_PATIENCE: Duration = Duration::from_secs(1);
/// An agent that leaves this much of its input unread is ended.
const MAX_UNREAD_BYTES: usize = 256 << 20;

/// How long an agent may go on after its input has ended. A process is killed well before.
const STOP_PATIENCE: Duration = Duration::from_secs(15);

/// What a keeper works with.
#[derive(Clone)]
pub struct KeeperOptions {
    /// Where its journals are.
    pub store: Arc<dyn Store>,
    /// How it starts agents.
    pub launcher: Arc<dyn Launcher>,
    /// How long it keeps a silent agent that has no client and no turn.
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
        let (idle, mut last_heard) = (self.idle, Instant::now());
        let mut driver = Driver {
            keeper: Keeper::new(address),
            parts: self,
            agent: None,
            agent_reader: None,
            agents_started: 0,
            clients: BTreeMap::new(),
            journals: BTreeMap::new(),
            running: FuturesUnordered::new(),
        };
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
                Need::Idle | Need::Unneeded if !driver.clients.is_empty() => Need::Needed,
                need => need,
            };
            let leave_at = match need {
                Need::Gone => return driver.clients.values().for_each(Outbox::hang_up),
                Need::Needed => None,
                Need::Idle => last_heard.checked_add(idle),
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
                    self.handle_message(client, message);
                }
            }
            _ => self.disconnect(client),
        }
    }

    /// Some agents take any directory, and make it with their first write.
    fn handle_message(&mut self, client: ClientId, message: Message) {
        if let Message::Request { id, method, params } = &message
            && Call::parse(method) == Call::NewSession
            && let Some(cwd) = params.get_text("cwd")
            && let Err(why) = self.parts.launcher.check_directory(&cwd)
        {
            let refusal = Err(RpcError::invalid_params(why));
            return self.keeper.context.readers.send(client, |out| out.response(id, &refusal));
        }
        self.keeper.handle_client(client, message);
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
            self.start(ended, |driver, reason| {
                driver.keeper.handle_agent_gone(&reason.to_string())
            });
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

    fn perform(&mut self, effect: Effect) {
        let store = self.parts.store.clone();
        match effect {
            Effect::StartAgent(launch, client) => {
                match self.parts.launcher.start(&launch, &client.environment) {
                    Ok((agent, pid)) => {
                        self.agents_started += 1;
                        (self.agent, self.agent_reader) =
                            (Some(Outbox::start(agent.writer)), Some(agent.reader));
                        self.keeper.handle_agent_started(pid.and_then(Process::find));
                    }
                    Err(why) => self.keeper.handle_agent_gone(&why),
                }
            }
            Effect::StopAgent => {
                self.flush();
                if let Some(agent) = &self.agent {
                    agent.hang_up();
                }
                let stopped = self.agents_started;
                self.start(sleep(STOP_PATIENCE), move |driver, ()| {
                    if driver.agents_started == stopped {
                        driver.handle_agent(&mut Vec::new(), Err(CloseReason::Closed));
                    }
                });
            }
            Effect::Wait(name, timer) => {
                self.start(sleep(timer.duration()), move |driver, ()| {
                    driver.keeper.handle_timer(&name, timer)
                });
            }
            Effect::Claim(name) => {
                let (id, address) = (name.clone(), self.keeper.context.address.clone());
                let is_copy = store.has_copies();
                self.start(
                    async move { journal::take_over(&*store, &id, Some(address)).await },
                    move |driver, claimed| {
                        let claimed = claimed.map(|claimed| {
                            driver.journals.insert(name.clone(), claimed.journal);
                            (claimed.state, claimed.summary)
                        });
                        driver.keeper.handle_claimed(&name, claimed, is_copy);
                    },
                );
            }
            Effect::Create(summary) => {
                let name = Arc::from(summary.id.as_str());
                self.start(async move { store.create(*summary).await }, move |driver, journal| {
                    driver.keeper.handle_created(
                        journal.map(|journal| _ = driver.journals.insert(name, journal)),
                    );
                });
            }
            Effect::Commit(name, segments, summary) => {
                let journal = self.journals[&name].clone();
                let commit = async move {
                    let result = journal.append(segments, summary.map(|it| *it)).await;
                    if let Err(failure) = &result {
                        journal.note_failure(failure).await;
                    }
                    (result, journal)
                };
                self.start(commit, move |driver, (result, journal)| {
                    // The session may have been deleted meanwhile, and even made again.
                    if driver
                        .journals
                        .get(&name)
                        .is_some_and(|current| Arc::ptr_eq(current, &journal))
                    {
                        driver.keeper.handle_committed(&name, result);
                    }
                });
            }
            Effect::Read(read) => {
                let (journal, from) = (self.journals.get(&read.session).cloned(), read.from);
                let segments = async move {
                    journal.ok_or(JournalError::Missing)?.read(from, READ_BYTES).await
                };
                self.start(segments, |driver, segments| driver.keeper.handle_read(read, segments));
            }
            Effect::Release(name, is_deleted) => {
                let journal = self.journals.remove(&name).filter(|_| is_deleted);
                let release = async move {
                    if let Some(journal) = journal { journal.delete().await } else { Ok(()) }
                };
                self.start(release, move |driver, result| {
                    driver.keeper.handle_released(&name, result)
                });
            }
            Effect::ServeFile(request, operation, params, roots) => {
                let files = Files::new(roots.into_iter().map(Into::into).collect());
                self.start(serve_file(files, operation, params), move |driver, result| {
                    driver.keeper.handle_file(request, result)
                });
            }
            Effect::Disconnect(client) => self.disconnect(client),
        }
    }
}

async fn serve_file(
    files: Files,
    operation: FileOperation,
    params: Json,
) -> Result<Json, RpcError> {
    Ok(match operation {
        FileOperation::Read => Json::of(&files.read(params.decode()?).await?),
        FileOperation::Write => Json::of(&files.write(params.decode()?).await?),
    })
}
