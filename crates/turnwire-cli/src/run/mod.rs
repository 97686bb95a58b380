//! `turnwire run`: one turn, streamed, leaving nothing behind.

mod chatter;
mod interrupt;
mod prompt;

use std::io::{self, ErrorKind};

use anyhow::{Context, anyhow};
use tokio::sync::mpsc;
use turnwire::{
    Client, Session, SessionEvent, Turn, TurnEvent,
    client::{Prompt, Subscription},
    transport::Subprocess,
};

use crate::{
    agents,
    approval::Approver,
    args::RunOptions,
    exit::{Status, Usage},
    render::{Ending, Screen},
};
use chatter::Chatter;
use interrupt::Interrupts;

pub async fn run(mut options: RunOptions) -> anyhow::Result<Status> {
    let command = agents::command(&options.agent)?;
    // Agents compare paths as text, so theirs must have no `..` in it.
    let cwd = options.cwd.canonicalize().ok().filter(|cwd| cwd.is_dir());
    options.cwd =
        cwd.ok_or_else(|| Usage(format!("--cwd: {} is not a directory", options.cwd.display())))?;
    let prompt = prompt::read(&options)?;
    let mut screen = Screen::new(options.json, options.verbose)?;
    let interrupts = Interrupts::listen(options.timeout)?;

    let (chatter_queue, chatter) = Chatter::channel();
    let mut agent = Subprocess::new(command);
    if options.verbose {
        agent = agent.on_stderr(chatter::forward_stderr(chatter_queue.clone()));
    }
    let transport = match agent.spawn() {
        Ok((transport, _)) => transport,
        Err(error) => {
            screen.failure(&agents::explain(error));
            return Ok(screen.finish().await.map(|()| Status::Failure)?);
        }
    };
    let client = Client::builder()
        .on_diagnostic(move |it| _ = chatter_queue.try_send(Chatter::Diagnostic(it)))
        .open(transport);
    let run = Run {
        outside: client.subscribe_outside_turns(),
        client: client.clone(),
        approver: Approver::new(options.approve),
        chatter,
        screen,
        interrupts: &interrupts,
        after_turn: None,
        missed: 0,
    };
    let status = interrupts.supervise(&client, run.complete(&options, prompt)).await;
    client.close().await;
    match status {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(Status::BrokenPipe),
        status => status.context("could not write the output"),
    }
}

struct Run<'a> {
    client: Client,
    outside: Subscription,
    chatter: mpsc::Receiver<Chatter>,
    approver: Approver,
    screen: Screen,
    interrupts: &'a Interrupts,
    /// The first update after the turn's response, seen before the turn's own were all shown.
    after_turn: Option<SessionEvent>,
    /// Updates outside the turn that were lost.
    missed: u64,
}

impl Run<'_> {
    /// Fails only if the output does.
    async fn complete(mut self, options: &RunOptions, prompt: Prompt) -> io::Result<Status> {
        let mut status = match self.start(options, prompt).await? {
            Ok((session, turn)) => self.follow(&session, turn).await?,
            Err(error) => {
                match self.interrupts.cause() {
                    None => self.screen.failure(&error),
                    Some(_) => self.screen.failure(&anyhow!("stopped before the agent was ready")),
                }
                Status::Failure
            }
        };
        self.interrupts.turn_ended();
        self.last_words().await?;
        if self.missed > 0 {
            let gap = anyhow!("delivery_gap: {} updates outside the turn were lost", self.missed);
            self.screen.failure(&gap);
            status = Status::Failure;
        }
        if self.interrupts.cause() == Some(Status::TimedOut) {
            self.screen.warn("--timeout has passed");
        }
        self.screen.finish().await?;
        Ok(self.interrupts.cause().unwrap_or(status))
    }

    async fn start(
        &mut self,
        options: &RunOptions,
        prompt: Prompt,
    ) -> io::Result<anyhow::Result<(Session, Turn)>> {
        let client = self.client.clone();
        let session = self.meanwhile(async move {
            client.initialize().await.context("the ACP handshake failed")?;
            client.new_session(&options.cwd).await.context("could not open a session")
        });
        let session = match session.await? {
            Ok(session) => session,
            Err(error) => return Ok(Err(error)),
        };
        self.screen.begin(&session.id().0, &options.cwd);
        let turn = session.prompt(prompt).await;
        self.interrupts.turn_started(&session);
        // Nothing has been read since the turn opened, so these all came before it.
        self.show_arrived();
        Ok(turn.map(|turn| (session, turn)).map_err(Into::into))
    }

    async fn follow(&mut self, session: &Session, mut turn: Turn) -> io::Result<Status> {
        let mut count = 0;
        loop {
            let event = match turn.try_next() {
                Some(event) => event,
                None => match self.next_event(session, &mut turn).await? {
                    Some(event) => event,
                    None => break,
                },
            };
            match event {
                TurnEvent::Update(update) => self.screen.update(&update),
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
        if outcome.is_err() && self.interrupts.has_given_up() {
            self.screen.warn("the agent did not answer the cancel, so it was ended");
        }
        let status = outcome.as_ref().map_or(Status::Failure, Status::from);
        self.screen.turn_end(&Ending { session: &session.id().0, turn: token, count, outcome });
        Ok(status)
    }

    /// Waits for the turn, and shows meanwhile what belongs to no turn.
    async fn next_event(
        &mut self,
        session: &Session,
        turn: &mut Turn,
    ) -> io::Result<Option<TurnEvent>> {
        loop {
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
                () = self.interrupts.cancel_is_slow() => {
                    self.screen.warn("waiting for the agent to stop; Ctrl-C ends it now");
                }
                written = self.screen.tick() => written?,
            }
        }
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
