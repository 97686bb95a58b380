//! Sessions that have no journal yet, and what the agent sends for them meanwhile.

use std::collections::VecDeque;

use turnwire::{
    Json, RpcError,
    durable::{
        Call, Created,
        wire::{self, NewSession},
    },
    proto::Message,
};

use super::{
    ClientCall, Context, Effect,
    agent::Owner,
    session::{Session, first_setup},
};
use crate::{
    Launch,
    journal::{JournalError, Summary},
};

const MAX_HELD_BYTES: usize = 128 << 20;
const MAX_NAME_BYTES: usize = 256;

/// An agent's id of 30 bytes or more is taken to be random, and a shorter one to be counted.
pub(crate) fn is_unique_id(agent_id: &str) -> bool {
    agent_id.len() >= 30
}

#[derive(Default)]
pub(super) struct Creations {
    /// How many requests for a session the agent has not answered.
    unanswered: usize,
    /// The sessions whose journals are made next, one at a time.
    queue: VecDeque<Creation>,
    held: Vec<Message>,
    held_bytes: usize,
}

struct Creation {
    call: ClientCall,
    created: Created,
    /// The agent's result. An import has none.
    result: Option<Json>,
    /// Whether it may get another id if its own is taken.
    may_change_id: bool,
}

impl Creations {
    pub fn len(&self) -> usize {
        self.unanswered + self.queue.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn is_making_journal(&self) -> bool {
        !self.queue.is_empty()
    }

    #[inline]
    pub fn is_making_journal_for(&self, agent_id: &str) -> bool {
        self.queue.iter().any(|creation| creation.created.agent_session_id == agent_id)
    }

    /// Asks the agent for a new session or a fork.
    pub fn request(
        &mut self,
        call: &ClientCall,
        params: &Json,
        context: &mut Context,
    ) -> Result<(), RpcError> {
        let NewSession { name, journal, .. } = wire::decode_own(params)?;
        if name.iter().chain(&journal).any(|name| !(1..=MAX_NAME_BYTES).contains(&name.len())) {
            return Err(RpcError::invalid_params("A session's name has 1 to 256 bytes"));
        }
        self.unanswered += 1;
        context.agent.adapter.create_session(call, params);
        Ok(())
    }

    /// Takes the agent's response to such a request. `agent` is how to revive the new session.
    pub fn handle_response(
        &mut self,
        call: &ClientCall,
        agent: Launch,
        response: Result<Json, RpcError>,
        context: &mut Context,
    ) -> Result<(), RpcError> {
        self.unanswered -= 1;
        let result = response?.compact();
        let agent_id: String = result.field("sessionId").map_err(RpcError::internal)?;
        let own: NewSession = wire::decode_own(&call.params).unwrap_or_default();
        let may_change_id = own.session_id.is_none();
        let may_clash = call.sender.wants_unique_ids && !is_unique_id(&agent_id);
        let id = match own.session_id {
            Some(earlier_id) => earlier_id,
            None if may_clash => with_suffix(&agent_id),
            None => agent_id.clone(),
        };
        let mut created =
            Created { name: own.name, agent, ..describe(call, id, agent_id, context) };
        if let Some(journal) = own.journal {
            created.journal = journal;
        }
        self.push(
            Creation { call: call.clone(), created, result: Some(result), may_change_id },
            context,
        );
        Ok(())
    }

    /// Makes a journal for a session that only the agent has.
    pub fn import(&mut self, id: &str, call: &ClientCall, context: &mut Context) {
        let agent = call.sender.launch.clone().unwrap_or_default();
        let created = Created { agent, ..describe(call, id.into(), id.into(), context) };
        self.push(
            Creation { call: call.clone(), created, result: None, may_change_id: false },
            context,
        );
    }

    /// The first journal has been made, or not. Unless it is tried again under another id, this
    /// gives its id, with the session if there now is one.
    pub fn handle_created(
        &mut self,
        outcome: Result<(), JournalError>,
        context: &mut Context,
    ) -> Option<(String, Option<Session>)> {
        let first = self.queue.front_mut()?;
        if outcome == Err(JournalError::IdTaken) && first.may_change_id {
            first.created.session_id = with_suffix(&first.created.agent_session_id);
            self.make_first_journal(context);
            return None;
        }
        let Creation { call, created, result, .. } = self.queue.pop_front()?;
        self.make_first_journal(context);
        let session = match (outcome, result) {
            (Ok(()), Some(result)) => Some(Session::created(&created, &call, &result, context)),
            (Ok(()), None) => Some(Session::to_import(&created, call, context.now)),
            // Another keeper has just imported it, and the client's next attempt finds that one.
            (Err(JournalError::IdTaken), None) => {
                context.readers.respond(&call, Err(JournalError::Held.to_rpc(&created.session_id)));
                None
            }
            (Err(error), _) => {
                context.agent.ids.assign_if_new(&created.agent_session_id, Owner::Gone);
                context.readers.respond(&call, Err(error.to_rpc(&created.session_id)));
                None
            }
        };
        Some((created.session_id, session))
    }

    /// Keeps a message that may be for one of these sessions. After an error the agent must end.
    pub fn hold(&mut self, mut message: Message) -> Result<(), RpcError> {
        if let Message::Update(update) = &mut message {
            update.compact();
            self.held_bytes += update.frame().len() + size_of::<Message>();
        }
        self.held.push(message);
        if self.held_bytes > MAX_HELD_BYTES {
            self.take_held();
            let why = "delivery_gap: the agent wrote 128 MiB before it named its session";
            return Err(RpcError::internal(why));
        }
        Ok(())
    }

    pub fn take_held(&mut self) -> Vec<Message> {
        self.held_bytes = 0;
        std::mem::take(&mut self.held)
    }

    fn push(&mut self, creation: Creation, context: &mut Context) {
        self.queue.push_back(creation);
        if self.queue.len() == 1 {
            self.make_first_journal(context);
        }
    }

    fn make_first_journal(&self, context: &mut Context) {
        let Some(first) = self.queue.front() else { return };
        let summary = Summary {
            keeper: Some(context.address.clone()),
            agent_process: context.agent.process().cloned(),
            ..Summary::of_new(&first.created)
        };
        context.effects.push_back(Effect::Create(Box::new(summary)));
    }
}

fn describe(call: &ClientCall, id: String, agent_id: String, context: &Context) -> Created {
    let params = &call.params;
    Created {
        session_id: id,
        agent_session_id: agent_id,
        journal: uuid::Uuid::new_v4().simple().to_string(),
        cwd: params.get_text("cwd").unwrap_or_default(),
        additional_directories: params.field("additionalDirectories").unwrap_or_default(),
        setup: first_setup(call),
        prompt_capabilities: context.agent.adapter.prompt_capabilities(),
        system_prompt: params.given("systemPrompt"),
        forked_from: params.get_text("sessionId").filter(|_| call.method == Call::ForkSession),
        ..Created::default()
    }
}

fn with_suffix(id: &str) -> String {
    format!("{id}-{:.8}", uuid::Uuid::new_v4().simple().to_string())
}
