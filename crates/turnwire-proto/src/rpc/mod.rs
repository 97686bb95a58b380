//! JSON-RPC 2.0: reading and writing messages, and matching responses to requests.

mod cause;
mod error;
mod message;
mod requests;
mod write;

pub use cause::Cause;
pub use error::RpcError;
pub use message::{Id, Malformed, Message};
pub use requests::RequestTable;
