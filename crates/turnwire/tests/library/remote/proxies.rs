//! Behind a proxy with nginx's habits: small bodies, no patience for silence, and a path of its own.

use std::time::Duration;

use axum::{
    http::{StatusCode, header},
    middleware::{Next, from_fn},
    response::{Html, IntoResponse},
};
use tokio::{io::AsyncReadExt, time};
use turnwire::remote::ServerLimits;

use super::{raw::*, *};

/// A link through a proxy that refuses a body of more than `limit` bytes.
async fn link_with_body_limit(kind: Kind, limit: usize) -> (Transport, Transport) {
    let proxy = from_fn(move |request: Request, next: Next| async move {
        let (head, body) = request.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await.unwrap();
        if body.len() > limit {
            return (StatusCode::PAYLOAD_TOO_LARGE, Html("<html>413</html>")).into_response();
        }
        next.run(Request::from_parts(head, body.into())).await
    });
    link_through(kind, |router| router.layer(proxy)).await
}

/// Its characters have three bytes, so that most cuts fall inside one.
fn large_note(bytes: usize) -> String {
    json!({ "jsonrpc": "2.0", "method": "_note", "params": ["€".repeat(bytes / 3)] }).to_string()
}

#[test]
fn messages_larger_than_a_proxys_limit_arrive_whole_and_in_order() {
    on_threads(async {
        for limit in [1 << 20, 20_000] {
            let (mut near, mut far) = link_with_body_limit(Kind::Sequenced, limit).await;
            let notes = [100_000, 1_500_000, 30, 1_200_000, 700_000, 60].map(large_note);
            near.writer.write(&notes.iter().cloned().map(Frame::new).collect()).await.unwrap();
            assert!(read(&mut far, notes.len()).await == notes, "{limit}");
        }
    });
}

#[test]
fn a_limit_that_parts_cannot_meet_is_named_with_its_cure() {
    on_threads(async {
        for kind in [Kind::Sequenced, Kind::Plain] {
            let (mut near, _far) = link_with_body_limit(kind, 1000).await;
            _ = near.writer.write(&batch(large_note(50_000))).await;
            let said = end_of(&mut near).await.to_string();
            assert!(said.contains("client_max_body_size") && !said.contains("<html>"), "{said}");
        }
    });
}

#[test]
fn parts_must_be_in_order_and_count_towards_the_limits() {
    on_threads(async {
        let (sender, mut ends) = mpsc::unbounded_channel();
        let limits = ServerLimits { max_posted_bytes: 200, ..ServerLimits::default() };
        let router = Server::new(Handover(sender)).limits(limits).router();
        let server = Raw::new(listen(Kind::Sequenced, router).await.0);
        let open = server.with(&server.with("Turnwire-Sequence: 1").initialize().await);
        let (mut far, _own) = (ends.recv().await.unwrap(), open.stream().await);
        for (part, bytes, status) in [
            ("1 5/10", 5, 400),
            ("1 0/10", 11, 400),
            ("1 0/99999999", 5, 413),
            ("1 0/10", 5, 202),
            ("2 5/10", 5, 400),
            ("1 0/190", 80, 202),
            ("1 80/190", 80, 202),
            ("2", 80, 503),
            ("1 160/190", 30, 202),
            ("2", 80, 202),
        ] {
            let post = open.with(&format!("Turnwire-Sequence: {part}"));
            assert_eq!(post.post(&"1".repeat(bytes)).await.status, status, "{part}");
        }
        assert_eq!(read(&mut far, 2).await, ["1".repeat(190), "1".repeat(80)]);
    });
}

/// For five minutes, each 20 s of silence must bring these bytes.
async fn assert_kept_alive(reply: &mut Reply, sign_of_life: &[u8]) {
    for _ in 0..15 {
        // A clock that stayed paused would leap ahead while the socket is read.
        time::pause();
        time::sleep(Duration::from_secs(20)).await;
        time::resume();
        let mut bytes = [0; 64];
        let read = time::timeout(Duration::from_secs(5), reply.socket.read(&mut bytes)).await;
        assert!(bytes[..read.expect("a proxy would cut it").unwrap()].starts_with(sign_of_life));
    }
}

#[tokio::test]
async fn an_idle_websocket_gets_pings() {
    let (router, mut ends) = handover();
    let mut socket = Raw::new(listen(Kind::WebSocket, router).await.0).upgrade().await;
    socket.send_frame(1, INITIALIZE.as_bytes()).await;
    let _far = ends.recv().await.unwrap();
    socket.socket.read_exact(&mut [0; 2 + WELCOME.len()]).await.unwrap();
    assert_kept_alive(&mut socket, b"\x89\0").await;
}

#[tokio::test]
async fn an_idle_event_stream_gets_comments_and_asks_not_to_be_buffered() {
    let (router, _ends) = handover();
    let server = Raw::new(listen(Kind::Plain, router).await.0);
    let mut stream = server.with(&server.initialize().await).stream().await;
    assert!(stream.headers.contains(&"x-accel-buffering: no".into()));
    assert_kept_alive(&mut stream, b":\n\n").await;
}

#[test]
fn a_proxy_that_drops_the_upgrade_is_named() {
    on_threads(async {
        let proxy = map_request(async |mut request: Request| {
            request.headers_mut().remove(header::UPGRADE);
            request
        });
        let opened = listen(Kind::WebSocket, handover().0.layer(proxy)).await.1.open().await;
        assert!(opened.unwrap_err().to_string().contains("A proxy has dropped"));
    });
}

#[test]
fn a_host_is_reached_under_a_prefix() {
    on_threads(async {
        let (router, _ends) = handover();
        let (address, _) = listen(Kind::Sequenced, Router::new().nest("/tw", router)).await;
        for scheme in ["ws", "http"] {
            for path in ["/tw", "/tw/", "/tw/acp", "/tw/acp/", "/tw/?agent=a"] {
                let endpoint = Endpoint::for_host(&format!("{scheme}://{address}{path}")).unwrap();
                let mut near = endpoint.open().await.unwrap();
                near.writer.write(&batch(INITIALIZE)).await.unwrap();
                assert_eq!(read(&mut near, 1).await, [WELCOME], "{scheme} {path}");
            }
        }
    });
}
