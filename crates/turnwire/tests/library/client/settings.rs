//! A session's mode and options stay current.

use serde_json::{Value, json};
use turnwire::{Client, RpcError, Session, schema::*};

use super::{connect, read};
use crate::{
    peer::RawPeer,
    support::{on_virtual_time, settle},
};

/// The agent offers its mode a second time, as an option.
fn options(mode: &str, model: &str) -> Value {
    let select = |id, value| json!({ "id": id, "name": id, "category": id, "type": "select", "currentValue": value, "options": [] });
    json!([select("mode", mode), select("model", model)])
}

fn opening_result() -> Value {
    let offered = ["ask", "code", "plan"].map(|id| json!({ "id": id, "name": id }));
    let modes = json!({ "currentModeId": "ask", "availableModes": offered });
    json!({ "sessionId": "s", "modes": modes, "configOptions": options("ask", "small") })
}

async fn start() -> (Session, RawPeer) {
    let (client, mut agent) = connect(Client::builder()).await;
    let answer = agent.answer("session/new", opening_result());
    (tokio::join!(client.new_session("."), answer).0.unwrap(), agent)
}

#[track_caller]
fn assert_settings(session: &Session, mode: &str, model: &str) {
    assert_eq!(&*session.modes().unwrap().current_mode_id.0, mode);
    assert_eq!(json!(session.config_options()), options(mode, model));
}

impl RawPeer {
    async fn report(&mut self, session: &str, update: Value) {
        self.notify("session/update", json!({ "sessionId": session, "update": update })).await;
    }

    async fn report_mode(&mut self, session: &str, mode: &str) {
        let update = json!({ "sessionUpdate": "current_mode_update", "currentModeId": mode });
        self.report(session, update).await;
    }
}

#[test]
fn a_change_shows_once_the_agent_has_accepted_it() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        tokio::join!(session.set_mode("code"), agent.answer("session/set_mode", json!({})))
            .0
            .unwrap();
        assert_settings(&session, "code", "small");

        let refusal = async {
            let request = agent.expect("session/set_mode").await;
            agent.refuse(&request, RpcError::INVALID_PARAMS).await;
        };
        tokio::join!(session.set_mode("plan"), refusal).0.unwrap_err();
        assert_settings(&session, "code", "small");

        // This agent resets its mode with the model.
        let result = json!({ "configOptions": options("ask", "large") });
        let answer = agent.answer("session/set_config_option", result);
        tokio::join!(session.set_config_option("model", "large"), answer).0.unwrap();
        assert_settings(&session, "ask", "large");

        let by_hand = session.client().call(SetSessionModeRequest::new("s", "plan"));
        tokio::join!(by_hand, agent.answer("session/set_mode", Value::Null)).0.unwrap();
        assert_settings(&session, "plan", "large");
    });
}

#[test]
fn the_agents_own_changes_show_though_nobody_reads_them() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        agent.report_mode("s", "plan").await;
        agent.report_mode("another", "code").await;
        settle().await;
        assert_settings(&session, "plan", "small");

        let (_turn, _) = agent.prompted(&session).await;
        let options = options("code", "large");
        agent
            .report(
                "s",
                json!({ "sessionUpdate": "config_option_update", "configOptions": options }),
            )
            .await;
        settle().await;
        assert_settings(&session, "code", "large");
    });
}

#[test]
fn an_update_just_behind_a_response_is_the_last_word() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let script = async {
            agent.answer("session/set_mode", json!({})).await;
            agent.report_mode("s", "plan").await;
        };
        tokio::join!(session.set_mode("code"), script).0.unwrap();
        settle().await;
        assert_settings(&session, "plan", "small");
    });
}

#[test]
fn a_loads_result_outdates_its_history_but_not_a_later_update() {
    on_virtual_time(async {
        for later in [None, Some("plan")] {
            let (client, mut agent) = connect(Client::builder()).await;
            let history = client.load_session(LoadSessionRequest::new("s", "/")).await.unwrap();
            let request = agent.expect("session/load").await;
            agent.report_mode("s", "code").await;
            agent.respond(&request, opening_result()).await;
            if let Some(mode) = later {
                agent.report_mode("s", mode).await;
            }
            settle().await;
            let session = read(history).await.1.unwrap();
            assert_settings(&session, later.unwrap_or("ask"), "small");
        }
    });
}
