//! What our client does when something between it and the server interferes.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{
    body::Body,
    http::{Method, StatusCode},
    middleware::{Next, from_fn},
    response::{IntoResponse, Response},
};

use super::*;

/// A link on which the requests that `intercept` answers never reach the server.
async fn intercepted(
    kind: Kind,
    intercept: impl Fn(&Request) -> Option<Response> + Clone + Send + Sync + 'static,
) -> (Transport, Transport) {
    let layer = from_fn(move |request: Request, next: Next| {
        let response = intercept(&request);
        async move {
            match response {
                Some(response) => response,
                None => next.run(request).await,
            }
        }
    });
    link_through(kind, |router| router.layer(layer)).await
}

fn is_session_stream(request: &Request) -> bool {
    request.method() == Method::GET && request.headers().contains_key("acp-session-id")
}

#[test]
fn a_failed_post_closes_the_connection() {
    on_threads(async {
        for kind in [Kind::Sequenced, Kind::Plain] {
            let (mut near, mut far) = intercepted(kind, |request| {
                let headers = request.headers();
                let carries_frame = request.method() == Method::POST
                    && headers.contains_key("acp-connection-id")
                    && headers.get("turnwire-sequence").is_none_or(|it| it != "control");
                carries_frame.then(|| StatusCode::BAD_GATEWAY.into_response())
            })
            .await;
            _ = near.writer.write(&batch(load("s1"))).await;
            assert!(end_of(&mut near).await.to_string().contains("502"), "{kind:?}");
            drop(near);
            end_of(&mut far).await;
        }
    });
}

#[test]
fn a_sessions_stream_that_ends_closes_the_connection() {
    let check = async |kind| {
        let ends_at_once =
            |it: &Request| is_session_stream(it).then(|| Response::new(Body::empty()));
        let (mut near, _far) = intercepted(kind, ends_at_once).await;
        near.writer.write(&batch(load("s1"))).await.unwrap();
        assert!(end_of(&mut near).await.to_string().contains("ended a session's stream"));
    };
    on_threads(async { tokio::join!(check(Kind::Sequenced), check(Kind::Plain)) });
}

/// The client's end, where a session's stream is made of these pieces.
async fn fed(
    pieces: impl Iterator<Item = Vec<u8>> + Clone + Send + Sync + 'static,
) -> [Transport; 2] {
    let (mut near, far) = intercepted(Kind::Plain, move |request| {
        let pieces = futures_util::stream::iter(pieces.clone().map(Ok::<_, std::io::Error>));
        is_session_stream(request).then(|| Response::new(Body::from_stream(pieces)))
    })
    .await;
    near.writer.write(&batch(load("s1"))).await.unwrap();
    [near, far]
}

#[test]
fn events_are_read_in_every_form_that_the_standard_allows() {
    let stream = b"\xef\xbb\xbfdata:[\xc3\xa9\xff]\n\n: a comment\r\nretry: 5\r\n\r\nevent: ping\ndata: 0\n\ndata\n\n\
                  event: message\rdata: [2,\rdata: 3]\r\rdata: [4]\r\nid: x\r\n\r\ndata: [\"cut";
    on_threads(async {
        let [mut near, _far] = fed(stream.iter().map(|byte| vec![*byte])).await;
        assert_eq!(read(&mut near, 3).await, ["[é\u{fffd}]", "[2,\t3]", "[4]"]);
        assert!(end_of(&mut near).await.to_string().contains("ended a session's stream"));
    });
}

#[test]
fn an_endless_event_closes_the_connection() {
    on_threads(async {
        let line = format!("data: {}\n", "x".repeat(1 << 20));
        let [mut near, _far] = fed(std::iter::repeat(line.into_bytes())).await;
        assert!(matches!(end_of(&mut near).await, CloseReason::FrameTooLarge(_)));
    });
}

#[test]
fn an_upgrade_with_what_was_not_offered_is_refused() {
    on_threads(async {
        for name in ["sec-websocket-extensions", "sec-websocket-protocol"] {
            let add = axum::middleware::map_response(move |mut response: Response| async move {
                response.headers_mut().insert(name, "other".parse().unwrap());
                response
            });
            let opened = listen(Kind::WebSocket, handover().0.layer(add)).await.1.open().await;
            assert!(opened.is_err_and(|it| it.to_string().contains("does not speak WebSocket")));
        }
    });
}

#[test]
fn a_burst_of_sessions_opens_few_streams() {
    on_threads(async {
        let streams = Arc::new(AtomicUsize::new(0));
        let counted = streams.clone();
        let (mut near, mut far) = intercepted(Kind::Sequenced, move |request| {
            counted.fetch_add(is_session_stream(request).into(), Relaxed);
            None
        })
        .await;
        let notes = (0..200).map(|number| Frame::new(note(&format!("s{number}")).to_string()));
        near.writer.write(&notes.collect()).await.unwrap();
        read(&mut far, 200).await;
        assert!((1..=32).contains(&streams.load(Relaxed)), "{streams:?}");
    });
}
