use serde_json::json;
use turnwire::{
    CloseReason, Error, RpcError, StopReason, Turn, TurnEvent, UpdateKind,
    schema::LoadSessionRequest,
};

use super::{chunk, read, start, texts};
use crate::support::{DAY, SECOND, on_virtual_time, stalls};

#[test]
fn a_response_ends_the_stream_however_long_it_takes() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (turn, prompt) = agent.prompted(&session).await;
        agent.say("s", &["a", "b"]).await;
        tokio::time::sleep(30 * DAY).await;
        agent.respond(&prompt, json!({ "stopReason": "out_of_tea" })).await;
        let (texts, outcome) = read(turn).await;
        assert_eq!(texts, ["a", "b"]);
        assert_eq!(outcome.unwrap().stop_reason, StopReason::Unknown("out_of_tea".into()));
        agent.expect_silence().await;
    });
}

#[test]
fn an_error_ends_the_stream_after_its_updates() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (turn, prompt) = agent.prompted(&session).await;
        agent.say("s", &["a"]).await;
        agent.refuse(&prompt, -32000).await;
        assert_eq!(read(turn).await, (vec!["a".into()], Err(RpcError::new(-32000, "No").into())));
    });
}

#[test]
fn a_deadline_ends_the_stream_after_its_updates_and_cancels_once() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (turn, _) = agent.prompted(&session).await;
        agent.say("s", &["a"]).await;
        assert_eq!(read(turn.deadline(SECOND)).await, (vec!["a".into()], Err(Error::Deadline)));
        assert_eq!(agent.expect("session/cancel").await["params"], json!({ "sessionId": "s" }));
        agent.expect_silence().await;
    });
}

#[test]
fn a_close_ends_the_running_turn_and_those_that_wait() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (turn, _) = agent.prompted(&session).await;
        agent.say("s", &["a"]).await;
        let (waiting, ()) = tokio::join!(session.prompt("Next"), agent.close());
        let closed = Err(Error::Closed(CloseReason::PeerClosed));
        assert_eq!(read(turn).await, (vec!["a".into()], closed.clone()));
        assert_eq!(read(waiting.unwrap()).await, (vec![], closed));
    });
}

#[test]
fn a_second_prompt_waits_for_the_response_and_gets_no_stragglers() {
    let leavings: [fn(Turn) -> Option<Turn>; 3] = [
        |_dropped| None,
        |turn| Some(turn.deadline(SECOND)),
        |turn| {
            turn.cancel();
            Some(turn)
        },
    ];
    for leave in leavings {
        on_virtual_time(async {
            let (session, mut agent) = start().await;
            let (first, prompt) = agent.prompted(&session).await;
            let (token, first) = (first.token(), leave(first));
            agent.expect("session/cancel").await;

            let mut second = Box::pin(session.prompt("Next"));
            assert!(stalls(&mut second).await);
            agent.expect_silence().await;
            agent.say("s", &["straggler"]).await;
            agent.end_turn(&prompt).await;

            let (second, prompt) = (second.await.unwrap(), agent.expect("session/prompt").await);
            assert_ne!(second.token(), token);
            drop(first);
            agent.expect_silence().await;
            agent.say("s", &["own"]).await;
            agent.end_turn(&prompt).await;
            assert_eq!(texts(second).await, ["own"]);
        });
    }
}

#[test]
fn a_cancelled_turn_still_gets_the_last_words() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (turn, prompt) = agent.prompted(&session).await;
        session.cancel();
        agent.expect("session/cancel").await;
        agent.say("s", &["stopping"]).await;
        agent.respond(&prompt, json!({ "stopReason": "cancelled" })).await;
        let (text, outcome) = turn.text().await.unwrap();
        assert_eq!((&*text, outcome.stop_reason), ("stopping", StopReason::Cancelled));
    });
}

#[test]
fn the_deadline_or_cancel_of_an_answered_turn_harms_neither_it_nor_the_next() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (first, prompt) = agent.prompted(&session).await;
        let first = first.deadline(SECOND);
        agent.end_turn(&prompt).await;
        let _second = agent.prompted(&session).await;
        first.cancel();
        tokio::time::sleep(DAY).await;
        assert!(texts(first).await.is_empty());
        agent.expect_silence().await;
    });
}

#[test]
fn interleaved_sessions_each_get_their_own_and_a_repeated_response_ends_nothing() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let other = agent.open(session.client(), "t").await;
        let (earlier, old_prompt) = agent.prompted(&session).await;
        agent.end_turn(&old_prompt).await;
        texts(earlier).await;

        let (ours, theirs) = (agent.prompted(&session).await, agent.prompted(&other).await);
        for (session, text) in [("s", "s0"), ("t", "t0"), ("unknown", "?"), ("s", "s1")] {
            agent.say(session, &[text]).await;
            agent.end_turn(&old_prompt).await;
        }
        agent.end_turn(&ours.1).await;
        agent.say("s", &["between turns"]).await;
        agent.say("t", &["t1"]).await;
        agent.end_turn(&theirs.1).await;
        assert_eq!(texts(theirs.0).await, ["t0", "t1"]);
        assert_eq!(texts(ours.0).await, ["s0", "s1"]);
    });
}

#[test]
fn stamps_count_every_frame_and_ignore_what_the_agent_claims() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (mut turn, _) = agent.prompted(&session).await;
        let claims = json!({ "turn": 99, "ordinal": 99, "rx_seq": 99 });
        let mut update = chunk("s", "a");
        update["params"]["_meta"] = claims.clone();
        update["params"]["update"]["sessionUpdate"] = json!("from_the_future");
        agent.send("a log line").await;
        agent.notify("_news", json!({})).await;
        agent.send(update).await;

        let Some(TurnEvent::Update(update)) = turn.next().await else { panic!() };
        // Two responses came first, and then the line and the notification.
        let stamp = update.stamp;
        assert_eq!((stamp.turn, stamp.ordinal, stamp.rx_seq), (Some(turn.token()), 0, 5));
        assert_eq!((update.meta(), update.kind()), (Some(claims.into()), UpdateKind::Unknown));
    });
}

#[test]
fn a_history_is_a_stream_that_ends_with_the_session() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let client = session.client();
        for is_found in [false, true] {
            let history = client.load_session(LoadSessionRequest::new("old", ".")).await.unwrap();
            let load = agent.expect("session/load").await;
            agent.say("old", &["a", "b"]).await;
            match is_found {
                true => agent.respond(&load, json!({})).await,
                false => agent.refuse(&load, RpcError::NOT_FOUND).await,
            }
            let (texts, loaded) = read(history).await;
            assert_eq!((texts, loaded.is_ok()), (vec!["a".into(), "b".into()], is_found));
            assert_eq!(client.session(&"old".into()).is_some(), is_found);
        }
    });
}

#[test]
fn dropping_the_last_handle_closes_the_connection() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (turn, _) = agent.prompted(&session).await;
        drop(session);
        agent.expect_silence().await;
        drop(turn);
        agent.expect("session/cancel").await;
        agent.expect_end().await;
        tokio::time::sleep(DAY).await;
        assert_eq!(tokio::runtime::Handle::current().metrics().num_alive_tasks(), 0);
    });
}
