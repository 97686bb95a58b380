//! The parameters of a [`HostClient`](super::HostClient)'s calls.

use turnwire_proto::object;

use crate::{
    Json,
    durable::{LinkWatcher, wire::Attendance},
    schema::McpServer,
};

/// How a [`HostClient`](super::HostClient) greets its host.
pub struct HostOptions {
    /// The parameters of `initialize`, which an agent gets if this client starts or revives it.
    pub initialize: Json,
    /// Whether the host starts an agent at once, so that its greeting has that agent's
    /// capabilities. Otherwise an agent starts when a session needs one.
    pub starts_agent: bool,
    /// Whether the agents' standard error comes, as [`STDERR`](crate::durable::wire::STDERR)
    /// notifications.
    pub wants_stderr: bool,
    /// Hears of the link while a call awaits its response. At other times the same news comes as
    /// events.
    pub on_link: LinkWatcher,
}

impl Default for HostOptions {
    fn default() -> Self {
        Self {
            initialize: object! {},
            starts_agent: false,
            wants_stderr: false,
            on_link: Box::new(|_| {}),
        }
    }
}

/// Where in a session's journal to attach.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Start {
    /// At the record with this offset. The first is 1.
    Offset(u64),
    /// At its end, with no history.
    End,
}

/// How to attach to a session that exists.
#[derive(Clone, Debug)]
pub struct Attach {
    /// The first record that is wanted.
    pub start: Start,
    /// These supply the secrets of the session's servers that have the same names.
    pub mcp_servers: Option<Vec<McpServer>>,
    /// Whether the session takes the listing's directory from now on. It then takes `mcp_servers`
    /// too, if they are given and no editor has named its servers.
    pub sets_up: bool,
    /// Which of its requests this client answers.
    pub attendance: Attendance,
}

impl Attach {
    /// For a client that answers the agent's requests.
    pub fn answering(start: Start) -> Self {
        Self { start, mcp_servers: None, sets_up: false, attendance: Attendance::default() }
    }

    /// For a client that answers nothing, so that no request waits for it.
    pub fn reading(start: Start) -> Self {
        Self { attendance: Attendance::READER, ..Self::answering(start) }
    }
}

/// What a new session is made with.
#[derive(Clone, Debug, Default)]
pub struct SessionOptions {
    /// Its directory, as an absolute path on the host.
    pub cwd: String,
    /// A name, which no other session of that directory may have.
    pub name: Option<String>,
    /// The servers for its agent.
    pub mcp_servers: Vec<McpServer>,
    /// Which of its requests this client answers.
    pub attendance: Attendance,
}
