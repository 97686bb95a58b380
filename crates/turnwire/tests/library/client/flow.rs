//! When the reader pauses, when it reads on, and what that may cost.

use std::pin::pin;

use serde_json::{Value, json};
use turnwire::{CloseReason, DeliveryGap, Error, Session, Turn};

use super::{limited, read, start, start_with, texts};
use crate::{
    peer::RawPeer,
    support::{failures_of, on_virtual_time, stalls},
};

/// Several times what the queues and the transport hold.
const FLOOD: usize = 500;

/// Sends a flood for `s`, and then ends the turn.
async fn flood(agent: &mut RawPeer, prompt: &Value) {
    agent.say("s", &[&*"x".repeat(10_000); FLOOD]).await;
    agent.end_turn(prompt).await;
}

async fn running_turn() -> (Session, RawPeer, Turn, Value) {
    let (session, mut agent) = start().await;
    let (turn, prompt) = agent.prompted(&session).await;
    (session, agent, turn, prompt)
}

#[test]
fn an_unread_turn_pauses_the_agent_until_it_is_read() {
    on_virtual_time(async {
        let (_session, mut agent, turn, prompt) = running_turn().await;
        let mut flood = pin!(flood(&mut agent, &prompt));
        assert!(stalls(&mut flood).await);
        assert_eq!(tokio::join!(flood, texts(turn)).1.len(), FLOOD);
    });
}

#[test]
fn dropping_an_unread_turn_lets_the_agent_go_on() {
    on_virtual_time(async {
        let (_session, mut agent, turn, prompt) = running_turn().await;
        let mut flood = pin!(flood(&mut agent, &prompt));
        assert!(stalls(&mut flood).await);
        drop(turn);
        assert!(!stalls(flood).await);
    });
}

#[test]
fn the_reader_reads_on_for_another_turn_only_while_its_owner_waits() {
    on_virtual_time(async {
        let (session, mut agent, unread, prompt) = running_turn().await;
        let other = agent.open(session.client(), "t").await;
        let (mut awaited, other_prompt) = agent.prompted(&other).await;
        assert!(stalls(awaited.next()).await);
        let mut script = pin!(async {
            flood(&mut agent, &prompt).await;
            agent.say("t", &["behind the flood"]).await;
            agent.end_turn(&other_prompt).await;
        });
        assert!(stalls(&mut script).await);
        assert_eq!(tokio::join!(script, texts(awaited)).1, ["behind the flood"]);
        assert_eq!(texts(unread).await.len(), FLOOD);
    });
}

#[test]
fn the_reader_reads_on_for_a_response() {
    on_virtual_time(async {
        let (session, mut agent, unread, prompt) = running_turn().await;
        let script = async {
            flood(&mut agent, &prompt).await;
            agent.answer("_ping", json!("pong")).await;
        };
        let (pong, ()) = tokio::join!(session.client().call_raw("_ping", &()), script);
        assert_eq!(pong, Ok("pong".into()));
        assert_eq!(texts(unread).await.len(), FLOOD);
    });
}

#[test]
fn the_reader_reads_on_for_a_second_prompt() {
    on_virtual_time(async {
        let (session, mut agent, unread, prompt) = running_turn().await;
        let _second = tokio::join!(session.prompt("Next"), flood(&mut agent, &prompt)).0.unwrap();
        assert_eq!(texts(unread).await.len(), FLOOD);
    });
}

#[test]
fn the_reader_reads_on_while_notifications_wait_for_an_agent_that_is_busy_writing() {
    on_virtual_time(async {
        let (session, mut agent, unread, prompt) = running_turn().await;
        let notify = async {
            for _ in 0..10 {
                session.client().notify_raw("_news", &["x".repeat(200_000)]).await.unwrap();
            }
        };
        let script = async {
            flood(&mut agent, &prompt).await;
            for _ in 0..10 {
                agent.expect("_news").await;
            }
        };
        tokio::join!(notify, script);
        assert_eq!(texts(unread).await.len(), FLOOD);
    });
}

#[test]
fn the_reader_reads_on_during_a_close() {
    on_virtual_time(async {
        let (session, mut agent, unread, prompt) = running_turn().await;
        let script = async {
            flood(&mut agent, &prompt).await;
            agent.close().await;
        };
        assert_eq!(tokio::join!(session.client().close(), script).0, CloseReason::PeerClosed);
        assert_eq!(texts(unread).await.len(), FLOOD);
    });
}

#[test]
fn past_the_limit_the_turn_furthest_behind_fails_with_a_gap_and_one_event() {
    let failures = failures_of(async {
        let builder = limited(|it| it.delivery.max_queued_bytes = 1 << 20);
        let (session, mut agent) = start_with(builder).await;
        let other = agent.open(session.client(), "t").await;
        let (behind, prompt) = agent.prompted(&session).await;
        let (awaited, other_prompt) = agent.prompted(&other).await;
        let script = async {
            flood(&mut agent, &prompt).await;
            agent.say("t", &["whole"]).await;
            agent.end_turn(&other_prompt).await;
        };
        assert_eq!(tokio::join!(script, texts(awaited)).1, ["whole"]);
        let (_, outcome) = read(behind).await;
        let gap =
            matches!(outcome, Err(Error::DeliveryGap(DeliveryGap { expected: 1.., received: 0 })));
        assert!(gap, "{outcome:?}");

        let (next, prompt) = agent.prompted(&session).await;
        agent.say("s", &["well again"]).await;
        agent.end_turn(&prompt).await;
        assert_eq!(texts(next).await, ["well again"]);
    });
    let event = "ERROR turnwire::delivery decision=fail session=s turn=1 ordinal=0";
    assert_eq!(failures, [format!("{event} cause=delivery_gap")]);
}
