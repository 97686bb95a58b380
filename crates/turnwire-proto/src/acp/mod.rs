//! What is particular to ACP version 1: its methods, capabilities, updates and stop reasons.

mod fields;
mod handshake;
mod methods;
mod stop_reason;
mod update;
mod update_kind;

pub use handshake::{Gate, Handshake, Side};
pub use methods::{METHODS, Method, Notification, Request};
pub use stop_reason::StopReason;
pub use update::RawUpdate;
pub(crate) use update::UpdateSpans;
pub use update_kind::UpdateKind;
