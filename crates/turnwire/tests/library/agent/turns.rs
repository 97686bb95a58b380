use serde_json::json;
use tokio::time::{Instant, advance, sleep};
use turnwire::{Error, Limits, RpcError};

use super::{initialize, new_session, serve, start, with_meta};
use crate::support::{DAY, SECOND, on_threads, on_virtual_time, settle};

#[test]
fn a_session_runs_one_turn_at_a_time_while_other_requests_go_on() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        client.prompt(1, "slowly").await;
        client.prompt(2, "second").await;
        client.prompt(3, "third").await;
        client.expect_texts(&["begun"]).await;
        client.request(4, "_echo", json!({})).await;
        client.result(4).await;
        client.expect_turn(1, &["done"], "end_turn").await;
        client.expect_turn(2, &["second"], "end_turn").await;
        client.expect_turn(3, &["third"], "end_turn").await;
    });
}

#[test]
fn a_session_id_that_is_given_out_twice_still_has_one_turn_at_a_time() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        client.prompt(1, "slowly").await;
        client.expect_texts(&["begun"]).await;
        client.send(new_session(2)).await;
        settle().await;
        client.prompt(3, "second").await;
        client.expect_turn(1, &["done"], "end_turn").await;
        client.result(2).await;
        client.expect_turn(3, &["second"], "end_turn").await;
    });
}

#[test]
fn a_cancel_stops_the_prompts_before_it_unstarted_and_never_the_one_after() {
    on_virtual_time(async {
        let (mut client, puppet, _) = start().await;
        client.prompt(1, "first").await;
        client.prompt(2, "second").await;
        client.cancel().await;
        client.prompt(3, "slowly").await;
        client.expect_turn(1, &[], "cancelled").await;
        client.expect_turn(2, &[], "cancelled").await;
        client.expect_turn(3, &["begun", "done"], "end_turn").await;
        assert_eq!(puppet.heard(), ["slowly"]);
    });
}

#[test]
fn the_order_of_cancels_and_prompts_holds_on_several_threads() {
    on_threads(async {
        let (mut client, _, _) = start().await;
        for _ in 0..300 {
            client.prompt(1, "until cancelled").await;
            client.cancel().await;
            client.prompt(2, "spared").await;
            let mut message = client.next().await;
            if message["method"] == "session/update" {
                message = client.next().await;
            }
            assert_eq!(message["result"]["stopReason"], "cancelled", "{message}");
            client.expect_turn(2, &["spared"], "end_turn").await;
        }
    });
}

#[test]
fn a_cancelled_turn_has_its_last_words_and_is_never_an_error() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        client.prompt(1, "until cancelled").await;
        client.expect_silence().await;
        client.cancel().await;
        client.expect_turn(1, &["stopping"], "cancelled").await;

        client.prompt(2, "until cancelled").await;
        client.prompt(3, "spared").await;
        client.expect_silence().await;
        client.withdraw(2).await;
        client.expect_turn(2, &["stopping"], "cancelled").await;
        client.expect_turn(3, &["spared"], "end_turn").await;
    });
}

#[test]
fn a_handler_that_ignores_a_cancel_is_dropped_three_seconds_later() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        client.prompt(1, "for ever").await;
        sleep(DAY).await;
        let cancelled_at = Instant::now();
        client.cancel().await;
        client.expect_turn(1, &[], "cancelled").await;
        assert_eq!(cancelled_at.elapsed().as_secs(), 3);
    });
}

#[test]
fn a_handler_that_ignores_a_cancel_and_never_has_to_wait_is_dropped_too() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        client.prompt(1, "chatter").await;
        client.expect_texts(&["x"]).await;
        client.cancel().await;
        // The agent is never idle, so the clock moves by hand; and it is read at full speed, so
        // that its outbox never fills.
        let response = tokio::spawn(async move {
            while client.next_frame().await.unwrap().contains("session/update") {}
        });
        for _ in 0..200 {
            advance(SECOND / 10).await;
        }
        assert!(response.is_finished());
    });
}

#[test]
fn updates_never_overtake_the_response_that_names_their_session() {
    on_virtual_time(async {
        let (mut client, _, _) = serve(Limits::default());
        client.send(initialize(1)).await;
        client.result(1).await;
        client.send(with_meta(new_session(2))).await;
        client.expect_silence().await;
        client.prompt(3, "in the turn").await;
        client.result(2).await;
        client.expect_turn(3, &["early", "less early", "in the turn"], "end_turn").await;
    });
}

#[test]
fn a_turn_that_has_ended_cannot_send_but_its_session_can() {
    on_virtual_time(async {
        let (mut client, puppet, _) = start().await;
        client.prompt(1, "own").await;
        client.expect_turn(1, &["own"], "end_turn").await;
        let turn = puppet.first_turn();
        assert_eq!(turn.say("late").await, Err(Error::Misuse("the turn has ended")));
        turn.session().say("between turns").await.unwrap();
        client.expect_texts(&["between turns"]).await;
    });
}

#[test]
fn no_update_of_a_racing_task_follows_the_response() {
    on_threads(async {
        let (mut client, _, _) = start().await;
        for id in 0..50 {
            client.prompt(id, "chatter behind").await;
            while client.next_frame().await.unwrap().contains("session/update") {}
            client.request("probe", "_echo", json!({})).await;
            client.result("probe").await;
        }
    });
}

#[test]
fn an_agent_waits_behind_a_slow_client_and_loses_nothing() {
    on_virtual_time(async {
        let (mut client, puppet, _) = start().await;
        client.prompt(1, "chatter").await;
        sleep(DAY).await;
        client.cancel().await;
        sleep(DAY).await;
        let sent = *puppet.chunks_sent.lock().unwrap();
        // At about 160 bytes each, that is less than a megabyte.
        assert!((1..6000).contains(&sent), "{sent} updates were queued");
        client.expect_turn(1, &vec!["x"; sent], "cancelled").await;
    });
}

#[test]
fn closing_a_session_cancels_its_turn_first() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        client.prompt(1, "until cancelled").await;
        settle().await;
        client.request(2, "session/close", json!({ "sessionId": "s" })).await;
        client.prompt(3, "too late").await;
        client.expect_turn(1, &["stopping"], "cancelled").await;
        assert_eq!(client.result(2).await, json!({}));
        assert_eq!(client.error(3).await["code"], RpcError::NOT_FOUND);
    });
}
