//! The `turnwire` command, run as a user runs it.

mod approval;
mod asking;
mod demo;
mod endings;
mod interrupts;
mod json;
mod odd_agents;
mod output;
mod screen;
mod support;
mod usage;
