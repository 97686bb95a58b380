//! Journals on disk.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::tempdir;
use turnwire_host::{
    Host,
    journal::{Folder, Store},
};

use crate::support::*;

fn tree(root: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(root).into_iter().flatten();
    children.flat_map(|child| tree(&child.unwrap().path())).chain([root.into()]).collect()
}

/// The folder of the only session.
fn only_session(root: &Path) -> PathBuf {
    fs::read_dir(root.join("sessions")).unwrap().next().unwrap().unwrap().path()
}

fn edit(path: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(path).unwrap();
    change(&mut bytes);
    fs::write(path, bytes).unwrap();
}

fn flip(bytes: &mut [u8], text: &str) {
    let found = bytes.windows(text.len()).position(|it| it == text.as_bytes());
    bytes[found.unwrap()] ^= 1;
}

fn execute(path: &Path, sql: &str) {
    rusqlite::Connection::open(path).unwrap().execute_batch(sql).unwrap();
}

#[tokio::test(start_paused = true)]
async fn a_damaged_or_newer_journal_is_named_left_alone_and_harms_no_other() {
    type Harm = fn(&Path);
    let harms: [(&str, Harm); 9] = [
        ("is damaged", |db| edit(db, |bytes| bytes.truncate(bytes.len() / 2))),
        ("is damaged", |db| edit(db, |bytes| bytes.fill(7))),
        ("it is empty", |db| {
            edit(db, Vec::clear);
            fs::write(db.with_extension("db-wal"), "the only copy").unwrap();
        }),
        ("checksum", |db| edit(db, |bytes| flip(bytes, "turn_started"))),
        ("checksum", |db| edit(db, |bytes| flip(bytes, "precious"))),
        ("3 of at least 4", |db| execute(db, "DELETE FROM segments WHERE last = 4")),
        ("record 3 is missing", |db| execute(db, "DELETE FROM segments WHERE last = 3")),
        ("first record", |db| execute(db, "DELETE FROM segments WHERE last < 3")),
        ("journal version 2", |db| execute(db, "PRAGMA user_version = 2")),
    ];
    for (words, harm) in harms {
        let root = tempdir().unwrap();
        let store = Folder::new(&root);
        plant(&store, summary("bad"), &one_turn("bad", &["precious"])).await;
        let database = only_session(root.path()).join("journal.db");
        plant(&store, summary("good"), &one_turn("good", &["hello"])).await;
        harm(&database);
        let files = [database.clone(), database.with_extension("db-wal")];
        let contents = || files.clone().map(|file| fs::read(file).unwrap_or_default());
        let before = contents();

        let mut world = World::on(store);
        let mut editor = world.guest().await;
        let error = editor.fail("session/load", opening("bad")).await;
        assert_says(&error, words);
        assert_says(&error, database.to_str().unwrap());
        assert_eq!(world.history("good").await, ["> hi", "hello", "result"]);
        assert_eq!(world.listed().await.len(), 2);
        assert!(contents() == before, "{words}");

        editor.call("session/delete", json!({ "sessionId": "bad" })).await;
        assert_eq!(column(&world.listed().await, "sessionId"), ["good"]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_lost_summary_is_rebuilt_and_a_wholly_lost_session_can_be_removed() {
    let root = tempdir().unwrap();
    let mut world = World::on(Folder::new(&root));
    plant(&Folder::new(&root), summary("s1"), &one_turn("s1", &["hello"])).await;
    let folder = only_session(root.path());
    fs::write(folder.join("summary.json"), "").unwrap();
    assert_eq!(world.listed().await[0]["title"], "hi");
    fs::remove_file(folder.join("summary.json")).unwrap();
    assert_eq!(world.history("s1").await, ["> hi", "hello", "result"]);
    settle().await;

    for file in ["summary.json", "journal.db"] {
        fs::write(folder.join(file), "").unwrap();
    }
    let [listed] = &world.listed().await[..] else { panic!() };
    assert!(listed["error"].as_str().unwrap().contains("damaged"));
    world.client().await.call("session/delete", json!({ "sessionId": listed["sessionId"] })).await;
    assert!(!folder.exists());
}

#[tokio::test]
async fn files_are_private_and_hold_no_secret() {
    let outer = tempdir().unwrap();
    let root = outer.path().join("state");
    let mut world = World::around(|agents| Host::embedded(&root, agents));
    world.visitor.environment = Arc::new(vec![("KEY".into(), "hunter2".into())]);
    let (mut editor, mut agent) = world.editor().await;
    let secret = json!([{ "name": "KEY", "value": "hunter2" }]);
    let servers = json!([{ "name": "tools", "env": secret, "headers": secret }]);
    for (method, params) in [
        ("authenticate", json!({ "methodId": "key", "_meta": { "key": "hunter2" } })),
        (
            "session/new",
            json!({ "cwd": "/", "mcpServers": servers, "_meta": { "key": "hunter2" } }),
        ),
        (
            "session/prompt",
            json!({ "sessionId": "s1", "prompt": [], "_meta": { "key": "hunter2" } }),
        ),
    ] {
        let call = editor.request(method, params.clone());
        let result = json!({ "sessionId": "s1", "stopReason": "end_turn" });
        assert_eq!(agent.serve(method, result).await, params);
        editor.result(call).await;
    }
    assert!(only_session(&root).join("journal.db-wal").exists());
    for path in tree(&root).into_iter().filter(|path| !path.ends_with("summary.new")) {
        let mode = path.metadata().unwrap().permissions().mode() & 0o777;
        assert_eq!(mode, if path.is_dir() { 0o700 } else { 0o600 }, "{path:?}");
        let bytes = if path.is_file() { fs::read(&path).unwrap() } else { Vec::new() };
        assert!(!String::from_utf8_lossy(&bytes).contains("hunter2"), "{path:?}");
    }
}

#[tokio::test]
async fn another_host_reaches_a_keeper_under_a_very_long_path() {
    let outer = tempdir().unwrap();
    let root = outer.path().join("a".repeat(180)).join("b".repeat(180));
    let host = || World::around(|agents| Host::embedded(&root, agents));
    let (_editor, agent) = host().used_session().await;
    let mut other = host().guest().await;
    other.call("session/resume", opening("s1")).await;
    agent.say("s1", "live");
    assert_eq!(other.expect("session/update").await["params"]["update"], chunk("live"));
}

#[tokio::test]
async fn a_path_that_is_too_long_for_sqlite_is_explained() {
    let outer = tempdir().unwrap();
    let root = outer.path().join("a".repeat(250)).join("b".repeat(250));
    let error = Folder::new(root).create(summary("s1")).await.err().unwrap();
    assert!(error.to_string().contains("paths of up to 504 bytes"), "{error}");
}

/// What `fixtures/version-1.db` holds. Neither may change.
fn version_1() -> Vec<(&'static str, Value)> {
    let agent = json!({ "name": "demo", "command": ["agent"], "directory": "/start" });
    let question =
        json!({ "request": 8, "method": "session/request_permission", "params": permission("s1") });
    let result = json!({ "stopReason": "end_turn" });
    let error = json!({ "code": -32603, "message": "The agent was stopped" });
    vec![
        (
            "session_created",
            json!({
                "sessionId": "s1", "agentSessionId": "s1", "journal": "j", "name": "work",
                "agent": agent, "cwd": "/project", "additionalDirectories": [],
            }),
        ),
        ("session_update", chunk("earlier")),
        ("history_loaded", json!({ "modes": modes("ask") })),
        ("session_reopened", json!({ "agentSessionId": "s2" })),
        ("turn_started", json!({ "turn": 1, "key": "one", "prompt": blocks("hi") })),
        ("session_update", chunk("héllo\t\n")),
        ("prompt_queued", json!({ "key": "two", "prompt": blocks("more") })),
        ("request_opened", question),
        ("request_resolved", json!({ "request": 8, "choice": "yes", "by": "client" })),
        ("settings_changed", json!({ "modeId": "bold" })),
        ("prompt_dropped", json!({ "key": "two", "count": 0, "error": error })),
        (
            "turn_completed",
            json!({
                "turn": 1, "count": 1, "key": "one", "stopReason": "end_turn", "result": result,
            }),
        ),
    ]
}

#[tokio::test(start_paused = true)]
async fn a_journal_of_version_1_opens_whole() {
    let root = tempdir().unwrap();
    let folder = root.path().join("sessions/e8bc163c82eee18733288c7d4ac636db");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("journal.db"), include_bytes!("fixtures/version-1.db")).unwrap();
    let mut world = World::on(Folder::new(&root));
    assert_eq!(world.listed().await[0]["name"], "work");
    let expected = version_1().into_iter().zip(1..).map(|((kind, payload), offset)| {
        json!({ "offset": offset, "ts": 1000, "kind": kind, "payload": payload })
    });
    assert_eq!(world.journal("s1").await, expected.collect::<Vec<_>>());
    let mut editor = world.guest().await;
    assert_eq!(editor.call("session/load", opening("s1")).await["modes"], modes("bold"));
    let story = editor.story().await;
    assert_eq!(story[..3], ["earlier", "> hi", "héllo\t\n"]);
    assert!(story[3].starts_with("turnwire: "), "{story:?}");
}
