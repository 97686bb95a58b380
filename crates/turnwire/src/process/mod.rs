//! Child processes that leave nothing behind.

mod group;
mod output;
pub(crate) mod secrets;
mod tail;

pub(crate) use group::ProcessGroup;
pub(crate) use output::Output;
pub(crate) use tail::Tail;
