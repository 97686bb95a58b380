//! Every call that is particular to Unix. The rest of the crate makes none of its own.

mod file;
mod pipe;
mod process;
mod stdio;

pub(crate) use file::{copy_owner, open_without_waiting};
pub use pipe::widen_pipe;
pub(crate) use pipe::{PipeReceiver, PipeSender, receiver_of, sender_of, unread_bytes};
pub(crate) use process::{Signal, SignalTarget, exit_signal, lead_new_group, signal_name};
pub(crate) use stdio::StandardStreams;
