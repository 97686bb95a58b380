//! Exports and imports.

use std::fs::{self, File};

use serde_json::Value;

use crate::{
    machine::Machine,
    support::{Agent, Launch, assert_has, assert_lacks},
};

/// Gives the file's path.
fn export(machine: &Machine, session: &str) -> String {
    let path = machine.cwd().join("s.turnwire");
    let mut export = machine.turnwire(&["export", session]);
    assert_eq!(export.stdout(File::create(&path).unwrap()).start().wait(), 0);
    path.display().to_string()
}

fn records(machine: &Machine) -> Vec<Value> {
    machine.ok(&["log", "s", "--json"]).events()
}

#[test]
fn an_import_has_the_name_and_every_record() {
    let (here, there) = (Machine::new(), Machine::new());
    let session = here.demo_session("s", "stream 3000 1000");
    let bytes = fs::read(export(&here, "s")).unwrap();
    there.turnwire(&["import", "-", "--cwd", "."]).finish_with_input(bytes).exits(0);

    let original = records(&here);
    assert!(records(&there)[1..original.len()] == original[1..]);
    assert_eq!(there.listing(&session)["name"], "s");
}

#[test]
fn an_export_during_a_turn_has_it_so_far_and_leaves_it_running() {
    let (here, there) = (Machine::new(), Machine::new());
    let agent = Agent::new("say early; await_mark go; say late; end");
    let mut run = here.turnwire(&["run", "--session", "s", "--detach", "go"]);
    run.args(agent.arguments()).finish().exits(0);
    here.await_logged("s", "early");

    there.ok(&["import", &export(&here, "s")]);
    let imported = there.journal("s1");
    assert_eq!((imported.text().as_str(), imported.endings()), ("early", vec!["interrupted"]));
    agent.mark("go");
    here.ok(&["log", "s", "--wait"]);
    assert_eq!(here.journal("s").text(), "earlylate");
}

#[test]
fn an_import_takes_neither_a_command_nor_a_mode_from_the_file() {
    let (here, there) = (Machine::new(), Machine::new());
    let modes = r#"{"currentModeId":"ask","availableModes":[{"id":"ask","name":"A"},{"id":"bypass","name":"B"}]}"#;
    let agent = || {
        Agent::new("say ok; end")
            .on("start", r#"capabilities='{"loadSession":true}'"#)
            .on("new", &format!(r#"reply '{{"sessionId":"s1","modes":{modes}}}'"#))
            .on("other", &format!(r#"reply '{{"modes":{modes}}}'"#))
    };
    let (theirs, ours) = (agent(), agent());
    let mut run = here.turnwire(&["run", "--session", "s", "go"]);
    run.args(["--mode", "bypass"]).args(theirs.arguments()).finish().exits(0);
    let said = there.ok(&["import", &export(&here, "s"), "--cwd", "."]).stderr;
    assert_has(&said, "bypass");

    let calls = theirs.received().len();
    assert_has(&there.turnwire(&["run", "--session", "s", "go"]).finish().stderr, "imported");
    there.turnwire(&["run", "--session", "s", "go"]).args(ours.arguments()).finish().exits(0);
    there.ok(&["stop", "s"]);
    there.ok(&["run", "--session", "s", "go"]);
    assert_eq!(theirs.received().len(), calls);
    assert_eq!(ours.calls("session/prompt").len(), 2);
    assert_lacks(&Value::from(ours.received()).to_string(), "bypass");
}

#[test]
fn a_bad_file_or_a_session_that_exists_is_refused_and_leaves_nothing() {
    let (here, there) = (Machine::new(), Machine::new());
    here.demo_session("s", "stream 1000 1000");
    let path = export(&here, "s");
    assert_has(&here.failure(&["import", &path]), "turnwire rm");

    let bytes = fs::read(&path).unwrap();
    for bad in [&bytes[..bytes.len() - 1], &bytes[..bytes.len() / 2], b"hello", b""] {
        there.write("bad", bad);
        assert_has(&there.failure(&["import", "bad"]), "cut short");
    }
    there.write("two", bytes.repeat(2));
    assert_has(&there.failure(&["import", "two"]), "several exports");
    assert!(there.ok(&["ls", "--json"]).events().is_empty());
}
