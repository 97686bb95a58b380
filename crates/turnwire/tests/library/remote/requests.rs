//! What the server makes of each request of Streamable HTTP.

use tokio::io::AsyncWriteExt;

use super::{raw::*, *};

async fn server() -> (Raw, mpsc::UnboundedReceiver<Transport>) {
    let (router, ends) = handover();
    (Raw::new(listen(Kind::Sequenced, router).await.0), ends)
}

#[test]
fn each_fault_has_its_status() {
    on_threads(async {
        let (server, _ends) = server().await;
        let (open, unknown) =
            (server.with(&server.initialize().await), server.with("Acp-Connection-Id: none"));
        let (stream, note) = (open.stream().await, note("s1").to_string());
        let huge = open.with(JSON).begin("POST /acp", (65 << 20) + 1, "").await;
        let replies = [
            ("a stream", &stream, 200),
            ("a post", &open.post(&note).await, 202),
            ("a post without an id", &server.post(&note).await, 400),
            ("a stream without an id", &server.stream().await, 400),
            ("a delete without an id", &server.send("DELETE /acp", "").await, 400),
            ("another session", &open.with("Acp-Session-Id: s2").post(&note).await, 400),
            ("a batch", &open.post(&format!("[{note}]")).await, 400),
            ("no JSON", &open.post("{").await, 400),
            ("an unknown post", &unknown.post(&note).await, 404),
            ("an unknown stream", &unknown.stream().await, 404),
            ("an unknown delete", &unknown.send("DELETE /acp", "").await, 404),
            ("a put", &open.send("PUT /acp", "").await, 405),
            ("no Accept", &open.send("GET /acp", "").await, 406),
            ("a second reader", &open.stream().await, 409),
            ("too much", &Reply::read(huge).await, 413),
            ("no content type", &open.send("POST /acp", &note).await, 415),
        ];
        for (what, reply, status) in replies {
            assert_eq!(reply.status, status, "{what}");
        }
        assert_eq!(server.post(INITIALIZE).await.text().await, WELCOME);
    });
}

#[test]
fn an_upgrade_names_its_connection_and_no_subprotocol_or_extension() {
    on_threads(async {
        let (server, _) =
            listen(Kind::WebSocket, Server::for_agent(|| Counter, "t").router()).await;
        let eager =
            Raw::new(server).bearer("t").with("Sec-WebSocket-Extensions: permessage-deflate");
        let reply = eager.upgrade().await;
        let has = |name: &str| reply.headers.iter().any(|it| it.starts_with(name));
        assert!(reply.status == 101 && has("acp-connection-id"));
        assert!(!has("sec-websocket-protocol") && !has("sec-websocket-extensions"));
    });
}

#[test]
fn a_faulty_handshake_is_refused_with_the_version_that_would_do() {
    on_threads(async {
        let (server, _ends) = server().await;
        for (right, wrong) in [(": 13", ": 8"), ("AAAA==", "=="), (": Upgrade", ": keep-alive")] {
            let reply = server.with(&UPGRADE.replace(right, wrong)).send("GET /acp", "").await;
            assert_eq!(reply.status, 400, "{wrong}");
            assert!(reply.headers.contains(&"sec-websocket-version: 13".into()));
        }
        let browser =
            server.with("Sec-WebSocket-Protocol: a").with("Sec-WebSocket-Protocol: turnwire");
        assert!(
            browser.upgrade().await.headers.contains(&"sec-websocket-protocol: turnwire".into())
        );
    });
}

impl Reply {
    /// A short WebSocket frame, under a mask of zeros.
    pub async fn send_frame(&mut self, opcode: u8, payload: &[u8]) {
        let head = [0x80 | opcode, 0x80 | payload.len() as u8, 0, 0, 0, 0];
        self.socket.write_all(&[&head, payload].concat()).await.unwrap();
    }
}

#[test]
fn a_close_for_a_fault_gives_its_code() {
    on_threads(async {
        let (server, mut ends) = server().await;
        for (code, reason) in [(1000_u16, None), (1001, None), (1011, Some("1011: ouch"))] {
            let mut socket = server.upgrade().await;
            socket.send_frame(1, b"{}").await;
            let mut far = ends.recv().await.unwrap();
            socket.send_frame(8, &[&code.to_be_bytes()[..], b"ouch"].concat()).await;
            let failed = |it| CloseReason::Failed(format!("the peer closed with {it}"));
            assert_eq!(end_of(&mut far).await, reason.map_or(CloseReason::PeerClosed, failed));
        }
    });
}

#[test]
fn the_load_response_follows_its_replay_on_the_sessions_stream() {
    on_threads(async {
        let (server, mut ends) = server().await;
        let open = server.with(&server.initialize().await);
        let (mut far, mut own) = (ends.recv().await.unwrap(), open.stream().await);
        assert_eq!(open.post(&format!("{:#}", load("s1"))).await.status, 202);
        read(&mut far, 1).await;
        for message in [note("s1"), loaded(), note("elsewhere")] {
            far.writer.write(&batch(message)).await.unwrap();
        }
        let mut session = open.with("Acp-Session-Id: s1").stream().await;
        assert_eq!(session.event().await, Some(note("s1").to_string()));
        assert_eq!(session.event().await, Some(loaded().to_string()));
        assert_eq!(own.event().await, Some(note("elsewhere").to_string()));
    });
}

#[test]
fn reordered_and_repeated_posts_are_put_in_order() {
    on_threads(async {
        let (server, mut ends) = server().await;
        let open = server.with(&server.with("Turnwire-Sequence: 1").initialize().await);
        let (mut far, _own) = (ends.recv().await.unwrap(), open.stream().await);
        for number in ["3", "2", "3", "1", "2", "4"] {
            let numbered = open.with(&format!("Turnwire-Sequence: {number}"));
            assert_eq!(numbered.post(&note(number).to_string()).await.status, 202);
        }
        assert_eq!(read(&mut far, 4).await, ["1", "2", "3", "4"].map(|it| note(it).to_string()));
        for bad in [
            open.clone(),
            open.with("Turnwire-Sequence: 0"),
            open.with("Turnwire-Sequence: control"),
        ] {
            assert_eq!(bad.post(&note("s1").to_string()).await.status, 400);
        }
    });
}

#[test]
fn losing_a_stream_that_is_awaited_ends_the_connection() {
    on_threads(async {
        for loses_own in [true, false] {
            let (server, mut ends) = server().await;
            let open = server.with(&server.initialize().await);
            let mut far = ends.recv().await.unwrap();
            let (own, session) =
                (open.stream().await, open.with("Acp-Session-Id: s1").stream().await);
            open.post(&load("s1").to_string()).await;
            read(&mut far, 1).await;
            drop(if loses_own { own } else { session });
            assert_eq!(end_of(&mut far).await, CloseReason::PeerClosed);
        }
    });
}

#[test]
fn a_service_that_panics_leaves_no_connection_behind() {
    struct Panics;

    #[async_trait]
    impl Service for Panics {
        async fn admit(&self, _: &Parts) -> Result<Admission, Refusal> {
            Ok(Admission::new(String::new(), async |mut far: Transport| {
                far.writer.write(&batch(WELCOME)).await.unwrap();
                read(&mut far, 2).await;
                panic!("on purpose");
            }))
        }
    }

    on_threads(async {
        let server = Raw::new(listen(Kind::Plain, Server::new(Panics).router()).await.0);
        let open = server.with(&server.initialize().await);
        let mut own = open.stream().await;
        open.post(&note("s1").to_string()).await;
        assert_eq!(own.event().await, None);
        // Its streams end while it unwinds, and so a moment before it is forgotten.
        while open.stream().await.status != 404 {
            tokio::task::yield_now().await;
        }
    });
}
