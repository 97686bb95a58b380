//! Requests in both directions, and notifications.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering},
};

use serde_json::{Value, json};
use tokio::sync::{Semaphore, mpsc};
use turnwire::{
    Client, CloseReason, Error, Json, RpcError,
    client::{ClientBuilder, Diagnostic},
    schema::{ListSessionsRequest, ReadTextFileRequest, ReadTextFileResponse},
};

use super::{connect, limited};
use crate::{
    peer::RawPeer,
    support::{on_virtual_time, settle, stalls},
};

fn with_endless_handler(builder: ClientBuilder) -> ClientBuilder {
    builder.on_raw("_wait", |_, _| std::future::pending())
}

#[test]
fn each_call_ends_once_by_its_own_response_or_by_the_close() {
    on_virtual_time(async {
        let (client, mut agent) = connect(Client::builder()).await;
        let script = async {
            let requests = [agent.expect("_a").await, agent.expect("_b").await];
            agent.expect("_c").await;
            agent.refuse(&requests[1], 7).await;
            agent.respond(&requests[1], json!("too late")).await;
            agent.respond(&json!({ "id": requests[0]["id"].to_string() }), json!("no")).await;
            agent.respond(&requests[0], json!("a")).await;
            agent.close().await;
        };
        let call = |method| client.call_raw(method, &());
        let (a, b, c, ()) = tokio::join!(biased; call("_a"), call("_b"), call("_c"), script);
        let closed = Err(Error::Closed(CloseReason::PeerClosed));
        assert_eq!([a, b, c], [Ok("a".into()), Err(RpcError::new(7, "No").into()), closed.clone()]);
        assert_eq!(call("_d").await, closed);
    });
}

#[test]
fn a_dropped_call_is_withdrawn() {
    on_virtual_time(async {
        let (client, mut agent) = connect(Client::builder()).await;
        assert!(stalls(client.call_raw("_slow", &())).await);
        let request = agent.expect("_slow").await;
        assert_eq!(agent.expect("$/cancel_request").await["params"]["requestId"], request["id"]);
    });
}

#[test]
fn what_the_agent_did_not_advertise_fails_unsent() {
    on_virtual_time(async {
        let (client, mut agent) = connect(Client::builder()).await;
        let error = client.call(ListSessionsRequest::new()).await.unwrap_err();
        assert!(matches!(error, Error::NotAdvertised { .. }), "{error}");
        agent.expect_silence().await;
    });
}

#[test]
fn another_version_fails_the_handshake_and_closes() {
    on_virtual_time(async {
        let (mut agent, transport) = RawPeer::new();
        let answer = agent.answer("initialize", json!({ "protocolVersion": 2 }));
        let (client, ()) = tokio::join!(Client::connect(transport), answer);
        assert_eq!(client.unwrap_err(), Error::Version("2".into()));
        agent.expect_end().await;
    });
}

#[test]
fn a_handler_may_call_the_agent_and_await_the_answer() {
    on_virtual_time(async {
        let builder = Client::builder().on(async |client: Client, _: ReadTextFileRequest| {
            Ok(ReadTextFileResponse::new(client.call_raw("_hint", &()).await?.decode::<String>()?))
        });
        let (_client, mut agent) = connect(builder).await;
        agent.request(1, "fs/read_text_file", json!({ "sessionId": "s", "path": "/a" })).await;
        agent.answer("_hint", json!("text")).await;
        assert_eq!(agent.result(1).await, json!({ "content": "text" }));
        agent.request(2, "fs/read_text_file", json!({})).await;
        assert_eq!(agent.error(2).await["code"], RpcError::INVALID_PARAMS);
    });
}

#[test]
fn each_request_gets_one_response_through_panic_withdrawal_and_end_of_input() {
    on_virtual_time(async {
        let builder = Client::builder().on_raw("_panic", async |_, _| panic!("on purpose"));
        let (_client, mut agent) = connect(with_endless_handler(builder)).await;
        agent.request(1, "_unknown", json!({})).await;
        assert_eq!(agent.error(1).await["code"], RpcError::METHOD_NOT_FOUND);
        agent.request(2, "_panic", json!({})).await;
        assert_eq!(agent.error(2).await, json!({ "code": -32603, "message": "Internal error" }));
        agent.request(3, "_wait", json!({})).await;
        agent.request("3", "_wait", json!({})).await;
        agent.withdraw("3").await;
        agent.withdraw("3").await;
        assert_eq!(agent.error("3").await["code"], RpcError::CANCELLED);
        agent.expect_silence().await;
        agent.close().await;
        assert_eq!(agent.error(3).await["code"], RpcError::CANCELLED);
        agent.expect_end().await;
    });
}

#[test]
fn requests_past_the_limit_are_refused() {
    on_virtual_time(async {
        let builder = with_endless_handler(limited(|it| it.max_open_requests = 1));
        let (_client, mut agent) = connect(builder).await;
        agent.request(1, "_wait", json!({})).await;
        agent.request(2, "_wait", json!({})).await;
        assert_eq!(agent.error(2).await["message"], "Too many requests await a response");
    });
}

/// Notifications and counts of missed ones, from a handler that takes a permit for each.
fn noting(permits: Arc<Semaphore>) -> (ClientBuilder, mpsc::UnboundedReceiver<String>) {
    let (sender, notes) = mpsc::unbounded_channel();
    let diagnostics = sender.clone();
    let builder = Client::builder()
        .on_diagnostic(move |it: Diagnostic| diagnostics.send(format!("{it:?}")).unwrap())
        .on_notification(move |method, _: Json| {
            let (sender, permits) = (sender.clone(), permits.clone());
            async move {
                permits.acquire().await.unwrap().forget();
                assert_ne!(method, "_panic", "on purpose");
                sender.send(method).unwrap();
            }
        });
    (builder, notes)
}

#[test]
fn notifications_go_on_after_their_handler_panics() {
    on_virtual_time(async {
        let (builder, mut notes) = noting(Arc::new(Semaphore::new(2)));
        let (_client, mut agent) = connect(builder).await;
        agent.notify("_panic", json!({})).await;
        agent.notify("_next", json!({})).await;
        assert_eq!(notes.recv().await.as_deref(), Some("_next"));
    });
}

#[test]
fn notifications_that_a_slow_handler_missed_are_counted_in_their_place() {
    on_virtual_time(async {
        let permits = Arc::new(Semaphore::new(0));
        let (builder, mut notes) = noting(permits.clone());
        let (_client, mut agent) = connect(builder).await;
        agent.notify("_first", Value::Null).await;
        let padding = "x".repeat(16 << 20);
        agent
            .send(format!(r#"{{"jsonrpc":"2.0","method":"_large","params":["{padding}"]}}"#))
            .await;
        agent.notify("_dropped", Value::Null).await;
        agent.notify("_dropped", Value::Null).await;
        settle().await;
        permits.add_permits(10);
        settle().await;
        agent.notify("_last", Value::Null).await;
        for expected in ["_first", "_large", "Missed(2)", "_last"] {
            assert_eq!(notes.recv().await.unwrap(), expected);
        }
    });
}

#[test]
fn notifications_past_65536_that_wait_are_counted() {
    on_virtual_time(async {
        let permits = Arc::new(Semaphore::new(0));
        let (builder, mut notes) = noting(permits.clone());
        let (_client, mut agent) = connect(builder).await;
        agent.notify("_in_hand", Value::Null).await;
        settle().await;
        for _ in 0..65_536 + 3 {
            agent.send(r#"{"jsonrpc":"2.0","method":"_a"}"#).await;
        }
        settle().await;
        permits.add_permits(1 << 20);
        assert_eq!(notes.recv().await.unwrap(), "_in_hand");
        for _ in 0..65_536 {
            assert_eq!(notes.recv().await.unwrap(), "_a");
        }
        assert_eq!(notes.recv().await.unwrap(), "Missed(3)");
    });
}

#[test]
fn the_reader_pauses_while_128_mib_of_responses_are_unsent() {
    on_virtual_time(async {
        let (served, large) = (Arc::new(AtomicUsize::new(0)), Json::of(&"x".repeat(1 << 20)));
        let count = served.clone();
        let builder = Client::builder().on_raw("_large", move |_, _| {
            count.fetch_add(1, Ordering::Relaxed);
            std::future::ready(Ok(large.clone()))
        });
        let (_client, mut agent) = connect(builder).await;
        for id in 0..140 {
            agent.request(id, "_large", json!({})).await;
            settle().await;
        }
        // One is stuck in the write, and the reader is a little ahead of the handlers.
        let served = served.load(Ordering::Relaxed);
        assert!((128..=132).contains(&served), "{served}");
        for _ in 0..140 {
            assert!(agent.next_frame().await.unwrap().len() > 1 << 20);
        }
    });
}

#[test]
fn by_default_the_request_after_16384_open_ones_is_refused() {
    on_virtual_time(async {
        let (_client, mut agent) = connect(with_endless_handler(Client::builder())).await;
        for id in 0..=16_384 {
            agent.request(id, "_wait", json!({})).await;
        }
        assert_eq!(agent.error(16_384).await["code"], -32603);
    });
}
