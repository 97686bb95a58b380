//! Ready-made `terminal/*` for a client.

use std::{
    collections::HashMap,
    ffi::OsString,
    io,
    path::Path,
    process::{ExitStatus, Stdio},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{process::Command, sync::SetOnce};

use super::ClientBuilder;
use crate::{
    RpcError,
    process::{Output, ProcessGroup, Tail},
    schema::*,
    unix,
};

const DEFAULT_OUTPUT_BYTES: u64 = 1 << 20;
const MAX_OUTPUT_BYTES: u64 = 8 << 20;
const MAX_TERMINALS: usize = 256;

/// Runs an agent's commands, each in a process group of its own. Clones share the terminals, and
/// dropping the last kills whatever still runs.
///
/// A terminal keeps the last 1 MiB of its output, or what the agent asks for up to 8 MiB.
/// [`ClientBuilder::terminals`] offers this to the agent. To ask first, follow that with a handler
/// of your own for `CreateTerminalRequest`, and call [`create`](Self::create) from it.
#[derive(Clone, Default)]
pub struct Terminals(Arc<Mutex<HashMap<TerminalId, Arc<Terminal>>>>);

/// What a command has done, as [`Terminals::create_watched`] tells it.
#[derive(Debug)]
pub enum TerminalEvent<'a> {
    /// It has started, as the leader of the process group with this id.
    Start(u32),
    /// It has written these bytes.
    Output(&'a [u8]),
    /// It has ended, and all its output has come. No call can tell so yet.
    Exit(&'a TerminalExitStatus),
}

struct Terminal {
    session: SessionId,
    group: ProcessGroup,
    record: Arc<Record>,
}

struct Record {
    output: Tail,
    limit: usize,
    /// Set once the output is complete.
    exit: SetOnce<TerminalExitStatus>,
}

impl Record {
    fn read(&self) -> TerminalOutputResponse {
        // First, so that an exit status never comes with part of the output.
        let exit = self.exit.get().cloned();
        let (mut text, is_truncated) = self.output.text();
        // The rest of the last character may still come.
        if exit.is_none() && text.ends_with(char::REPLACEMENT_CHARACTER) {
            text.pop();
        }
        // Bytes that are not UTF-8 grow when they are replaced.
        let excess = text.len().saturating_sub(self.limit);
        let start = (excess..text.len()).find(|at| text.is_char_boundary(*at));
        text.drain(..start.unwrap_or(text.len()));
        TerminalOutputResponse::new(text, is_truncated || excess > 0).exit_status(exit)
    }
}

impl Terminals {
    /// Starts a command, in `cwd` unless the request names a directory.
    pub fn create(
        &self,
        request: CreateTerminalRequest,
        cwd: &Path,
    ) -> Result<CreateTerminalResponse, RpcError> {
        self.create_watched(request, cwd, &Vec::from_iter(std::env::vars_os()), |_| {})
    }

    /// The same, with `environment` in place of this process's, and telling `watch` what happens.
    pub fn create_watched(
        &self,
        request: CreateTerminalRequest,
        cwd: &Path,
        environment: &[(OsString, OsString)],
        watch: impl FnMut(TerminalEvent) + Send + 'static,
    ) -> Result<CreateTerminalResponse, RpcError> {
        let mut terminals = self.0.lock();
        if terminals.len() >= MAX_TERMINALS {
            return Err(RpcError::internal("256 terminals are open; release some first"));
        }
        let terminal = Terminal::start(&request, cwd, environment, watch).map_err(|error| {
            RpcError::internal(format!("could not run `{}`: {error}", request.command))
        })?;
        let id = TerminalId::new(uuid::Uuid::new_v4().to_string());
        terminals.insert(id.clone(), Arc::new(terminal));
        Ok(CreateTerminalResponse::new(id))
    }

    /// Serves `terminal/output`.
    pub fn output(
        &self,
        request: &TerminalOutputRequest,
    ) -> Result<TerminalOutputResponse, RpcError> {
        Ok(self.get(&request.session_id, &request.terminal_id)?.record.read())
    }

    /// Serves `terminal/wait_for_exit`. The wait does not keep the command alive.
    pub fn wait_for_exit(
        &self,
        request: &WaitForTerminalExitRequest,
    ) -> impl Future<Output = Result<WaitForTerminalExitResponse, RpcError>> + use<> {
        let record =
            self.get(&request.session_id, &request.terminal_id).map(|it| it.record.clone());
        async { Ok(WaitForTerminalExitResponse::new(record?.exit.wait().await.clone())) }
    }

    /// Serves `terminal/kill`.
    pub fn kill(
        &self,
        request: &KillTerminalRequest,
    ) -> impl Future<Output = Result<KillTerminalResponse, RpcError>> + use<> {
        let terminal = self.get(&request.session_id, &request.terminal_id);
        async {
            terminal?.kill().await;
            Ok(KillTerminalResponse::new())
        }
    }

    /// Serves `terminal/release`.
    pub fn release(
        &self,
        request: &ReleaseTerminalRequest,
    ) -> impl Future<Output = Result<ReleaseTerminalResponse, RpcError>> + use<> {
        let terminal = self.get(&request.session_id, &request.terminal_id);
        if terminal.is_ok() {
            self.0.lock().remove(&request.terminal_id);
        }
        async {
            terminal?.kill().await;
            Ok(ReleaseTerminalResponse::new())
        }
    }

    fn get(&self, session: &SessionId, id: &TerminalId) -> Result<Arc<Terminal>, RpcError> {
        let terminal = self.0.lock().get(id).filter(|it| it.session == *session).cloned();
        terminal.ok_or_else(|| RpcError::new(RpcError::NOT_FOUND, "Terminal not found"))
    }
}

impl Terminal {
    fn start(
        request: &CreateTerminalRequest,
        cwd: &Path,
        environment: &[(OsString, OsString)],
        mut watch: impl FnMut(TerminalEvent) + Send + 'static,
    ) -> io::Result<Self> {
        let cwd = request.cwd.as_ref().map_or(cwd.to_owned(), |named| cwd.join(named));
        if !cwd.is_dir() {
            return Err(io::Error::other(format!("{} is not a directory", cwd.display())));
        }
        // Agents that have a whole command line send it as the command, with no arguments.
        let is_line = request.args.is_empty() && !cwd.join(&request.command).is_file();
        let mut command = Command::new(if is_line { "sh" } else { &request.command });
        if is_line {
            command.args(["-c", &request.command]);
        }
        let (reader, writer) = io::pipe()?;
        command.env_clear().envs(environment.iter().cloned());
        crate::internal::hide_secrets(command.args(&request.args).current_dir(cwd).as_std_mut());
        command.envs(request.env.iter().map(|variable| (&variable.name, &variable.value)));
        command.stdin(Stdio::null()).stdout(writer.try_clone()?).stderr(writer);
        let group = ProcessGroup::spawn(command)?;

        let limit = request.output_byte_limit.unwrap_or(DEFAULT_OUTPUT_BYTES).min(MAX_OUTPUT_BYTES);
        let limit = limit as usize;
        let record = Arc::new(Record { output: Tail::new(limit), limit, exit: SetOnce::new() });
        let (output, exit) = (Output::new(reader, group.exit())?, group.exit().clone());
        watch(TerminalEvent::Start(group.id()));
        let recording = record.clone();
        tokio::spawn(async move {
            recording.output.follow(output, |bytes| watch(TerminalEvent::Output(bytes))).await;
            let status = exit_status(*exit.wait().await);
            watch(TerminalEvent::Exit(&status));
            _ = recording.exit.set(status);
        });
        Ok(Self { session: request.session_id.clone(), group, record })
    }

    async fn kill(&self) {
        self.group.end().await;
        self.record.exit.wait().await;
    }
}

fn exit_status(status: ExitStatus) -> TerminalExitStatus {
    TerminalExitStatus::new()
        .exit_code(status.code().map(|code| code as u32))
        .signal(unix::exit_signal(status).map(unix::signal_name))
}

impl ClientBuilder {
    /// Lets the agent run any command, without asking.
    pub fn terminals(self, terminals: &Terminals) -> Self {
        let [create, output, wait, kill, release] = std::array::from_fn(|_| terminals.clone());
        self.on(move |client, request: CreateTerminalRequest| {
            let roots = client.roots(&request.session_id);
            std::future::ready(roots.and_then(|roots| create.create(request, &roots[0])))
        })
        .on(move |_, request: TerminalOutputRequest| std::future::ready(output.output(&request)))
        .on(move |_, request: WaitForTerminalExitRequest| wait.wait_for_exit(&request))
        .on(move |_, request: KillTerminalRequest| kill.kill(&request))
        .on(move |_, request: ReleaseTerminalRequest| release.release(&request))
    }
}

impl std::fmt::Debug for Terminals {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Terminals").field("open", &self.0.lock().len()).finish()
    }
}
