//! An agent's process, on its standard input and output.

use std::{io, sync::Arc, time::Duration};

use tokio::{process::Command, sync::SetOnce, time::timeout};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{
    Batch, CloseReason, Exit, Frame, FrameReader, FrameWriter, Transport, async_trait,
    stream::{StreamReader, StreamWriter},
};
use crate::{
    Error,
    process::{Output, ProcessGroup, Tail},
    unix::{self, PipeSender},
};

/// How long a process has to exit by itself, after its input or output closes.
const GRACE: Duration = Duration::from_secs(1);
const STDERR_TAIL_BYTES: usize = 4 << 10;

impl Transport {
    /// Starts an agent; see [`Subprocess`].
    pub fn spawn(command: impl Into<Command>) -> Result<Self, Error> {
        Ok(Subprocess::new(command).spawn()?.0)
    }
}

/// Starts an agent in a process group of its own.
///
/// Its exit closes the transport, with its status and the tail of its standard error, even while
/// a child of it holds the pipe. When the transport closes, so does the agent's input; a second
/// later its whole group gets TERM, and a second after that KILL. If the runtime stops first, the
/// group gets KILL at once.
pub struct Subprocess {
    command: Command,
    watch_stderr: Watcher,
    is_in_foreground: bool,
}

type Watcher = Box<dyn FnMut(&[u8]) + Send>;

/// What the transport's halves learn from the supervisor.
#[derive(Default)]
struct Fate {
    exit: SetOnce<Exit>,
    all_gone: CancellationToken,
}

impl Subprocess {
    /// Takes a command of `std` or of tokio. Its standard streams are replaced.
    pub fn new(command: impl Into<Command>) -> Self {
        Self { command: command.into(), watch_stderr: Box::new(|_| {}), is_in_foreground: false }
    }

    /// Shows the agent's standard error to `watch` as it comes. The agent waits while `watch` runs.
    pub fn on_stderr(self, watch: impl FnMut(&[u8]) + Send + 'static) -> Self {
        Self { watch_stderr: Box::new(watch), ..self }
    }

    /// Leaves it in our own process group, so that it can ask on the terminal, as `ssh` does. Its
    /// children are then not ended with it.
    pub(crate) fn in_foreground(self) -> Self {
        Self { is_in_foreground: true, ..self }
    }

    /// Starts it, and gives its transport and process id.
    pub fn spawn(self) -> Result<(Transport, u32), Error> {
        let program = self.command.as_std().get_program().to_string_lossy().into_owned();
        self.start().map_err(|error| Error::Spawn {
            program,
            kind: error.kind(),
            message: error.to_string(),
        })
    }

    fn start(mut self) -> io::Result<(Transport, u32)> {
        let (stdin, stdout, stderr) = (io::pipe()?, io::pipe()?, io::pipe()?);
        unix::widen_pipe(&stdout.0);
        self.command.stdin(stdin.0).stdout(stdout.1).stderr(stderr.1);
        let group = if self.is_in_foreground {
            ProcessGroup::spawn_in_foreground(self.command)?
        } else {
            ProcessGroup::spawn(self.command)?
        };
        let id = group.id();
        let fate = Arc::<Fate>::default();
        let input_closed = CancellationToken::new();
        let reader = Reader {
            frames: StreamReader::new(Output::new(stdout.0, group.exit())?),
            fate: fate.clone(),
            end: None,
        };
        let writer = Writer {
            frames: StreamWriter::new(unix::sender_of(stdin.1)?),
            input_closed: Some(input_closed.clone().drop_guard()),
            fate: fate.clone(),
        };
        let errors = Output::new(stderr.0, group.exit())?;
        tokio::spawn(supervise(group, errors, self.watch_stderr, input_closed, fate));
        Ok((Transport::new(reader, writer), id))
    }
}

async fn supervise(
    group: ProcessGroup,
    errors: Output,
    watch: Watcher,
    input_closed: CancellationToken,
    fate: Arc<Fate>,
) {
    let _all_gone = fate.all_gone.clone().drop_guard();
    let explain = async {
        let tail = Tail::new(STDERR_TAIL_BYTES);
        tail.follow(errors, watch).await;
        _ = fate.exit.set(Exit { status: *group.exit().wait().await, stderr_tail: tail.text().0 });
    };
    let end = async {
        input_closed.run_until_cancelled(group.exit().wait()).await;
        _ = timeout(GRACE, group.exit().wait()).await;
        group.end().await;
    };
    tokio::join!(explain, end);
}

struct Reader {
    frames: StreamReader<Output>,
    fate: Arc<Fate>,
    end: Option<CloseReason>,
}

#[async_trait]
impl FrameReader for Reader {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        let Err(mut reason) = self.frames.read(frames).await else { return Ok(()) };
        if let Some(end) = &self.end {
            return Err(end.clone());
        }
        // The end of the output usually means an exit, whose status says more.
        if reason == CloseReason::PeerClosed
            && let Ok(exit) = timeout(GRACE, self.fate.exit.wait()).await
        {
            reason = CloseReason::Exited(Box::new(exit.clone()));
        }
        self.end = Some(reason.clone());
        Err(reason)
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.frames.limit_frames(max_frame_bytes);
    }

    fn progress(&self) -> u64 {
        self.frames.progress()
    }
}

struct Writer {
    frames: StreamWriter<PipeSender>,
    input_closed: Option<DropGuard>,
    fate: Arc<Fate>,
}

#[async_trait]
impl FrameWriter for Writer {
    async fn write(&mut self, batch: &Batch) -> Result<(), CloseReason> {
        self.frames.write(batch).await
    }

    /// Returns once the agent and its children are gone.
    async fn close(&mut self) {
        self.frames.close().await;
        self.input_closed = None;
        self.fate.all_gone.cancelled().await;
    }
}
