//! Journals that cannot be written or read.

use std::fs;

use rustix::process::Signal;

use crate::{
    editor::Editor,
    machine::{Machine, await_end, signal},
    support::{TURNWIRE, assert_has},
};

/// A session with one turn, whose keeper has left.
fn closed_session(machine: &Machine, name: &str) -> String {
    let session = machine.demo_session(name, "stream 200 1000");
    let keeper = machine.keeper(&session);
    signal(&keeper, Signal::TERM);
    await_end(&keeper);
    session
}

/// After `spoil`, the session is refused by name and untouched until `rm`, and another one works.
fn assert_refused(spoil: impl FnOnce(&mut Vec<u8>), cause: &str) {
    let machine = Machine::new();
    let (session, healthy) = (closed_session(&machine, "bad"), closed_session(&machine, "good"));
    let file = machine.journal_file(&session);
    let mut bytes = fs::read(&file).unwrap();
    spoil(&mut bytes);
    fs::write(&file, &bytes).unwrap();

    let mut editor = machine.demo_editor();
    let loading = editor.begin_reopening("session/load", &session);
    for error in [
        editor.error(loading),
        machine.failure(&["log", &session]),
        machine.failure(&["attach", &session]),
        machine.failure(&["run", "--session", "bad", "go"]),
    ] {
        assert_has(&error, cause);
        assert_has(&error, file.to_str().unwrap());
    }
    assert_eq!(machine.ok(&["ls", "--json"]).events().len(), 2);
    assert!(fs::read(&file).unwrap() == bytes, "the journal was changed");

    editor.load(&healthy);
    editor.turn(&healthy, "go");
    machine.ok(&["rm", &session]);
    assert!(!file.exists());
    assert_eq!(machine.journal(&healthy).endings(), ["end_turn"; 2]);
}

#[test]
fn a_truncated_journal_is_refused() {
    assert_refused(|bytes| bytes.truncate(bytes.len() / 2), "damaged");
    assert_refused(|bytes| bytes.truncate(50), "damaged");
    assert_refused(Vec::clear, "damaged");
}

#[test]
fn a_journal_of_a_newer_version_is_refused() {
    // This is where SQLite's header has `user_version`.
    assert_refused(|bytes| bytes[60..64].copy_from_slice(&99_u32.to_be_bytes()), "version 99");
}

#[test]
fn a_changed_byte_is_reported_and_never_shown() {
    let machine = Machine::new();
    let session = closed_session(&machine, "bad");
    let file = machine.journal_file(&session);
    let mut bytes = fs::read(&file).unwrap();
    for start in 0..bytes.len() {
        if bytes[start..].starts_with(b"00000001") {
            bytes[start] = b'X';
        }
    }
    fs::write(file, bytes).unwrap();
    assert_has(&machine.failure(&["log", &session]), "checksum");
}

#[test]
fn a_full_disk_fails_the_turn_with_its_cause_and_keeps_what_was_seen() {
    let machine = Machine::new();
    let healthy = closed_session(&machine, "good");
    let mut limited = machine.command("sh");
    limited.args(["-c", r#"ulimit -f 2000; exec "$0" acp --agent demo"#, TURNWIRE]);
    let mut editor = Editor::start(&mut limited);
    let session = editor.open();
    editor.turn(&session, "stream 1 10");
    let (keeper, agent) = (machine.keeper(&session), machine.agent(&session));
    let prompt = editor.prompt(&session, "stream 100000 2000 1");
    assert_has(&editor.error(prompt), "journal.db");
    await_end(&agent);
    editor.crash();
    await_end(&keeper);

    let journal = machine.journal(&session);
    assert!(journal.text().starts_with(&editor.text()));
    assert_eq!(journal.endings(), ["end_turn", "storage"]);
    let mut editor = machine.demo_editor();
    for session in [session, healthy] {
        editor.load(&session);
        editor.turn(&session, "go");
    }
}
