//! Which agent to start and what to give it, from the command line and `config.toml`.

mod agents;
mod choice;
mod file;
mod known;
pub mod mcp;
mod program;
mod source;

pub use agents::{AgentSpec, own_program};
pub use choice::{AgentChoice, directory};
pub use file::Config;
