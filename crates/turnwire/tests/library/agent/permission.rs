use serde_json::{Value, json};
use turnwire::{Error, agent::Permission};

use super::start;
use crate::{
    peer::RawPeer,
    support::{DAY, on_virtual_time},
};

const DENIED: &[&str] = &["Deny(None)"];

async fn asked(client: &mut RawPeer) -> Value {
    client.prompt(1, "ask").await;
    client.expect("session/request_permission").await
}

fn selected(option: &str) -> Value {
    json!({ "outcome": { "outcome": "selected", "optionId": option } })
}

#[test]
fn only_an_offered_option_that_allows_is_permission() {
    let cases = [
        (selected("allow"), Permission::Allow("allow".into())),
        (selected("reject"), Permission::Deny(Some("reject".into()))),
        (selected("allow_always"), Permission::Deny(None)),
        (json!({ "outcome": { "outcome": "cancelled" } }), Permission::Deny(None)),
        (json!({ "outcome": { "outcome": "novel", "optionId": "allow" } }), Permission::Deny(None)),
        (json!(true), Permission::Deny(None)),
    ];
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        for (answer, expected) in cases {
            let request = asked(&mut client).await;
            tokio::time::sleep(DAY).await;
            client.respond(&request, answer).await;
            client.expect_turn(1, &[&format!("{expected:?}")], "end_turn").await;
        }
    });
}

#[test]
fn an_error_or_the_end_of_input_denies() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        let request = asked(&mut client).await;
        client.refuse(&request, -32603).await;
        client.expect_turn(1, DENIED, "end_turn").await;
        asked(&mut client).await;
        client.close().await;
        client.expect_turn(1, DENIED, "cancelled").await;
    });
}

#[test]
fn a_cancel_denies_and_withdraws_the_request() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        let request = asked(&mut client).await;
        client.cancel().await;
        assert_eq!(client.expect("$/cancel_request").await["params"]["requestId"], request["id"]);
        client.expect_turn(1, DENIED, "cancelled").await;
    });
}

#[test]
fn an_approval_right_behind_a_cancel_does_not_count() {
    on_virtual_time(async {
        let (mut client, _, _) = start().await;
        let request = asked(&mut client).await;
        client.cancel().await;
        client.respond(&request, selected("allow")).await;
        client.expect_turn(1, DENIED, "cancelled").await;
    });
}

#[test]
fn a_turn_that_has_ended_cannot_ask_in_the_next() {
    on_virtual_time(async {
        let (mut client, puppet, _) = start().await;
        client.prompt(1, "own").await;
        client.expect_turn(1, &["own"], "end_turn").await;
        client.prompt(2, "for ever").await;
        assert_eq!(puppet.first_turn().ask("Delete").await, Permission::Deny(None));
        client.expect_silence().await;
    });
}

#[test]
fn what_the_client_did_not_advertise_fails_unsent() {
    on_virtual_time(async {
        let (mut client, puppet, _) = start().await;
        client.prompt(1, "for ever").await;
        client.expect_silence().await;
        let error = puppet.first_turn().read_file("notes").await.unwrap_err();
        assert!(matches!(error, Error::NotAdvertised { .. }), "{error}");
        client.expect_silence().await;
    });
}
