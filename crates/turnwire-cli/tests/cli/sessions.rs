//! `run --session`, `ls`, `log`, `cancel`, `stop` and `rm`.

use crate::{
    machine::{Machine, is_running},
    support::*,
};

/// A turn that lasts far longer than any test.
pub const ENDLESS: &str = "stream 100000 10 100";

/// Starts a turn of the demo agent, and gives the session's id.
pub fn detach(machine: &Machine, name: &str, prompt: &str) -> String {
    let run =
        machine.ok(&["run", "--session", name, "--agent", "demo", "--detach", "--json", prompt]);
    run.events_of("detached")[0]["sessionId"].as_str().unwrap().into()
}

#[test]
fn a_later_run_needs_no_agent_and_prints_only_its_own_turn() {
    let machine = Machine::new();
    let run = |options: &[&str]| {
        machine.turnwire(&["run", "--session", "a", "stream 1 10"]).args(options).finish()
    };
    assert_has(&run(&[]).exits(2).stderr, "has no session `a` yet");
    machine.demo_session("a", "hello");
    assert_eq!(run(&[]).exits(0).stdout.trim_end(), "0000000000");
    assert_has(&run(&["--agent", "codex"]).exits(2).stderr, "has the agent `demo`, not `codex`");
}

#[test]
fn a_new_session_that_looks_like_another_is_pointed_out() {
    let machine = Machine::new();
    std::fs::create_dir(machine.cwd().join("x")).unwrap();
    let id = machine.demo_session("a", "hello");
    let run = |name| machine.ok(&["run", "--session", name, "--agent", "demo", "--cwd", "x", "hi"]);
    assert_has(&run("a").stderr, &format!("--session {id}"));
    assert_has(&run(&id[..8]).stderr, &format!("--session {id}"));
    assert_eq!([run("a").stderr, run("b").stderr], ["", ""]);
}

#[test]
fn a_policy_holds_after_detaching() {
    let machine = Machine::new();
    machine.demo_session("a", "hello");
    let run = machine.ok(&["run", "--session", "a", "--detach", "--approve", "all", "write x"]);
    assert_has(&run.stderr, "turnwire log a --wait");
    assert_has(&machine.ok(&["log", "a", "--wait"]).stdout, "Wrote x.");
    assert!(machine.read("x").is_some());
}

#[test]
fn ls_shows_each_session_with_its_state() {
    let machine = Machine::new();
    assert_has(&machine.ok(&["ls"]).stderr, "there are no sessions");
    let done = machine.demo_session("done", "hello");
    let asking = detach(&machine, "asking", "write x");
    machine.await_state(&asking, "waiting");
    let table = machine.ok(&["ls"]).stdout;
    let rows: Vec<Vec<_>> =
        table.lines().map(|row| row.split_whitespace().take(4).collect()).collect();
    let headings = ["ID", "NAME", "AGENT", "STATE"];
    assert_eq!(
        rows,
        [headings, [&asking, "asking", "demo", "waiting"], [&done, "done", "demo", "idle"]]
    );
}

#[test]
fn log_finds_a_session_by_the_start_of_its_id_and_starts_at_an_offset() {
    let machine = Machine::new();
    let id = machine.demo_session("a", "stream 1 10");
    assert_eq!(
        machine.ok(&["log", &id[..8]]).stdout,
        "> stream 1 10\n0000000000\n[turn 1 ended]\n"
    );
    let all = machine.ok(&["log", "a", "--json"]).events();
    assert_eq!(machine.ok(&["log", "a", "--json", "--from", "3"]).events(), all[2..]);
    assert_has(&machine.failure(&["log", "a", "--from", "99"]), "past the end");
}

#[test]
fn cancel_ends_one_turn_and_with_queued_all_of_them() {
    let machine = Machine::new();
    let id = [ENDLESS; 3].map(|prompt| detach(&machine, "a", prompt))[0].clone();
    machine.ok(&["cancel", "a"]);
    machine.await_state(&id, "running");
    machine.ok(&["cancel", "a", "--queued"]);
    assert_eq!(machine.journal(&id).endings(), ["cancelled"; 3]);
    machine.turnwire(&["log", "a", "--wait"]).finish().exits(3);
    assert_has(&machine.ok(&["cancel", "a"]).stderr, "no turn is running");
}

#[test]
fn a_cancel_that_the_agent_ignores_fails_and_names_the_remedy() {
    let (machine, agent) = (Machine::new(), Agent::new("mark busy; await_mark never"));
    let mut run = machine.turnwire(&["run", "--session", "a", "--detach", "hi"]);
    run.args(agent.arguments()).finish().exits(0);
    agent.await_mark("busy");
    assert_has(&machine.failure(&["cancel", "a"]), "To end it: turnwire stop a");
}

#[test]
fn stop_ends_the_agent_and_says_plainly_what_became_of_a_waiting_prompt() {
    let machine = Machine::new();
    let id = detach(&machine, "a", ENDLESS);
    detach(&machine, "a", "later");
    let agent = machine.agent(&id);
    machine.ok(&["stop", "a"]);
    assert!(!is_running(&agent));
    let log = machine.ok(&["log", "a"]).stdout;
    assert_has(&log, "> later\n[the prompt failed: The agent was stopped]\n");
    assert_eq!(machine.demo_session("a", "again"), id);
    machine.ok(&["stop", "--all"]);
    assert_eq!(machine.listing(&id)["state"], "stopped");
}

#[test]
fn rm_deletes_nothing_after_a_slip_and_by_age_spares_an_open_turn() {
    let machine = Machine::new();
    machine.demo_session("done", "hello");
    let busy = detach(&machine, "busy", ENDLESS);
    assert_has(&machine.failure(&["rm", "done", "slip"]), "no session matches `slip`");
    assert_has(&machine.ok(&["rm", "--older-than", "1d"]).stderr, "deleted 0 sessions");
    assert_has(&machine.ok(&["rm", "--older-than", "0s"]).stderr, "deleted 1 session");
    let agent = machine.agent(&busy);
    machine.ok(&["rm", "busy"]);
    assert_eq!(machine.ok(&["ls", "--json"]).stdout, "");
    crate::machine::await_end(&agent);
}

#[test]
fn a_mode_changes_neither_for_others_open_prompts_nor_by_a_run_that_fails() {
    let machine = Machine::new();
    machine.demo_session("a", "hello");
    let run = |options: &[&str]| {
        machine.turnwire(&[&["run", "--session", "a"], options].concat()).finish()
    };
    assert_has(&run(&["--mode", "auto", "--set", "voice=bad", "write x"]).exits(2).stderr, "voice");
    run(&["write x"]).exits(0);

    detach(&machine, "a", ENDLESS);
    run(&["--detach", "--mode", "ask", "--approve", "none", "write x"]).exits(0);
    assert_has(&run(&["--mode", "auto", "write y"]).exits(2).stderr, "has open prompts");
    machine.ok(&["cancel", "a"]);
    machine.ok(&["log", "a", "--wait"]);
    assert_eq!(machine.read("x"), None);
}
