//! Writes messages into a batch. Parameters and results go out as they are given.

use crate::{
    Batch, Id, Json, JsonError, Message, RawUpdate, RpcError, UpdateKind,
    json::{string::quote, write::write},
    method::UPDATE_START,
    schema::SessionUpdate,
};

const ID_START: &str = r#"{"jsonrpc":"2.0","id":"#;

impl crate::Frame {
    /// Whether it starts as the updates do that a [`Batch`] writes. A relay may pass such a frame of
    /// our own on unread.
    #[inline]
    #[doc(hidden)]
    pub fn starts_as_update(&self) -> bool {
        self.starts_with(UPDATE_START)
    }
}

impl Batch {
    /// Appends a request.
    pub fn request(&mut self, id: &Id, method: &str, params: &Json) {
        self.extend(&[ID_START, id.as_json().as_str(), r#","method":"#]);
        self.method_and_params(method, params);
    }

    /// Appends a notification.
    pub fn notification(&mut self, method: &str, params: &Json) {
        self.extend(&[r#"{"jsonrpc":"2.0","method":"#]);
        self.method_and_params(method, params);
    }

    fn method_and_params(&mut self, method: &str, params: &Json) {
        quote(method, &mut self.lines);
        self.extend(&[r#","params":"#, params.as_str(), "}\n"]);
    }

    /// Appends a response.
    pub fn response(&mut self, id: &Id, result: &Result<Json, RpcError>) {
        match result {
            Ok(result) => self.extend(&[
                ID_START,
                id.as_json().as_str(),
                r#","result":"#,
                result.as_str(),
                "}\n",
            ]),
            Err(error) => self.error_response(id, &error.to_json()),
        }
    }

    /// Appends a response whose `error` is any value, for a peer that reads no usual error.
    pub fn error_response(&mut self, id: &Id, error: &Json) {
        self.extend(&[ID_START, id.as_json().as_str(), r#","error":"#, error.as_str(), "}\n"]);
    }

    /// Appends a `session/update`. `session` is the id as a JSON string.
    pub fn update(&mut self, session: &Json, update: &Json) {
        self.extend(&[UPDATE_START, session.as_str(), r#","update":"#, update.as_str(), "}}\n"]);
    }

    /// Appends an update that was received, with another `_meta`.
    #[inline]
    pub(crate) fn relayed_update(&mut self, update: &RawUpdate, meta: Option<&Json>) {
        self.extend(&[
            UPDATE_START,
            update.quoted_session_id(),
            r#","update":"#,
            update.json_text(),
        ]);
        if let Some(meta) = meta {
            self.extend(&[r#","_meta":"#, meta.as_str()]);
        }
        self.extend(&["}}\n"]);
    }

    /// Appends any message.
    pub fn message(&mut self, message: &Message) {
        match message {
            Message::Update(update) => self.push(update.frame()),
            Message::Request { id, method, params } => self.request(id, method, params),
            Message::Notification { method, params } => self.notification(method, params),
            Message::Response { id, result } => self.response(id, result),
        }
    }

    /// Appends a `session/update`, serialised in place. It appends nothing if that fails.
    pub fn typed_update(
        &mut self,
        session: &Json,
        update: &SessionUpdate,
    ) -> Result<(), JsonError> {
        let start = self.len();
        self.extend(&[UPDATE_START, session.as_str(), r#","update":"#]);
        write(update, &mut self.lines).inspect_err(|_| self.lines.truncate(start))?;
        self.extend(&["}}\n"]);
        Ok(())
    }

    /// Appends a `session/update` with a chunk of text, without building the update first.
    #[inline]
    pub fn text_chunk(&mut self, session: &Json, kind: UpdateKind, text: &str) {
        self.extend(&[
            UPDATE_START,
            session.as_str(),
            r#","update":{"sessionUpdate":""#,
            kind.name(),
        ]);
        self.extend(&[r#"","content":{"type":"text","text":"#]);
        quote(text, &mut self.lines);
        self.extend(&["}}}}\n"]);
    }
}
