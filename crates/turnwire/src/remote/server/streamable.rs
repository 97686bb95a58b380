//! The requests of Streamable HTTP.

use std::{
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::Duration,
};

use axum::{
    body::Body,
    http::{HeaderMap, HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use futures_util::StreamExt;
use tokio::time::timeout;
use turnwire_proto::{Message, method::INITIALIZE};

use super::{Admission, Refusal, Running, connection::Connection, parts::Received, refusal, text};
use crate::{
    durable::wire,
    remote::http::{
        self, CONNECTION_HEADER, CONTROL, EVENT_STREAM, JSON, Part, SEQUENCE_HEADER, SESSION_HEADER,
    },
    transport::{Frame, Packet},
};

/// How long a post's body may stall.
const STALL: Duration = Duration::from_secs(30);
/// How long an ended connection's last events have to be fetched.
const LAST_EVENTS: Duration = Duration::from_secs(2);

impl Running {
    /// Another identity's connection looks like none.
    fn connection(
        &self,
        headers: &HeaderMap,
        admission: &Admission,
    ) -> Result<Arc<Connection>, Refusal> {
        let id = text(headers, CONNECTION_HEADER)
            .ok_or_else(|| refusal(StatusCode::BAD_REQUEST, "Acp-Connection-Id is missing"))?;
        let connection =
            self.connections.lock().get(id).filter(|it| it.identity == admission.identity).cloned();
        connection.ok_or_else(|| refusal(StatusCode::NOT_FOUND, "There is no such connection"))
    }

    pub(super) fn stream(
        &self,
        headers: &HeaderMap,
        admission: &Admission,
    ) -> Result<Response, Refusal> {
        if !text(headers, header::ACCEPT).is_some_and(|accept| accept.contains(EVENT_STREAM)) {
            return Err(refusal(StatusCode::NOT_ACCEPTABLE, "Accept text/event-stream"));
        }
        let connection = self.connection(headers, admission)?;
        let session = headers.get(SESSION_HEADER).map(|id| String::from_utf8_lossy(id.as_bytes()));
        let events =
            connection.streams.subscribe(session.as_deref(), self.server.limits.max_streams)?;
        let headers = [
            ("content-type", EVENT_STREAM),
            ("cache-control", "no-store"),
            ("x-accel-buffering", "no"),
        ];
        Ok((headers, Body::from_stream(events.map(Ok::<_, Infallible>))).into_response())
    }

    pub(super) fn delete(
        &self,
        headers: &HeaderMap,
        admission: &Admission,
    ) -> Result<Response, Refusal> {
        self.connection(headers, admission)?.streams.input_ended.cancel();
        Ok(StatusCode::ACCEPTED.into_response())
    }

    pub(super) async fn post(
        self: &Arc<Self>,
        headers: &HeaderMap,
        body: Body,
        admission: Admission,
    ) -> Result<Response, Refusal> {
        let kind = text(headers, header::CONTENT_TYPE).and_then(|kind| kind.split(';').next());
        if !kind.is_some_and(|kind| kind.trim().eq_ignore_ascii_case(JSON)) {
            return Err(refusal(StatusCode::UNSUPPORTED_MEDIA_TYPE, "Send application/json"));
        }
        let connection = headers
            .contains_key(CONNECTION_HEADER)
            .then(|| self.connection(headers, &admission))
            .transpose()?;
        let received =
            self.read_body(headers, body, connection.as_deref(), admission.is_restricted).await?;
        let Some(connection) = connection else {
            return self.open(headers, Frame::new(received.bytes), admission).await;
        };
        let sequence = text(headers, SEQUENCE_HEADER).filter(|_| connection.is_sequenced);
        if let Some(part) = sequence.and_then(Part::parse) {
            return self.post_part(&connection, part, received).await;
        }
        let frame = Frame::new(received.bytes);
        let bad = |why| refusal(StatusCode::BAD_REQUEST, why);
        let packet = match sequence {
            Some(CONTROL) => Packet::from_json(&frame).ok_or_else(|| bad("That is no packet"))?,
            Some(number) => Packet::Frame {
                tseq: number.parse().map_err(|_| bad("That is no sequence number"))?,
                frame,
            },
            None if connection.is_sequenced => return Err(bad("Turnwire-Sequence is missing")),
            None => {
                let message =
                    Message::parse(frame.clone()).map_err(|_| bad("Send one JSON-RPC message"))?;
                let (named, in_header) = (
                    http::session_of(&message),
                    text(headers, SESSION_HEADER).filter(|id| http::can_have_stream(id)),
                );
                if named
                    .as_deref()
                    .zip(in_header)
                    .is_some_and(|(named, in_header)| named != in_header)
                {
                    return Err(bad("Acp-Session-Id is not the message's session"));
                }
                if let (Message::Request { id, .. }, Some(session)) =
                    (&message, named.as_deref().or(in_header))
                {
                    connection.streams.expect_response(
                        id,
                        session,
                        self.server.limits.max_streams,
                    )?;
                }
                Packet::Frame { tseq: std::num::NonZeroU64::MIN, frame }
            }
        };
        connection.post(packet).await?;
        Ok(StatusCode::ACCEPTED.into_response())
    }

    async fn post_part(
        &self,
        connection: &Connection,
        part: Part,
        body: Received,
    ) -> Result<Response, Refusal> {
        self.check_size(part.total)?;
        let whole = connection.unfinished.lock().add(part, body)?;
        if let Some(whole) = whole {
            connection
                .post(Packet::Frame { tseq: part.tseq, frame: Frame::new(whole.bytes) })
                .await?;
        }
        Ok(StatusCode::ACCEPTED.into_response())
    }

    fn check_size(&self, message_bytes: usize) -> Result<(), Refusal> {
        let limit = self.server.limits.max_frame_bytes + wire::WRAPPING_BYTES;
        if message_bytes > limit {
            return Err((
                StatusCode::PAYLOAD_TOO_LARGE,
                format!("A message has {limit} bytes at most"),
            ));
        }
        Ok(())
    }

    async fn read_body(
        &self,
        headers: &HeaderMap,
        body: Body,
        connection: Option<&Connection>,
        is_restricted: bool,
    ) -> Result<Received, Refusal> {
        let mut room = self.posted_bytes.share(is_restricted);
        let busy = |_| {
            refusal(
                StatusCode::SERVICE_UNAVAILABLE,
                "The server is receiving as much as it can hold",
            )
        };
        let length = text(headers, header::CONTENT_LENGTH).and_then(|it| it.parse().ok());
        self.check_size(length.unwrap_or(0))?;
        let (mut pieces, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(piece) = timeout(STALL, pieces.next())
            .await
            .map_err(|_| refusal(StatusCode::REQUEST_TIMEOUT, "The body stalled"))?
        {
            let piece =
                piece.map_err(|_| refusal(StatusCode::BAD_REQUEST, "The body is cut short"))?;
            self.check_size(bytes.len() + piece.len())?;
            room.grow(piece.len()).map_err(busy)?;
            connection
                .iter()
                .for_each(|it| _ = it.bytes_read.fetch_add(piece.len() as u64, Relaxed));
            bytes.extend_from_slice(&piece);
        }
        Ok(Received { bytes, room })
    }

    async fn open(
        self: &Arc<Self>,
        headers: &HeaderMap,
        frame: Frame,
        admission: Admission,
    ) -> Result<Response, Refusal> {
        let request = match Message::parse(frame.clone()) {
            Ok(Message::Request { id, method, .. }) if method == INITIALIZE => id,
            _ => {
                return Err(refusal(
                    StatusCode::BAD_REQUEST,
                    "Send initialize, or name a connection in Acp-Connection-Id",
                ));
            }
        };
        let (place, id, is_sequenced) = (
            self.take_place(&admission)?,
            uuid::Uuid::new_v4().to_string(),
            headers.contains_key(SEQUENCE_HEADER),
        );
        let (connection, transport, greeting) =
            Connection::new(admission.identity, is_sequenced, request, frame);
        self.connections.lock().insert(id.clone(), connection.clone());
        let (running, served, name) = (self.clone(), connection.clone(), id.clone());
        tokio::spawn(async move {
            // A task of its own, so that a panic does not skip the rest.
            _ = tokio::spawn((admission.serve)(transport)).await;
            served.streams.input_ended.cancel();
            _ = timeout(LAST_EVENTS, served.streams.drained()).await;
            running.connections.lock().remove(&name);
            served.streams.abort();
            drop(place);
        });
        // If the client leaves or is refused now, nobody will know this connection's id.
        let unclaimed = connection.streams.input_ended.clone().drop_guard();
        let greeting = greeting
            .await
            .map_err(|_| refusal(StatusCode::BAD_GATEWAY, "The agent ended without an answer"))?;
        let is_accepted =
            matches!(Message::parse(greeting.clone()), Ok(Message::Response { result: Ok(_), .. }));
        let mut response = ([(header::CONTENT_TYPE, JSON)], greeting.into_bytes()).into_response();
        if is_accepted {
            unclaimed.disarm();
            connection.streams.await_reader();
            response
                .headers_mut()
                .insert(CONNECTION_HEADER, id.parse().expect("a UUID is a header"));
            response.headers_mut().extend(
                is_sequenced.then(|| {
                    (header::HeaderName::from_static(SEQUENCE_HEADER), HeaderValue::from(1))
                }),
            );
        }
        Ok(response)
    }
}
