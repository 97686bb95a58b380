//! The `turnwire` command, run as a user runs it.

mod approval;
mod asking;
mod attachments;
mod client_tools;
mod config;
mod conformance;
mod demo;
mod endings;
mod interrupts;
mod json;
mod odd_agents;
mod output;
mod screen;
mod settings;
mod support;
mod usage;
