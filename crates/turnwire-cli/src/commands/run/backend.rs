//! What the `run` loop needs from the place where its turn runs.

use std::path::PathBuf;

use turnwire::{Update, proto::RawUpdate, schema::McpServer};

use super::{
    interrupt::Interrupts,
    options::Options,
    remarks::{Remark, Remarks},
};
use crate::{
    approval::{Decision, Permission},
    prompt::Draft,
    render::Ending,
};

/// What a back end is asked to run.
pub struct Job<'a> {
    pub options: &'a Options,
    pub prompt: Draft,
    pub mcp_servers: Vec<McpServer>,
    pub interrupts: &'a Interrupts,
    pub remarks: Remarks,
}

/// Opens a session, runs one turn in it, and tells of that step by step. It draws nothing.
pub trait Backend {
    /// What it takes to answer a permission request.
    type Request;

    /// The next step if it has already arrived.
    fn try_next(&mut self) -> Option<Step<Self::Request>>;

    /// The next step, or `None` when all is done. Dropping the future loses nothing.
    async fn next(&mut self) -> Option<Step<Self::Request>>;

    /// Whether a request still needs an answer, as of the latest step.
    fn is_open(&self, request: &Self::Request) -> bool;

    /// Completes if the request is withdrawn in a way that no step tells of.
    async fn withdrawn(request: &Self::Request);

    /// Gives the decision that took effect. With `None`, a later [`Step::Decided`] has it.
    fn answer(&mut self, request: Self::Request, answer: Answer) -> Option<Decision>;
}

pub enum Answer {
    ByPolicy,
    ByPerson(Decision),
    /// The request needed no answer any more.
    TooLate,
    LeftToOthers,
}

pub enum Step<Request> {
    /// The prompt is on its way to this session.
    Sent {
        session: String,
        cwd: PathBuf,
    },
    /// What the status line should say.
    Activity(&'static str),
    Update(Update),
    /// An update from a journal, with its place in the turn.
    Recorded {
        update: RawUpdate,
        turn: u64,
        ordinal: u64,
    },
    Request(Box<(Permission, Request)>),
    Decided(Box<(Permission, Decision)>),
    Remark(Box<Remark>),
    /// The prompt is on disk, and the turn goes on without this command.
    Detached {
        session: String,
        name: String,
    },
    /// Ctrl-C came before that, and the prompt has been cancelled.
    NotDetached,
    Ended(Box<Ending>),
    /// A failure that is not the end of a turn.
    Failed(anyhow::Error),
}

impl<Request> Step<Request> {
    pub fn warning(text: impl Into<String>) -> Self {
        Remark::Warning(text.into()).into()
    }

    /// About how much memory it holds.
    pub fn bytes(&self) -> usize {
        let carried = match self {
            Self::Update(update) => update.json_text().len(),
            Self::Recorded { update, .. } => update.json_text().len(),
            Self::Request(asked) => asked.0.call.as_str().len(),
            _ => 0,
        };
        carried + size_of::<Self>()
    }
}

impl<Request> From<Remark> for Step<Request> {
    fn from(remark: Remark) -> Self {
        Self::Remark(Box::new(remark))
    }
}
