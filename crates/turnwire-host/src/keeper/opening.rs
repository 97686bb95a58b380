//! How a session comes to be open: new, taken over from disk, or imported from the agent.

use std::{collections::VecDeque, sync::Arc};

use turnwire::{
    Json, RpcError,
    durable::{
        Entry, SettingsChange,
        wire::{self, NewSession, Position},
    },
    proto::{Message, Settings},
};

use super::{
    Call, Effect, Keeper,
    agent::Awaiting,
    session::{Session, Standing},
};
use crate::journal::{Created, History, JournalError, Summary};

const MAX_HELD_BYTES: usize = 128 << 20;
const MAX_NAME_BYTES: usize = 256;
/// An agent's id of this length is taken to be random, and a shorter one to be counted.
const UNIQUE_ID_BYTES: usize = 30;

/// Sessions that have no journal yet.
#[derive(Default)]
pub(super) struct Births {
    /// How many requests for one the agent has not answered.
    requested: usize,
    /// Those whose journals are made next, one at a time.
    creating: VecDeque<Birth>,
    /// What the agent sent for them meanwhile.
    held: Vec<Message>,
    held_bytes: usize,
}

struct Birth {
    call: Call,
    created: Created,
    /// The agent's result; none for an import.
    result: Option<Json>,
    may_rename: bool,
}

impl Births {
    pub fn len(&self) -> usize {
        self.requested + self.creating.len()
    }

    pub fn is_creating(&self) -> bool {
        !self.creating.is_empty()
    }

    #[inline]
    pub fn is_born(&self, agent_id: &str) -> bool {
        self.creating.iter().any(|birth| birth.created.agent_session_id == agent_id)
    }

    /// Whether the message is for a session whose journal is being made.
    pub fn awaits(&self, message: &Message) -> bool {
        let (Message::Request { params, .. } | Message::Notification { params, .. }) = message
        else {
            return false;
        };
        self.is_creating() && params.get_text("sessionId").is_some_and(|id| self.is_born(&id))
    }
}

/// New sessions.
impl Keeper {
    pub(super) fn start_birth(&mut self, call: &Call, params: &Json) -> Result<(), RpcError> {
        self.check_room()?;
        if wire::decode_own::<NewSession>(params)?
            .name
            .is_some_and(|name| name.is_empty() || name.len() > MAX_NAME_BYTES)
        {
            return Err(RpcError::invalid_params("A session's name has 1 to 256 bytes"));
        }
        self.births.requested += 1;
        self.agent.request(Awaiting::Birth(call.clone()), &call.method, &wire::without_own(params));
        Ok(())
    }

    pub(super) fn handle_birth(&mut self, call: Call, result: Result<Json, RpcError>) {
        self.births.requested -= 1;
        let own: NewSession = wire::decode_own(&call.params).unwrap_or_default();
        match result.and_then(|result| {
            Ok((result.field::<String>("sessionId").map_err(RpcError::internal)?, result))
        }) {
            Ok((agent_id, result)) => {
                let id = match own.session_id.clone() {
                    Some(earlier) => earlier,
                    None if call.sender.wants_unique_ids && agent_id.len() < UNIQUE_ID_BYTES => {
                        with_suffix(&agent_id)
                    }
                    None => agent_id.clone(),
                };
                let created = Created { name: own.name, ..self.describe(&call, &id, &agent_id) };
                self.create(Birth {
                    call,
                    created,
                    result: Some(result.compact()),
                    may_rename: own.session_id.is_none(),
                });
            }
            Err(error) => {
                self.fail(&call, error);
                self.release_held();
            }
        }
    }

    /// A load of a session that no journal has.
    pub(super) fn import(&mut self, name: Arc<str>, call: &Call) -> Result<(), RpcError> {
        let position: Position = wire::decode_own(&call.params)?;
        if position.journal.is_some()
            || position.from > Some(1)
            || self.agent_ids.get(&*name).is_some_and(Option::is_some)
        {
            return Err(RpcError::unknown_session(&name));
        }
        self.check_room()?;
        let created = self.describe(call, &name, &name);
        self.in_transit.insert(name, Vec::new());
        self.create(Birth { call: call.clone(), created, result: None, may_rename: false });
        Ok(())
    }

    fn describe(&self, call: &Call, id: &str, agent_id: &str) -> Created {
        let parent = call.params.get_text("sessionId").and_then(|id| self.sessions.get(&*id));
        let inherited = parent.map(|parent| parent.history.created.agent.clone());
        Created {
            session_id: id.into(),
            agent_session_id: agent_id.into(),
            journal: uuid::Uuid::new_v4().simple().to_string(),
            name: None,
            agent: call.sender.launch.clone().or(inherited).unwrap_or_default(),
            cwd: call.params.get_text("cwd").unwrap_or_default(),
            additional_directories: call.params.field("additionalDirectories").unwrap_or_default(),
            prompt_capabilities: self
                .agent
                .handshake
                .agent
                .pointer("/agentCapabilities/promptCapabilities")
                .map(Json::of),
            system_prompt: call.params.given("systemPrompt"),
            forked_from: call
                .params
                .get_text("sessionId")
                .filter(|_| call.method == "session/fork"),
        }
    }

    fn create(&mut self, birth: Birth) {
        self.births.creating.push_back(birth);
        if self.births.creating.len() == 1 {
            self.create_next();
        }
    }

    fn create_next(&mut self) {
        if let Some(birth) = self.births.creating.front() {
            let (keeper, agent_process) = (Some(self.address.clone()), self.agent.process.clone());
            self.effects.push_back(Effect::Create(Box::new(Summary {
                keeper,
                agent_process,
                ..birth.created.summary()
            })));
        }
    }

    /// The journal that was asked for last has been made, or not.
    pub fn handle_created(&mut self, result: Result<(), JournalError>) {
        let Some(mut birth) = self.births.creating.pop_front() else { return };
        let name: Arc<str> = birth.created.session_id.as_str().into();
        match result {
            Ok(()) => self.deliver(birth),
            Err(JournalError::IdTaken) if birth.may_rename => {
                birth.created.session_id = with_suffix(&birth.created.agent_session_id);
                self.births.creating.push_front(birth);
                return self.create_next();
            }
            Err(JournalError::IdTaken) if birth.result.is_none() => {
                self.fail(&birth.call, JournalError::Held.to_rpc(&name))
            }
            Err(error) => {
                // What the agent says in that session belongs to no other.
                self.agent_ids.entry(birth.created.agent_session_id).or_default();
                self.fail(&birth.call, error.to_rpc(&name));
            }
        }
        self.create_next();
        self.release_held();
        self.arrive(&name, None);
    }

    fn deliver(&mut self, Birth { call, created, result, .. }: Birth) {
        let name: Arc<str> = created.session_id.as_str().into();
        let settings = result.as_ref().map(Settings::read).unwrap_or_default();
        let members = [Json::of(&created).members(), settings.to_json().members()].concat();
        let mut session = Session::new(name.clone(), History::default(), Summary::default());
        session.record(
            self.now,
            &Entry::SessionCreated(Json::object(
                members.iter().map(|(key, it)| (key.as_str(), it)),
            )),
        );
        session.note_opening(&call);
        let (Some(result), Some(id)) = (result, &call.id) else {
            (session.standing, session.blocked) = (Standing::ToImport, vec![call]);
            self.sessions.insert(session);
            return;
        };
        let mut wanted = settings.clone();
        let restore = wire::decode_own::<NewSession>(&call.params).unwrap_or_default().restore;
        restore.iter().for_each(|(method, params)| wanted.choose(method, params));
        if !restore.is_empty() {
            let change = SettingsChange {
                mode_id: wanted.mode(),
                config_options: wanted.options().cloned(),
            };
            session.record(self.now, &Entry::SettingsChanged(change));
        }
        self.sessions.insert(session);
        if self.agent.is_ready() {
            self.agent_ids.insert(created.agent_session_id, Some(name.clone()));
            self.restore(&name, wanted.requests_from(&settings).into());
        }
        self.attach(&name, &call, id, 1, result.with("sessionId", &*name));
    }

    pub(super) fn hold_for_birth(&mut self, mut message: Message) {
        if let Message::Update(update) = &mut message {
            update.compact();
            self.births.held_bytes += update.frame().len() + size_of::<Message>();
        }
        self.births.held.push(message);
        if self.births.held_bytes > MAX_HELD_BYTES {
            (self.births.held, self.births.held_bytes) = Default::default();
            self.stop_agent(RpcError::internal(
                "delivery_gap: the agent wrote 128 MiB before it named its session",
            ));
        }
    }

    fn release_held(&mut self) {
        self.births.held_bytes = 0;
        std::mem::take(&mut self.births.held)
            .into_iter()
            .for_each(|message| self.handle_agent(message));
    }
}

/// Sessions from disk.
impl Keeper {
    /// A journal has been taken over, or not.
    pub fn handle_claimed(
        &mut self,
        name: &Arc<str>,
        result: Result<(History, Summary), JournalError>,
    ) {
        let result = result.map(|(history, summary)| {
            self.sessions.insert(Session::new(name.clone(), history, summary));
        });
        self.arrive(name, result.err().map(|error| error.to_rpc(name)));
    }

    /// Serves the calls that waited for a journal, or fails them.
    pub(super) fn arrive(&mut self, name: &str, error: Option<RpcError>) {
        for call in self.in_transit.remove(name).unwrap_or_default() {
            match &error {
                Some(error) => self.fail(&call, error.clone()),
                None => self.dispatch(call),
            }
        }
    }
}

fn with_suffix(id: &str) -> String {
    format!("{id}-{:.8}", uuid::Uuid::new_v4().simple().to_string())
}
