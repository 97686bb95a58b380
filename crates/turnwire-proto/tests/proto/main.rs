//! The crate's behaviour, through its public API. What it allocates is in `tests/memory.rs`.

mod capabilities;
mod decisions;
mod early_updates;
mod encoding;
mod envelope;
mod flow_control;
mod framer;
mod json;
mod json_text;
mod message;
mod method_names;
mod observe;
mod reassembly;
mod requests;
mod send_window;
mod session_state;
mod subscribers;
mod support;
mod turn_model;
mod turns;
mod updates;
mod writers;
