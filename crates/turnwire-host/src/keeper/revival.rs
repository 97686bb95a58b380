//! Opening a session in an agent again. A blank session, or a looser mode, is never swapped in
//! silently.

use std::{collections::VecDeque, sync::Arc};

use turnwire::{
    Json, RpcError,
    durable::{Entry, wire},
    proto::{Gate, Settings, object},
};

use super::{
    Call, Effect, Introduction, Keeper, Timer,
    agent::Awaiting,
    session::{Session, Standing},
};

/// An agent that never falls silent is not replaying.
const MAX_PAUSES: u32 = 50;

/// Some agents answer `session/load` and then go on replaying, so a load ends only once its session
/// has been silent for a moment.
pub(super) struct LateReplay {
    result: Json,
    pub was_heard: bool,
    pauses: u32,
}

impl Keeper {
    pub(super) fn advance_opening(&mut self, name: &Arc<str>) {
        let Some(session) = self.sessions.get(name) else { return };
        let calls = session.blocked.iter().map(|call| (call.client, &call.sender));
        let first =
            calls.chain(session.queue.iter().map(|prompt| (prompt.client, &prompt.sender))).next();
        let (Standing::Closed | Standing::ToImport, Some((client, sender))) =
            (&session.standing, first)
        else {
            return;
        };
        let initialize =
            sender.initialize.as_ref().map(|it| session.history.settings.fit_greeting(it));
        let sender = Arc::new(Introduction { initialize, ..(**sender).clone() });
        self.need_agent(&session.history.created.agent.clone(), client, &sender);
        if !self.agent.is_ready() {
            return;
        }
        let session = self.sessions.get_mut(name).expect("it was just found");
        let (methods, standing) = match session.standing {
            Standing::ToImport => (&["session/load", "session/resume"][..], Standing::Importing),
            // Some agents do not keep a session that has had no turn, and it has nothing to lose.
            _ if session.history.is_new_to_agent() => (&["session/new"][..], Standing::Reviving),
            _ => (&["session/resume", "session/load"][..], Standing::Reviving),
        };
        session.standing = standing;
        let Some(method) = methods.iter().find(|method| self.agent.supports(method)) else {
            let error = match session.standing {
                Standing::Importing => RpcError::unknown_session(name),
                _ => RpcError::internal("the agent can neither resume nor load a session"),
            };
            return self.handle_opening(name, Err(error));
        };
        let created = &session.history.created;
        let directories = Some(&created.additional_directories).filter(|it| !it.is_empty());
        // Whoever attached did so without the agent, and could not know what it takes.
        let mut servers =
            session.opening.get("mcpServers").map(|it| it.elements()).unwrap_or_default();
        servers.retain(|server| {
            let gates = Gate::of_fields(method, &object! { "mcpServers": [server] });
            gates.into_iter().all(|(_, gate)| self.agent.handshake.allows(gate, None))
        });
        let params = object! {
            "sessionId": (*method != "session/new").then_some(&created.agent_session_id),
            "cwd": created.cwd,
            "additionalDirectories": directories,
            "systemPrompt": created.system_prompt,
            "mcpServers": servers,
            "_meta": session.opening.get("_meta"),
        };
        for id in session.history.children.iter().chain([&created.agent_session_id]) {
            self.agent_ids.insert(id.clone(), Some(name.clone()));
        }
        let purpose = if *method == "session/load" { Awaiting::Load } else { Awaiting::Opening };
        self.agent.request(purpose(name.clone()), method, &params);
    }

    pub(super) fn handle_loaded(&mut self, name: Arc<str>, result: Json) {
        let Some(session) = self.sessions.get_mut(&name) else { return };
        session.late_replay =
            Some(LateReplay { result: result.compact(), was_heard: false, pauses: 0 });
        self.effects.push_back(Effect::Wait(name, Timer::ReplayPause));
    }

    pub(super) fn handle_paused(&mut self, name: &Arc<str>) {
        let replay = self.sessions.get_mut(name).and_then(|it| it.late_replay.as_mut());
        let Some(replay) = replay else { return };
        replay.pauses += 1;
        if std::mem::take(&mut replay.was_heard) && replay.pauses < MAX_PAUSES {
            return self.effects.push_back(Effect::Wait(name.clone(), Timer::ReplayPause));
        }
        let result = replay.result.clone();
        self.handle_opening(name, Ok(result));
    }

    pub(super) fn handle_opening(&mut self, name: &Arc<str>, mut result: Result<Json, RpcError>) {
        let Some(session) = self.sessions.get_mut(name) else { return };
        session.late_replay = None;
        if let Standing::Restoring(requests) = &mut session.standing
            && let Some((_, params)) = requests.pop_front()
            && result.as_ref().is_ok_and(|result| Settings::contradicts(result, &params))
        {
            let option = params.get_text("configId").unwrap_or_default();
            result = Err(RpcError::internal(format!("the agent did not change `{option}`")));
        }
        match (std::mem::replace(&mut session.standing, Standing::Closed), result) {
            (Standing::Importing, Err(error)) => self.drop_session(name, &error, true),
            (Standing::Importing, Ok(result)) => {
                session.record(self.now, &Entry::HistoryLoaded(Settings::read(&result).to_json()));
                self.restore(name, VecDeque::new());
            }
            (Standing::Restoring(requests), Ok(_)) => self.restore(name, requests),
            (_, Ok(result)) => {
                let new_id = result.get_text("sessionId").filter(|id| id != session.agent_id());
                if let Some(id) = &new_id {
                    session.record(
                        self.now,
                        &Entry::SessionReopened(object! { "agentSessionId": id }),
                    );
                    self.agent_ids.insert(id.clone(), Some(name.clone()));
                }
                // A change that waits comes in place of its old value, which may be why this failed before.
                let mut wanted = session.history.settings.clone();
                session.blocked.iter().for_each(|call| wanted.choose(&call.method, &call.params));
                for setting in session.queue.iter().take(1).flat_map(|it| &it.params.settings) {
                    setting.assume(&mut wanted);
                }
                session.standing = Standing::Reviving;
                if let Some(id) = &new_id {
                    self.adopt_strays(id);
                }
                self.restore(name, wanted.requests_from(&Settings::read(&result)).into());
            }
            (standing, Err(mut error)) => {
                let what = match standing {
                    Standing::Restoring(_) => {
                        "The session's mode and options could not be restored"
                    }
                    _ => "The agent could not reopen this session, whose history can still be read",
                };
                error.message = format!("{what}: {}", error.message);
                self.fail_waiting_in(name, &error);
            }
        }
    }

    pub(super) fn restore(&mut self, name: &Arc<str>, requests: VecDeque<(&'static str, Json)>) {
        let session = self.sessions.get_mut(name).expect("the caller found it");
        if let Some((method, params)) = requests.front().cloned() {
            session.standing = Standing::Restoring(requests);
            let params = params.with("sessionId", session.agent_id());
            return self.agent.request(Awaiting::Opening(name.clone()), method, &params);
        }
        session.standing = Standing::Open;
        std::mem::take(&mut session.blocked).into_iter().for_each(|call| self.dispatch(call));
    }
}

/// An agent that hangs.
impl Keeper {
    pub(super) fn advance_deadline(&mut self, name: &Arc<str>) {
        let Some(session) = self.sessions.get_mut(name) else { return };
        if !session.awaits_agent() {
            session.deadline = None;
        } else if session.deadline.is_none() {
            self.timers_started += 1;
            let timer = *session.deadline.insert(Timer::Preparation(self.timers_started));
            self.effects.push_back(Effect::Wait(name.clone(), timer));
        }
    }

    pub(super) fn give_up_preparing(&mut self, name: &Arc<str>) {
        let error = RpcError::internal("The agent did not get the session ready in five minutes");
        self.fail_waiting_in(name, &error.with_data(object! { "cause": "agent_hung" }));
        self.abandon_preparing(name);
    }

    /// The next prompt opens the session afresh, in a new agent unless another session needs this one.
    pub(super) fn abandon_preparing(&mut self, name: &Arc<str>) {
        self.agent.forget_calls(name);
        if let Some(session) = self.sessions.get_mut(name) {
            (session.standing, session.open_changes) = (Standing::Closed, 0);
            (session.late_replay, session.deadline) = (None, None);
        }
        let is_in_use = |other: &Session| {
            other.id != *name
                && (other.is_busy() || other.awaits_agent() || !other.question_ids.is_empty())
        };
        let is_needed = self.sessions.values().any(is_in_use)
            || self.agent.has_waiting_calls()
            || self.births.len() > 0;
        if !is_needed {
            self.end_agent(super::stopping::stopped());
        }
    }
}

impl Session {
    /// Whether a prompt or a call waits for the agent to open it, or to change its settings.
    pub fn awaits_agent(&self) -> bool {
        let is_ready = matches!(self.standing, Standing::Open) && self.open_changes == 0;
        let has_next_prompt = self.turn.is_none() && !self.queue.is_empty();
        !self.blocked.is_empty() || (has_next_prompt && !is_ready)
    }
    /// A reader names no servers, and must not take the editor's away.
    pub fn note_opening(&mut self, call: &Call) {
        let params = wire::without_own(&call.params);
        let servers = params.given("mcpServers").filter(|servers| !servers.elements().is_empty());
        for (key, value) in [("mcpServers", servers), ("_meta", params.given("_meta"))] {
            if value.is_some() && !call.sender.is_restricted {
                self.opening = self.opening.with(key, &value);
            }
        }
    }
}
