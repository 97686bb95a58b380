//! turnwire against the official SDKs and the official JSON Schema. See `docs/testing.md`.

mod cluster;
mod command;
mod network;
mod sdks;
mod ssh;
mod support;
mod surface;
mod tables;
mod validator;
