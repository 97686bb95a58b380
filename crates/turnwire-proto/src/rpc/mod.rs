//! JSON-RPC 2.0: reading and writing messages, and matching responses to requests.

mod error;
mod message;
mod requests;
mod write;

pub use error::RpcError;
pub use message::{Id, Malformed, Message};
pub use requests::RequestTable;

/// The notification that withdraws the request whose id is its `requestId`.
pub const CANCEL_REQUEST: &str = "$/cancel_request";
