//! The back end whose agent is a child of this command, and which leaves nothing behind.

use std::collections::VecDeque;

use anyhow::{Context, anyhow};
use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::mpsc;
use turnwire::{
    Client, Session, SessionEvent, Turn, TurnEvent,
    client::{Judge, PermissionChoice, PermissionRequest, Policy, Subscription},
    proto::internal::Adjustment,
    schema::NewSessionRequest,
    transport::Subprocess,
};

use super::{
    backend::{Answer, Backend, Job, Step},
    client_tools::{Action, ClientTools},
    interrupt::stopped_before_ready,
    options::Options,
    remarks::Remark,
    settings,
};
use crate::{
    approval::{Decision, Permission, Reason},
    config::{AgentSpec, mcp},
    render::{self, Ending},
};

pub struct OneShot<'a> {
    client: Client,
    options: &'a Options,
    phase: Phase<'a>,
    /// The steps that come before any that the phase still has.
    ready: VecDeque<Step<Request>>,
    judge: Judge,
    actions: mpsc::Receiver<Action>,
    outside_turns: Subscription,
    /// How many updates outside the turn were lost.
    missed: u64,
}

enum Phase<'a> {
    Opening(BoxFuture<'a, anyhow::Result<(Session, Turn)>>),
    Running(Box<Running>),
    /// The agent's input is closed, and it may still write.
    Closing(BoxFuture<'static, ()>),
    Closed,
}

struct Running {
    session: String,
    turn: Turn,
    /// The first update after the turn's response, if it came before the turn's own were all read.
    after_turn: Option<SessionEvent>,
}

pub struct Request {
    asker: Asker,
    /// This is chosen as the request is read, since later updates could change it.
    by_policy: Option<PermissionChoice>,
}

enum Asker {
    Agent(PermissionRequest),
    ClientTool(Action),
}

impl<'a> OneShot<'a> {
    pub fn start(job: Job<'a>, agent: &AgentSpec, policy: Option<Policy>) -> anyhow::Result<Self> {
        let options = job.options;
        let mut process = Subprocess::new(agent.command());
        if options.verbose {
            let remarks = job.remarks.clone();
            process = process.on_stderr(move |bytes| remarks.offer_stderr(bytes));
        }
        let (transport, _) = process.spawn().map_err(|error| agent.explain(error))?;
        let remarks = job.remarks.clone();
        let mut builder = Client::builder()
            .capabilities(render::capabilities())
            .on_diagnostic(move |diagnostic| remarks.offer(Remark::Diagnostic(diagnostic)));
        let (tools, actions) = ClientTools::new();
        if options.client_tools {
            builder = tools.offer(builder);
        }
        let client = builder.open(transport);
        Ok(Self {
            outside_turns: client.subscribe_outside_turns(),
            phase: Phase::Opening(Box::pin(open(client.clone(), job))),
            client,
            options,
            ready: VecDeque::new(),
            judge: Judge::new(policy.unwrap_or(Policy::None)),
            actions,
            missed: 0,
        })
    }

    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Waits for one thing to happen, and adds the steps that it makes to `ready`.
    async fn advance(&mut self) {
        match &mut self.phase {
            Phase::Opening(opening) => tokio::select! {
                biased;
                opened = opening => self.begin_turn(opened),
                Some(event) = self.outside_turns.next() => self.handle_outside(event),
                Some(action) = self.actions.recv() => self.reject_outside(&action),
            },
            Phase::Running(running) => tokio::select! {
                biased;
                Some(event) = self.outside_turns.next(), if running.after_turn.is_none() => {
                    match &event {
                        SessionEvent::Update(update) if update.session_id() == running.session => {
                            running.after_turn = Some(event);
                        }
                        _ => self.handle_outside(event),
                    }
                }
                Some(event) = running.turn.next() => {
                    // The turn's end goes before what came after it, which it makes ready.
                    let step = self.step_of(event);
                    self.ready.push_front(step);
                }
                Some(action) = self.actions.recv() => {
                    let step = self.ask(action.permission.clone(), Asker::ClientTool(action));
                    self.ready.push_back(step);
                }
            },
            Phase::Closing(closing) => tokio::select! {
                biased;
                () = closing => self.finish(),
                Some(event) = self.outside_turns.next() => self.handle_outside(event),
                Some(action) = self.actions.recv() => self.reject_outside(&action),
            },
            Phase::Closed => {}
        }
    }

    fn begin_turn(&mut self, opened: anyhow::Result<(Session, Turn)>) {
        let (session, turn) = match opened {
            Ok(opened) => opened,
            Err(error) => {
                self.ready.push_back(Step::Failed(error));
                self.close();
                return;
            }
        };
        let session = session.id().to_string();
        self.ready.push_back(Step::Sent {
            session: session.clone(),
            cwd: self.options.directory().into(),
        });
        // Nothing has been read since the turn opened, so these all came before it.
        self.take_arrived_outside();
        self.phase = Phase::Running(Box::new(Running { session, turn, after_turn: None }));
    }

    #[inline]
    fn step_of(&mut self, event: TurnEvent) -> Step<Request> {
        match event {
            TurnEvent::Update(update) => {
                self.judge.observe(&update);
                Step::Update(update)
            }
            TurnEvent::Permission(request) => {
                let permission = Permission {
                    session: request.session_id().to_string(),
                    call: request.tool_call_json().clone(),
                    options: request.options().to_vec(),
                };
                self.ask(permission, Asker::Agent(request))
            }
            TurnEvent::End { count } => self.end_turn(count),
        }
    }

    fn ask(&mut self, permission: Permission, asker: Asker) -> Step<Request> {
        let Permission { session, call, options } = &permission;
        let by_policy = self.judge.choose(session, call, options).cloned();
        Step::Request(Box::new((permission, Request { asker, by_policy })))
    }

    fn end_turn(&mut self, count: u64) -> Step<Request> {
        let Phase::Running(running) = self.close() else { unreachable!("only a turn has events") };
        let Running { session, turn, after_turn } = *running;
        let number = turn.token().get();
        let outcome = turn.outcome().now_or_never().expect("the turn's last event was read");
        let outcome = outcome.map(|outcome| outcome.stop_reason);
        if let Some(event) = after_turn {
            self.handle_outside(event);
        }
        Step::Ended(Box::new(Ending { session, turn: Some(number), count, outcome }))
    }

    /// Gives the phase that this ends.
    fn close(&mut self) -> Phase<'a> {
        let client = self.client.clone();
        let closing = Box::pin(async move { _ = client.close().await });
        std::mem::replace(&mut self.phase, Phase::Closing(closing))
    }

    fn finish(&mut self) {
        self.phase = Phase::Closed;
        self.take_arrived_outside();
        if self.missed > 0 {
            let gap = anyhow!("delivery_gap: {} updates outside the turn were lost", self.missed);
            self.ready.push_back(Step::Failed(gap));
        }
    }

    fn take_arrived_outside(&mut self) {
        while let Some(event) = self.outside_turns.try_next() {
            self.handle_outside(event);
        }
    }

    fn handle_outside(&mut self, event: SessionEvent) {
        match event {
            SessionEvent::Update(update) => self.ready.push_back(Step::Update(update)),
            SessionEvent::Gap { missed } => self.missed += missed,
        }
    }

    fn reject_outside(&mut self, action: &Action) {
        let title = action.permission.call.get_text("title").unwrap_or_default();
        self.ready.push_back(Step::warning(format!("rejected outside the turn: {title:.200}")));
    }
}

impl Backend for OneShot<'_> {
    type Request = Request;

    #[inline]
    fn try_next(&mut self) -> Option<Step<Request>> {
        if let Some(step) = self.ready.pop_front() {
            return Some(step);
        }
        if let Phase::Running(running) = &mut self.phase {
            let event = running.turn.try_next()?;
            return Some(self.step_of(event));
        }
        self.take_arrived_outside();
        self.ready.pop_front()
    }

    async fn next(&mut self) -> Option<Step<Request>> {
        while self.ready.is_empty() && !matches!(self.phase, Phase::Closed) {
            self.advance().await;
        }
        self.ready.pop_front()
    }

    fn is_open(&self, _: &Request) -> bool {
        matches!(self.phase, Phase::Running(_))
    }

    async fn withdrawn(request: &Request) {
        match &request.asker {
            Asker::Agent(request) => request.withdrawn().await,
            Asker::ClientTool(action) => action.withdrawn.cancelled().await,
        }
    }

    fn answer(&mut self, request: Request, answer: Answer) -> Option<Decision> {
        let mut decision = match answer {
            Answer::ByPolicy => Decision { chosen: request.by_policy, reason: Reason::Policy },
            Answer::ByPerson(decision) => decision,
            Answer::TooLate | Answer::LeftToOthers => {
                Decision { chosen: None, reason: Reason::Withdrawn }
            }
        };
        match request.asker {
            Asker::Agent(request) => {
                decision.chosen =
                    decision.chosen.filter(|option| request.select(&option.option_id));
            }
            Asker::ClientTool(action) => {
                action.decide(decision.chosen.as_ref().is_some_and(PermissionChoice::allows));
            }
        }
        Some(decision)
    }
}

/// Goes from a new connection to a turn that has started.
async fn open(client: Client, job: Job<'_>) -> anyhow::Result<(Session, Turn)> {
    let interrupts = job.interrupts;
    let opened = open_session_and_prompt(&client, job).await;
    let (session, turn) = match opened {
        Err(_) if interrupts.cause().is_some() => return Err(stopped_before_ready()),
        opened => opened?,
    };
    let to_cancel = session.clone();
    interrupts.turn_started(move || to_cancel.cancel());
    Ok((session, turn))
}

async fn open_session_and_prompt(client: &Client, job: Job<'_>) -> anyhow::Result<(Session, Turn)> {
    let Job { options, prompt, mut mcp_servers, remarks, .. } = job;
    let agent = client.initialize().await.and_then(|()| client.agent());
    let agent = agent.context("the ACP handshake failed")?;
    remarks.send(Remark::Logins(agent.auth_methods)).await;
    let abilities = agent.agent_capabilities;
    for warning in mcp::fit(&mut mcp_servers, &abilities.mcp_capabilities) {
        remarks.warn(warning).await;
    }
    let prompt = prompt.into_blocks(&abilities.prompt_capabilities)?;
    let request = NewSessionRequest::new(options.directory()).mcp_servers(mcp_servers);
    let session = client.new_session_with(request).await.context("could not open a session")?;
    apply_settings(client, &session, options).await.map_err(settings::explain)?;
    let turn = session.prompt(prompt).await?;
    Ok((session, turn))
}

async fn apply_settings(
    client: &Client,
    session: &Session,
    options: &Options,
) -> Result<(), turnwire::RpcError> {
    let mut adjustment = Adjustment::new(session.settings(), &options.settings());
    while let Some(request) = adjustment.next_request()? {
        let response = client.call_raw(request.0, &request.1.with("sessionId", session.id())).await;
        adjustment.handle_response(&request, response.map_err(Into::into))?;
    }
    Ok(())
}
