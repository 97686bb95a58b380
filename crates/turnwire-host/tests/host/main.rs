//! The host, its keepers and its journals, through their public interfaces.

mod attaching;
mod expiry;
mod folder;
mod greeting;
mod host_client;
mod keeping;
mod limits;
mod listing;
mod offsets;
mod outcomes;
mod prompts;
mod questions;
mod relaying;
mod resuming;
mod revival;
mod rules;
mod settings;
mod simulation;
mod stores;
mod storing;
mod strays;
mod subagents;
mod support;
