use std::fmt;

use crate::{
    Frame, Json, RawUpdate, RpcError,
    acp::UpdateSpans,
    json::scan::{Scanner, Span},
};

/// A JSON-RPC message. Its parts share the bytes of the frame that it came in.
#[derive(Clone, Debug, PartialEq)]
pub enum Message {
    /// A well-formed `session/update` notification.
    Update(RawUpdate),
    /// A call that needs a response.
    Request {
        /// To echo in the response.
        id: Id,
        /// The method's name.
        method: String,
        /// `{}` if the request had none.
        params: Json,
    },
    /// Any other call that needs none.
    Notification {
        /// The method's name.
        method: String,
        /// `{}` if the notification had none.
        params: Json,
    },
    /// The answer to a request.
    Response {
        /// The request's id.
        id: Id,
        /// Its result or error.
        result: Result<Json, RpcError>,
    },
}

/// A request's id, exactly as its sender wrote it: `7` is not `"7"`, and 2^53+1 is not rounded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Id(Json);

impl Id {
    /// The id for an answer to a frame whose own id cannot be read.
    pub fn null() -> Self {
        Self(Json::null())
    }

    /// Accepts a string, a number or null.
    pub fn from_json(json: Json) -> Option<Self> {
        matches!(json.as_str().as_bytes()[0], b'"' | b'-' | b'0'..=b'9' | b'n')
            .then_some(Self(json))
    }

    /// The id as JSON.
    pub fn as_json(&self) -> &Json {
        &self.0
    }

    /// Its value, if it is a number such as turnwire gives its own requests.
    pub fn number(&self) -> Option<u64> {
        self.0.as_str().parse().ok()
    }
}

impl From<u64> for Id {
    fn from(number: u64) -> Self {
        Self(Json::encode(&number).expect("numbers serialise"))
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

/// A frame that is not a JSON-RPC message.
#[derive(Clone, Debug, PartialEq)]
pub enum Malformed {
    /// Not JSON, and no attempt at JSON-RPC: log text.
    Text(Frame),
    /// Not JSON, but it starts with `{` and mentions `"jsonrpc"`: a message was lost.
    Broken {
        /// The offset of the first byte that does not fit.
        at: usize,
    },
    /// JSON, but not JSON-RPC.
    Invalid {
        /// Its id, or null.
        id: Id,
        /// The frame.
        frame: Frame,
    },
}

impl Malformed {
    /// What a server answers, by JSON-RPC.
    pub fn response(&self) -> (Id, RpcError) {
        match self {
            Self::Invalid { id, .. } => {
                (id.clone(), RpcError::new(RpcError::INVALID_REQUEST, "Invalid request"))
            }
            _ => (Id::null(), RpcError::new(RpcError::PARSE_ERROR, "Parse error")),
        }
    }
}

#[derive(Default)]
struct Spans {
    version: Span,
    id: Span,
    method: Span,
    result: Span,
    error: Span,
    update: UpdateSpans,
}

impl Message {
    /// Checks and classifies a frame in one pass, whatever the order of its keys.
    ///
    /// ```
    /// use turnwire_proto::{Frame, Message};
    ///
    /// let frame = Frame::new(r#"{"jsonrpc":"2.0","id":"7","method":"_ping"}"#);
    /// let Ok(Message::Request { id, method, .. }) = Message::parse(frame) else { panic!() };
    /// assert_eq!((id.to_string().as_str(), method.as_str()), ("\"7\"", "_ping"));
    /// ```
    #[inline]
    pub fn parse(frame: Frame) -> Result<Self, Malformed> {
        Self::parse_with_depth(frame, Json::DEFAULT_MAX_DEPTH)
    }

    /// The same, with another limit on nesting for when its parts are decoded.
    pub fn parse_with_depth(frame: Frame, max_depth: u16) -> Result<Self, Malformed> {
        let (mut spans, mut depth) = (Spans::default(), 0);
        let scanned = Scanner::whole(&frame, |scanner| {
            scanner.object(|scanner, key| {
                let span = match key {
                    b"jsonrpc" => &mut spans.version,
                    b"method" => &mut spans.method,
                    b"params" => return spans.update.scan_params(scanner),
                    b"id" => &mut spans.id,
                    b"result" => &mut spans.result,
                    b"error" => &mut spans.error,
                    _ => &mut Span::default(),
                };
                *span = scanner.value()?;
                Ok(())
            })?;
            depth = scanner.deepest + UpdateSpans::LEVELS + 1;
            Ok(())
        });
        if let Err(at) = scanned {
            let is_broken = frame.starts_with('{') && frame.contains("\"jsonrpc\"");
            return Err(if is_broken { Malformed::Broken { at } } else { Malformed::Text(frame) });
        }
        let json = Json::checked(frame, max_depth).nesting_at_most(depth);
        let text = json.as_str();
        let is_rpc = spans.version.is_string(text, "2.0");
        if is_rpc
            && !spans.id.is_present()
            && spans.method.is_string(text, RawUpdate::METHOD)
            && spans.update.is_complete(text)
        {
            return Ok(Self::Update(RawUpdate::new(json, spans.update)));
        }
        let id = spans.id.is_present().then(|| Id::from_json(json.slice(spans.id)));
        is_rpc.then(|| Self::classify(&json, &spans, id.clone())).flatten().ok_or_else(|| {
            let id = id.flatten().unwrap_or_else(Id::null);
            Malformed::Invalid { id, frame: json.as_frame().clone() }
        })
    }

    /// `id` is `Some(None)` when it is present but of a kind that JSON-RPC forbids.
    fn classify(json: &Json, spans: &Spans, id: Option<Option<Id>>) -> Option<Self> {
        let text = json.as_str();
        let is_given = |span: Span| span.is_present() && span.of(text) != b"null";
        if spans.method.is_present() {
            let method = spans.method.text(text)?.into_owned();
            let params = match spans.update.params {
                params if is_given(params) => json.slice(params),
                _ => Json::object([]),
            };
            return Some(match id {
                Some(id) => Self::Request { id: id?, method, params },
                None => Self::Notification { method, params },
            });
        }
        let result = if is_given(spans.error) {
            Err(RpcError::from_json(&json.slice(spans.error)))
        } else {
            Ok(spans.result.is_present().then(|| json.slice(spans.result))?)
        };
        Some(Self::Response { id: id??, result })
    }
}
