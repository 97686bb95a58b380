//! A stock editor that follows a script, and answers every question, even a withdrawn one.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use fastrand::Rng;
use parking_lot::Mutex;
use tokio::time::{Instant, timeout_at};

use super::{
    agent::OPTIONS,
    log::{Fact, Log, text},
    plan::{Action, Script},
};
use crate::support::{network::Network, *};

const PATIENCE: Duration = Duration::from_secs(500);
const OFFER_PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(200);
/// Long enough for the latest straggler, and to replace a link that has just frozen.
const AFTERMATH: Duration = Duration::from_secs(32);

/// What the editors tell each other.
#[derive(Default)]
pub struct Team {
    /// Sessions' ids, by their index in the plan.
    pub sessions: BTreeMap<usize, String>,
    /// The sessions that are known to have had a prompt. No other is offered to a second editor.
    pub used: BTreeSet<String>,
    pub working: usize,
}

enum Awaited {
    Greeting,
    Opening(usize),
    Prompt { session: String, prompt: String },
}

pub struct Editor {
    number: usize,
    peer: Peer,
    network: Network,
    log: Log,
    rng: Rng,
    team: Arc<Mutex<Team>>,
    open: BTreeMap<usize, String>,
    /// The sessions that it wanted to load, and was not offered in time.
    unoffered: BTreeSet<usize>,
    awaited: BTreeMap<u64, Awaited>,
    /// Questions, by when they will be answered.
    dialogs: Vec<(Instant, Value)>,
}

impl Editor {
    pub fn new(
        number: usize,
        network: Network,
        log: Log,
        rng: Rng,
        team: Arc<Mutex<Team>>,
    ) -> Self {
        let (peer, (open, unoffered, awaited, dialogs)) = (network.editor(), Default::default());
        Self { number, peer, network, log, rng, team, open, unoffered, awaited, dialogs }
    }

    /// Gives how many frames went each way.
    pub async fn run(mut self, script: Script) -> [usize; 2] {
        let outcome = self.follow(script).await;
        self.team.lock().working -= 1;
        if let Err(by) =
            outcome.and(self.wait("the others", |it| it.team.lock().working == 0).await)
        {
            self.log.note("", Fact::Surprised { editor: self.number, by });
        }
        self.network.state().faults.clear();
        self.network.state().outage = 0;
        self.listen(AFTERMATH).await;
        self.network.state().frames
    }

    async fn follow(&mut self, script: Script) -> Result<(), String> {
        let hello = json!({ "protocolVersion": 1, "clientCapabilities": {} });
        self.awaited.insert(self.peer.request("initialize", hello), Awaited::Greeting);
        self.wait("the greeting", |it| it.awaited.is_empty()).await?;
        // Faults start here, since a host that was never reached is not tried again.
        self.network.state().frames = [0; 2];
        self.network.state().faults = script.faults;
        for (step, (pause, index, action)) in script.actions.into_iter().enumerate() {
            self.listen(Duration::from_millis(pause)).await;
            self.act(step, index, action).await?;
        }
        self.wait("a response", |it| it.awaited.is_empty()).await
    }

    async fn act(&mut self, step: usize, index: usize, action: Action) -> Result<(), String> {
        let editor = self.number;
        match action {
            _ if self.unoffered.contains(&index) => {}
            Action::New => {
                let id = self
                    .peer
                    .request("session/new", json!({ "cwd": "/project", "mcpServers": [] }));
                self.awaited.insert(id, Awaited::Opening(index));
            }
            Action::Load => {
                self.wait("a session", |it| it.team.lock().sessions.contains_key(&index)).await?;
                let session = self.team.lock().sessions[&index].clone();
                let start = Instant::now();
                let is_offered = |it: &Self| {
                    it.open.contains_key(&index) || it.team.lock().used.contains(&session)
                };
                self.wait("an offer", |it| is_offered(it) || start.elapsed() > OFFER_PATIENCE)
                    .await?;
                if !is_offered(self) {
                    self.unoffered.insert(index);
                    return Ok(());
                }
                self.awaited.insert(self.peer.load(&session), Awaited::Opening(index));
                self.log.note(&session, Fact::Opened { editor });
            }
            Action::Prompt(steps) => {
                let (session, prompt) =
                    (self.opened(index).await?, format!("e{editor}p{step}:{steps}"));
                self.log.note(&session, Fact::Prompted { editor, prompt: prompt.clone() });
                let id = self.peer.prompt(&session, &prompt);
                self.awaited.insert(id, Awaited::Prompt { session, prompt });
            }
            Action::Cancel => {
                let session = self.opened(index).await?;
                self.peer.notify("session/cancel", json!({ "sessionId": session }));
                self.log.note(&session, Fact::Cancelled { editor });
            }
        }
        Ok(())
    }

    async fn opened(&mut self, index: usize) -> Result<String, String> {
        self.wait("a session to open", |it| it.open.contains_key(&index)).await?;
        Ok(self.open[&index].clone())
    }

    async fn wait(&mut self, what: &str, is_done: impl Fn(&Self) -> bool) -> Result<(), String> {
        let start = Instant::now();
        while !is_done(self) {
            if start.elapsed() > PATIENCE {
                return Err(format!("an endless wait for {what}"));
            }
            self.listen(POLL).await;
        }
        Ok(())
    }

    async fn listen(&mut self, duration: Duration) {
        let end = Instant::now() + duration;
        while Instant::now() < end {
            let wake = self.dialogs.iter().map(|(at, _)| *at).fold(end, Instant::min);
            if let Ok(message) = timeout_at(wake, self.peer.next()).await {
                self.handle(message.expect("the editor was hung up on"));
            }
            for (_, request) in self.dialogs.extract_if(.., |(at, _)| *at <= Instant::now()) {
                let (params, option) = (&request["params"], self.rng.usize(..OPTIONS).to_string());
                self.peer.respond(&request, selected(&option));
                let question = text(&params["toolCall"]["toolCallId"]);
                self.log.note(&text(&params["sessionId"]), Fact::Chose { question, option });
            }
        }
    }

    fn handle(&mut self, message: Value) {
        let (editor, params) = (self.number, &message["params"]);
        let fact = match (message["method"].as_str(), &params["update"]) {
            (None, _) => return self.handle_response(&message),
            (Some("$/cancel_request"), _) => return,
            (Some("session/request_permission"), _) => {
                let longest = [50, 500, 4000][self.rng.usize(..3)];
                let at = Instant::now() + Duration::from_millis(self.rng.u64(..longest));
                self.dialogs.push((at, message.clone()));
                Fact::Asked { editor, question: text(&params["toolCall"]["toolCallId"]) }
            }
            (_, update) if is_our_word(update) => return,
            (_, update) if update["sessionUpdate"] == "user_message_chunk" => {
                Fact::SawPrompt { editor, prompt: text(&update["content"]["text"]) }
            }
            (_, update) => {
                // A load joins chunks, and each is the name of a step, such as `e0p2:sq/1`.
                let (session, joined) =
                    (text(&params["sessionId"]), text(&update["content"]["text"]));
                self.team.lock().used.insert(session.clone());
                for rest in joined.split('e').skip(1) {
                    self.log.note(&session, Fact::Saw { editor, text: format!("e{rest}") });
                }
                return;
            }
        };
        self.team.lock().used.insert(text(&params["sessionId"]));
        self.log.note(&text(&params["sessionId"]), fact);
    }

    fn handle_response(&mut self, message: &Value) {
        let editor = self.number;
        let awaited = message["id"].as_u64().and_then(|id| self.awaited.remove(&id));
        match awaited.zip(message.get("result")) {
            None => self.log.note("", Fact::Surprised { editor, by: message.to_string() }),
            Some((Awaited::Greeting, _)) => {}
            Some((Awaited::Opening(index), result)) => {
                let mut team = self.team.lock();
                let session = team.sessions.entry(index).or_insert_with(|| {
                    self.log.note(&text(&result["sessionId"]), Fact::Opened { editor });
                    text(&result["sessionId"])
                });
                self.open.insert(index, session.clone());
            }
            Some((Awaited::Prompt { session, prompt }, result)) => {
                self.team.lock().used.insert(session.clone());
                self.log.note(&session, Fact::Answered { editor, prompt, result: result.clone() });
            }
        }
    }
}
