//! The outcomes of work on the disk, and of the commands that are run for the agent.

use std::sync::Arc;

use turnwire::{
    Json, RpcError,
    durable::{Call, SessionState, TerminalOutput},
    proto::{Id, object},
};

use crate::{
    Process,
    journal::{JournalError, Segment, Summary},
    keeper::{ClientId, Condition, Keeper, Read, session::Session},
};

impl Keeper {
    /// The journal that was asked for last has been made, or not.
    pub fn handle_created(&mut self, outcome: Result<(), JournalError>) {
        let Some((id, session)) = self.creations.handle_created(outcome, &mut self.context) else {
            return;
        };
        if let Some(session) = session {
            self.sessions.insert(session);
        }
        self.release_held();
        self.route_waiting_calls(&id);
    }

    /// A journal has been taken over, or not.
    pub fn handle_claimed(
        &mut self,
        id: &Arc<str>,
        outcome: Result<(SessionState, Summary, Condition), JournalError>,
    ) {
        match outcome {
            Ok((state, summary, condition)) => {
                let mut session = Session::new(id.clone(), state, summary, condition);
                // A mere reader does not bring a closed session back for good.
                session.is_abandoned = self.transit.was_closed(id);
                self.sessions.insert(session);
                self.route_waiting_calls(id);
            }
            Err(error) => {
                for call in self.transit.end(id).calls {
                    self.context.readers.respond(&call, Err(error.to_rpc(id)));
                }
            }
        }
    }

    /// A commit has ended.
    pub fn handle_committed(&mut self, id: &str, outcome: Result<(), JournalError>) {
        let Some(session) = self.sessions.get_mut(id) else { return };
        match outcome {
            Ok(()) => self.context.readers.handle_commit(id, session.recorder.finish_commit()),
            Err(error) => {
                // What the agent does from now on could not be recorded.
                self.stop_agent(RpcError::internal(format!("The agent was ended: {error}")));
                self.drop_session(id, &error.to_rpc(id), false);
            }
        }
    }

    /// A read has ended.
    pub fn handle_read(&mut self, read: Read, segments: Result<Vec<Segment>, JournalError>) {
        let recorder = self.sessions.get(&read.session).map(|session| &session.recorder);
        let segments = segments.map_err(|error| error.to_rpc(&read.session));
        self.context.readers.handle_read(&read, recorder, segments);
    }

    /// A journal has been unlocked or deleted.
    pub fn handle_released(&mut self, id: &str, outcome: Result<(), JournalError>) {
        let waiting = self.transit.end(id);
        let deletion =
            outcome.map(|()| object! { "deleted": true }).map_err(|error| error.to_rpc(id));
        for call in waiting.calls {
            match call.method {
                Call::DeleteSession | Call::Expire if waiting.is_deletion => {
                    self.context.readers.respond(&call, deletion.clone());
                }
                Call::Stop if self.context.agent.is_stopped() => {
                    self.context.readers.respond(&call, Ok(object! {}));
                }
                _ => self.route_or_fail(call),
            }
        }
        self.follow_up();
    }

    /// One of the agent's requests for a file or about a terminal has been served.
    pub fn handle_served(&mut self, request: u64, result: Result<Json, RpcError>) {
        self.agent_requests.answer(request, None, result, &mut self.sessions, &mut self.context);
    }

    /// A command in one of a session's terminals has started, written something or ended.
    pub fn handle_terminal_output(
        &mut self,
        id: &str,
        process: Option<Process>,
        piece: TerminalOutput,
    ) {
        if let Some(session) = self.sessions.get_mut(id) {
            session.handle_terminal_output(process, piece, self.context.now);
        }
    }

    /// The system has said whether the agent still runs a command in the background.
    pub fn handle_commands(&mut self, id: &str, is_any_running: bool) {
        if let Some(session) = self.sessions.get_mut(id) {
            session.handle_commands(is_any_running);
        }
    }

    /// A keeper's log has been read for a client's request.
    pub fn handle_log(&mut self, client: ClientId, request: &Id, text: &str) {
        self.context
            .readers
            .send(client, |out| out.response(request, &Ok(object! { "text": text })));
    }

    fn route_waiting_calls(&mut self, id: &str) {
        for call in self.transit.end(id).calls {
            self.route_or_fail(call);
            self.follow_up();
        }
    }
}
