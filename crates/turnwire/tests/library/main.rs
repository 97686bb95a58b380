//! The crate's behaviour, through its public API.

mod agent;
mod both_roles;
mod client;
#[path = "../../../turnwire-proto/tests/proto/observe.rs"]
mod observe;
mod overlapping_turns;
mod peer;
#[cfg(all(feature = "remote-client", feature = "remote-server"))]
mod remote;
mod subprocess;
mod support;
mod transport;
