//! A restricted token reaches only the session that it was made for, and sees no agent's arguments.

use tokio::time::sleep;
use turnwire::{RpcError, durable::wire};

use crate::support::*;

/// For `s1` as it is now: a token that names its journal, and one that names none, as those of
/// earlier releases do.
async fn tokens_for_s1(site: &Site, owner: &mut Peer) -> [String; 2] {
    let created = owner.journal("s1").await.remove(0);
    let grant = Grant {
        scope: Scope::Drive,
        session: Some("s1".into()),
        journal: created["payload"]["journal"].as_str().map(String::from),
        lifetime: HOUR,
    };
    [site.tokens.issue(grant).unwrap().0, token(&site.tokens, Scope::Drive, Some("s1"))]
}

/// Deletes `s1`, and has the same agent make another that gets the prompt "private".
async fn replace_s1(site: &Site, owner: &mut Peer) {
    owner.call("session/delete", json!({ "sessionId": "s1" })).await;
    // Records are timed to the millisecond.
    sleep(SECOND / 100).await;
    site.agents.count_anew();
    assert_eq!(owner.call("session/new", new_session()).await["sessionId"], "s1");
    owner.call(wire::PROMPT, prompt("s1", "private")).await;
}

fn call_in_s1() -> Value {
    json!({
        "sessionId": "s1", "cwd": "/project", "mcpServers": [], "from": 1, "modeId": "bold",
        "key": "mine", "prompt": blocks("mine"), "keys": [], "request": 1,
    })
}

#[test]
fn a_token_for_one_session_does_not_reach_a_later_one_of_its_id() {
    run(async {
        let site = Site::start().await;
        let mut owner = site.owner(1).await;
        let mut guests = Vec::new();
        let tokens = tokens_for_s1(&site, &mut owner).await;
        for token in &tokens {
            let mut guest = site.connect("ws", token, Speaks::Extension).await;
            assert_eq!(guest.call(wire::LIST, json!({})).await["sessions"][0]["sessionId"], "s1");
            guest.call("session/load", opening("s1")).await;
            guests.push(guest);
        }
        replace_s1(&site, &mut owner).await;
        for token in &tokens {
            guests.push(site.connect("http", token, Speaks::Extension).await);
        }
        for guest in &mut guests {
            for method in [wire::LIST, "session/list"] {
                assert_eq!(guest.call(method, json!({})).await["sessions"], json!([]));
            }
            assert_eq!(guest.call(wire::FIND, json!({ "session": "s1" })).await, json!({}));
            let reading = ["session/load", "session/resume", wire::READ];
            let driving = [wire::PROMPT, wire::CANCEL, wire::ANSWER, "session/set_mode"];
            for method in reading.into_iter().chain(driving) {
                let error = guest.fail(method, call_in_s1()).await;
                assert_eq!(error, json!(RpcError::unknown_session("s1")), "{method}");
            }
        }
        for token in tokens_for_s1(&site, &mut owner).await {
            let mut guest = site.connect("ws", &token, Speaks::Extension).await;
            assert!(json!(guest.journal("s1").await).to_string().contains("private"));
        }
    });
}

#[test]
fn a_link_that_outlives_its_session_does_not_serve_the_next() {
    run(async {
        for method in [wire::READ, "session/load", "session/set_mode"] {
            let site = Site::start().await;
            let mut owner = site.owner(1).await;
            let [token, _] = tokens_for_s1(&site, &mut owner).await;
            let mut guest = site.connect("ws", &token, Speaks::Extension).await;
            // A request that the agent never answers keeps the link to the keeper open.
            guest.request("session/set_mode", json!({ "sessionId": "s1", "do": "hold" }));
            site.agents.hear(|it| it["method"] == "session/set_mode").await;
            replace_s1(&site, &mut owner).await;

            guest.fail(method, call_in_s1()).await;
            assert!(!json!(guest.drain().await).to_string().contains("private"), "{method}");
            assert!(site.agents.heard.lock().iter().all(|it| it["params"]["modeId"].is_null()));
        }
    });
}

/// All that a token is told of `s1`, by each way that there is to ask.
async fn all_that_is_shown(site: &Site, token: &str) -> Vec<String> {
    let mut client = site.connect("ws", token, Speaks::Extension).await;
    let mut shown = vec![
        client.call(wire::LIST, json!({})).await,
        client.call(wire::FIND, json!({ "session": "s1" })).await,
    ];
    client.call("session/load", opening("s1")).await;
    let live = client.drain().await.into_iter().map(|mut it| it["params"].take());
    let records = live.chain(client.journal("s1").await);
    shown.extend(
        records.filter(|it| it["kind"] == "session_created" || it["kind"] == "turn_completed"),
    );
    assert_eq!(shown.len(), 6);
    shown.iter().map(Value::to_string).collect()
}

#[test]
fn only_an_unrestricted_token_is_shown_the_agents_arguments() {
    run(async {
        let site = Site::start().await;
        let mut owner = site.owner(1).await;
        owner.call(wire::PROMPT, prompt("s1", "quote")).await;
        for shown in all_that_is_shown(&site, &site.drive).await {
            assert!(shown.contains(KEY), "{shown}");
        }
        let restricted =
            [(Scope::View, None), (Scope::View, Some("s1")), (Scope::Drive, Some("s1"))];
        for (scope, only) in restricted {
            for shown in all_that_is_shown(&site, &token(&site.tokens, scope, only)).await {
                assert!(!shown.contains(KEY), "{shown}");
                assert!(shown.contains("usual") || shown.contains("bad key [hidden]"), "{shown}");
            }
        }
    });
}

#[test]
fn an_agents_refusal_does_not_quote_its_arguments_to_a_guest() {
    run(async {
        let site = Site::start().await;
        let _owner = site.owner(1).await;
        let token = token(&site.tokens, Scope::Drive, Some("s1"));
        for speaks in Speaks::BOTH {
            let mut guest = site.connect("ws", &token, speaks).await;
            guest.call("session/load", opening("s1")).await;
            let change = json!({ "sessionId": "s1", "modeId": "bold", "do": "quote" });
            let error = guest.fail("session/set_mode", change).await;
            assert_eq!(error["message"], "bad key [hidden]");
            assert_eq!(error["data"], json!({ "details": ["bad key [hidden]"] }));
        }
    });
}

#[test]
fn a_guest_is_not_shown_a_sessions_servers_or_meta() {
    run(async {
        let site = Site::start().await;
        let mut owner = site.owner(0).await;
        let setup = |word| {
            let servers = json!([{ "name": "a", "command": word, "args": [], "env": [] }]);
            let meta = json!({ "note": word, "turnwire": { "setsUp": "editor" } });
            json!({ "sessionId": "s1", "cwd": "/project", "mcpServers": servers, "_meta": meta })
        };
        let mut first = setup("private at first");
        first.as_object_mut().unwrap().remove("sessionId");
        owner.call("session/new", first).await;
        owner.call("session/load", setup("private later")).await;
        assert_eq!(json!(owner.journal("s1").await).to_string().matches("private").count(), 4);
        let view = token(&site.tokens, Scope::View, None);
        let mut guest = site.connect("ws", &view, Speaks::Extension).await;
        guest.call("session/load", opening("s1")).await;
        let shown = [guest.drain().await, guest.journal("s1").await];
        assert!(!json!(shown).to_string().contains("private"));
    });
}
