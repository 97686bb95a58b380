//! The rules of durable sessions, as plain values.
//!
//! A host numbers everything that happens in a session, and a client attaches at an offset. That is
//! the one way to resume, after a cut link as after a week away.
//!
//! | Type | Is |
//! |---|---|
//! | [`Record`] | one numbered thing that happened in a session |
//! | [`SessionState`] | what a session's records add up to |
//! | [`Call`] | what a client asks of a host, and which rules apply to that |
//! | [`Resumption`] | a client's memory of what is in flight, which makes many links look like one |
//! | [`Presenter`] | a host, shown to an unmodified editor as an ordinary agent |
//!
//! The module [`wire`] has the parameters of the `_turnwire/*` extension.

mod call;
mod event;
mod presenter;
mod question;
mod record;
mod resumer;
mod setup;
mod state;
pub mod wire;

pub use call::{Call, Right};
pub use event::{Event, Snapshot};
pub use presenter::{Presenter, PresenterOptions};
pub use question::{Decider, Question, Resolution};
pub use record::{
    Created, Ending, Entry, Launch, Missing, Notice, Prompted, Record, SettingsChange,
    TerminalOutput,
};
pub use resumer::Resumption;
pub use setup::{Setup, SetupChange};
pub use state::{QueuedPrompt, RunningTurn, SessionState, Settled};
