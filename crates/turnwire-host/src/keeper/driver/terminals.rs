//! Running an agent's commands, and gathering their output for the journal.

use std::{
    collections::HashMap,
    path::Path,
    sync::{Arc, OnceLock},
};

use futures_util::{FutureExt, future::BoxFuture};
use tokio::sync::Notify;
use turnwire::{
    Json, RpcError,
    client::{TerminalEvent, Terminals},
    durable::TerminalOutput,
    schema::CreateTerminalRequest,
};

use super::tap::Tap;
use crate::{
    Environment, Process,
    keeper::{TerminalOperation, TerminalRequest},
};

/// Once this much of a command's output is recorded, only its end follows, when it has ended.
const MAX_RECORDED_BYTES: usize = 1 << 20;

type Response = BoxFuture<'static, Result<Json, RpcError>>;

#[derive(Default)]
pub(super) struct KeepersTerminals {
    /// It is notified when there may be something to [`take`](Self::take).
    pub news: Arc<Notify>,
    of_sessions: HashMap<Arc<str>, Terminals>,
    running: Vec<Command>,
}

struct Command {
    session: Arc<str>,
    terminal_id: String,
    /// Its command line, until that has been recorded.
    line: Option<String>,
    output: Tap,
    exit_status: Arc<OnceLock<Json>>,
    leader: Arc<OnceLock<Option<Process>>>,
    recorded_bytes: usize,
}

impl KeepersTerminals {
    /// Commands get the environment that the agent was started with.
    pub fn serve(
        &mut self,
        request: &TerminalRequest,
        environment: &Environment,
    ) -> Result<Response, RpcError> {
        let terminals = self.of_sessions.entry(request.session.clone()).or_default().clone();
        let params = &request.params;
        Ok(match request.operation {
            TerminalOperation::Create => {
                respond(std::future::ready(self.create(&terminals, request, environment)))
            }
            TerminalOperation::Output => {
                respond(std::future::ready(terminals.output(&params.decode()?)))
            }
            TerminalOperation::Wait => respond(terminals.wait_for_exit(&params.decode()?)),
            TerminalOperation::Kill => respond(terminals.kill(&params.decode()?)),
            TerminalOperation::Release => respond(terminals.release(&params.decode()?)),
        })
    }

    fn create(
        &mut self,
        terminals: &Terminals,
        request: &TerminalRequest,
        environment: &Environment,
    ) -> Result<Json, RpcError> {
        let wanted: CreateTerminalRequest = request.params.decode()?;
        let line = Some([&[wanted.command.clone()][..], &wanted.args].concat().join(" "));
        let (output, exit_status) =
            (Tap::new(self.news.clone(), MAX_RECORDED_BYTES), Arc::<OnceLock<_>>::default());
        let leader = Arc::<OnceLock<_>>::default();
        let (tap, ended, started) = (output.clone(), exit_status.clone(), leader.clone());
        let watch = move |event: TerminalEvent| match event {
            TerminalEvent::Start(pid) => _ = started.set(Process::find(pid)),
            TerminalEvent::Output(bytes) => tap.write(bytes),
            TerminalEvent::Exit(status) => {
                _ = ended.set(Json::of(status));
                tap.write(&[]);
            }
        };
        let created =
            terminals.create_watched(wanted, Path::new(&request.cwd), environment, watch)?;
        let (session, terminal_id) = (request.session.clone(), created.terminal_id.to_string());
        self.running.push(Command {
            session,
            terminal_id,
            line,
            output,
            exit_status,
            leader,
            recorded_bytes: 0,
        });
        Ok(Json::of(&created))
    }

    /// What the commands have done since the last call, each piece with its session and its process.
    pub fn take(&mut self) -> Vec<(Arc<str>, Option<Process>, TerminalOutput)> {
        let mut pieces = Vec::new();
        self.running.retain_mut(|command| {
            let piece = command.next_piece();
            let goes_on = piece.exit_status.is_none();
            if !goes_on || piece.command.is_some() || !piece.text.is_empty() {
                pieces.push((
                    command.session.clone(),
                    command.leader.get().cloned().flatten(),
                    piece,
                ));
            }
            goes_on
        });
        pieces
    }

    /// Kills whatever still runs for a session.
    pub fn end(&mut self, session: &str) {
        self.of_sessions.remove(session);
        self.running.retain(|command| *command.session != *session);
    }
}

impl Command {
    fn next_piece(&mut self) -> TerminalOutput {
        // This comes first, so that an exit status never goes with part of the output.
        let exit_status = self.exit_status.get().cloned();
        let mut text = String::new();
        if exit_status.is_some() || self.recorded_bytes < MAX_RECORDED_BYTES {
            text = self.output.read(exit_status.is_some());
        }
        self.recorded_bytes += text.len();
        TerminalOutput {
            terminal_id: self.terminal_id.clone(),
            command: self.line.take(),
            text,
            exit_status,
        }
    }
}

fn respond<T: serde::Serialize>(
    result: impl Future<Output = Result<T, RpcError>> + Send + 'static,
) -> Response {
    result.map(|result| Ok(Json::of(&result?))).boxed()
}
