use serde_json::{Value, json};
use turnwire::{
    Client, RpcError, Turn, TurnEvent,
    client::{CannotAllow, Diagnostic, PermissionRequest},
};

use super::{limited, start, start_with};
use crate::{
    peer::RawPeer,
    support::{DAY, SECOND, on_virtual_time, settle, stalls},
};

const METHOD: &str = "session/request_permission";
/// In an order that would mislead an answer by position.
const ALL_KINDS: &[&str] = &["reject_always", "allow_always", "reject_once", "allow_once"];

impl RawPeer {
    /// Offers one option of each kind, whose id is `the KIND`.
    async fn ask(&mut self, id: u64, kinds: &[&str]) {
        let option = |kind| json!({ "optionId": format!("the {kind}"), "name": "", "kind": kind });
        let options = Value::from_iter(kinds.iter().map(option));
        let call = json!({ "toolCallId": "call", "title": "Delete" });
        self.request(id, METHOD, json!({ "sessionId": "s", "toolCall": call, "options": options }))
            .await;
    }

    /// The option chosen, or else the outcome.
    async fn choice(&mut self, id: u64) -> Value {
        let outcome = &self.result(id).await["outcome"];
        outcome.get("optionId").unwrap_or(&outcome["outcome"]).clone()
    }
}

async fn asked(turn: &mut Turn) -> PermissionRequest {
    match turn.next().await {
        Some(TurnEvent::Permission(request)) => request,
        other => panic!("not a permission request: {other:?}"),
    }
}

#[test]
fn answers_go_by_kind_and_never_grant_more_than_was_meant() {
    type Answer = fn(PermissionRequest);
    let cases: [(&[&str], Answer, &str); 7] = [
        (ALL_KINDS, PermissionRequest::allow, "the allow_once"),
        (ALL_KINDS, PermissionRequest::reject, "the reject_once"),
        (ALL_KINDS, drop, "the reject_once"),
        (ALL_KINDS, |it| assert!(it.select("the allow_always")), "the allow_always"),
        (ALL_KINDS, |it| assert!(!it.select("not on offer")), "the reject_once"),
        (&["allow_always", "reject_once"], PermissionRequest::allow, "the reject_once"),
        (&["allow_once", "reject_always"], PermissionRequest::reject, "cancelled"),
    ];
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (mut turn, _) = agent.prompted(&session).await;
        for (kinds, answer, expected) in cases {
            agent.ask(1, kinds).await;
            answer(asked(&mut turn).await);
            assert_eq!(agent.choice(1).await, expected);
        }
        agent.expect_silence().await;
    });
}

/// Sets of options among which none means just "allow", and why.
const NOT_ALLOWABLE: [(&[&str], CannotAllow); 2] = [
    (&["allow_always", "reject_once"], CannotAllow::NotOffered),
    (&["allow_always", "allow_once", "allow_once", "reject_once"], CannotAllow::Question),
];

#[test]
fn allow_reports_each_request_that_it_has_to_reject() {
    on_virtual_time(async {
        let (sender, diagnostics) = std::sync::mpsc::channel();
        let builder = Client::builder().on_diagnostic(move |it| sender.send(it).unwrap());
        let (session, mut agent) = start_with(builder).await;
        let (mut turn, _) = agent.prompted(&session).await;
        agent.ask(1, ALL_KINDS).await;
        asked(&mut turn).await.allow();
        assert_eq!(agent.choice(1).await, "the allow_once");
        for (kinds, expected) in NOT_ALLOWABLE {
            agent.ask(1, kinds).await;
            asked(&mut turn).await.allow();
            assert_eq!(agent.choice(1).await, "the reject_once");
            settle().await;
            let told: Vec<_> = diagnostics.try_iter().collect();
            let [Diagnostic::CouldNotAllow { reason, tool_call }] = &told[..] else {
                panic!("{told:?}")
            };
            assert_eq!(*reason, expected);
            assert!(tool_call.contains("Delete"), "{tool_call}");
        }
    });
}

#[test]
fn try_allow_gives_back_a_request_that_it_cannot_allow() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (mut turn, _) = agent.prompted(&session).await;
        for (kinds, expected) in NOT_ALLOWABLE {
            agent.ask(1, kinds).await;
            let error = asked(&mut turn).await.try_allow().unwrap_err();
            assert_eq!(error.reason, expected);
            agent.expect_silence().await;
            assert!(error.request.select("the allow_always"));
            assert_eq!(agent.choice(1).await, "the allow_always");
        }
        agent.ask(2, ALL_KINDS).await;
        assert!(asked(&mut turn).await.try_allow().unwrap());
        assert_eq!(agent.choice(2).await, "the allow_once");

        // A request that is kept does not hold up the close, and no answer counts after that.
        agent.ask(3, ALL_KINDS).await;
        let kept = asked(&mut turn).await;
        agent.close().await;
        assert!(!stalls(session.client().close()).await);
        assert!(!kept.try_allow().unwrap());
    });
}

#[test]
fn a_request_keeps_its_place_among_the_updates_and_waits_for_ever() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (mut turn, _) = agent.prompted(&session).await;
        agent.say("s", &["before"]).await;
        agent.ask(1, ALL_KINDS).await;
        agent.say("s", &["after"]).await;
        assert!(matches!(turn.next().await, Some(TurnEvent::Update(_))));
        let request = asked(&mut turn).await;
        assert!(matches!(turn.next().await, Some(TurnEvent::Update(it)) if it.stamp.ordinal == 1));
        tokio::time::sleep(30 * DAY).await;
        assert!(stalls(request.withdrawn()).await);
        agent.expect_silence().await;
    });
}

#[test]
fn a_cancel_settles_requests_read_unread_and_still_to_come() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (mut turn, prompt) = agent.prompted(&session).await;
        agent.ask(1, ALL_KINDS).await;
        agent.ask(2, ALL_KINDS).await;
        let request = asked(&mut turn).await;
        turn.cancel();
        request.withdrawn().await;
        assert!(!request.select("the allow_once"));
        agent.expect("session/cancel").await;
        agent.ask(3, ALL_KINDS).await;
        for id in 1..=3 {
            assert_eq!(agent.choice(id).await, "cancelled");
        }

        agent.end_turn(&prompt).await;
        let (mut next, _) = agent.prompted(&session).await;
        agent.ask(4, ALL_KINDS).await;
        asked(&mut next).await.allow();
        assert_eq!(agent.choice(4).await, "the allow_once");
    });
}

#[test]
fn the_end_of_a_turn_settles_its_oldest_request_after_many_others() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (mut turn, prompt) = agent.prompted(&session).await;
        agent.ask(0, ALL_KINDS).await;
        let request = asked(&mut turn).await;
        for id in 1..50 {
            agent.ask(id, ALL_KINDS).await;
            asked(&mut turn).await.allow();
            agent.choice(id).await;
        }
        agent.end_turn(&prompt).await;
        request.withdrawn().await;
        request.allow();
        assert_eq!(agent.choice(0).await, "cancelled");
        agent.expect_silence().await;
    });
}

#[test]
fn the_agent_may_withdraw_a_request() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (mut turn, _) = agent.prompted(&session).await;
        agent.ask(1, ALL_KINDS).await;
        let request = asked(&mut turn).await;
        agent.withdraw(1).await;
        request.withdrawn().await;
        assert!(!request.select("the allow_once"));
        assert_eq!(agent.error(1).await["code"], RpcError::CANCELLED);
        agent.expect_silence().await;
    });
}

#[test]
fn withdrawn_requests_that_are_still_unread_count_towards_the_limit() {
    on_virtual_time(async {
        let (session, mut agent) = start_with(limited(|it| it.max_open_requests = 2)).await;
        let (mut turn, _) = agent.prompted(&session).await;
        for (id, code) in [(1, -32800), (2, -32800), (3, RpcError::INTERNAL)] {
            agent.ask(id, ALL_KINDS).await;
            agent.withdraw(id).await;
            assert_eq!(agent.error(id).await["code"], code);
        }
        drop((asked(&mut turn).await, asked(&mut turn).await));
        agent.ask(4, ALL_KINDS).await;
        asked(&mut turn).await.allow();
        assert_eq!(agent.choice(4).await, "the allow_once");
    });
}

#[test]
fn a_request_outside_a_turn_is_rejected_and_an_unreadable_one_is_an_error() {
    on_virtual_time(async {
        let (_session, mut agent) = start().await;
        agent.ask(1, ALL_KINDS).await;
        assert_eq!(agent.choice(1).await, "the reject_once");
        agent.request(2, METHOD, json!({ "sessionId": "s" })).await;
        assert_eq!(agent.error(2).await["code"], RpcError::INVALID_PARAMS);
    });
}

#[test]
fn a_request_that_a_handler_has_is_settled_by_a_deadline_too() {
    on_virtual_time(async {
        let builder = Client::builder().on_raw(METHOD, |_, _| std::future::pending());
        let (session, mut agent) = start_with(builder).await;
        let (turn, _) = agent.prompted(&session).await;
        let _turn = turn.deadline(SECOND);
        agent.ask(1, ALL_KINDS).await;
        agent.expect("session/cancel").await;
        assert_eq!(agent.choice(1).await, "cancelled");
        agent.ask(2, ALL_KINDS).await;
        assert_eq!(agent.choice(2).await, "cancelled");
    });
}
