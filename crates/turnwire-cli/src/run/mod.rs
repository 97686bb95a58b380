//! `turnwire run`: one turn, streamed, leaving nothing behind.

mod chatter;
mod client_tools;
mod open;

use std::{
    collections::VecDeque,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, anyhow};
use tokio::sync::mpsc;
use turnwire::{
    Client, Session, SessionEvent, Turn, TurnEvent, client::Subscription, schema::McpServer,
    transport::Subprocess,
};

use crate::{
    agents::{self, AgentSpec},
    approval::Approver,
    args::{Approve, RunOptions},
    config::{Config, mcp},
    exit::{Status, Usage},
    interrupt::Interrupts,
    prompt::Draft,
    render::{self, Ending, Screen},
};
use chatter::Chatter;
use client_tools::{Action, ClientTools};

/// How far the turn is read ahead, to see whether it ends, while a person decides on an action.
const MAX_READ_AHEAD: usize = 256;

pub async fn run(mut options: RunOptions) -> anyhow::Result<Status> {
    if options.approve == Some(Approve::Wait) {
        return Err(Usage("--approve wait needs --session, or nobody could answer".into()).into());
    }
    if options.detach {
        return Err(Usage(
            "--detach needs --session, or the turn would end with this command".into(),
        )
        .into());
    }
    let config = Config::load()?;
    let mcp_servers = config.mcp_servers()?;
    let spec = AgentSpec::resolve(&options.agent, &config)?;
    options.cwd = directory(&options.cwd)?;
    let prompt = Draft::read(options.prompt.as_deref(), &options.attach, options.timeout)?;
    let mut screen = Screen::new(options.json, options.verbose)?;
    let interrupts = Interrupts::listen(options.timeout)?;

    let (chatter_queue, chatter) = Chatter::channel();
    let mut agent = Subprocess::new(spec.command());
    if options.verbose {
        agent = agent.on_stderr(chatter::forward_stderr(chatter_queue.clone()));
    }
    let transport = match agent.spawn() {
        Ok((transport, _)) => transport,
        Err(error) => {
            screen.failure(&agents::explain(error, &spec));
            return Ok(screen.finish().await.map(|()| Status::Failure)?);
        }
    };
    let builder = Client::builder()
        .capabilities(render::capabilities())
        .on_diagnostic(move |it| _ = chatter_queue.try_send(Chatter::Diagnostic(it)));
    let (tools, actions) = ClientTools::new();
    let client = if options.client_tools { tools.offer(builder) } else { builder }.open(transport);
    let approver = Approver::new(options.approve.and_then(Approve::policy));
    screen.set_unattended(approver.policy().is_some());
    let run = Run {
        outside: client.subscribe_outside_turns(),
        client: client.clone(),
        approver,
        actions,
        read_ahead: VecDeque::new(),
        chatter,
        screen,
        interrupts: &interrupts,
        after_turn: None,
        missed: 0,
    };
    let status = interrupts
        .supervise(async { _ = client.close().await }, run.complete(&options, prompt, mcp_servers))
        .await;
    client.close().await;
    status.context("could not write the output")
}

/// Agents compare paths as text, so theirs must have no `..` in it.
pub fn directory(path: &Path) -> Result<PathBuf, Usage> {
    let directory = path.canonicalize().ok().filter(|it| it.is_dir());
    directory.ok_or_else(|| Usage(format!("--cwd: {} is not a directory", path.display())))
}

struct Run<'a> {
    client: Client,
    outside: Subscription,
    chatter: mpsc::Receiver<Chatter>,
    approver: Approver,
    actions: mpsc::Receiver<Action>,
    read_ahead: VecDeque<TurnEvent>,
    screen: Screen,
    interrupts: &'a Interrupts,
    /// The first update after the turn's response, seen before the turn's own were all shown.
    after_turn: Option<SessionEvent>,
    /// Updates outside the turn that were lost.
    missed: u64,
}

impl Run<'_> {
    /// Fails only if the output does.
    async fn complete(
        mut self,
        options: &RunOptions,
        prompt: Draft,
        mcp_servers: Vec<McpServer>,
    ) -> io::Result<Status> {
        let mut status = match self.start(options, prompt, mcp_servers).await? {
            Ok((session, turn)) => self.follow(&session, turn).await?,
            Err(error) => {
                match self.interrupts.cause() {
                    None => self.screen.failure(&error),
                    Some(_) => self.screen.failure(&anyhow!("stopped before the agent was ready")),
                }
                Status::from(&error)
            }
        };
        self.interrupts.turn_ended();
        self.last_words().await?;
        if self.missed > 0 {
            let gap = anyhow!("delivery_gap: {} updates outside the turn were lost", self.missed);
            self.screen.failure(&gap);
            status = Status::Failure;
        }
        self.interrupts.finish(status, self.screen).await
    }

    async fn start(
        &mut self,
        options: &RunOptions,
        prompt: Draft,
        mut mcp_servers: Vec<McpServer>,
    ) -> io::Result<anyhow::Result<(Session, Turn)>> {
        let client = self.client.clone();
        let agent = match self.meanwhile(client.initialize()).await?.and_then(|()| client.agent()) {
            Ok(agent) => agent,
            Err(error) => return Ok(Err(error).context("the ACP handshake failed")),
        };
        self.screen.set_logins(agent.auth_methods);
        let abilities = agent.agent_capabilities;
        for warning in mcp::fit(&mut mcp_servers, &abilities.mcp_capabilities) {
            self.screen.warn(warning);
        }
        let opening = self.meanwhile(async {
            let prompt = prompt.into_blocks(&abilities.prompt_capabilities)?;
            anyhow::Ok((open::session(&client, options, mcp_servers).await?, prompt))
        });
        let (session, prompt) = match opening.await? {
            Ok(opened) => opened,
            Err(error) => return Ok(Err(error)),
        };
        self.screen.begin(&session.id().0, &options.cwd);
        let turn = session.prompt(prompt).await;
        let cancelled = session.clone();
        self.interrupts.turn_started(move || cancelled.cancel());
        // Nothing has been read since the turn opened, so these all came before it.
        self.show_arrived();
        Ok(turn.map(|turn| (session, turn)).map_err(Into::into))
    }

    async fn follow(&mut self, session: &Session, mut turn: Turn) -> io::Result<Status> {
        let mut count = 0;
        loop {
            let event = match self.read_ahead.pop_front().or_else(|| turn.try_next()) {
                Some(event) => event,
                None => match self.next_event(session, &mut turn).await? {
                    Some(event) => event,
                    None => break,
                },
            };
            match event {
                TurnEvent::Update(update) => {
                    self.approver.observe(&update);
                    self.screen.update(&update);
                }
                TurnEvent::Permission(request) => {
                    self.approver.answer(request, &mut self.screen).await?
                }
                TurnEvent::End { count: total } => count = total,
            }
            if self.screen.is_full() {
                self.screen.flush().await?;
            }
        }
        let token = turn.token().get();
        let outcome = turn.outcome().await.map(|outcome| outcome.stop_reason);
        let ending = Ending { session: &session.id().0, turn: Some(token), count, outcome };
        Ok(self.interrupts.show_ending(&ending, &mut self.screen))
    }

    /// Waits for the turn, and shows meanwhile what belongs to no turn.
    async fn next_event(
        &mut self,
        session: &Session,
        turn: &mut Turn,
    ) -> io::Result<Option<TurnEvent>> {
        while self.read_ahead.is_empty() {
            self.screen.flush().await?;
            tokio::select! {
                biased;
                Some(chatter) = self.chatter.recv() => chatter.show(&mut self.screen),
                Some(event) = self.outside.next(), if self.after_turn.is_none() => match &event {
                    SessionEvent::Update(update) if update.session_id() == *session.id().0 => {
                        self.after_turn = Some(event);
                    }
                    _ => self.show_outside(event),
                },
                event = turn.next() => return Ok(event),
                Some(action) = self.actions.recv() => self.approve(action, turn).await?,
                warning = self.interrupts.cancel_is_slow() => self.screen.warn(warning),
                written = self.screen.tick() => written?,
            }
        }
        Ok(self.read_ahead.pop_front())
    }

    /// Like a permission request, an action lapses when its turn is cancelled or ends.
    async fn approve(&mut self, mut action: Action, turn: &mut Turn) -> io::Result<()> {
        let turn_ended = async {
            while self.read_ahead.len() < MAX_READ_AHEAD {
                let Some(event) = turn.next().await else { return };
                self.read_ahead.push_back(event);
            }
            std::future::pending().await
        };
        let withdrawn = async {
            tokio::select! {
                () = action.verdict.closed() => {}
                () = self.interrupts.interrupted() => {}
                () = turn_ended => {}
            }
        };
        let asking =
            self.approver.allows(&action.session.0, &action.call, withdrawn, &mut self.screen);
        let is_allowed = asking.await?;
        _ = action.verdict.send(is_allowed);
        Ok(())
    }

    /// Closes the agent's input, and shows what it still writes.
    async fn last_words(&mut self) -> io::Result<()> {
        if let Some(event) = self.after_turn.take() {
            self.show_outside(event);
        }
        let client = self.client.clone();
        self.meanwhile(client.close()).await?;
        self.show_arrived();
        Ok(())
    }

    /// Awaits `work` while no turn runs, and shows what the agent writes meanwhile.
    async fn meanwhile<T>(&mut self, work: impl Future<Output = T>) -> io::Result<T> {
        let mut work = std::pin::pin!(work);
        loop {
            self.screen.flush().await?;
            tokio::select! {
                biased;
                done = &mut work => return Ok(done),
                Some(chatter) = self.chatter.recv() => chatter.show(&mut self.screen),
                Some(event) = self.outside.next() => self.show_outside(event),
                Some(action) = self.actions.recv() => {
                    let title = action.call.get_text("title").unwrap_or_default();
                    self.screen.warn(format_args!("rejected outside the turn: {title:.200}"));
                }
                written = self.screen.tick() => written?,
            }
            self.show_arrived();
        }
    }

    fn show_arrived(&mut self) {
        while let Ok(chatter) = self.chatter.try_recv() {
            chatter.show(&mut self.screen);
        }
        while let Some(event) = self.outside.try_next() {
            self.show_outside(event);
        }
    }

    fn show_outside(&mut self, event: SessionEvent) {
        match event {
            SessionEvent::Update(update) => self.screen.update(&update),
            SessionEvent::Gap { missed } => self.missed += missed,
        }
    }
}
