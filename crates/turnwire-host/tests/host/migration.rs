//! Journals of format 1.

use std::{
    fs,
    path::{Path, PathBuf},
};

use tempfile::tempdir;
use turnwire_host::journal::Folder;

use crate::support::*;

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

fn records() -> Vec<Value> {
    let record = |((kind, payload), offset): ((&str, Value), u64)| json!({ "offset": offset, "ts": 1000, "kind": kind, "payload": payload });
    version_1().into_iter().zip(1..).map(record).collect()
}

/// Puts that database in a state folder, and gives its path.
fn restore(root: &Path) -> PathBuf {
    let folder = root.join("sessions/e8bc163c82eee18733288c7d4ac636db");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("journal.db"), include_bytes!("fixtures/version-1.db")).unwrap();
    folder.join("journal.db")
}

#[tokio::test(start_paused = true)]
async fn a_journal_of_version_1_opens_whole() {
    let root = tempdir().unwrap();
    let database = restore(root.path());
    let mut world = World::on(Folder::new(&root));
    assert_eq!(world.listed().await[0]["name"], "work");
    assert_eq!(world.journal("s1").await, records());
    assert!(database.is_symlink());
    let mut editor = world.guest().await;
    assert_eq!(editor.call("session/load", opening("s1")).await["modes"], modes("bold"));
    let story = editor.story().await;
    assert_eq!(story[..3], ["earlier", "> hi", "héllo\t\n"]);
    assert!(story[3].starts_with("turnwire: "), "{story:?}");
}

/// The same after a crash, which has left all but four records in the write-ahead log.
fn restore_crashed(root: &Path) -> PathBuf {
    let original = tempdir().unwrap();
    let (source, database) = (restore(original.path()), restore(root));
    let writer = rusqlite::Connection::open(&source).unwrap();
    writer
        .execute_batch(
            "PRAGMA locking_mode = EXCLUSIVE; PRAGMA journal_mode = WAL;
             CREATE TEMP TABLE late AS SELECT * FROM segments WHERE last > 4;
             DELETE FROM segments WHERE last > 4;
             PRAGMA wal_checkpoint(TRUNCATE);
             INSERT INTO segments SELECT * FROM late",
        )
        .unwrap();
    // The files of a writer that is still open are those that a crash leaves.
    for extension in ["db", "db-wal"] {
        let bytes = fs::copy(source.with_extension(extension), database.with_extension(extension));
        assert!(bytes.unwrap() > 0);
    }

    database.with_extension("db-wal")
}

#[tokio::test(start_paused = true)]
async fn records_that_a_crash_left_in_the_write_ahead_log_are_kept() {
    let root = tempdir().unwrap();
    let log = restore_crashed(root.path());
    assert_eq!(World::on(Folder::new(&root)).journal("s1").await, records());
    assert!(!log.exists());
}

#[tokio::test(start_paused = true)]
async fn a_damaged_write_ahead_log_is_told_of_and_left_alone() {
    for place in [10, 33, 41, 100, 3000] {
        let root = tempdir().unwrap();
        let log = restore_crashed(root.path());
        let mut bytes = fs::read(&log).unwrap();
        bytes[place] ^= 1;
        fs::write(&log, &bytes).unwrap();

        let read = World::on(Folder::new(&root)).journal("s1").await;
        assert_eq!(read[..4], records()[..4]);
        assert_eq!(read[4]["kind"], "missing", "{place}");
        assert!(fs::read(&log).unwrap() == bytes);
    }
}

#[tokio::test(start_paused = true)]
async fn a_damaged_database_gives_the_rest_and_is_left_alone() {
    let root = tempdir().unwrap();
    let database = restore(root.path());
    let mut bytes = fs::read(&database).unwrap();
    let place = bytes.windows(7).position(|it| it == b"earlier").unwrap();
    bytes[place] ^= 1;
    fs::write(&database, &bytes).unwrap();

    let mut read = World::on(Folder::new(&root)).journal("s1").await;
    assert_eq!(read.remove(1)["kind"], "missing");
    assert_eq!(read, [&records()[..1], &records()[2..]].concat());
    assert!(fs::read(&database).unwrap() == bytes);
}
