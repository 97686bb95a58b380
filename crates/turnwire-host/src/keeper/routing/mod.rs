//! Takes each event to the part of the keeper that it concerns. There is a file for each source of
//! events, and one for the endings that involve several parts.

mod endings;
mod from_agent;
mod from_client;
mod from_store;

pub use endings::Need;
pub(crate) use endings::shares_agent;
