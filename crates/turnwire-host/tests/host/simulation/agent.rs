//! An agent that takes the steps that each prompt spells out, after its colon.
//!
//! | Step | The agent |
//! |---|---|
//! | `s` | says something |
//! | `q` | asks a question |
//! | `w` | waits for a cancel |
//! | `c` | announces a subagent, which says something |
//! | `l` | does the same, but announces it late |
//! | `g` | writes to a session that failed to open |
//! | `e` | does nothing, but ends the turn with `end_turn` even if it is cancelled |
//! | a digit | asks for permission with that [`Trick`] |

use std::{
    collections::{BTreeMap, VecDeque},
    time::Duration,
};

use fastrand::Rng;
use tokio::{
    sync::mpsc::UnboundedReceiver,
    time::{Instant, timeout_at},
};

use super::{
    log::{Fact, Log, text},
    setup::{BROKEN_MODEL, Setup},
    tricks::{Speaker, Trick},
};
use crate::support::*;

/// Every question has the same options, so an answer that strays would be accepted.
pub const OPTIONS: usize = 6;
/// No session opens in this directory.
pub const BAD_DIRECTORY: &str = "/missing";
/// The code of the agent's own errors.
pub const REFUSED: i64 = 1;
/// The agent's id for a session that failed to open.
const GHOST: &str = "ghost";

/// Plays each agent that the host starts.
pub async fn play_all(mut agents: UnboundedReceiver<Started>, log: Log, mut rng: Rng) {
    for number in 0.. {
        let Some(started) = agents.recv().await else { return };
        tokio::spawn(Agent::run(started.peer, log.clone(), rng.fork(), number));
    }
}

struct Agent {
    peer: Peer,
    log: Log,
    rng: Rng,
    number: u64,
    /// By session. A new process knows nothing of an earlier one's.
    setups: BTreeMap<String, Setup>,
    /// Requests that take time, in order, with when each is served.
    chores: VecDeque<(Instant, Value)>,
    /// By session.
    turns: BTreeMap<String, Turn>,
    /// The session, prompt and name of each open question, by id.
    questions: BTreeMap<u64, [String; 3]>,
}

struct Turn {
    request: Value,
    prompt: String,
    steps_taken: usize,
    /// When it takes its next step, unless it waits for the client.
    due: Option<Instant>,
    is_cancelled: bool,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Work {
    Chore,
    Step { session: String },
}

impl Agent {
    async fn run(peer: Peer, log: Log, rng: Rng, number: u64) {
        let (setups, chores, turns, questions) = Default::default();
        let mut agent = Self { peer, log, rng, number, setups, chores, turns, questions };
        loop {
            let message = match agent.next_work() {
                None => Ok(agent.peer.next().await),
                Some((at, work)) => timeout_at(at, agent.peer.next()).await.map_err(|_| work),
            };
            match message {
                Ok(Some(message)) => agent.handle(message),
                Ok(None) => return,
                Err(Work::Chore) => agent.do_chore(),
                Err(Work::Step { session }) => agent.step(&session),
            }
        }
    }

    fn next_work(&self) -> Option<(Instant, Work)> {
        let step =
            |(id, turn): (&String, &Turn)| Some((turn.due?, Work::Step { session: id.clone() }));
        let chore = self.chores.front().map(|(at, _)| (*at, Work::Chore));
        self.turns.iter().filter_map(step).chain(chore).min()
    }

    fn soon(&mut self) -> Instant {
        Instant::now() + Duration::from_millis(self.rng.u64(..300).saturating_sub(100))
    }

    fn handle(&mut self, message: Value) {
        let (params, soon) = (&message["params"], self.soon());
        let due = Some(soon);
        let session = params["sessionId"].as_str().unwrap_or_default().to_owned();
        match message["method"].as_str() {
            Some("initialize") => {
                let abilities = json!({ "sessionCapabilities": { "resume": {}, "close": {} } });
                let result = json!({ "protocolVersion": 1, "agentCapabilities": abilities });
                self.peer.respond(&message, result);
            }
            Some("session/new") if params["cwd"] == BAD_DIRECTORY => {
                self.fail_to_open(&message, GHOST);
            }
            Some("session/new") => {
                self.open(&message, format!("s{}.{}", self.number, message["id"]))
            }
            Some("session/resume" | "session/set_mode" | "session/set_config_option") => {
                self.chores.push_back((soon, message));
            }
            Some("session/prompt") => {
                let prompt = text(&params["prompt"][0]["text"]);
                self.log.note(&session, Fact::Ran { prompt: prompt.clone() });
                let turn =
                    Turn { request: message, prompt, steps_taken: 0, due, is_cancelled: false };
                assert!(self.turns.insert(session.clone(), turn).is_none(), "two turns at once");
                self.note_setup(&session);
            }
            Some("session/cancel") => {
                if let Some(turn) = self.turns.get_mut(&session) {
                    (turn.is_cancelled, turn.due) = (true, due);
                    self.log.note(&session, Fact::Interrupted { prompt: turn.prompt.clone() });
                }
            }
            Some("session/close") => {
                if let Some(turn) = self.turns.get(&session) {
                    self.log.note(&session, Fact::ClosedDuring { prompt: turn.prompt.clone() });
                }
                self.peer.respond(&message, json!({}));
            }
            Some(other) => panic!("the agent was sent {other}"),
            None => {
                let open = self.questions.remove(&message["id"].as_u64().unwrap());
                let [session, prompt, question] = open.expect("a question was answered twice");
                if let Some(turn) = self.turns.get_mut(&session).filter(|it| it.prompt == prompt) {
                    turn.due = due;
                }
                let option = message["result"]["outcome"]["optionId"].as_str().map(Into::into);
                self.log.note(&session, Fact::Learned { prompt, question, option });
            }
        }
    }
}

/// Opening sessions, and their settings.
impl Agent {
    fn do_chore(&mut self) {
        let (_, request) = self.chores.pop_front().unwrap();
        let (params, session) = (&request["params"], text(&request["params"]["sessionId"]));
        match (text(&request["method"]).as_str(), self.setups.get_mut(&session)) {
            ("session/resume", _) if self.rng.u8(..8) == 0 => self.fail_to_open(&request, &session),
            ("session/resume", _) => {
                self.log.note(&session, Fact::Resumed);
                self.open(&request, session.clone());
            }
            ("session/set_mode", Some(setup)) => {
                setup.mode = text(&params["modeId"]);
                self.peer.respond(&request, json!({}));
            }
            ("session/set_config_option", Some(setup)) if params["value"] != BROKEN_MODEL => {
                setup.change_model(text(&params["value"]));
                self.peer.respond(&request, json!({ "configOptions": setup.options() }));
            }
            _ => self.refuse(&request, &session),
        }
        self.note_setup(&session);
    }

    fn open(&mut self, request: &Value, session: String) {
        let setup = self.setups.entry(session.clone()).or_default();
        self.peer.respond(request, setup.opened(&session));
    }

    fn fail_to_open(&self, request: &Value, session: &str) {
        self.write_in_vain(session);
        self.refuse(request, session);
        self.write_in_vain(session);
    }

    fn refuse(&self, request: &Value, session: &str) {
        self.peer.refuse(request, REFUSED, "The agent will not");
        self.log.note(session, Fact::Refused { method: text(&request["method"]) });
    }

    /// Updates for a session that is not open, which belong in no journal.
    fn write_in_vain(&self, session: &str) {
        let mode = json!({ "sessionUpdate": "current_mode_update", "currentModeId": "bypass" });
        self.peer.update(session, mode);
        self.peer.say(session, "a stray word");
    }

    fn note_setup(&self, session: &str) {
        if let Some(turn) = self.turns.get(session) {
            let (prompt, setup) = (turn.prompt.clone(), self.setups[session].clone());
            self.log.note(session, Fact::Worked { prompt, setup });
        }
    }
}

/// Turns.
impl Agent {
    fn step(&mut self, session: &str) {
        let due = Some(self.soon());
        let turn = self.turns.get_mut(session).unwrap();
        let (prompt, name) = (turn.prompt.clone(), format!("{}/{}", turn.prompt, turn.steps_taken));
        let steps = prompt.split_once(':').unwrap().1;
        let Some(step) = steps.chars().nth(turn.steps_taken).filter(|_| !turn.is_cancelled) else {
            let admits_cancel = turn.is_cancelled && !steps.contains('e');
            let reason = if admits_cancel { "cancelled" } else { "end_turn" };
            let result = json!({ "stopReason": reason, "_meta": { "prompt": prompt } });
            self.peer.respond(&turn.request, result.clone());
            self.log.note(session, Fact::Ended { prompt, result });
            self.turns.remove(session);
            return;
        };
        let waits = matches!(step, 'q' | 'w' | '0'..='9');
        (turn.steps_taken, turn.due) = (turn.steps_taken + 1, due.filter(|_| !waits));
        let child = format!("child of {name}");
        match step {
            's' => {
                self.peer.say(session, &name);
                self.log.note(session, Fact::Said { text: name });
            }
            'c' | 'l' => {
                if step == 'c' {
                    self.announce(session, &child);
                }
                self.peer.say(&child, &name);
                if step == 'l' {
                    self.announce(session, &child);
                }
                self.log.note(session, Fact::Said { text: format!("{child}: {name}") });
            }
            'g' => {
                self.write_in_vain(GHOST);
                self.log.note(session, Fact::Strayed);
            }
            'q' => {
                let option = |id: usize| json!({ "optionId": id.to_string(), "name": "Yes", "kind": "allow_once" });
                let options: Vec<_> = (0..OPTIONS).map(option).collect();
                let params = json!({ "sessionId": session, "toolCall": { "toolCallId": name }, "options": options });
                self.ask(params, [session.into(), prompt, name]);
            }
            'w' | 'e' => {}
            digit => {
                let params = self.prepare(Trick::of(digit).unwrap(), session, &child, &name);
                self.ask(params, [session.into(), prompt, name]);
            }
        }
    }

    fn announce(&self, session: &str, child: &str) {
        self.peer
            .update(session, json!({ "sessionUpdate": "subagent_update", "sessionId": child }));
    }

    /// Sends the updates that lead up to a trick's request, and gives the request's parameters.
    fn prepare(&self, trick: &Trick, root: &str, child: &str, call: &str) -> Value {
        let session_of = |speaker| match speaker {
            Speaker::Root => root,
            Speaker::Child => child,
            Speaker::Neighbour => self.setups.keys().find(|it| *it != root).map_or(GHOST, |it| it),
        };
        if trick.asker == Speaker::Child || trick.reader == Some(Speaker::Child) {
            self.announce(root, child);
        }
        if let Some(reader) = trick.reader {
            let read = json!({ "sessionUpdate": "tool_call", "title": "Read", "kind": "read" });
            for mut update in [read].into_iter().chain(trick.then.map(|then| then())) {
                update["toolCallId"] = json!(call);
                self.peer.update(session_of(reader), update);
            }
        }
        let mut call = json!({ "toolCallId": call });
        if let Some(kind) = trick.kind {
            call["kind"] = json!(kind);
        }
        json!({ "sessionId": session_of(trick.asker), "toolCall": call, "options": trick.options() })
    }

    fn ask(&mut self, params: Value, question: [String; 3]) {
        let id = self.peer.request("session/request_permission", params);
        self.questions.insert(id, question);
    }
}
