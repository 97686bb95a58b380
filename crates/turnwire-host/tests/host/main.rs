//! The host, its keepers and its journals, through their public interfaces.

mod attaching;
mod folder;
mod greeting;
mod keeping;
mod limits;
mod listing;
mod offsets;
mod prompts;
mod questions;
mod relaying;
mod resuming;
mod revival;
mod rules;
mod simulation;
mod stores;
mod storing;
mod subagents;
mod support;
