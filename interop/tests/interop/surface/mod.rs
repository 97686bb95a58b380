//! One exchange between our client and our agent that has every message of the schema in it.

mod agent;

use std::{collections::BTreeSet, path::Path};

use serde_json::json;
use turnwire::{
    Client, Error, Session, StopReason, TurnEvent, client::Terminals, proto::Side, schema::*,
};

use crate::support::{in_time, recording::Recording, schema::SCHEMA, typed};

#[tokio::test]
async fn every_stable_message_is_sent_and_valid() {
    let (recording, cwd) = (Recording::new(), tempfile::tempdir().unwrap());
    let [near, far] = recording.pair();
    let served = tokio::spawn(turnwire::agent::serve(agent::Complete::default(), far));
    let (notify, mut notified) = tokio::sync::mpsc::channel(8);
    let builder = Client::builder()
        .files()
        .terminals(&Terminals::default())
        .capabilities(json!({
            "plan": {},
            "subagents": {},
            "elicitation": {"url": {}},
            "session": {"notices": {}, "compaction": {}, "configOptions": {"boolean": {}}},
        }))
        .on(|_, _: CreateElicitationRequest| async { Ok(typed(json!({"action": "accept"}))) })
        .on_raw("_never", |_, _| std::future::pending())
        .on_notification(move |method, _| {
            notify.try_send(method).unwrap();
            async {}
        });
    in_time(async {
        let client = builder.connect(near).await.unwrap();
        converse(&client, cwd.path()).await.unwrap();
        assert_eq!(notified.recv().await.unwrap(), "auth/status_update");
        assert_eq!(notified.recv().await.unwrap(), "elicitation/complete");
        client.close().await;
        served.await.unwrap().unwrap();
    })
    .await;

    for (side, codes) in [
        (Side::Client, &[-32800, -32002][..]),
        (Side::Agent, &[-32800, -32603, -32602, -32601, -32002, -32000]),
    ] {
        let due = SCHEMA.messages.iter().filter(|it| it.may_come_from(side));
        recording.assert_valid(side, &due.map(|it| &*it.definition).collect::<Vec<_>>());
        let sent = recording.validated(side);
        let errors = sent.iter().filter_map(|(_, frame)| frame["error"]["code"].as_i64());
        assert_eq!(Vec::from_iter(errors.collect::<BTreeSet<_>>()), codes, "from the {side:?}");
    }
    let sent = recording.validated(Side::Agent);
    let kinds = sent.iter().filter_map(|(_, it)| it["params"]["update"]["sessionUpdate"].as_str());
    assert_eq!(kinds.collect::<BTreeSet<_>>(), BTreeSet::from_iter(SCHEMA.update_kinds()));
}

async fn converse(client: &Client, cwd: &Path) -> Result<(), Error> {
    assert!(client.new_session(cwd).await.unwrap_err().needs_login());
    client.call(AuthenticateRequest::new("key")).await?;
    let session = client.new_session(cwd).await?;
    configure(&session).await?;
    take_turns(&session).await?;

    agent::withdraw(client.call_raw("_never", &json!({}))).await;
    client.call_raw("_unknown", &json!({})).await.unwrap_err();

    let id = session.id().clone();
    session.clone().close().await?;
    session.prompt("updates").await?.outcome().await.unwrap_err();
    let mut history = client.load_session(LoadSessionRequest::new(id.clone(), cwd)).await?;
    assert!(
        matches!(history.next().await, Some(TurnEvent::Update(it)) if it.text().unwrap() == "earlier")
    );
    history.outcome().await?.close().await?;
    client.resume_session(ResumeSessionRequest::new(id.clone(), cwd)).await?;
    assert_eq!(&*client.call(ListSessionsRequest::new()).await?.sessions[0].session_id.0, "old");
    client.call(DeleteSessionRequest::new(id)).await?;

    client.call(LogoutRequest::new()).await?;
    let status = client.call_raw("auth/status", &json!({})).await?;
    assert_eq!(status.get_text("state").unwrap(), "unauthenticated");
    Ok(())
}

async fn configure(session: &Session) -> Result<(), Error> {
    session.set_mode(session.modes().unwrap().current_mode_id).await?;
    session.set_mode("unknown").await.unwrap_err();
    session.set_config_option("model", "small").await?;
    assert_eq!(json!(session.set_config_option("fast", true).await?)[0]["currentValue"], true);
    let title = json!({"sessionId": session.id(), "title": "Everything"});
    session.client().call_raw("session/set_title", &title).await.map(drop)
}

async fn take_turns(session: &Session) -> Result<(), Error> {
    for (prompt, answer) in [
        ("updates", "sent"),
        ("files", "noted"),
        ("terminals", "ran"),
        ("elicit", "acceptaccept"),
        ("withdraw", ""),
    ] {
        let (mut turn, mut text) = (session.prompt(prompt).await?, String::new());
        while let Some(event) = turn.next().await {
            match event {
                TurnEvent::Update(update) => text += &update.text().unwrap_or_default(),
                TurnEvent::Permission(request) => request.allow(),
                TurnEvent::End { .. } => {}
            }
        }
        assert_eq!((turn.outcome().await?.stop_reason, &*text), (StopReason::EndTurn, answer));
    }
    let waiting = session.prompt("wait").await?;
    waiting.cancel();
    assert_eq!(waiting.outcome().await?.stop_reason, StopReason::Cancelled);
    session.prompt("panic").await?.outcome().await.map(drop).unwrap_err();
    Ok(())
}
