//! What is particular to ACP version 1: its methods, capabilities, updates and stop reasons.

mod adjustment;
mod fields;
mod handshake;
mod methods;
mod outcome;
mod permission;
mod policy;
mod quirks;
mod restoration;
mod settings;
mod stop_reason;
mod tool_calls;
mod update;
mod update_kind;
mod work;

pub use adjustment::{Adjustment, Setting};
pub use handshake::{Gate, Handshake, Side};
pub use methods::{METHODS, Method, Notification, Request, method};
pub use outcome::TurnSigns;
pub use permission::{CannotAllow, PermissionChoice};
pub use policy::{Answerable, Judge, Policy};
pub(crate) use quirks::EditorHabits;
pub use quirks::{is_mode_confirmation, missing_file_error};
pub use restoration::Restoration;
pub use settings::Settings;
pub use stop_reason::StopReason;
pub(crate) use tool_calls::OpenToolCalls;
pub use update::RawUpdate;
pub(crate) use update::UpdateSpans;
pub use update_kind::UpdateKind;
pub use work::{WorkSign, WorkWatch};
