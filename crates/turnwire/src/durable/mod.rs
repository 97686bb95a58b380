//! The client's side of durable sessions: a turn that outlives every connection to it.
//!
//! A host (see the `turnwire-host` crate) numbers everything that happens in a session, and a client
//! attaches at an offset. That is the one way to resume, after a cut link as after a week away.
//!
//! | Type | Does |
//! |---|---|
//! | [`Connector`] | opens a link to a host, as often as needed |
//! | [`Resumer`] | makes those links look like one that never breaks, and gives its [`Event`]s |
//! | [`present`] | shows a resumer to an unmodified editor as an ordinary agent |
//! | [`Transport::durable`](crate::Transport::durable) | the same for a [`Client`](crate::Client) |
//!
//! [`wire`] has the `_turnwire/*` extension that they speak.

mod event;
mod presenter;
mod record;
mod resumer;
pub mod wire;

pub use event::{Event, Snapshot};
pub use presenter::{Presentation, present};
pub use record::{Ending, Entry, Prompted, Question, Record, Resolution, SettingsChange};
pub use resumer::{Connector, Resumer};
