use serde_json::json;
use tokio::sync::mpsc;
use turnwire::{Client, SessionEvent, client::Subscription};

use super::{connect, limited, start, start_with, texts};
use crate::support::{SECOND, on_virtual_time, settle};

/// An update as `text turn/ordinal`, where turn 0 is none.
fn describe(event: SessionEvent) -> String {
    match event {
        SessionEvent::Update(update) => {
            let turn = update.stamp.turn.map_or(0, |turn| turn.get());
            format!("{} {turn}/{}", update.text().unwrap(), update.stamp.ordinal)
        }
        SessionEvent::Gap { missed } => format!("missed {missed}"),
    }
}

async fn arrived(subscription: &mut Subscription) -> Vec<String> {
    settle().await;
    std::iter::from_fn(|| subscription.try_next()).map(describe).collect()
}

#[test]
fn each_subscriber_gets_its_scope_in_order_until_the_close() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let client = session.client();
        let (mut all, mut outside) = (client.subscribe(), client.subscribe_outside_turns());
        let of_session = [session.subscribe(), session.subscribe()];
        agent.say("s", &["before"]).await;
        settle().await;
        let (turn, prompt) = agent.prompted(&session).await;
        drop(turn);
        agent.say("s", &["straggler"]).await;
        agent.say("unknown", &["stranger"]).await;
        agent.end_turn(&prompt).await;
        agent.say("s", &["after"]).await;
        agent.close().await;

        for mut subscriber in of_session {
            assert_eq!(
                arrived(&mut subscriber).await,
                ["before 0/0", "straggler 1/0", "after 0/1"]
            );
            assert_eq!(subscriber.next().await, None);
        }
        let everything = ["before 0/0", "straggler 1/0", "stranger 0/0", "after 0/1"];
        assert_eq!(arrived(&mut all).await, everything);
        assert_eq!(arrived(&mut outside).await, ["before 0/0", "stranger 0/0", "after 0/1"]);
    });
}

#[test]
fn updates_before_the_session_is_named_are_held_up_to_a_limit_and_then_counted() {
    on_virtual_time(async {
        let (client, mut agent) = connect(limited(|it| it.delivery.max_held_updates = 2)).await;
        let script = async {
            let request = agent.expect("session/new").await;
            agent.say("s", &["a", "b", "c", "d"]).await;
            agent.respond(&request, json!({ "sessionId": "s" })).await;
        };
        let mut subscriber = tokio::join!(client.new_session("."), script).0.unwrap().subscribe();
        agent.say("s", &["e"]).await;
        assert_eq!(arrived(&mut subscriber).await, ["a 0/0", "b 0/1", "missed 2", "e 0/4"]);
    });
}

#[test]
fn nothing_is_held_once_a_new_session_has_been_given_up() {
    on_virtual_time(async {
        let (client, mut agent) = connect(Client::builder()).await;
        assert!(tokio::time::timeout(SECOND, client.new_session(".")).await.is_err());
        agent.expect("session/new").await;
        agent.expect("$/cancel_request").await;
        agent.say("s", &["stale"]).await;
        settle().await;
        let session = agent.open(&client, "s").await;
        assert!(arrived(&mut session.subscribe()).await.is_empty());
    });
}

#[test]
fn a_slow_subscriber_is_told_what_it_missed_and_stalls_nobody() {
    on_virtual_time(async {
        let builder = limited(|it| it.delivery.max_subscriber_bytes = 2000);
        let (session, mut agent) = start_with(builder).await;
        let mut slow = session.subscribe();
        let (turn, prompt) = agent.prompted(&session).await;
        agent.say("s", &["x"; 100]).await;
        agent.end_turn(&prompt).await;
        assert_eq!(texts(turn).await.len(), 100);

        let mut events = arrived(&mut slow).await;
        assert_eq!(events.pop(), Some(format!("missed {}", 100 - events.len())));
        assert_eq!(events, Vec::from_iter((0..events.len()).map(|it| format!("x 1/{it}"))));
        agent.say("s", &["again"]).await;
        assert_eq!(arrived(&mut slow).await, ["again 0/0"]);
    });
}

#[test]
fn a_slow_update_handler_gets_every_stamp_in_order_before_close_returns_even_after_a_panic() {
    on_virtual_time(async {
        let (sender, mut seen) = mpsc::unbounded_channel();
        let builder = Client::builder().on_update(move |event| {
            let (sender, event) = (sender.clone(), describe(event));
            async move {
                tokio::time::sleep(10 * SECOND).await;
                assert!(!event.starts_with("panic"), "on purpose");
                sender.send(event).unwrap();
            }
        });
        let (session, mut agent) = start_with(builder).await;
        let (turn, prompt) = agent.prompted(&session).await;
        agent.say("s", &["a", "panic", "b"]).await;
        agent.end_turn(&prompt).await;
        agent.say("s", &["c"]).await;
        texts(turn).await;
        assert!(seen.is_empty());
        session.client().close().await;
        let seen = Vec::from_iter(std::iter::from_fn(|| seen.try_recv().ok()));
        assert_eq!(seen, ["a 1/0", "b 1/2", "c 0/0"]);
    });
}
