use futures_util::FutureExt;
use serde_json::json;
use turnwire::{
    Client, Json, RpcError,
    proto::{Gate, Side},
    schema::*,
};

use super::{connect, connect_to, start, start_with};
use crate::support::{gated_methods, is_unadvertised, on_virtual_time, opening, settle};

#[test]
fn a_call_is_sent_only_through_its_own_gate() {
    on_virtual_time(async {
        let methods = gated_methods(Side::Agent);
        for open in &methods {
            let (client, mut agent) = connect_to(Client::builder(), opening(open.gate)).await;
            let mut settings = opening(open.gate);
            settings["sessionId"] = "s".into();
            tokio::join!(client.new_session("."), agent.answer("session/new", settings)).0.unwrap();
            let params = json!({ "sessionId": "s" });
            for shut in methods.iter().filter(|method| method.gate != open.gate) {
                assert!(is_unadvertised(client.call_raw(shut.name, &params).await), "{shut:?}");
            }
            let answer = agent.answer(open.name, json!({}));
            tokio::join!(client.call_raw(open.name, &params), answer).0.unwrap();
        }
    });
}

#[test]
fn a_request_is_answered_only_with_a_handler_which_advertises_it() {
    on_virtual_time(async {
        let mut methods = gated_methods(Side::Client);
        methods.retain(|method| method.is_request);
        for open in &methods {
            let builder = Client::builder().on_raw(open.name, async |_, params| Ok(params));
            let (client, mut agent) = connect(builder).await;
            assert!(client.handshake().unwrap().allows(open.gate, None));
            for method in &methods {
                let answer = agent.call(method.name, json!({})).await.map_err(|error| error.code);
                let expected = if method == open { Ok(json!({})) } else { Err(-32601) };
                assert_eq!(answer, expected, "{method:?}");
            }
        }
    });
}

#[test]
fn a_notification_is_heard_only_through_its_gate() {
    on_virtual_time(async {
        for method in gated_methods(Side::Client).iter().filter(|method| !method.is_request) {
            for is_open in [false, true] {
                let half = opening(if is_open { method.gate } else { Gate::Open });
                let (heard, names) = std::sync::mpsc::channel();
                let builder = Client::builder()
                    .capabilities(half["clientCapabilities"].clone())
                    .on_notification(move |name, _| {
                        heard.send(name).unwrap();
                        async {}
                    });
                let (_client, mut agent) = connect_to(builder, half).await;
                agent.notify(method.name, json!({})).await;
                settle().await;
                assert_eq!(names.try_recv().ok().as_deref(), is_open.then_some(method.name));
            }
        }
    });
}

#[test]
fn a_handler_for_forms_is_not_given_links() {
    on_virtual_time(async {
        let builder = Client::builder().on_raw("elicitation/create", async |_, _| Ok(Json::null()));
        let (_session, mut agent) = start_with(builder).await;
        agent.call("elicitation/create", json!({ "mode": "form" })).await.unwrap();
        let error = agent.call("elicitation/create", json!({ "mode": "url" })).await.unwrap_err();
        assert_eq!(error.code, RpcError::INVALID_PARAMS);
    });
}

#[test]
fn content_is_sent_only_through_its_gate() {
    on_virtual_time(async {
        for (capability, block) in [
            ("image", json!({ "type": "image", "data": "", "mimeType": "image/png" })),
            ("audio", json!({ "type": "audio", "data": "", "mimeType": "audio/wav" })),
            (
                "embeddedContext",
                json!({ "type": "resource", "resource": { "uri": "a:b", "text": "" } }),
            ),
        ] {
            let prompt: Vec<ContentBlock> = serde_json::from_value(json!([block])).unwrap();
            let (session, mut agent) = start().await;
            assert!(is_unadvertised(session.prompt(prompt.clone()).await));
            agent.expect_silence().await;

            let hello =
                json!({ "agentCapabilities": { "promptCapabilities": { capability: true } } });
            let (client, mut agent) = connect_to(Client::builder(), hello).await;
            let _turn = agent.open(&client, "s").await.prompt(prompt).await.unwrap();
            assert_eq!(agent.expect("session/prompt").await["params"]["prompt"][0], block);
        }
    });
}

#[test]
fn the_fields_that_open_a_session_are_sent_only_through_their_gates() {
    on_virtual_time(async {
        let sessions = |more| json!({ "sessionCapabilities": more });
        for (params, more) in [
            (
                json!({ "mcpServers": [{ "type": "http" }] }),
                json!({ "mcpCapabilities": { "http": true } }),
            ),
            (
                json!({ "mcpServers": [{ "type": "sse" }] }),
                json!({ "mcpCapabilities": { "sse": true } }),
            ),
            (
                json!({ "additionalDirectories": ["/"] }),
                sessions(json!({ "additionalDirectories": {} })),
            ),
            (json!({ "systemPrompt": {} }), sessions(json!({ "systemPrompt": {} }))),
            (
                json!({ "systemPrompt": { "mode": "override" } }),
                sessions(json!({ "systemPrompt": { "mode": { "override": {} } } })),
            ),
        ] {
            let (shut, _agent) = connect(Client::builder()).await;
            for method in ["session/new", "session/load"] {
                assert!(is_unadvertised(shut.call_raw(method, &params).now_or_never().unwrap()));
            }
            let hello = json!({ "agentCapabilities": more });
            let (open, mut agent) = connect_to(Client::builder(), hello).await;
            let answer = agent.answer("session/new", json!({}));
            tokio::join!(open.call_raw("session/new", &params), answer).0.unwrap();
        }
    });
}
