//! Agents on other machines.
//!
//! | Type | Feature | Is |
//! |---|---|---|
//! | [`Ssh`] | | a [`Connector`](crate::durable::Connector) through the system's `ssh` |
//! | `Endpoint` | `remote-client` | a client of ACP's WebSocket and Streamable HTTP transports, and a connector |
//! | `Server` | `remote-server` | both transports as an axum router, for your own agent |
//! | `jetstream` | `jetstream` | links over NATS JetStream, between peers that need no open port |

#[cfg(feature = "remote-client")]
mod client;
#[cfg(any(feature = "remote-client", feature = "remote-server"))]
mod http;
#[cfg(feature = "jetstream")]
pub mod jetstream;
pub(crate) mod loopback;
#[cfg(feature = "remote-server")]
mod server;
mod ssh;
#[cfg(any(feature = "remote-client", feature = "remote-server"))]
mod websocket;

#[cfg(feature = "remote-client")]
pub use client::Endpoint;
#[cfg(feature = "remote-server")]
pub use server::{Admission, Refusal, Server, ServerLimits, Service, bearer_token};
pub use ssh::Ssh;

/// How long a WebSocket or an event stream stays silent. Proxies commonly cut one after a minute.
#[cfg(any(feature = "remote-client", feature = "remote-server"))]
const KEEP_ALIVE: std::time::Duration = std::time::Duration::from_secs(15);
