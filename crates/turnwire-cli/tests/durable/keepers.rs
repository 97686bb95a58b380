//! A keeper's life as a process.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    os::unix::{net::UnixListener, process::CommandExt},
    thread,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};

use crate::{
    editor::Editor,
    machine::{Machine, await_end, is_running, signal},
    support::{Agent, Launch, TURNWIRE, assert_has, until},
};

#[test]
fn a_keeper_holds_none_of_its_starters_files() {
    let (machine, agent) = (Machine::new(), Agent::new("await_mark go; say a; end"));
    let mut shell = machine.command("sh");
    shell.args(["-c", r#"exec "$@" 3>&1 4>&2 9>&1"#, "sh", TURNWIRE]);
    shell.args(["run", "--session", "fix", "--detach", "go"]).args(agent.arguments());
    // Finishing reads both pipes to their end.
    let starter = thread::spawn(move || shell.finish().exits(0));
    until(|| starter.is_finished(), || "a pipe is still open".into());
    starter.join().unwrap();
    agent.mark("go");
    machine.ok(&["log", "fix", "--wait"]);
    assert_eq!(machine.journal("fix").text(), "a");
}

#[test]
fn a_keeper_survives_its_starters_process_group() {
    for signal in [Signal::INT, Signal::HUP, Signal::KILL] {
        let (machine, agent) = (Machine::new(), Agent::new("say a; await_mark go; say b; end"));
        let mut editor = Editor::start(machine.acp(&agent).process_group(0));
        let session = editor.open();
        editor.prompt(&session, "go");
        editor.expect_text("a");
        kill_process_group(Pid::from_child(&editor.process.child), signal).unwrap();
        editor.crash();
        agent.mark("go");
        machine.ok(&["log", &session, "--wait"]);
        assert_eq!(machine.journal(&session).text(), "ab");
    }
}

#[test]
fn a_keeper_leaves_when_idle_but_not_during_a_turn_or_with_a_client() {
    let machine = Machine::configured("idle_seconds = 1");
    let past_the_limit = || thread::sleep(Duration::from_millis(1500));
    let agent = Agent::new("mark started; await_mark go; say a; end");
    let mut editor = machine.editor(&agent);
    let session = editor.open();
    let keeper = machine.keeper(&session);
    past_the_limit();
    editor.prompt(&session, "go");
    agent.await_mark("started");
    editor.crash();
    past_the_limit();
    assert!(is_running(&keeper));

    agent.mark("go");
    await_end(&keeper);
    agent.assert_gone();
    assert_eq!(fs::read_dir(machine.state.join("keepers")).unwrap().count(), 0);
    assert_eq!(machine.listing(&session)["state"], "stopped");
    assert_eq!(machine.journal(&session).endings(), ["end_turn"]);
}

#[test]
fn a_session_that_had_no_prompt_goes_with_its_keeper() {
    let (machine, agent) = (Machine::configured("idle_seconds = 1"), Agent::new("end"));
    let mut editor = machine.editor(&agent);
    let keeper = machine.keeper(&editor.open());
    editor.crash();
    await_end(&keeper);
    agent.assert_gone();
    assert!(machine.ok(&["ls", "--json"]).events().is_empty());
}

/// Once `estrange` has made a busy keeper useless, the error says why and its advice works.
fn assert_stop_helps(estrange: impl FnOnce(&Machine), cause: &str) {
    let (machine, agent) = (Machine::new(), Agent::new("say a; hang"));
    let mut editor = machine.editor(&agent);
    let session = editor.open();
    editor.prompt(&session, "go");
    editor.expect_text("a");
    editor.crash();
    let keeper = machine.keeper(&session);
    estrange(&machine);

    let error = machine.failure(&["log", &session]);
    assert_has(&error, cause);
    assert_has(&error, "`turnwire stop");
    machine.ok(&["stop", &session]);
    await_end(&keeper);
    agent.assert_gone();
    assert_eq!(machine.journal(&session).text(), "a");
}

#[test]
fn stop_ends_a_keeper_that_does_not_answer() {
    assert_stop_helps(|machine| signal(&machine.keeper("s1"), Signal::STOP), "does not answer");
}

#[test]
fn stop_ends_a_keeper_of_another_version() {
    let answer_in_its_place = |machine: &Machine| {
        let socket = machine.socket("s1");
        fs::remove_file(&socket).unwrap();
        let listener = UnixListener::bind(socket).unwrap();
        thread::spawn(move || {
            for mut link in listener.incoming().flatten() {
                let line = BufReader::new(&link).lines().next().unwrap().unwrap();
                let id = &serde_json::from_str::<Value>(&line).unwrap()["id"];
                let response = json!({"jsonrpc": "2.0", "id": id, "result": {"version": 99}});
                link.write_all(format!("{response}\n").as_bytes()).unwrap();
            }
        });
    };
    assert_stop_helps(answer_in_its_place, "another version");
}

#[test]
fn the_state_folder_may_be_far_longer_than_a_sockets_address() {
    let mut machine = Machine::new();
    machine.state.extend([&"a long näme ".repeat(15); 2]);
    let session = machine.demo_session("fix", "stream 1 10");
    let keeper = machine.keeper(&session);
    let mut editor = machine.demo_editor();
    editor.load(&session);
    editor.turn(&session, "stream 1 10");
    editor.expect_text(&"0".repeat(20));
    assert_eq!(machine.keeper(&session), keeper);
}

#[test]
fn a_state_folder_may_have_a_very_long_path() {
    let mut machine = Machine::new();
    machine.state.extend([&"x".repeat(200); 3]);
    machine.demo_session("fix", "stream 1 10");
    assert_eq!(machine.journal("fix").text(), "0000000000");
}

#[test]
#[cfg(all(target_os = "linux", target_env = "gnu"))]
fn an_idle_keeper_gives_back_the_memory_of_large_frames() {
    let machine = Machine::new();
    let session = machine.demo_session("large", "stream 3 10000000");
    let keeper = machine.keeper(&session).pid;
    let size = || crate::machine::kibibytes(keeper, "RssAnon:");
    until(|| size() < 5120, || format!("{} KiB", size()));
    assert_has(&machine.ok(&["run", "--session", "large", "stream 1 10"]).stdout, "0000000000");
    assert_eq!(machine.keeper(&session).pid, keeper);
}

#[test]
fn a_new_session_is_refused_a_directory_that_is_missing() {
    let machine = Machine::new();
    let mut editor = machine.demo_editor();
    let new =
        editor.begin("session/new", json!({ "cwd": machine.cwd().join("x"), "mcpServers": [] }));
    assert_has(&editor.error(new), "has no directory");
    let session = editor.open();
    editor.turn(&session, "hello");
}
