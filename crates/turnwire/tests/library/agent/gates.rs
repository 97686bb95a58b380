use serde_json::{Value, json};
use turnwire::{
    Json, RpcError, UpdateKind,
    agent::{self, Turn},
    proto::{Gate, Side},
};

use super::{Puppet, initialize, new_session, start};
use crate::{
    peer::RawPeer,
    support::{gated_methods, is_unadvertised, on_virtual_time, opening},
};

/// A running turn, for a client that has opened `gate`.
async fn turn_through(gate: Gate) -> (RawPeer, Turn) {
    let ((mut client, transport), puppet) = (RawPeer::new(), Puppet::default());
    tokio::spawn(agent::serve(puppet.clone(), transport));
    let mut hello = initialize(1);
    hello["params"]["clientCapabilities"] = opening(gate)["clientCapabilities"].take();
    for request in [hello, new_session(1)] {
        client.send(request).await;
        client.result(1).await;
    }
    client.prompt(2, "for ever").await;
    client.expect_silence().await;
    (client, puppet.first_turn())
}

#[test]
fn what_the_agent_did_not_advertise_is_not_found() {
    on_virtual_time(async {
        let (mut client, ..) = start().await;
        // The puppet advertises that one. Past the gate, each of these would get another answer.
        for method in gated_methods(Side::Agent).iter().filter(|it| it.name != "session/close") {
            let error = client.call(method.name, json!({ "sessionId": "s" })).await.unwrap_err();
            assert_eq!(error.code, RpcError::METHOD_NOT_FOUND, "{method:?}");
        }
    });
}

#[test]
fn a_call_is_sent_only_through_its_own_gate() {
    on_virtual_time(async {
        let (methods, params) = (gated_methods(Side::Client), json!({}));
        for open in methods.iter().filter(|method| matches!(method.gate, Gate::Client(_))) {
            let (mut client, turn) = turn_through(open.gate).await;
            let peer = turn.client();
            // A link opens the gate of `elicitation/create` too.
            let is_shut =
                |name| name != "elicitation/create" || open.name != "elicitation/complete";
            for shut in methods.iter().filter(|it| it.gate != open.gate && is_shut(it.name)) {
                assert!(!peer.supports(shut.name));
                assert!(is_unadvertised(peer.call_raw(shut.name, &params).await), "{shut:?}");
                assert!(is_unadvertised(peer.notify_raw(shut.name, &params).await), "{shut:?}");
            }
            assert!(peer.supports(open.name));
            peer.notify_raw(open.name, &params).await.unwrap();
            client.expect(open.name).await;
        }
    });
}

#[test]
fn each_mode_of_elicitation_has_its_own_gate() {
    on_virtual_time(async {
        for (gate, shut) in [
            (Gate::Client(&["/clientCapabilities/elicitation/form"]), "url"),
            (Gate::Client(&["/clientCapabilities/elicitation/url"]), "form"),
        ] {
            let ((_client, turn), params) = (turn_through(gate).await, json!({ "mode": shut }));
            assert!(is_unadvertised(turn.client().call_raw("elicitation/create", &params).await));
        }
    });
}

#[test]
fn a_newer_kind_of_update_is_sent_only_through_its_gate() {
    on_virtual_time(async {
        let kinds = "plan_update plan_removed notice compaction_update compaction_summary_chunk \
                     subagent_update session_message session_message_chunk";
        for kind in kinds.split(' ') {
            let update: Value = json!({ "sessionUpdate": kind });
            let raw = Json::from(update.clone());
            let (mut client, turn) = turn_through(Gate::Open).await;
            assert!(is_unadvertised(turn.update_raw(&raw).await), "{kind}");
            let params = json!({ "sessionId": "s", "update": update });
            assert!(is_unadvertised(turn.client().notify_raw("session/update", &params).await));
            client.expect_silence().await;

            let (mut client, turn) = turn_through(UpdateKind::named(kind).gate()).await;
            turn.update_raw(&raw).await.unwrap();
            assert_eq!(client.expect("session/update").await["params"], params);
        }
    });
}
