use serde::Serialize;
use serde_json::json;

use crate::{Json, JsonError};

/// A JSON-RPC error, as sent to a peer or received from one.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message} ({code})")]
pub struct RpcError {
    /// One of the constants here, or any other integer.
    pub code: i64,
    /// One sentence for a person.
    pub message: String,
    /// Details, if any.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<Json>,
}

impl RpcError {
    /// The frame is not JSON.
    pub const PARSE_ERROR: i64 = -32700;
    /// The frame is no request, or none that is allowed now.
    pub const INVALID_REQUEST: i64 = -32600;
    /// The method is unknown, or was not advertised.
    pub const METHOD_NOT_FOUND: i64 = -32601;
    /// The parameters do not fit the method.
    pub const INVALID_PARAMS: i64 = -32602;
    /// The receiver failed.
    pub const INTERNAL: i64 = -32603;
    /// The request was cancelled.
    pub const CANCELLED: i64 = -32800;
    /// The agent needs a login first.
    pub const AUTH_REQUIRED: i64 = -32000;
    /// A file or session does not exist.
    pub const NOT_FOUND: i64 = -32002;

    /// An error without details.
    pub fn new(code: i64, message: impl ToString) -> Self {
        Self { code, message: message.to_string(), data: None }
    }

    /// Adds details.
    pub fn with_data(self, data: impl Into<Json>) -> Self {
        Self { data: Some(data.into()), ..self }
    }

    /// An [`INTERNAL`](Self::INTERNAL) error.
    pub fn internal(message: impl ToString) -> Self {
        Self::new(Self::INTERNAL, message)
    }

    /// An [`INVALID_PARAMS`](Self::INVALID_PARAMS) error.
    pub fn invalid_params(message: impl ToString) -> Self {
        Self::new(Self::INVALID_PARAMS, message)
    }

    /// A [`METHOD_NOT_FOUND`](Self::METHOD_NOT_FOUND) error.
    pub fn method_not_found(method: &str) -> Self {
        Self::new(Self::METHOD_NOT_FOUND, format_args!("Method not found: {method:.200}"))
    }

    /// A [`CANCELLED`](Self::CANCELLED) error.
    pub fn cancelled() -> Self {
        Self::new(Self::CANCELLED, "Request cancelled")
    }

    /// An [`AUTH_REQUIRED`](Self::AUTH_REQUIRED) error.
    pub fn auth_required() -> Self {
        Self::new(Self::AUTH_REQUIRED, "Authentication required")
    }

    /// A [`NOT_FOUND`](Self::NOT_FOUND) error that names the session.
    pub fn unknown_session(session: &str) -> Self {
        Self::new(Self::NOT_FOUND, "Session not found").with_data(json!({ "sessionId": session }))
    }

    /// Reads a peer's error. However it is shaped, it still ends its request.
    pub fn from_json(error: &Json) -> Self {
        let message = error.get_text("message").or_else(|| error.text().map(String::from));
        Self {
            code: error.get("code").and_then(|code| code.decode().ok()).unwrap_or(Self::INTERNAL),
            message: message.unwrap_or_else(|| error.to_string()),
            data: error.get("data").filter(|data| !data.is_null()).map(|data| data.compact()),
        }
    }

    /// The error object.
    pub fn to_json(&self) -> Json {
        Json::encode(self).expect("an error has string keys only")
    }
}

impl From<std::io::Error> for RpcError {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::NotFound => Self::new(Self::NOT_FOUND, error),
            _ => Self::internal(error),
        }
    }
}

impl From<JsonError> for RpcError {
    fn from(error: JsonError) -> Self {
        Self::invalid_params(format_args!("Invalid params: {error}"))
    }
}
