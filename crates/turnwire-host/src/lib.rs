//! Durable sessions for any ACP agent: a turn outlives every connection to it, and what a client
//! has seen is never lost.
//!
//! | Part | Does |
//! |---|---|
//! | [`journal`] | numbers and stores all that happens in a session |
//! | keeper | owns one agent, writes its sessions' journals, and feeds their readers |
//! | gateway | shows one client one agent, and routes each session to its keeper |
//! | [`Host`] | finds and starts keepers, and runs a gateway for each client |
//! | `server`, `tokens`, `diff` | put a host on the network, with the feature `server` |
//! | `cluster` | joins hosts into one on NATS JetStream, with the feature `cluster` |
//!
//! An agent written in Rust can keep its own sessions:
//!
//! ```no_run
#![doc = include_str!("../examples/embedded.rs")]
//! ```

#[cfg(feature = "cluster")]
pub mod cluster;
#[cfg(feature = "server")]
pub mod diff;
// The rules are public so that tests can drive them without I/O. They may change in any release.
#[doc(hidden)]
pub mod gateway;
mod host;
pub mod journal;
#[doc(hidden)]
pub mod keeper;
mod launch;
mod likeness;
mod process;
#[cfg(feature = "server")]
pub mod server;
#[cfg(feature = "server")]
pub mod tokens;
mod unix;

pub use gateway::{Access, LOGIN_MARKER, Visitor};
pub use host::{Host, KeeperProcess, check_own_program};
pub use keeper::KeeperOptions;
pub use launch::{Environment, Launch, Launcher, StderrWatcher};
pub use process::Process;
