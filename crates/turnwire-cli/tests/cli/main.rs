//! The `turnwire` command, run as a user runs it.

mod approval;
mod asking;
mod attach;
mod attachments;
mod client_tools;
mod config;
mod conformance;
mod demo;
mod diffs;
mod endings;
mod interrupts;
mod json;
mod odd_agents;
mod output;
mod remote;
mod screen;
mod sessions;
mod settings;
mod support;
mod usage;

#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../durable/editor.rs"]
mod editor;
#[allow(dead_code, reason = "the other test binary uses the rest")]
#[path = "../durable/machine.rs"]
mod machine;
