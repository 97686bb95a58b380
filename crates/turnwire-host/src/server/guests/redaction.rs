//! Takes an agent's arguments and a session's set-up out of what a keeper sends, since they may
//! hold keys.

use serde_json::Value;
use turnwire::{
    Json, RpcError,
    durable::{Entry, wire},
    proto::Message,
};

use crate::Launch;

/// Shorter words are no keys, and are part of too many other words.
const MIN_WORD_BYTES: usize = 4;
const PLACEHOLDER: &str = "[hidden]";
/// In the error for an agent that has ended, its standard error follows this.
const BEFORE_STANDARD_ERROR: &str = "; its last words:";

/// Rewrites the messages of one session.
pub(super) struct Redaction {
    /// The arguments and their parts, the longest first. An error may quote the value of
    /// `--key=value` alone, or one word of a shell's command line.
    words: Vec<String>,
}

impl Redaction {
    pub fn of(agent: &Launch) -> Self {
        let is_separator = |it: char| it.is_whitespace() || "=:,;&?@'\"".contains(it);
        let mut words = Vec::new();
        for argument in agent.command.iter().skip(1) {
            words.push(argument.clone());
            words.extend(argument.split(is_separator).map(String::from));
        }
        words.retain(|word| word.len() >= MIN_WORD_BYTES);
        words.sort_by_key(|word| std::cmp::Reverse(word.len()));
        Self { words }
    }

    /// The message as a guest may see it.
    pub fn message(&self, message: Message) -> Message {
        match message {
            Message::Response { id, result: Ok(result) } => {
                Message::Response { id, result: Ok(self.page(result)) }
            }
            Message::Response { id, result: Err(error) } => {
                Message::Response { id, result: Err(self.error(error)) }
            }
            Message::Notification { method, params } if method == wire::RECORD => {
                Message::Notification { method, params: self.record(params) }
            }
            Message::Notification { method, params } => {
                Message::Notification { method, params: self.error_in(params) }
            }
            other => other,
        }
    }

    /// Only the result of `_turnwire/read` has records.
    fn page(&self, result: Json) -> Json {
        let Some(records) = result.get("records") else { return result };
        let records: Vec<_> = records.elements().into_iter().map(|it| self.record(it)).collect();
        result.with("records", &records)
    }

    fn record(&self, record: Json) -> Json {
        let Some(payload) = record.get("payload") else { return record };
        match record.get_text("kind").as_deref() {
            Some(Entry::UPDATE) => record,
            Some("session_created" | "setup_changed") => {
                let agent: Launch = payload.field("agent").unwrap_or_default();
                record.with(
                    "payload",
                    &payload.with("agent", &agent.without_arguments()).with("setup", &()),
                )
            }
            _ if payload.given("error").is_some() => {
                record.with("payload", &self.error_in(payload))
            }
            _ => record,
        }
    }

    fn error_in(&self, object: Json) -> Json {
        let Some(error) = object.given("error") else { return object };
        object.with("error", &self.error(RpcError::from_json(&error)))
    }

    fn error(&self, error: RpcError) -> RpcError {
        let cause = error.data.as_ref().and_then(|data| data.get_text("cause"));
        let mut message = error.message.as_str();
        if error.cause() == Some(turnwire::proto::Cause::AgentEnded) {
            // Standard error is cut to length, so it may hold a part of a key that no word matches.
            message = message.lines().next().unwrap_or_default();
            message = message.trim_end_matches(BEFORE_STANDARD_ERROR);
        }
        let mut data = error.data.and_then(|data| data.decode::<Value>().ok());
        if let Some(data) = &mut data {
            self.hide_in_value(data);
            // Clients act on our own causes, which an argument such as `agent` must not garble.
            if let Some(cause) = cause.filter(|cause| self.is_plain_name(cause)) {
                data["cause"] = cause.into();
            }
        }
        RpcError { code: error.code, message: self.hide_in(message), data: data.map(Json::from) }
    }

    fn is_plain_name(&self, cause: &str) -> bool {
        let is_name = cause.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        is_name && !self.words.iter().any(|word| word == cause)
    }

    fn hide_in_value(&self, value: &mut Value) {
        match value {
            Value::String(text) => *text = self.hide_in(text),
            Value::Array(items) => {
                for item in items {
                    self.hide_in_value(item);
                }
            }
            Value::Object(members) => {
                for member in members.values_mut() {
                    self.hide_in_value(member);
                }
            }
            _ => {}
        }
    }

    fn hide_in(&self, text: &str) -> String {
        let mut text = text.to_owned();
        for word in &self.words {
            text = text.replace(word, PLACEHOLDER);
        }
        text
    }
}
