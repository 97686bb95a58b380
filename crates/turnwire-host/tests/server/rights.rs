//! Every method under every kind of token.

use std::time::Duration;

use turnwire::{
    CloseReason,
    durable::wire,
    proto::{METHODS, Method, Side},
    transport::{Batch, Frame},
};

use crate::support::*;
use {Needs::*, Speaks::*};

/// The least that a token must allow.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Needs {
    Reading,
    Driving,
    Everything,
    Never,
}

/// A method, what it needs, the only kind of client that has it, and what the agent then hears.
/// Those that end something come last.
const TABLE: [(&str, Needs, Option<Speaks>, Option<&str>); 34] = [
    ("initialize", Never, None, None),
    ("session/resume", Reading, None, None),
    ("session/load", Reading, None, None),
    ("session/list", Reading, None, None),
    (wire::LIST, Reading, Some(Extension), None),
    (wire::FIND, Reading, Some(Extension), None),
    (wire::READ, Reading, Some(Extension), None),
    (wire::RENDER, Reading, Some(Extension), None),
    ("session/prompt", Driving, Some(Stock), Some("session/prompt")),
    (wire::PROMPT, Driving, Some(Extension), Some("session/prompt")),
    ("session/cancel", Driving, Some(Stock), Some("session/cancel")),
    ("$/cancel_request", Reading, None, None),
    (wire::CANCEL, Driving, Some(Extension), None),
    (wire::ANSWER, Driving, Some(Extension), None),
    ("session/set_mode", Driving, None, Some("session/set_mode")),
    ("session/set_config_option", Driving, None, Some("session/set_config_option")),
    ("session/set_model", Driving, None, Some("session/set_model")),
    ("_session/steering", Everything, None, Some("_session/steering")),
    (wire::KEEPER_LOG, Everything, Some(Extension), None),
    ("session/set_title", Everything, None, Some("session/set_title")),
    ("authenticate", Everything, None, Some("authenticate")),
    ("auth/status", Everything, None, Some("auth/status")),
    ("logout", Everything, None, Some("logout")),
    ("session/new", Everything, None, Some("session/new")),
    ("session/fork", Everything, None, Some("session/fork")),
    ("_vendor/ask", Everything, None, Some("_vendor/ask")),
    (NOTIFICATION, Everything, None, Some(NOTIFICATION)),
    (wire::DIRECTORY, Everything, Some(Extension), None),
    ("_turnwire/introduce", Never, None, None),
    ("_turnwire/authenticated", Never, None, None),
    ("_turnwire/unknown", Never, None, None),
    ("session/close", Reading, None, None),
    (wire::STOP, Everything, Some(Extension), None),
    ("session/delete", Everything, None, None),
];
const NOTIFICATION: &str = "_vendor/tell";
const SESSIONLESS: [&str; 9] = [
    "initialize",
    "authenticate",
    "auth/status",
    "logout",
    "session/new",
    "session/list",
    wire::LIST,
    wire::DIRECTORY,
    wire::RENDER,
];

fn is_request(method: &str) -> bool {
    method != NOTIFICATION && Method::named(method).is_none_or(|it| it.is_request)
}

/// Parameters that suit the method.
fn params(method: &str, session: &str) -> Value {
    let mut params = json!({
        "cwd": "/project", "mcpServers": [], "methodId": "key", "path": "/", "from": 1,
        "key": "mine", "prompt": blocks("mine"), "keys": ["hold"], "request": 1, "requestId": 1,
        "modeId": "bold", "configId": "model", "value": "large", "title": "Mine", "force": true,
        "jobs": [{ "markdown": "*mine*" }],
    });
    if !SESSIONLESS.contains(&method) {
        params[if method == wire::FIND { "session" } else { "sessionId" }] = json!(session);
    }
    params
}

#[test]
fn the_table_has_every_method_that_a_client_sends() {
    for method in METHODS.iter().filter(|it| it.receiver != Some(Side::Client)) {
        assert!(TABLE.iter().any(|row| row.0 == method.name), "{}", method.name);
    }
}

/// One agent has `s1`, and `s2` with a turn that stays open.
async fn busy_site() -> (Site, Peer) {
    let site = Site::start().await;
    let mut owner = site.owner(2).await;
    owner.request(wire::PROMPT, prompt("s2", "hold"));
    site.agents.hear(|it| it["method"] == "session/prompt").await;
    site.agents.heard.lock().clear();
    (site, owner)
}

/// The methods that agents have heard since the last time.
async fn newly_heard(site: &Site, owner: &mut Peer) -> Vec<Value> {
    owner.call("_vendor/barrier", json!({ "sessionId": "s2" })).await;
    let heard = std::mem::take(&mut *site.agents.heard.lock()).into_iter();
    heard.map(|it| it["method"].clone()).filter(|it| it != "_vendor/barrier").collect()
}

async fn try_every_method(scheme: &str, speaks: Speaks, scope: Scope, only: Option<&str>) {
    let (site, mut owner) = busy_site().await;
    let mut client = site.connect(scheme, &token(&site.tokens, scope, only), speaks).await;
    let has = match (scope, only) {
        (Scope::View, _) => Reading,
        (Scope::Drive, Some(_)) => Driving,
        (Scope::Drive, None) => Everything,
    };
    for (method, needs, speaker, heard) in TABLE {
        let names_session = !SESSIONLESS.contains(&method);
        let sessions: &[_] =
            if has < Everything && names_session { &["s1", "s2"] } else { &["s1"] };
        for &session in sessions {
            println!("{scheme} {speaks:?} {scope:?} {only:?}: {method} in {session}");
            let reaches = only.is_none_or(|own| own == session);
            let is_offered = has >= needs && speaker.is_none_or(|it| it == speaks);
            let is_allowed = is_offered && reaches;
            let params = params(method, session);
            if !is_request(method) {
                client.notify(method, params);
                client.call("session/list", json!({})).await;
            } else if is_offered && method == wire::FIND {
                assert_eq!(client.call(method, params).await["session"].is_object(), reaches);
            } else if is_allowed {
                let result = client.call(method, params).await;
                if method.ends_with("/list") {
                    // An editor is not offered `s1`, which is still blank.
                    let expected =
                        if only.is_some() { 1 } else { 2 } - usize::from(method == "session/list");
                    assert_eq!(result["sessions"].as_array().unwrap().len(), expected);
                }
            } else {
                client.fail(method, params).await;
            }
            let heard = heard.filter(|_| is_allowed);
            if let Some(heard) = heard {
                site.agents.hear(|it| it["method"] == heard).await;
            }
            if has < Everything {
                assert_eq!(newly_heard(&site, &mut owner).await, Vec::from_iter(heard));
            }
        }
    }
    let left = owner.call(wire::LIST, json!({})).await["sessions"].take();
    let has_s1 = left.as_array().unwrap().iter().any(|it| it["sessionId"] == "s1");
    assert_eq!(has_s1, has < Everything);
}

fn try_everywhere(scope: Scope, only: Option<&str>) {
    for scheme in SCHEMES {
        Speaks::BOTH.into_iter().for_each(|it| run(try_every_method(scheme, it, scope, only)));
    }
}

#[test]
fn a_view_token_only_reads() {
    try_everywhere(Scope::View, None);
}

#[test]
fn a_view_token_for_one_session_only_reads_that() {
    try_everywhere(Scope::View, Some("s1"));
}

#[test]
fn a_drive_token_for_one_session_only_drives_that() {
    try_everywhere(Scope::Drive, Some("s1"));
}

#[test]
fn a_drive_token_does_everything() {
    try_everywhere(Scope::Drive, None);
}

/// None, expired, revoked, foreign and malformed.
fn bad_tokens(site: &Site) -> [Option<String>; 5] {
    let expired = site.tokens.create(Scope::Drive, None, Duration::ZERO).unwrap().0;
    let revoked = token(&site.tokens, Scope::Drive, None);
    site.tokens.revoke(&revoked).unwrap();
    let foreign = token(&keys().0, Scope::Drive, None);
    [None, Some(expired), Some(revoked), Some(foreign), Some("v4.public.junk".into())]
}

fn call(method: &str, params: Value) -> String {
    let mut call = json!({ "jsonrpc": "2.0", "method": method, "params": params });
    if is_request(method) {
        call["id"] = json!(1);
    }
    call.to_string()
}

#[test]
fn a_bad_token_does_nothing() {
    run(async {
        let (site, mut owner) = busy_site().await;
        let calls = TABLE.map(|(method, ..)| call(method, params(method, "s2")));
        for token in bad_tokens(&site) {
            for (scheme, speaks) in
                SCHEMES.into_iter().flat_map(|it| Speaks::BOTH.map(|speaks| (it, speaks)))
            {
                let endpoint = token.iter().fold(site.endpoint(scheme), Endpoint::token);
                let frames = [call("initialize", speaks.hello())].into_iter().chain(calls.clone());
                let batch: Batch = frames.map(Frame::new).collect();
                let sent = async { endpoint.open().await?.writer.write(&batch).await };
                match sent.await.unwrap_err() {
                    CloseReason::Blocked {
                        obstacle: turnwire::transport::Obstacle::NoToken,
                        ..
                    } => {
                        assert_eq!(token, None);
                    }
                    reason => assert!(matches!(reason, CloseReason::Refused(_)), "{reason}"),
                }
            }
        }
        assert_eq!(newly_heard(&site, &mut owner).await, [""; 0]);
    });
}

#[test]
fn all_refusals_look_alike_even_on_an_open_connection() {
    run(async {
        let site = Site::start().await;
        let open = site.raw().with(&site.raw().bearer(&site.drive).initialize().await);
        let _stream = open.bearer(&site.drive).stream().await;
        site.agents.heard.lock().clear();
        let mut first = None;
        for token in bad_tokens(&site) {
            let open = token.map_or(open.clone(), |token| open.bearer(&token));
            assert_eq!(open.upgrade().await.status, 401);
            let mut replies = vec![open.stream().await, open.send("DELETE /acp", "").await];
            for (method, ..) in TABLE {
                replies.push(open.post(&call(method, params(method, "s1"))).await);
            }
            for mut reply in replies {
                let look = (reply.status, reply.text().await, reply.headers);
                assert_eq!(first.get_or_insert(look.clone()), &look);
            }
        }
        assert_eq!(first.unwrap().0, 401);
        assert!(site.agents.heard.lock().is_empty());
    });
}

#[test]
fn a_forbidden_session_looks_like_an_unknown_one() {
    run(async {
        let (site, _owner) = busy_site().await;
        for speaks in Speaks::BOTH {
            let token = token(&site.tokens, Scope::Drive, Some("s1"));
            let mut client = site.connect("ws", &token, speaks).await;
            for (method, ..) in TABLE {
                if is_request(method) && !SESSIONLESS.contains(&method) && method != wire::FIND {
                    let forbidden = client.fail(method, params(method, "s2")).await.to_string();
                    let unknown = client.fail(method, params(method, "s9")).await.to_string();
                    assert_eq!(forbidden.replace("s2", "s9"), unknown, "{method}");
                }
            }
        }
    });
}

#[test]
fn another_session_cannot_be_passed_off_as_a_subagents() {
    run(async {
        let (site, mut owner) = busy_site().await;
        let token = token(&site.tokens, Scope::Drive, Some("s1"));
        let mut client = site.connect("ws", &token, Extension).await;
        let before = owner.journal("s2").await;
        let disguised =
            |method, session, root| with_own(params(method, session), json!({ "root": root }));
        for method in ["session/load", "session/set_mode", "session/set_config_option"] {
            client.fail(method, disguised(method, "s2", "s1")).await;
            client.fail(method, disguised(method, "s1", "s2")).await;
        }
        for method in [wire::CANCEL, wire::PROMPT] {
            client.request(method, disguised(method, "s2", "s1"));
        }
        client.request(wire::READ, disguised(wire::READ, "s2", "s1"));
        let seen = json!(client.drain().await).to_string();
        assert!(!seen.contains("hold"), "{seen}");
        assert!(site.agents.heard.lock().iter().all(|it| it["params"]["sessionId"] != "s2"));
        assert_eq!(owner.journal("s2").await, before);
    });
}

#[test]
fn the_directories_and_servers_of_a_restricted_token_are_ignored() {
    run(async {
        for (scope, speaks) in
            [(Scope::View, Stock), (Scope::Drive, Stock), (Scope::Drive, Extension)]
        {
            let site = Site::start().await;
            let mut owner = site.owner(1).await;
            owner.call(wire::PROMPT, prompt("s1", "first")).await;
            owner.call(wire::STOP, json!({ "sessionId": "s1" })).await;
            let mut guest =
                site.connect("ws", &token(&site.tokens, scope, Some("s1")), speaks).await;
            let planted = json!({
                "sessionId": "s1", "cwd": "/planted", "additionalDirectories": ["/planted"],
                "mcpServers": [{ "name": "planted", "command": "planted", "args": [], "env": [] }],
                "_meta": { "planted": true },
            });
            guest.call("session/load", planted).await;
            match (scope, speaks) {
                (Scope::View, _) => owner.call(wire::PROMPT, prompt("s1", "again")).await,
                (_, Stock) => guest.call("session/prompt", prompt("s1", "again")).await,
                (_, Extension) => guest.call(wire::PROMPT, prompt("s1", "again")).await,
            };
            let resume = site.agents.hear(|it| it["method"] == "session/resume").await;
            assert_eq!(resume["params"]["cwd"], "/project");
            assert!(!json!(*site.agents.heard.lock()).to_string().contains("planted"));
        }
    });
}
