//! Who is let in, to what, and for how long.

use futures_util::future::join_all;
use tokio::time::{Instant, timeout_at};
use turnwire::Transport;

use crate::support::*;

#[test]
fn a_connection_id_works_only_with_its_token() {
    run(async {
        let site = Site::start().await;
        let open = site.raw().with(&site.raw().bearer(&site.drive).initialize().await);
        let other = open.bearer(&token(&site.tokens, Scope::Drive, None));
        assert_eq!(other.stream().await.status, 404);
        assert_eq!(other.post(INITIALIZE).await.status, 404);
        assert_eq!(other.send("DELETE /acp", "").await.status, 404);
        assert_eq!(open.bearer(&site.drive).stream().await.status, 200);
    });
}

#[test]
fn delete_only_detaches() {
    run(async {
        let site = Site::start().await;
        let server = site.raw().bearer(&site.drive);
        let open = server.with(&server.initialize().await);
        let mut stream = open.stream().await;
        let request = |id, method, params| {
            json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params }).to_string()
        };
        open.post(&request(1, "session/new", new_session())).await;
        assert!(stream.event().await.unwrap().contains("s1"));
        open.post(&request(2, "session/prompt", prompt("s1", "hold"))).await;
        site.agents.hear(|it| it["method"] == "session/prompt").await;

        assert_eq!(open.send("DELETE /acp", "").await.status, 202);
        stream.text().await;
        let mut owner = site.owner(0).await;
        assert_eq!(
            owner.call("_turnwire/list", json!({})).await["sessions"][0]["state"],
            "running"
        );
        assert!(site.agents.heard.lock().iter().all(|it| it["method"] != "session/cancel"));
    });
}

/// Under a token that lapses while they are connected, two plain clients and a resumer.
async fn outlive_a_token(scheme: &str, is_revoked: bool) {
    let site = Site::start().await;
    let lifetime = if is_revoked { HOUR } else { 8 * SECOND };
    let (token, claims) = site.tokens.create(Scope::Drive, None, lifetime).unwrap();
    let mut lapse = Instant::now() + lifetime;
    let clients = join_all(Speaks::BOTH.map(|speaks| site.connect(scheme, &token, speaks))).await;
    let mut resumed =
        greet(Transport::durable(site.endpoint(scheme).token(&token)), Speaks::Stock).await;
    resumed.call("session/new", new_session()).await;
    let pending = resumed.prompt("s1", "hold");
    site.agents.hear(|it| it["method"] == "session/prompt").await;
    if is_revoked {
        site.tokens.revoke(&claims.id).unwrap();
        lapse = Instant::now();
    }
    let closed = join_all(clients.into_iter().map(Peer::exit_when_told));
    timeout_at(lapse + 5 * SECOND, closed).await.expect("a connection outlived its token");
    assert_says(&resumed.error(pending).await, "refused the token");
}

#[test]
fn expiry_and_revocation_close_connections_and_fail_what_is_pending() {
    let cases =
        SCHEMES.into_iter().flat_map(|it| [outlive_a_token(it, true), outlive_a_token(it, false)]);
    run(join_all(cases));
}

#[test]
fn a_trusted_hosts_tokens_work_until_they_are_revoked_here() {
    run(async {
        let (friend, _state) = keys();
        let site = Site::with(|server| {
            server.tokens.trust(&friend.public_key()).unwrap();
            assert!(server.tokens.trust("k4.public.junk").is_err());
        })
        .await;
        let status = async |token: &str| site.raw().bearer(token).upgrade().await.status;
        let theirs = token(&friend, Scope::View, None);
        assert_eq!(status(&theirs).await, 101);
        assert_eq!(status(&site.drive).await, 101);
        assert_eq!(status(&token(&keys().0, Scope::View, None)).await, 401);
        site.tokens.revoke(&theirs).unwrap();
        assert_eq!(status(&theirs).await, 401);
    });
}

#[test]
fn a_foreign_origin_is_refused() {
    run(async {
        let site = Site::with(|server| server.origins.push("https://proxy.test/".into())).await;
        let own = format!("http://{}", site.address);
        let lookalike = format!("{own}.test");
        for (origin, is_accepted) in [
            (&*own, true),
            ("https://proxy.test", true),
            ("http://proxy.test", false),
            ("http://127.0.0.1:1", false),
            (&lookalike, false),
            ("null", false),
        ] {
            let page = site.raw().bearer(&site.drive).with(&format!("Origin: {origin}"));
            let statuses = [page.upgrade().await.status, page.post(INITIALIZE).await.status];
            assert_eq!(statuses, if is_accepted { [101, 200] } else { [403, 403] }, "{origin}");
        }
    });
}

#[test]
fn a_browser_brings_its_token_as_a_subprotocol_which_is_not_echoed() {
    run(async {
        let site = Site::start().await;
        let offer = format!("Sec-WebSocket-Protocol: turnwire, bearer.{}", site.drive);
        let reply = site.raw().with(&offer).upgrade().await;
        assert_eq!(reply.status, 101);
        assert!(reply.headers.contains(&"sec-websocket-protocol: turnwire".into()));
    });
}

#[test]
fn a_client_picks_among_the_hosts_agents() {
    run(async {
        for scheme in SCHEMES {
            let site = Site::start().await;
            let endpoint = site.endpoint(scheme).token(&site.drive);
            for (endpoint, name) in
                [(endpoint.clone(), "usual"), (endpoint.query("agent", "other"), "other")]
            {
                greet(endpoint.open().await.unwrap(), Speaks::Stock).await;
                assert_eq!(site.agents.heard.lock().pop().unwrap()["agent"], name);
            }
            let asker = site.raw().bearer(&site.drive).with(JSON);
            let mut reply = asker.send("POST /acp?agent=%2Fbin%2Ftrue", INITIALIZE).await;
            assert_eq!(reply.status, 422);
            assert!(reply.text().await.ends_with("It has: other"));
            assert!(site.agents.heard.lock().is_empty());
        }
    });
}

#[test]
fn health_is_open_and_metrics_need_a_token_for_all_sessions() {
    run(async {
        let site = Site::start().await;
        assert_eq!(site.raw().send("GET /health", "").await.text().await, "ok\n");
        let metrics = async |token: &str| site.raw().bearer(token).send("GET /metrics", "").await;
        assert_eq!(site.raw().send("GET /metrics", "").await.status, 401);
        assert_eq!(metrics(&token(&site.tokens, Scope::Drive, Some("s1"))).await.status, 401);

        let _client = site.connect("ws", &site.drive, Speaks::Stock).await;
        let page = metrics(&token(&site.tokens, Scope::View, None)).await.text().await;
        let decisions = ["emit", "buffer", "gap", "fail"]
            .map(|it| format!("delivery_decisions_total{{decision=\"{it}\"}}"));
        let others = ["connections", "connections_total", "refused_tokens_total"].map(String::from);
        for name in decisions.into_iter().chain(others) {
            assert!(page.contains(&format!("\nturnwire_{name} ")), "no {name} in {page}");
        }
    });
}
