//! The crate's behaviour, through its public API.

mod agent;
mod both_roles;
mod client;
#[path = "../../../turnwire-proto/tests/proto/observe.rs"]
mod observe;
mod overlapping_turns;
mod peer;
mod subprocess;
mod support;
mod transport;
