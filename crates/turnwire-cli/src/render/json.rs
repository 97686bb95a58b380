//! The events of `--json`. What the agent wrote is copied, never serialised again.

use std::fmt::Write;

use serde_json::json;
use turnwire::{
    Error, Json, RpcError,
    client::PermissionChoice,
    durable::{Entry, Record},
    proto::RawUpdate,
};

use super::Ending;

#[derive(Default)]
pub struct Events {
    /// The start of an update's line, and the session and turn that it is for.
    start: String,
    session: String,
    turn: Option<u64>,
}

impl Events {
    #[inline]
    pub fn update(
        &mut self,
        update: &RawUpdate,
        turn: Option<u64>,
        ordinal: u64,
        meta: Option<Json>,
        line: &mut String,
    ) {
        let session = update.session_id();
        if self.start.is_empty() || self.turn != turn || self.session != session {
            (self.session, self.turn) = (session.into_owned(), turn);
            let (session, turn) = (json!(self.session), json!(turn));
            self.start =
                format!(r#"{{"type":"update","sessionId":{session},"turn":{turn},"ordinal":"#);
        }
        line.push_str(&self.start);
        line.push_str(itoa::Buffer::new().format(ordinal));
        line.push_str(r#","update":"#);
        line.push_str(update.json_text());
        if let Some(meta) = meta {
            line.extend([r#","_meta":"#, meta.as_str()]);
        }
        line.push('}');
    }
}

/// A line of `log --json`.
#[inline]
pub fn record(record: &Record, root: Option<&str>, line: &mut String) {
    let mut number = itoa::Buffer::new();
    line.extend([r#"{"offset":"#, number.format(record.offset)]);
    match &record.entry {
        Entry::Update(update) => {
            line.extend([r#","kind":""#, Entry::UPDATE, r#"","ts":"#, number.format(record.ts)]);
            line.extend([r#","payload":"#, update.json_text()]);
            if root != Some(&update.session_id()) {
                line.extend([r#","sessionId":"#, update.quoted_session_id()]);
            }
        }
        entry => {
            let (kind, ts, payload) = (json!(entry.kind()), record.ts, entry.payload());
            _ = write!(line, r#","kind":{kind},"ts":{ts},"payload":{payload}"#);
        }
    }
    line.push('}');
}

pub fn permission(
    session: &str,
    call: &Json,
    chosen: Option<&PermissionChoice>,
    line: &mut String,
) {
    _ = write!(
        line,
        r#"{{"type":"permission","sessionId":{},"toolCall":{call},"optionId":{},"allowed":{}}}"#,
        json!(session),
        json!(chosen.map(|option| &option.option_id)),
        chosen.is_some_and(PermissionChoice::allows),
    );
}

pub fn turn_end(ending: &Ending, line: &mut String) {
    let Ending { session, turn, count, outcome } = ending;
    let (session, turn) = (json!(session), json!(turn));
    _ = write!(line, r#"{{"type":"turn_end","sessionId":{session},"turn":{turn},"count":{count},"#);
    _ = match outcome {
        Ok(reason) => write!(line, r#""stopReason":{}}}"#, json!(reason.name())),
        Err(error) => write!(line, r#""error":{}}}"#, RpcError::from(error.clone()).to_json()),
    };
}

pub fn failure(error: &anyhow::Error, line: &mut String) {
    let error = match error.downcast_ref() {
        Some(Error::Rpc(answer)) => answer.clone(),
        _ => RpcError::internal(format_args!("{error:#}")),
    };
    _ = write!(line, r#"{{"type":"error","error":{}}}"#, error.to_json());
}

pub fn detached(session: &str, line: &mut String) {
    _ = write!(line, r#"{{"type":"detached","sessionId":{}}}"#, json!(session));
}
