//! One scenario, played in both roles on turnwire and on the official Rust SDK. `typescript/` and
//! `python/` play the same, so that any client here can meet any agent.
//!
//! The client sends each of [`PROMPTS`], and then loads the session. In each turn the agent streams
//! [`CHUNKS`] chunks and asks permission for a tool call whose title is the prompt, which tells the
//! client what to do. If allowed, the agent copies `input.txt` to `PROMPT.txt` through the client.
//! Behind a host, which offers no client files, turnwire's agent copies on its own disk.
//! Every client gives a transcript of what it saw, one line an event.

pub mod ours;
pub mod sdk;
mod updates;

/// The turns, each named for the client's answer to its permission request.
pub const PROMPTS: [&str; 3] = ["allow", "reject", "cancel"];
/// How many chunks a turn streams.
pub const CHUNKS: usize = 50;

/// A chunk's text, with characters that need escaping or several bytes.
pub fn chunk(index: usize) -> String {
    format!("{index} \"é🦀\"\n")
}
