//! `turnwire run --session`: one turn of a durable session.

use std::{
    collections::{HashMap, VecDeque},
    path::Path,
    sync::OnceLock,
    time::Duration,
};

use anyhow::{Context, anyhow};
use tokio::sync::oneshot;
use turnwire::{
    Json, RpcError,
    durable::{
        Entry, Event, Question, Record,
        wire::{self, Attendance, Listing, PromptParams},
    },
    proto::object,
    schema::ContentBlock,
};

use super::{
    link::{Link, cancellation},
    open::{Opened, Wanted},
    permission::{self, Permission},
    quoted,
};
use crate::{
    approval::Approver,
    args::{Approve, RunOptions},
    exit::{Status, Usage},
    interrupt::Interrupts,
    prompt::Draft,
    remote::HostChoice,
    render::{Ending, Screen},
    settings,
};

/// How far the turn is read ahead, to see whether another client answers, while a person decides.
const MAX_READ_AHEAD: usize = 4096;
/// How long an interrupted run waits for a host to end the agent.
const STOP_PATIENCE: Duration = Duration::from_secs(10);

pub async fn run(options: RunOptions) -> anyhow::Result<Status> {
    if options.client_tools {
        return Err(Usage("--client-tools does not work on another machine".into()).into());
    }
    let mcp_servers = options.host.mcp_servers()?;

    let draft = Draft::read(options.prompt.as_deref(), &options.attach, options.timeout)?;
    let approver = match options.approve.or(options.detach.then_some(Approve::Wait)) {
        Some(Approve::Wait) => None,
        approve => Some(Approver::new(approve.and_then(Approve::policy))),
    };
    let key = turnwire::durable::new_prompt_key();
    let asks_person = approver.as_ref().is_some_and(|it| it.policy().is_none());
    let attendance =
        Attendance { answers_only: Some(asks_person.then(|| key.clone()).into_iter().collect()) };
    let wanted =
        Wanted { name: options.session.as_deref(), options: &options, mcp_servers, attendance };
    let mut screen = Screen::new(options.json, options.verbose)?;
    let interrupts = Interrupts::listen_for_ctrl_c(options.timeout)?;
    let (sent, (give_up, given_up)) = (OnceLock::new(), oneshot::channel());
    let work = async {
        let outcome = tokio::select! {
            biased;
            outcome = complete(&wanted, draft, key, approver, &sent, &interrupts, &mut screen) => outcome,
            Ok(error) = given_up => Err(error),
        };
        interrupts.turn_ended();
        let status = outcome.unwrap_or_else(|error| {
            let status = Status::from(&error);
            if status != Status::BrokenPipe {
                screen.failure(&error);
            }
            status
        });
        interrupts.finish(status, screen).await
    };
    let end_agent = async {
        let Some(sent) = sent.get() else { return };
        let stopped = tokio::time::timeout(STOP_PATIENCE, sent.stop_agent()).await;
        if let Err(error) = stopped.unwrap_or_else(|_| Err(anyhow!("the host did not answer"))) {
            let name = quoted(&sent.session.session_id) + &options.host.suffix();
            _ = give_up
                .send(error.context(format!("the turn may go on until `turnwire cancel {name}`")));
        }
    };
    interrupts.supervise(end_agent, work).await.context("could not write the output")
}

async fn complete(
    wanted: &Wanted<'_>,
    draft: Draft,
    key: String,
    approver: Option<Approver>,
    sent: &OnceLock<Sent>,
    interrupts: &Interrupts,
    screen: &mut Screen,
) -> anyhow::Result<Status> {
    let (options, settings) = (wanted.options, settings::wanted(wanted.options));
    let prepared = async {
        let opened = wanted.open(screen).await?;
        let blocks = draft.into_blocks(&opened.takes)?;
        if let Some(ContentBlock::ResourceLink(link)) =
            blocks.iter().find(|it| matches!(it, ContentBlock::ResourceLink(_)))
            && options.host.url().is_some()
        {
            let why = "the agent would need the file on its own machine";
            return Err(Usage(format!("--attach {}: {why}", link.name)).into());
        }
        if !settings.is_empty() {
            opened.check_takes_settings()?;
        }
        Ok((opened, blocks))
    };
    let (Opened { mut link, session, .. }, blocks) = tokio::select! {
        biased;
        () = interrupts.interrupted() => Err(anyhow!("stopped before the agent was ready")),
        prepared = prepared => prepared,
    }?;
    let mut prompt = PromptParams::new(&session.session_id, key, Json::of(&blocks));
    prompt.settings = settings;
    prompt.approve = approver.as_ref().and_then(Approver::policy);
    screen.set_unattended(approver.as_ref().is_none_or(|it| it.policy().is_some()));
    screen.begin(&session.session_id, Path::new(&session.cwd));
    let sent =
        sent.get_or_init(|| Sent { host: options.host.clone(), session, key: prompt.key.clone() });
    let cancelled = sent.clone();
    interrupts.turn_started(move || _ = tokio::spawn(cancelled.clone().cancel()));
    let name = quoted(wanted.name.unwrap_or(&prompt.session_id)) + &options.host.suffix();
    if options.detach {
        tokio::select! {
            biased;
            sent = send_detached(&mut link, &prompt) => sent?,
            () = interrupts.interrupted(), if !prompt.settings.is_empty() => {}
        }
        if interrupts.cause().is_some() {
            return sent.clone().cancel().await.map(|()| Status::Stopped);
        }
        if options.json {
            screen.json_line(&object! { "type": "detached", "sessionId": prompt.session_id });
        }
        screen.note(format_args!("The turn goes on. Join it: turnwire attach {name}"));
        screen.note(format_args!("Or wait for its end: turnwire log {name} --wait"));
        return Ok(Status::Success);
    }
    let request = link.send(wire::PROMPT, Json::of(&prompt));
    let (turn, updates, permissions, read_ahead) = Default::default();
    let run = Run {
        link,
        sent,
        name,
        request,
        approver,
        interrupts,
        screen,
        turn,
        updates,
        permissions,
        read_ahead,
    };
    run.follow().await
}

/// Waits until the prompt is on disk. If it has settings and is next to run, it waits until the
/// agent has taken those too, so that a mistake in them is still reported.
async fn send_detached(link: &mut Link, prompt: &PromptParams) -> anyhow::Result<()> {
    let request = link.send(wire::PROMPT, Json::of(prompt));
    let (mut is_stored, mut is_settled) = (false, prompt.settings.is_empty());
    while !(is_stored && is_settled) {
        match link.next_aloud().await? {
            Event::Response { request: answered, result } if answered == request => {
                result.map_err(refused)?;
                is_stored = true;
            }
            Event::Record { record, .. } => match record.entry {
                Entry::PromptQueued(queued) if queued.key == prompt.key => {
                    is_settled |= queued.is_behind_others;
                }
                Entry::TurnStarted(started) if started.key == prompt.key => is_settled = true,
                Entry::PromptDropped(ending) if ending.key == prompt.key && !is_settled => {
                    ending.response().map_err(settings::explain)?;
                    is_settled = true;
                }
                _ => {}
            },
            _ => {}
        }
    }
    Ok(())
}

fn refused(refusal: RpcError) -> anyhow::Error {
    match settings::mistake(&refusal) {
        Some(mistake) => mistake.into(),
        None => anyhow!(turnwire::Error::Rpc(refusal)).context("could not send the prompt"),
    }
}

/// Our prompt. It is ended over a link of its own, which blocked output cannot hold up.
#[derive(Clone)]
struct Sent {
    host: HostChoice,
    session: Listing,
    key: String,
}

impl Sent {
    fn cancellation(&self) -> Json {
        cancellation(&self.session.session_id, std::slice::from_ref(&self.key))
    }

    async fn cancel(self) -> anyhow::Result<()> {
        Link::open(&self.host)?.call(wire::CANCEL, self.cancellation()).await.map(drop)
    }

    /// Leaves the agent alone if it has gone on to another's turn.
    async fn stop_agent(&self) -> anyhow::Result<()> {
        let mut link = Link::open(&self.host)?;
        link.call(wire::CANCEL, self.cancellation()).await?;
        if link.snapshot(&self.session).await?.running.as_ref() == Some(&self.key) {
            link.stop(&self.session.session_id, false).await?;
        }
        Ok(())
    }
}

struct Run<'a> {
    link: Link,
    sent: &'a Sent,
    /// The session's name, for a shell.
    name: String,
    /// The request that has the prompt.
    request: u64,
    /// `None` leaves requests to other clients.
    approver: Option<Approver>,
    interrupts: &'a Interrupts,
    screen: &'a mut Screen,
    /// Our turn's number, once it has started.
    turn: Option<u64>,
    updates: u64,
    permissions: HashMap<u64, Permission>,
    read_ahead: VecDeque<anyhow::Result<Event>>,
}

impl Run<'_> {
    async fn follow(mut self) -> anyhow::Result<Status> {
        loop {
            let event = match self.read_ahead.pop_front().or_else(|| self.link.try_next()) {
                Some(event) => event?,
                None => self.next_event().await?,
            };
            match event {
                Event::Record { record, .. } => {
                    if let Some(status) = self.show(record).await? {
                        return Ok(status);
                    }
                }
                Event::Response { request, result } if request == self.request => {
                    result.map_err(refused)?;
                    // The cancel may have overtaken the prompt.
                    if self.interrupts.cause().is_some() {
                        self.link.send(wire::CANCEL, self.sent.cancellation());
                    }
                }
                Event::Response { result: Err(error), .. } => self.screen.warn(error.message),
                Event::Notification { method, params } if method == wire::STRAY => {
                    self.screen.stray_update(&params)
                }
                event => self.link.news(&event).into_iter().for_each(|it| self.screen.warn(it)),
            }
            if self.screen.is_full() {
                self.screen.flush().await?;
            }
        }
    }

    async fn next_event(&mut self) -> anyhow::Result<Event> {
        loop {
            self.screen.flush().await?;
            tokio::select! {
                biased;
                event = self.link.next() => return event,
                warning = self.interrupts.cancel_is_slow() => self.screen.warn(warning),
                written = self.screen.tick() => written?,
            }
        }
    }

    /// Gives the exit status once the prompt has ended.
    async fn show(&mut self, record: Record) -> anyhow::Result<Option<Status>> {
        let Sent { session, key, .. } = self.sent;
        match record.entry {
            Entry::PromptQueued(prompt) if prompt.key == *key => {
                self.screen.set_activity("waiting for its turn");
            }
            Entry::TurnStarted(prompt) if prompt.key == *key => {
                self.turn = prompt.turn;
                self.screen.set_activity("working");
            }
            Entry::TurnCompleted(ending) | Entry::PromptDropped(ending) if ending.key == *key => {
                if let Some(mistake) = ending.response().err().as_ref().and_then(settings::mistake)
                {
                    return Err(mistake.into());
                }
                let ending = Ending::recorded(&session.session_id, &ending);
                return Ok(Some(self.interrupts.show_ending(&ending, self.screen)));
            }
            _ if self.turn.is_none() => {}
            Entry::Update(update) => {
                self.screen.recorded_update(&update, self.turn, self.updates);
                self.updates += 1;
            }
            Entry::StrayOutput(stray) => self.screen.stray_output(&stray),
            Entry::RequestOpened(question) => self.answer(&question).await?,
            Entry::RequestResolved(resolution) => {
                if let Some(permission) = self.permissions.remove(&resolution.request) {
                    permission.show_outcome(&resolution, self.screen);
                }
            }
            _ => {}
        }
        Ok(None)
    }

    /// The outcome is shown from its record, since another client may have been quicker.
    async fn answer(&mut self, question: &Question) -> anyhow::Result<()> {
        let (session, request) = (&self.sent.session.session_id, question.request);
        let mut permission = Permission::read(question);
        match (&mut permission, &mut self.approver) {
            (Some(permission), Some(approver)) => {
                let mut is_settled = false;
                let settled = async {
                    tokio::select! {
                        () = read_until_settled(request, &mut self.link, &mut self.read_ahead) => {}
                        () = self.interrupts.interrupted() => {}
                    }
                    is_settled = true;
                };
                let Permission { session: asker, call, options, .. } = &*permission;
                let by_policy = approver.policy().is_some();
                let settled =
                    async { if by_policy { std::future::pending().await } else { settled.await } };
                let (chosen, why) =
                    approver.decide(asker, call, options, settled, self.screen).await?;
                if by_policy {
                    permission.reason = Some(why);
                } else if !is_settled {
                    self.link
                        .send(wire::ANSWER, permission::answer(session, request, chosen.as_ref()));
                }
            }
            (Some(permission), None) => {
                self.screen.question(&permission.call, false);
                self.screen
                    .warn(format_args!("waiting for an answer: turnwire attach {}", self.name));
            }
            (None, Some(_)) => {
                self.screen.warn("the agent asks for input that only an editor can give");
                self.link.send(wire::ANSWER, permission::answer(session, request, None));
            }
            (None, None) => {
                self.screen.warn("the agent waits for input that only an editor can give")
            }
        }
        self.permissions.extend(permission.map(|permission| (request, permission)));
        Ok(())
    }
}

async fn read_until_settled(
    request: u64,
    link: &mut Link,
    events: &mut VecDeque<anyhow::Result<Event>>,
) {
    let settles = |event: &anyhow::Result<Event>| match event {
        Ok(Event::Record { record, .. }) => {
            matches!(&record.entry, Entry::RequestResolved(it) if it.request == request)
        }
        event => event.is_err(),
    };
    let mut is_settled = events.iter().any(settles);
    while !is_settled {
        if events.len() >= MAX_READ_AHEAD {
            return std::future::pending().await;
        }
        let event = link.next().await;
        is_settled = settles(&event);
        events.push_back(event);
    }
}
