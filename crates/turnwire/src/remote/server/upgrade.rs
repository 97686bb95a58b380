//! The WebSocket handshake. It names no subprotocol or extension to an ACP client.

use axum::{
    body::Body,
    http::{HeaderValue, Request, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::{
    handshake::server::create_response_with_body, protocol::Role,
};

use super::{Admission, BROWSER_PROTOCOL, Refusal, Running, metered, protocols};
use crate::remote::{http::CONNECTION_HEADER, websocket};

impl Running {
    pub(super) fn upgrade(&self, parts: Parts, admission: Admission) -> Result<Response, Refusal> {
        let mut request = Request::from_parts(parts, ());
        let mut response = match create_response_with_body(&request, Body::empty) {
            Ok(response) => response,
            Err(error) => {
                let version = [(header::SEC_WEBSOCKET_VERSION, "13")];
                return Ok((StatusCode::BAD_REQUEST, version, error.to_string()).into_response());
            }
        };
        let upgrade = hyper::upgrade::on(&mut request);
        let (place, limit) = (self.take_place(&admission)?, self.server.limits.max_frame_bytes);
        let received = self.posted_bytes.share(admission.is_restricted);
        tokio::spawn(async move {
            if let Ok(stream) = upgrade.await {
                let stream = TokioIo::new(stream);
                let transport = if admission.is_restricted {
                    metered::transport(stream, limit, received).await
                } else {
                    websocket::transport(stream, Role::Server, limit).await
                };
                (admission.serve)(transport).await;
            }
            drop(place);
        });
        let id = uuid::Uuid::new_v4().to_string().parse().expect("a UUID is a header");
        response.headers_mut().insert(CONNECTION_HEADER, id);
        if protocols(request.headers()).any(|protocol| protocol == BROWSER_PROTOCOL) {
            let protocol = HeaderValue::from_static(BROWSER_PROTOCOL);
            response.headers_mut().insert(header::SEC_WEBSOCKET_PROTOCOL, protocol);
        }
        Ok(response)
    }
}
