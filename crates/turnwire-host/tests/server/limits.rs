//! Each stated limit, and what happens past it.

use std::time::Duration;

use axum::http::request::Builder;
use futures_util::StreamExt;
use hyper::service::Service;
use hyper_util::service::TowerToHyperService;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::{advance, pause, resume, sleep, timeout},
};
use turnwire::{
    Transport,
    durable::wire,
    transport::{Batch, Frame},
};
use turnwire_host::server::listen_up_to;

use crate::{support::*, tls};

async fn limited(limits: ServerLimits) -> (Site, Raw) {
    let site = Site::with(|server| server.limits = limits).await;
    let server = site.raw().bearer(&site.drive);
    (site, server)
}

/// Sooner than any of the server's timers would.
async fn quickly<T>(work: impl Future<Output = T>) -> T {
    timeout(10 * SECOND, work).await.expect("it was not quick")
}

async fn is_closed(mut socket: TcpStream) {
    _ = quickly(socket.read_to_end(&mut Vec::new())).await;
}

/// Lets the server start its timers, and moves the clock.
async fn skip(time: Duration) {
    sleep(SECOND / 5).await;
    pause();
    advance(time).await;
    resume();
}

async fn until_status(status: u16, request: impl AsyncFn() -> Reply) {
    quickly(async {
        while request().await.status != status {
            sleep(SECOND / 50).await;
        }
    })
    .await;
}

async fn once_admitted(site: &Site, scheme: &str, speaks: Speaks) -> Transport {
    let hello =
        json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": speaks.hello() });
    let hello = Batch::from_iter([Frame::new(hello.to_string())]);
    loop {
        if let Ok(mut link) = site.endpoint(scheme).token(&site.drive).open().await
            && link.writer.write(&hello).await.is_ok()
        {
            return link;
        }
        sleep(SECOND / 50).await;
    }
}

#[test]
fn connections_past_the_limit_get_503_until_one_leaves() {
    run(async {
        let (site, server) =
            limited(ServerLimits { max_connections: 1, ..Default::default() }).await;
        for scheme in SCHEMES {
            for speaks in Speaks::BOTH {
                let _client = quickly(once_admitted(&site, scheme, speaks)).await;
                assert_eq!(quickly(server.upgrade()).await.status, 503);
                assert_eq!(quickly(server.post(INITIALIZE)).await.status, 503);
            }
        }
    });
}

#[test]
fn sockets_past_the_limit_are_closed() {
    run(async {
        let (site, listener, server) = Site::prepare().await;
        tokio::spawn(listen_up_to(1, listener, None, server.router()));
        let mut first = TcpStream::connect(site.address).await.unwrap();
        is_closed(TcpStream::connect(site.address).await.unwrap()).await;
        first.write_all(b"GET /health HTTP/1.0\r\n\r\n").await.unwrap();
        assert_eq!(Reply::read(first).await.status, 200);
    });
}

#[test]
fn restricted_tokens_share_half_of_the_connections() {
    run(async {
        let (site, owner) =
            limited(ServerLimits { max_connections: 4, ..Default::default() }).await;
        let guest = |scope, only| site.raw().bearer(&token(&site.tokens, scope, only));
        let socket = guest(Scope::View, None).upgrade().await;
        assert_eq!(socket.status, 101);
        guest(Scope::Drive, Some("s1")).initialize().await;
        assert_eq!(guest(Scope::View, Some("s1")).upgrade().await.status, 503);
        assert_eq!(guest(Scope::View, None).post(INITIALIZE).await.status, 503);
        let owners = [owner.upgrade().await, owner.upgrade().await];
        assert!(owners.iter().all(|it| it.status == 101));
        drop(socket);
        until_status(101, async || guest(Scope::View, None).upgrade().await).await;
    });
}

#[test]
fn a_guests_streams_give_way_to_the_owners_sockets() {
    run(async {
        let (site, listener, server) = Site::prepare().await;
        tokio::spawn(listen_up_to(6, listener, None, server.router()));
        let owner = site.raw().bearer(&site.drive);
        let owner = owner.with(&owner.initialize().await);
        let mut owners_stream = owner.stream().await;
        let guest = site.raw().bearer(&token(&site.tokens, Scope::View, None));
        let guest = guest.with(&guest.initialize().await);
        let mut held = Vec::new();
        for session in 0..12 {
            held.push(guest.with(&format!("Acp-Session-Id: s{session}")).stream().await);
        }
        let list = r#"{"jsonrpc":"2.0","id":1,"method":"session/list","params":{}}"#;
        assert_eq!(owner.post(list).await.status, 202);
        assert!(quickly(owners_stream.event()).await.unwrap().contains("sessions"));
    });
}

#[test]
fn restricted_tokens_share_half_of_the_memory_for_bodies() {
    run(async {
        let (site, owner) =
            limited(ServerLimits { max_posted_bytes: 1000, ..Default::default() }).await;
        let view = token(&site.tokens, Scope::View, None);
        let guest = site.raw().bearer(&view);
        let unfinished = guest.with(JSON).begin("POST /acp", 1000, &" ".repeat(490)).await;
        until_status(503, async || guest.post(&" ".repeat(20)).await).await;
        assert_eq!(owner.post(INITIALIZE).await.status, 200);
        drop(unfinished);
        until_status(200, async || guest.post(INITIALIZE).await).await;

        let mut socket = site.connect("ws", &view, Speaks::Extension).await;
        for _ in 0..5 {
            socket.call(wire::LIST, json!({ "padding": "x".repeat(300) })).await;
        }
        let refused = socket.request(wire::LIST, json!({ "padding": "x".repeat(600) }));
        assert_eq!(quickly(socket.next()).await, None, "request {refused} was served");
    });
}

#[test]
fn restricted_tokens_share_1024_links_to_keepers() {
    run(async {
        let site = Site::start().await;
        let _owner = site.owner(32).await;
        let view = token(&site.tokens, Scope::View, None);
        let mut guests = Vec::new();
        for _ in 0..32 {
            let mut guest = site.connect("ws", &view, Speaks::Extension).await;
            for number in 1..=32 {
                guest.call("session/resume", opening(&format!("s{number}"))).await;
            }
            guests.push(guest);
        }
        let mut late = site.connect("ws", &view, Speaks::Extension).await;
        assert_says(&late.fail("session/resume", opening("s1")).await, "1,024 sessions");
        let mut owner = site.connect("ws", &site.drive, Speaks::Extension).await;
        owner.call("session/resume", opening("s1")).await;
    });
}

#[test]
fn a_restricted_token_has_64_open_requests_for_a_session() {
    run(async {
        let site = Site::start().await;
        let _owner = site.owner(1).await;
        let token = token(&site.tokens, Scope::Drive, Some("s1"));
        let mut guest = site.connect("ws", &token, Speaks::Extension).await;
        let held = json!({ "sessionId": "s1", "modeId": "bold", "do": "hold" });
        for _ in 0..64 {
            guest.request("session/set_mode", held.clone());
        }
        assert_says(&quickly(guest.fail("session/set_mode", held)).await, "Too many requests");
    });
}

#[test]
fn a_slow_handshake_and_slow_headers_are_closed() {
    run(async {
        let (plain, (secure, _)) = (Site::start().await, tls::site().await);
        let handshake = TcpStream::connect(secure.address).await.unwrap();
        let mut headers = TcpStream::connect(plain.address).await.unwrap();
        headers.write_all(b"GET /health HTTP/1.1\r\n").await.unwrap();
        skip(15 * SECOND).await;
        tokio::join!(is_closed(handshake), is_closed(headers));
    });
}

#[test]
fn endless_headers_are_closed() {
    run(async {
        let site = Site::start().await;
        let mut socket = TcpStream::connect(site.address).await.unwrap();
        let head = format!("GET /health HTTP/1.1\r\nPadding: {}", "x".repeat(65 << 10));
        _ = socket.write_all(head.as_bytes()).await;
        is_closed(socket).await;
    });
}

#[test]
fn a_message_past_the_limit_gets_413_or_closes_its_connection() {
    run(async {
        let (site, server) =
            limited(ServerLimits { max_frame_bytes: 1000, ..Default::default() }).await;
        let announced = server.with(JSON).begin("POST /acp", wire::WRAPPING_BYTES + 1001, "").await;
        assert_eq!(quickly(Reply::read(announced)).await.status, 413);
        for scheme in SCHEMES {
            let mut client = site.connect(scheme, &site.drive, Speaks::Extension).await;
            client.call(wire::LIST, json!({ "padding": "x".repeat(wire::WRAPPING_BYTES) })).await;
            client
                .request(wire::LIST, json!({ "padding": "x".repeat(wire::WRAPPING_BYTES + 1000) }));
            quickly(client.exit_when_told()).await;
        }
    });
}

#[test]
fn bodies_past_the_limit_get_503_until_one_ends() {
    run(async {
        let (_site, server) =
            limited(ServerLimits { max_posted_bytes: 1000, ..Default::default() }).await;
        let unfinished = server.with(JSON).begin("POST /acp", 1000, &" ".repeat(990)).await;
        until_status(503, async || server.post(&" ".repeat(20)).await).await;
        drop(unfinished);
        until_status(200, async || server.post(INITIALIZE).await).await;
    });
}

#[test]
fn streams_past_the_limit_get_429() {
    run(async {
        let (_site, server) = limited(ServerLimits { max_streams: 2, ..Default::default() }).await;
        let open = server.with(&server.initialize().await);
        let mut streams = Vec::new();
        for session in 0..3 {
            streams.push(quickly(open.with(&format!("Acp-Session-Id: s{session}")).stream()).await);
        }
        assert_eq!(Vec::from_iter(streams.iter().map(|it| it.status)), [200, 200, 429]);
    });
}

#[test]
fn a_connection_whose_stream_is_never_opened_closes() {
    run(async {
        let (_site, server) = limited(ServerLimits::default()).await;
        let open = server.with(&server.initialize().await);
        let note = r#"{"jsonrpc":"2.0","method":"_note"}"#;
        assert_eq!(open.post(note).await.status, 202);
        skip(30 * SECOND).await;
        until_status(404, async || open.post(note).await).await;
    });
}

#[test]
fn events_that_fill_a_stream_which_is_never_opened_close_the_connection() {
    run(async {
        let (site, server) = limited(ServerLimits::default()).await;
        let mut owner = site.owner(1).await;
        let long = json!({ "sessionId": "s1", "key": "k", "prompt": blocks(&"x".repeat(70_000)) });
        owner.call(wire::PROMPT, long).await;
        let open = server.with(&server.initialize().await);
        let mut own = open.stream().await;
        let load =
            json!({ "jsonrpc": "2.0", "id": 1, "method": "session/load", "params": opening("s1") });
        assert_eq!(open.post(&load.to_string()).await.status, 202);
        sleep(SECOND).await;
        skip(30 * SECOND).await;
        assert_eq!(quickly(own.event()).await, None);
    });
}

#[test]
fn a_connection_loads_256_sessions_at_most() {
    run(async {
        let site = Site::start().await;
        let _owner = site.owner(257).await;
        let view = token(&site.tokens, Scope::View, None);
        let mut client = site.connect("ws", &view, Speaks::Extension).await;
        for number in 1..=256 {
            client.call("session/resume", opening(&format!("s{number}"))).await;
        }
        let error = quickly(client.fail("session/resume", opening("s257"))).await;
        assert_eq!(error["code"], -32603);
        assert_says(&error, "256 sessions");
    });
}

#[test]
fn a_connection_has_4096_open_requests_at_most() {
    run(async {
        let site = Site::start().await;
        let mut client = site.connect("ws", &site.drive, Speaks::Extension).await;
        (0..4096).for_each(|_| _ = client.request("_vendor/ask", json!({ "do": "hold" })));
        let error = quickly(client.fail(wire::LIST, json!({}))).await;
        assert_eq!(error["code"], -32603);
        assert_says(&error, "4,096 requests");
    });
}

#[test]
fn input_waits_while_open_requests_have_80_mib() {
    run(async {
        let site = Site::start().await;
        let mut client = site.connect("ws", &site.drive, Speaks::Extension).await;
        let large = json!({ "do": "hold", "padding": "x".repeat(8 << 20) });
        (0..10).for_each(|_| _ = client.request("_vendor/ask", large.clone()));
        while site.agents.heard.lock().iter().filter(|it| it["method"] == "_vendor/ask").count()
            < 10
        {
            sleep(SECOND / 20).await;
        }
        client.request(wire::LIST, json!({}));
        assert_eq!(client.drain().await, [""; 0]);
    });
}

#[tokio::test(start_paused = true)]
async fn an_event_stream_gets_no_more_until_what_it_has_is_written() {
    let (site, _, server) = Site::prepare().await;
    let service = TowerToHyperService::new(server.router());
    let call = async |request: Builder, body: Value| {
        let request = request.uri("/acp").header("authorization", format!("Bearer {}", site.drive));
        let request = request
            .header("content-type", "application/json")
            .header("accept", "text/event-stream");
        service.call(request.body(body.to_string()).unwrap()).await.unwrap()
    };
    let message = |id: &str, method| json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": Speaks::Stock.hello() });
    let greeting = call(Builder::new().method("POST"), message("", "initialize")).await;
    let id = &greeting.headers()["acp-connection-id"];
    let request = |method| Builder::new().method(method).header("acp-connection-id", id);
    let mut events = call(request("GET"), Value::Null).await.into_body().into_data_stream();

    call(request("POST"), message(&"x".repeat(8000), "_vendor/first")).await;
    let unwritten = events.next().await;
    call(request("POST"), message("second", "_vendor/second")).await;
    assert!(timeout(SECOND, events.next()).await.is_err());
    drop(unwritten);
    assert!(String::from_utf8_lossy(&events.next().await.unwrap().unwrap()).contains("second"));
}
