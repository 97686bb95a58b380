//! Durable sessions on the real binary, with crashes on every side.

#[cfg(target_os = "linux")]
mod background;
mod crashes;
mod damage;
mod diagnostics;
mod editor;
mod files;
mod keepers;
mod limits;
mod login;
mod machine;
mod permissions;
mod privacy;
mod revival;
mod sharing;
#[cfg(target_os = "linux")]
mod soak;
mod starting;
#[allow(dead_code, unused_imports, reason = "the other test binary uses the rest")]
#[path = "../cli/support/mod.rs"]
mod support;
mod transfer;
