//! What turnwire's other crates need and its users do not. Any release may change it.

pub use crate::{
    process::secrets::{SECRET_VARIABLES, hide_secrets},
    remote::loopback::is_loopback,
    transport::{close::examine_close, outbox::Outbox, stream::lean_stream},
    unix::widen_pipe,
};
