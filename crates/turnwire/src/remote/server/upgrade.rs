//! The WebSocket handshake. It names no subprotocol or extension to an ACP client.

use axum::{
    body::Body,
    http::{StatusCode, header, request::Parts},
    response::Response,
};
use hyper_util::rt::TokioIo;
use tokio_tungstenite::tungstenite::{handshake::derive_accept_key, protocol::Role};

use super::{Admission, BROWSER_PROTOCOL, Refusal, Running, protocols, refusal, text};
use crate::remote::{http::CONNECTION_HEADER, websocket};

impl Running {
    pub(super) fn upgrade(
        &self,
        mut request: Parts,
        admission: Admission,
    ) -> Result<Response, Refusal> {
        let headers = &request.headers;
        let is_websocket = text(headers, header::UPGRADE)
            .is_some_and(|it| it.eq_ignore_ascii_case("websocket"))
            && text(headers, header::SEC_WEBSOCKET_VERSION) == Some("13");
        let upgrade =
            request.extensions.remove::<hyper::upgrade::OnUpgrade>().filter(|_| is_websocket);
        let Some((upgrade, key)) = upgrade.zip(headers.get(header::SEC_WEBSOCKET_KEY)) else {
            return Err(refusal(
                StatusCode::BAD_REQUEST,
                "That is no WebSocket handshake of version 13",
            ));
        };
        let (place, limit) = (self.take_place()?, self.server.limits.max_frame_bytes);
        tokio::spawn(async move {
            if let Ok(stream) = upgrade.await {
                (admission.serve)(
                    websocket::transport(TokioIo::new(stream), Role::Server, limit).await,
                )
                .await;
            }
            drop(place);
        });
        let mut response = Response::builder()
            .status(StatusCode::SWITCHING_PROTOCOLS)
            .header(header::CONNECTION, "upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_ACCEPT, derive_accept_key(key.as_bytes()))
            .header(CONNECTION_HEADER, uuid::Uuid::new_v4().to_string());
        if protocols(headers).any(|protocol| protocol == BROWSER_PROTOCOL) {
            response = response.header(header::SEC_WEBSOCKET_PROTOCOL, BROWSER_PROTOCOL);
        }
        Ok(response.body(Body::empty()).expect("these headers are valid"))
    }
}
