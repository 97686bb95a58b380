//! Agents and clients for the Agent Client Protocol (ACP). What an agent wrote reaches you once and
//! in order, or you are told.
//!
//! A client starts an agent, opens a [`Session`], and reads each [`Turn`] as one stream:
//!
//! ```no_run
#![doc = include_str!("../examples/client.rs")]
//! ```
//!
//! An agent implements [`Agent`], of which only `prompt` is required:
//!
//! ```no_run
#![doc = include_str!("../examples/agent.rs")]
//! ```
//!
//! | Module | Holds |
//! |---|---|
//! | [`client`] | the client role: sessions, turns, subscribers, permission, files, terminals |
//! | [`agent`] | the agent role |
//! | [`transport`] | child processes, stdio, byte streams, and order over unordered carriers |
//! | [`durable`] | the client's side of sessions that outlive their connections |
//! | [`remote`] | ssh, and behind features WebSocket, Streamable HTTP and NATS JetStream |
//! | [`schema`] | ACP's types |
//! | [`proto`] | the core with no I/O: [`Reassembly`](proto::Reassembly), [`Delivery`](proto::Delivery), the framer |
//!
//! Everything runs on tokio, on either kind of runtime, with I/O and time enabled.

pub mod agent;
pub mod client;
mod connection;
pub mod durable;
mod error;
#[doc(hidden)]
pub mod internal;
mod limits;
mod panics;
mod process;
pub mod remote;
pub mod transport;
mod unix;

pub use agent::Agent;
pub use client::{Client, Session, Turn, TurnEvent};
pub use error::Error;
pub use limits::Limits;
pub use transport::{CloseReason, Transport};
pub use turnwire_proto as proto;
pub use turnwire_proto::{
    Decision, DeliveryGap, Json, Notification, ProtocolVersion, Request, RpcError, SessionEvent,
    Stamp, StopReason, TurnToken, Update, UpdateKind, schema,
};
