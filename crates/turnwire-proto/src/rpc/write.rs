//! Writes messages into a batch. Parameters and results go out as they are given.

use crate::{Batch, Id, Json, RpcError, UpdateKind, json::string::quote};

const UPDATE_START: &str = r#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"#;

impl Batch {
    /// Appends a request.
    pub fn request(&mut self, id: &Id, method: &str, params: &Json) {
        self.lines.extend([r#"{"jsonrpc":"2.0","id":"#, id.as_json().as_str(), r#","method":"#]);
        self.method_and_params(method, params);
    }

    /// Appends a notification.
    pub fn notification(&mut self, method: &str, params: &Json) {
        self.lines.push_str(r#"{"jsonrpc":"2.0","method":"#);
        self.method_and_params(method, params);
    }

    fn method_and_params(&mut self, method: &str, params: &Json) {
        quote(method, &mut self.lines);
        self.push_parts(&[r#","params":"#, params.as_str(), "}"]);
    }

    /// Appends a response.
    pub fn response(&mut self, id: &Id, result: &Result<Json, RpcError>) {
        let start = r#"{"jsonrpc":"2.0","id":"#;
        let id = id.as_json().as_str();
        match result {
            Ok(result) => self.push_parts(&[start, id, r#","result":"#, result.as_str(), "}"]),
            Err(error) => {
                self.push_parts(&[start, id, r#","error":"#, error.to_json().as_str(), "}"])
            }
        }
    }

    /// Appends a `session/update`. `session` is the id as a JSON string.
    pub fn update(&mut self, session: &Json, update: &Json) {
        self.push_parts(&[UPDATE_START, session.as_str(), r#","update":"#, update.as_str(), "}}"]);
    }

    /// Appends a `session/update` with a chunk of text, without building the update first.
    #[inline]
    pub fn text_chunk(&mut self, session: &Json, kind: UpdateKind, text: &str) {
        let lines = &mut self.lines;
        lines.push_str(UPDATE_START);
        lines.push_str(session.as_str());
        lines.push_str(r#","update":{"sessionUpdate":""#);
        lines.push_str(kind.name());
        lines.push_str(r#"","content":{"type":"text","text":"#);
        quote(text, lines);
        lines.push_str("}}}}\n");
    }
}
