//! Ordered delivery for the Agent Client Protocol (ACP), as plain values with no I/O, task or
//! clock. The `turnwire` crate drives them on tokio; each also works on its own.
//!
//! The promise: what an agent wrote reaches the consumer once and in order, or the consumer is told
//! what is missing. Data flows one way:
//!
//! | Step | Type | Turns |
//! |---|---|---|
//! | split | [`Framer`] | bytes into [`Frame`]s |
//! | reorder | [`Reassembly`] | frames in any order into frames in send order |
//! | parse | [`Message`] | a frame into a request, notification, response or update |
//! | stamp and queue | [`Delivery`] | updates into one ordered stream per turn |
//!
//! Start with [`Reassembly`] and [`Delivery`]; both have a worked example. The module [`durable`]
//! has the rules of sessions that outlive their connections.

mod acp;
mod decision;
mod delivery;
pub mod durable;
mod frame;
mod framer;
#[doc(hidden)]
pub mod internal;
mod json;
mod rpc;
mod sequence;

pub use acp::{
    CannotAllow, Gate, Handshake, Judge, METHODS, Method, Notification, PermissionChoice, Policy,
    RawUpdate, Request, Setting, Settings, Side, StopReason, TurnSigns, UpdateKind, method,
};
pub use agent_client_protocol_schema::ProtocolVersion;
/// ACP's version 1 types. Decoding into them drops what they do not know, so they are a view on a
/// frame and never its carrier.
pub use agent_client_protocol_schema::v1 as schema;
pub use decision::Decision;
pub use delivery::{
    Delivery, DeliveryGap, DeliveryLimits, Scope, SessionEvent, Stamp, SubscriberId, TurnBusy,
    TurnEvent, TurnReader, TurnToken, Update,
};
pub use frame::{Batch, Frame};
pub use framer::{FrameTooLarge, Framer};
pub use json::{Json, JsonError};
pub use rpc::{Cause, Id, Malformed, Message, RpcError};
pub use sequence::{
    Envelope, Packet, Reassembly, ReassemblyLimits, ReassemblyOverflow, Released, SendWindow,
};
