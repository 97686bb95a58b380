use std::borrow::Cow;

use super::tool_calls::ToolCallFacts;
use crate::{
    Batch, Frame, Json, JsonError, Message, UpdateKind,
    json::scan::{Scanned, Scanner, Span},
    method,
    schema::SessionUpdate,
};

/// A `session/update` as the agent wrote it.
///
/// The session, the kind and a chunk's text were located when the frame was parsed, so reading
/// them is cheap. [`decode`](Self::decode) gives the rest.
#[derive(Clone, Debug, PartialEq)]
pub struct RawUpdate {
    frame: Json,
    meta: Span,
    session: Span,
    update: Span,
    /// A tool call's id, or else the text of a content block, if there is either.
    detail: Span,
    kind: UpdateKind,
    tool_call: ToolCallFacts,
}

/// Where an update's parts would be. The method may come after the parameters, so these are
/// noted for every message.
#[derive(Clone, Copy, Default)]
pub(crate) struct UpdateSpans {
    pub params: Span,
    meta: Span,
    session: Span,
    update: Span,
    kind: Span,
    content_type: Span,
    text: Span,
    tool_call_id: Span,
    tool_kind: Span,
    tool_status: Span,
}

// A repeated key starts its part afresh: the last one wins, as in other JSON readers.
impl UpdateSpans {
    /// How many levels of objects it goes into.
    pub const LEVELS: usize = 3;

    #[inline(always)]
    pub fn scan_params(&mut self, scanner: &mut Scanner) -> Scanned<()> {
        *self = Self::default();
        self.params = scanner.object(|scanner, key| {
            match key {
                b"sessionId" => self.session = scanner.value()?,
                b"_meta" => self.meta = scanner.value()?,
                b"update" => self.scan_update(scanner)?,
                _ => _ = scanner.value()?,
            }
            Ok(())
        })?;
        Ok(())
    }

    #[inline(always)]
    fn scan_update(&mut self, scanner: &mut Scanner) -> Scanned<()> {
        (self.kind, self.text) = Default::default();
        (self.tool_call_id, self.tool_kind, self.tool_status) = Default::default();
        self.update = scanner.object(|scanner, key| {
            match key {
                b"sessionUpdate" => self.kind = scanner.value()?,
                b"content" => self.scan_content(scanner)?,
                b"toolCallId" => self.tool_call_id = scanner.value()?,
                b"kind" => self.tool_kind = scanner.value()?,
                b"status" => self.tool_status = scanner.value()?,
                _ => _ = scanner.value()?,
            }
            Ok(())
        })?;
        Ok(())
    }

    #[inline(always)]
    fn scan_content(&mut self, scanner: &mut Scanner) -> Scanned<()> {
        (self.content_type, self.text) = Default::default();
        scanner.object(|scanner, key| {
            let value = scanner.value()?;
            match key {
                b"type" => self.content_type = value,
                b"text" => self.text = value,
                _ => {}
            }
            Ok(())
        })?;
        Ok(())
    }

    #[inline]
    pub fn is_complete(&self, json: &str) -> bool {
        self.update.is_present() && self.session.of(json).first() == Some(&b'"')
    }
}

impl RawUpdate {
    /// The method's name.
    pub const METHOD: &str = method::SESSION_UPDATE;

    #[inline]
    pub(crate) fn new(frame: Json, spans: UpdateSpans) -> Self {
        let json = frame.as_str();
        let kind = spans.kind.text(json).map_or(UpdateKind::Unknown, |tag| UpdateKind::named(&tag));
        let (mut detail, mut tool_call) = (Span::default(), ToolCallFacts::default());
        if kind.is_about_tool_call() {
            let (tool_kind, status) = (spans.tool_kind.text(json), spans.tool_status.text(json));
            tool_call = ToolCallFacts::new(tool_kind.as_deref(), status.as_deref());
            detail = spans.tool_call_id;
        } else if spans.content_type.is_string(json, "text") {
            detail = spans.text;
        }
        let UpdateSpans { meta, session, update, .. } = spans;
        Self { frame, meta, session, update, detail, kind, tool_call }
    }

    /// Wraps an update object that was stored apart from its frame. Gives `None` for what no agent
    /// could have sent as an update.
    pub fn of_session(session: &str, update: &Json) -> Option<Self> {
        let mut batch = Batch::default();
        batch.update(&Json::from(session), update);
        match Message::parse(batch.into_frames().next()?) {
            Ok(Message::Update(update)) => Some(update),
            _ => None,
        }
    }

    /// The session that it belongs to.
    #[inline]
    pub fn session_id(&self) -> Cow<'_, str> {
        self.session.text(self.frame.as_str()).expect("the id was checked to be a string")
    }

    /// The same as a JSON string, as it was written.
    #[inline]
    #[doc(hidden)]
    pub fn quoted_session_id(&self) -> &str {
        &self.frame.as_str()[self.session.range()]
    }

    /// What it is about.
    #[inline]
    pub fn kind(&self) -> UpdateKind {
        self.kind
    }

    /// The text, if this is a chunk of the agent's message. Thoughts are not; see
    /// [`chunk_text`](Self::chunk_text). Half of a surrogate pair reads as U+FFFD.
    #[inline]
    pub fn text(&self) -> Option<Cow<'_, str>> {
        if self.kind == UpdateKind::AgentMessageChunk { self.chunk_text() } else { None }
    }

    /// The text of any kind of chunk: a message, a thought, or the user's own words.
    #[inline]
    pub fn chunk_text(&self) -> Option<Cow<'_, str>> {
        if self.kind.is_about_tool_call() { None } else { self.detail.text(self.frame.as_str()) }
    }

    /// The id of the tool call that it is about, and what it says of that call.
    #[inline]
    pub(crate) fn tool_call(&self) -> Option<(Cow<'_, str>, ToolCallFacts)> {
        if !self.kind.is_about_tool_call() {
            return None;
        }
        Some((self.detail.text(self.frame.as_str())?, self.tool_call))
    }

    /// The typed view. It fails for a kind or a content type that the schema crate does not know;
    /// [`json`](Self::json) still has all of such an update.
    pub fn decode(&self) -> Result<SessionUpdate, JsonError> {
        self.json().decode_by_shape()
    }

    /// The update object, byte for byte.
    pub fn json(&self) -> Json {
        self.frame.slice(self.update)
    }

    /// The same as text, which saves counting a reference.
    #[inline]
    pub fn json_text(&self) -> &str {
        &self.frame.as_str()[self.update.range()]
    }

    /// The notification's parameters.
    pub fn params(&self) -> Json {
        self.frame.get("params").expect("an update has parameters")
    }

    /// The `_meta` beside the update, untouched.
    #[inline]
    pub fn meta(&self) -> Option<Json> {
        self.meta.is_present().then(|| self.frame.slice(self.meta))
    }

    /// The whole notification.
    #[inline]
    pub fn frame(&self) -> &Frame {
        self.frame.as_frame()
    }

    /// Stops sharing the read buffer. Worth calling on a few updates kept out of a long stream.
    pub fn compact(&mut self) {
        self.frame = self.frame.compact();
    }
}
