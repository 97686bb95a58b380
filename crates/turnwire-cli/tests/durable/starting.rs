//! What stands between a command and a new keeper: systemd, and the program's own file.

use std::{fs, os::unix::fs::PermissionsExt, process::Command};

use serde_json::json;

use crate::{
    editor::Editor,
    machine::Machine,
    support::{Launch, TURNWIRE, assert_has},
};

/// Runs a turn where `systemd-run` is this script, which first notes its arguments in `asked`.
fn run_with_systemd(scope: &str, script: &str) -> Machine {
    let machine = Machine::new();
    machine.write("systemd-run", format!("#!/bin/sh\necho \"$@\" >asked\n{script}"));
    fs::set_permissions(machine.cwd().join("systemd-run"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let mut run = machine.turnwire(&["run", "--session", "a", "--agent", "demo", "stream 1 10"]);
    run.env("PATH", format!("{}:{}", machine.cwd().display(), std::env::var("PATH").unwrap()));
    assert_has(&run.env("TURNWIRE_SCOPE", scope).finish().exits(0).stdout, "0000000000");
    assert_eq!(sockets(&machine).len(), 1);
    machine
}

fn sockets(machine: &Machine) -> Vec<String> {
    let entries = fs::read_dir(machine.state.join("keepers")).unwrap();
    let names = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap());
    names.filter(|name| !name.ends_with(".log")).collect()
}

#[test]
fn a_keeper_starts_in_a_scope_of_its_own_without_a_prompt() {
    for manager in ["user", "system"] {
        let script = r#"while [ "$1" != -- ]; do shift; done; shift; exec "$@""#;
        let machine = run_with_systemd(manager, script);
        let asked = machine.read("asked").unwrap();
        assert_has(&asked, &format!("--{manager} --scope"));
        assert_has(&asked, "--no-ask-password");
        // A second attempt would have had another socket.
        assert_has(&asked, &format!("--unit=turnwire-keeper-{}", sockets(&machine)[0]));
    }
}

#[test]
fn a_keeper_starts_all_the_same_when_systemd_refuses_or_hangs() {
    for script in ["exit 1", "exec sleep 600"] {
        assert!(run_with_systemd("user", script).read("asked").is_some());
    }
}

#[test]
fn systemd_is_not_asked_if_the_user_says_so() {
    assert_eq!(run_with_systemd("none", "exit 1").read("asked"), None);
}

#[test]
fn a_program_that_an_upgrade_has_removed_is_named() {
    let machine = Machine::new();
    let program = machine.cwd().join("turnwire");
    // A file that this process had open for writing could be too busy to run.
    let install =
        || assert!(Command::new("cp").arg(TURNWIRE).arg(&program).status().unwrap().success());
    install();
    machine.ok(&["run", "--session", "earlier", "--agent", "demo", "hello"]);
    let earlier = machine.ok(&["ls", "--json"]);
    let earlier: serde_json::Value = serde_json::from_str(&earlier.stdout).unwrap();
    machine.ok(&["stop", "earlier"]);
    let mut acp = machine.command(program.to_str().unwrap());
    let mut editor = Editor::start(acp.args(["acp", "--agent", "demo"]));
    let session = editor.open();
    editor.turn(&session, "hello");
    fs::remove_file(&program).unwrap();
    machine.ok(&["stop", &session]);

    let params = json!({ "sessionId": session, "prompt": [{ "type": "text", "text": "hello" }] });
    let prompt = editor.begin("session/prompt", params);
    let load = editor
        .begin("session/load", json!({ "sessionId": earlier["sessionId"], "cwd": machine.cwd() }));
    // The one needs the demo agent, and the other a keeper.
    for error in [editor.error(prompt), editor.error(load)] {
        assert_has(&error, &format!("{} can no longer be run", program.display()));
        assert_has(&error, "restart `turnwire serve`");
    }
    let log = machine.ok(&["log", &session, "--json"]);
    assert_has(log.stdout.lines().next().unwrap(), r#""command":["turnwire","demo-agent"]"#);

    install();
    editor.turn(&session, "hello");
}
