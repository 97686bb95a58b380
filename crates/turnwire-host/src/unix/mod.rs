//! Every call that works only on Unix. It knows nothing of sessions, and the rest of the crate
//! knows nothing of the system.

pub mod daemon;
pub mod files;
pub mod process_table;
pub mod signals;
pub mod sockets;
pub mod systemd;
