//! The client's side of durable sessions: a turn that outlives every connection to it.
//!
//! A host (see the `turnwire-host` crate) numbers everything that happens in a session, and a client
//! attaches at an offset. That is the one way to resume, after a cut link as after a week away.
//!
//! | To | Use |
//! |---|---|
//! | list sessions, attach at an offset, prompt, answer and cancel | [`HostClient`] |
//! | use a host as an ordinary agent, with a [`Client`](crate::Client) | [`Transport::durable`](crate::Transport::durable) |
//! | show a host to an unmodified editor | [`present`] |
//! | reach a host in a new way | [`Connector`] |
//!
//! All of these stand on a [`Resumer`], which makes one link after another look like a link that
//! never breaks. The rules themselves have no I/O, and are in [`proto::durable`](crate::proto::durable).

mod connector;
mod host_client;
mod present;
mod resumer;
mod watched_link;

pub use connector::Connector;
pub use host_client::{Attach, HostClient, HostOptions, Page, SessionOptions, Start};
pub use present::{LinkWatcher, Presentation, present};
pub use resumer::Resumer;
pub use turnwire_proto::durable::{
    Call, Created, Decider, Ending, Entry, Event, Launch, Missing, Notice, Prompted, Question,
    QueuedPrompt, Record, Resolution, Right, RunningTurn, SessionState, SettingsChange, Settled,
    Setup, SetupChange, Snapshot, TerminalOutput, wire,
};

/// A key that no other prompt has.
pub fn new_prompt_key() -> String {
    uuid::Uuid::new_v4().simple().to_string()
}
