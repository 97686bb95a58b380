//! Every call that only Unix has.

#[cfg(target_env = "gnu")]
pub mod memory;
pub mod signals;
pub mod system;
pub mod terminal;
