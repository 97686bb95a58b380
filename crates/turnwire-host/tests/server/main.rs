//! A host on the network, through real sockets on loopback.

mod door;
mod guests;
#[allow(dead_code, unused_imports, reason = "the host's own tests use the rest")]
#[path = "../host/support/mod.rs"]
mod host;
mod limits;
#[path = "../../../turnwire/tests/library/remote/raw.rs"]
mod raw;
mod render;
mod rights;
mod sign_in;
mod support;
mod tls;
