//! Journals on disk.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use tempfile::tempdir;
use turnwire_host::{Host, journal::Folder};

use crate::support::*;

fn tree(root: &Path) -> Vec<PathBuf> {
    let children = fs::read_dir(root).into_iter().flatten();
    children.flat_map(|child| tree(&child.unwrap().path())).chain([root.into()]).collect()
}

/// The folder of the only session.
fn only_session(root: &Path) -> PathBuf {
    fs::read_dir(root.join("sessions")).unwrap().next().unwrap().unwrap().path()
}

#[tokio::test(start_paused = true)]
async fn a_newer_journal_is_named_left_alone_and_harms_no_other() {
    let root = tempdir().unwrap();
    let store = Folder::new(&root);
    plant(&store, summary("new"), &one_turn("new", &["precious"])).await;
    let file = only_session(root.path()).join("journal");
    plant(&store, summary("good"), &one_turn("good", &["hello"])).await;
    let mut bytes = fs::read(&file).unwrap();
    bytes[3] = 99;
    let checksum = crc32fast::hash(&bytes[..33]);
    bytes[33..37].copy_from_slice(&checksum.to_le_bytes());
    fs::write(&file, &bytes).unwrap();

    let mut world = World::on(store);
    let mut editor = world.guest().await;
    let error = editor.fail("session/load", opening("new")).await;
    assert_says(&error, "version 99");
    assert_says(&error, file.to_str().unwrap());
    assert_eq!(world.history("good").await, ["> hi", "hello", "result"]);
    assert_eq!(world.listed().await.len(), 2);
    assert!(fs::read(&file).unwrap() == bytes);

    editor.call("session/delete", json!({ "sessionId": "new" })).await;
    assert_eq!(column(&world.listed().await, "sessionId"), ["good"]);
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

    for file in ["summary.json", "summary.spare.json", "journal"] {
        fs::write(folder.join(file), "").unwrap();
    }
    let [listed] = &world.listed().await[..] else { panic!() };
    assert!(listed["error"].as_str().unwrap().contains("first record"));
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
    assert!(only_session(&root).join("journal.tail").exists());
    for path in tree(&root) {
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
