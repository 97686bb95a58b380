//! What the commands for durable sessions share: reaching a host, finding a session, and telling its
//! records to a person.

mod connect;
mod find;
mod gaps;
mod host_choice;
mod listing;
pub mod local;
mod remote;
mod transcript;

use std::time::Duration;

pub use connect::{AgentUse, attach_at_end, connect, connect_with, explain, link_news};
pub use find::{directory, find, resolve};
pub use gaps::Gaps;
pub use host_choice::HostChoice;
pub use listing::{age, report_failure};
pub use remote::Remote;
pub use transcript::show_record;

/// How long an agent has to answer a cancel.
pub const CANCEL_PATIENCE: Duration = Duration::from_secs(5);

pub const MAY_BE_BEHIND: &str =
    "this session's node is unreachable; this is the cluster's copy, and may be behind";

/// Says how to answer the session with this [address](HostChoice::address).
pub fn awaits_answer(address: &str) -> String {
    format!("waiting for an answer: turnwire attach {address}")
}
