//! When the client knows a session, and with which directories and settings.

use std::path::PathBuf;

use serde_json::json;
use turnwire::{Client, RpcError, TurnEvent, schema::*};

use super::{connect_to, read, texts};
use crate::{
    peer::RawPeer,
    support::{on_virtual_time, settle, stalls},
};

async fn start() -> (Client, RawPeer) {
    let sessions = json!({ "resume": {}, "close": {}, "delete": {} });
    let offer = json!({ "loadSession": true, "sessionCapabilities": sessions });
    connect_to(Client::builder(), json!({ "agentCapabilities": offer })).await
}

fn knows(client: &Client) -> bool {
    client.session(&"s".into()).is_some()
}

#[test]
fn a_dropped_load_leaves_no_session() {
    on_virtual_time(async {
        for is_answered_first in [false, true] {
            let (client, mut agent) = start().await;
            let history = client.load_session(LoadSessionRequest::new("s", "/")).await.unwrap();
            let kept = is_answered_first.then_some(history);
            agent.answer("session/load", json!({})).await;
            settle().await;
            drop(kept);
            assert!(!knows(&client));
        }
    });
}

#[test]
fn a_dropped_resume_is_withdrawn_and_leaves_no_session() {
    on_virtual_time(async {
        let (client, mut agent) = start().await;
        assert!(stalls(client.resume_session(ResumeSessionRequest::new("s", "/"))).await);
        agent.expect("session/resume").await;
        agent.expect("$/cancel_request").await;
        assert!(!knows(&client));
    });
}

#[test]
fn a_load_behind_a_dropped_one_gets_only_its_own_history() {
    on_virtual_time(async {
        let (client, mut agent) = start().await;
        let load = || client.load_session(LoadSessionRequest::new("s", "/"));
        drop(load().await.unwrap());
        let replay = async {
            for text in ["first", "second"] {
                let request = agent.expect("session/load").await;
                agent.say("s", &[text]).await;
                agent.respond(&request, json!({})).await;
            }
        };
        let (history, session) = read(tokio::join!(load(), replay).0.unwrap()).await;
        assert_eq!(history, ["second"]);
        assert!(session.is_ok() && knows(&client));
    });
}

#[test]
fn an_open_session_takes_new_directories_and_modes_only_from_a_success() {
    on_virtual_time(async {
        let (client, mut agent) = start().await;
        let session = agent.open(&client, "s").await;
        let roots = session.roots();
        let resume = || client.resume_session(ResumeSessionRequest::new("s", "/other"));
        let refusal = async {
            let request = agent.expect("session/resume").await;
            agent.refuse(&request, RpcError::INVALID_PARAMS).await;
        };
        tokio::join!(resume(), refusal).0.unwrap_err();
        assert_eq!(client.roots(session.id()), Ok(roots));

        let modes = json!({ "modes": { "currentModeId": "a", "availableModes": [] } });
        tokio::join!(resume(), agent.answer("session/resume", modes)).0.unwrap();
        assert_eq!(session.roots(), [PathBuf::from("/other")]);
        assert_eq!(session.modes().unwrap().current_mode_id, "a".into());
    });
}

#[test]
fn closing_or_deleting_settles_dialogs_and_forgets_the_session_but_not_its_turn() {
    on_virtual_time(async {
        for method in ["session/close", "session/delete"] {
            let (client, mut agent) = start().await;
            let session = agent.open(&client, "s").await;
            let (mut turn, prompt) = agent.prompted(&session).await;
            let params = json!({ "sessionId": "s", "toolCall": {}, "options": [] });
            agent.request(7, "session/request_permission", params).await;
            let Some(TurnEvent::Permission(dialog)) = turn.next().await else { panic!() };
            let script = async {
                assert_eq!(agent.result(7).await["outcome"]["outcome"], "cancelled");
                agent.answer(method, json!({})).await;
            };
            let params = json!({ "sessionId": "s" });
            tokio::join!(client.call_raw(method, &params), script).0.unwrap();
            dialog.withdrawn().await;
            assert!(!knows(&client));
            agent.say("s", &["last words"]).await;
            agent.end_turn(&prompt).await;
            assert_eq!(texts(turn).await, ["last words"]);
        }
    });
}
