//! An agent that takes the steps that each prompt spells out.

use std::{collections::BTreeMap, time::Duration};

use fastrand::Rng;
use tokio::time::{Instant, timeout_at};

use super::log::{Fact, Log, text};
use crate::support::*;

/// Every question has the same options, so an answer that strays would be accepted.
pub const OPTIONS: usize = 6;

pub struct Agent {
    peer: Peer,
    log: Log,
    rng: Rng,
    number: u64,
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

impl Agent {
    pub async fn run(peer: Peer, log: Log, rng: Rng, number: u64) {
        let (turns, questions) = Default::default();
        let mut agent = Self { peer, log, rng, number, turns, questions };
        loop {
            let due = agent.turns.iter().filter_map(|(id, it)| Some((it.due?, id.clone()))).min();
            let message = match due {
                None => Ok(agent.peer.next().await),
                Some((at, session)) => timeout_at(at, agent.peer.next()).await.map_err(|_| session),
            };
            match message {
                Ok(Some(message)) => agent.handle(message),
                Ok(None) => return,
                Err(session) => agent.step(&session),
            }
        }
    }

    fn soon(&mut self) -> Option<Instant> {
        Some(Instant::now() + Duration::from_millis(self.rng.u64(..300).saturating_sub(100)))
    }

    fn handle(&mut self, message: Value) {
        let (params, due) = (&message["params"], self.soon());
        let session = params["sessionId"].as_str().unwrap_or_default().to_owned();
        match message["method"].as_str() {
            Some("initialize") => self.peer.respond(&message, json!({ "protocolVersion": 1 })),
            Some("session/new") => {
                let id = format!("s{}.{}", self.number, message["id"]);
                self.peer.respond(&message, json!({ "sessionId": id }));
            }
            Some("session/prompt") => {
                let prompt = text(&params["prompt"][0]["text"]);
                self.log.note(&session, Fact::Ran { prompt: prompt.clone() });
                let turn =
                    Turn { request: message, prompt, steps_taken: 0, due, is_cancelled: false };
                assert!(self.turns.insert(session, turn).is_none(), "two turns at once");
            }
            Some("session/cancel") => {
                if let Some(turn) = self.turns.get_mut(&session) {
                    (turn.is_cancelled, turn.due) = (true, due);
                    self.log.note(&session, Fact::Interrupted { prompt: turn.prompt.clone() });
                }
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

    fn step(&mut self, session: &str) {
        let due = self.soon();
        let turn = self.turns.get_mut(session).unwrap();
        let (prompt, name) = (turn.prompt.clone(), format!("{}/{}", turn.prompt, turn.steps_taken));
        let step = prompt.split_once(':').unwrap().1.chars().nth(turn.steps_taken);
        (turn.steps_taken, turn.due) = (turn.steps_taken + 1, None);
        match step.filter(|_| !turn.is_cancelled) {
            Some('s') => {
                turn.due = due;
                self.peer.say(session, &name);
                self.log.note(session, Fact::Said { text: name });
            }
            Some('q') => {
                let option = |id: usize| json!({ "optionId": id.to_string(), "name": "Yes", "kind": "allow_once" });
                let options: Vec<_> = (0..OPTIONS).map(option).collect();
                let params = json!({ "sessionId": session, "toolCall": { "toolCallId": name }, "options": options });
                let id = self.peer.request("session/request_permission", params);
                self.questions.insert(id, [session.into(), prompt, name]);
            }
            Some(_) => {}
            None => {
                let reason = if turn.is_cancelled { "cancelled" } else { "end_turn" };
                let result = json!({ "stopReason": reason, "_meta": { "prompt": prompt } });
                self.peer.respond(&turn.request, result.clone());
                self.log.note(session, Fact::Ended { prompt, result });
                self.turns.remove(session);
            }
        }
    }
}
