//! Ctrl-C, other signals and `--timeout`.

use std::{
    io,
    time::{Duration, Instant},
};

use rustix::process::Signal;
use serde_json::json;

use crate::support::*;

const OBEDIENT: &str = "say going; mark busy; await_cancel; say ', stopping'; end cancelled";
const DEAF: &str = "spawn_child; say going; mark busy; await_cancel; mark cancelled; hang";

fn interrupt_when_busy(agent: &Agent, options: &[&str], signal: Signal) -> Finished {
    let sandbox = Sandbox::new();
    let running = sandbox.run(agent, options).start();
    agent.await_mark("busy");
    running.signal(signal);
    running.finish()
}

#[test]
fn each_signal_cancels_once_keeps_the_last_words_and_has_its_status() {
    for (signal, status) in [(Signal::INT, 130), (Signal::QUIT, 131), (Signal::TERM, 143)] {
        let agent = Agent::new(OBEDIENT);
        assert_eq!(
            interrupt_when_busy(&agent, &[], signal).exits(status).stdout,
            "going, stopping\n"
        );
        assert_eq!(agent.calls("session/cancel"), [json!({"sessionId": "s1"})]);
        agent.assert_gone();
    }
}

#[test]
fn ctrl_c_is_130_however_the_agent_answers() {
    for answer in ["end", "fail -32603 aborted", "exit 1"] {
        let agent = Agent::new(&format!("mark busy; await_cancel; {answer}"));
        interrupt_when_busy(&agent, &["--json"], Signal::INT).exits(130).turn();
    }
}

#[test]
fn a_typed_ctrl_c_reaches_the_agent_only_as_a_cancel() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new(OBEDIENT));
    let mut command = sandbox.run(&agent, &[]);
    let terminal = Terminal::attach(&mut command, 80);
    let running = command.start();
    terminal.await_text("going");
    terminal.press("\x03");
    running.finish().exits(130);
    assert_has(&terminal.last_screen(), ", stopping");
}

#[test]
fn an_agent_that_ignores_the_cancel_has_five_seconds() {
    let (agent, started) = (Agent::new(DEAF), Instant::now());
    let finished = interrupt_when_busy(&agent, &["--json"], Signal::INT).exits(130);
    assert!(started.elapsed() >= Duration::from_secs(5));
    let (text, end) = finished.turn();
    assert!(text == "going" && end["error"].is_object(), "{text} {end}");
    assert_has(&finished.stderr, "waiting for the agent to stop");
    assert_has(&finished.stderr, "did not answer the cancel");
    agent.assert_gone();
}

#[test]
fn a_second_signal_ends_the_agent_and_keeps_the_first_status() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new(DEAF));
    let running = sandbox.run(&agent, &[]).start();
    agent.await_mark("busy");
    running.signal(Signal::TERM);
    agent.await_mark("cancelled");
    running.signal(Signal::INT);
    assert_has(&running.finish().exits(143).stderr, "did not answer the cancel");
    agent.assert_gone();
}

#[test]
fn ctrl_c_during_start_up_sends_no_prompt() {
    for (hook, body) in [("start", "mark busy; hang"), ("new", "mark busy; await nothing")] {
        let agent = Agent::new("end").on(hook, body).on("eof", "open_session; exit");
        interrupt_when_busy(&agent, &[], Signal::INT).exits(130);
        assert!(agent.calls("session/prompt").is_empty());
        agent.assert_gone();
    }
}

#[test]
fn ctrl_c_works_while_nobody_reads_either_output() {
    let sandbox = Sandbox::new();
    let agent = Agent::new(
        "fill 900 >&2; begin_chunk; fill 900; end_chunk; mark busy; await_cancel; mark cancelled; hang",
    );
    let (_unread, stderr) = io::pipe().unwrap();
    let mut running = sandbox.run(&agent, &["--verbose"]).stderr(stderr).start();
    agent.await_mark("busy");
    running.signal(Signal::INT);
    agent.await_mark("cancelled");
    running.signal(Signal::INT);
    assert_eq!(running.wait(), 130);
    agent.assert_gone();
}

#[test]
fn one_ctrl_c_is_enough_when_the_agent_is_stuck_behind_a_paused_reader() {
    let sandbox = Sandbox::new();
    let agent = Agent::new(
        r#"block=$(fill 32); repeat 16 say "$block"; mark busy; while :; do say "$block"; done"#,
    );
    let mut running = sandbox.run(&agent, &[]).start();
    agent.await_mark("busy");
    running.signal(Signal::INT);
    assert_eq!(running.wait(), 130);
    agent.assert_gone();
}

#[test]
fn a_hang_up_cancels() {
    interrupt_when_busy(&Agent::new(OBEDIENT), &[], Signal::HUP).exits(129);
}

#[test]
fn under_nohup_a_hang_up_is_ignored() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new("mark busy; await_mark go; end"));
    let running =
        sandbox.command("nohup").args([TURNWIRE, "run", "go"]).args(agent.arguments()).start();
    agent.await_mark("busy");
    running.signal(Signal::HUP);
    agent.mark("go");
    running.finish().exits(0);
}

#[test]
fn a_timeout_cancels_the_turn() {
    let finished = run(&Agent::new(OBEDIENT), &["--json", "--timeout", "3"]).exits(124);
    let (text, end) = finished.turn();
    assert_eq!((text.as_str(), &end["stopReason"]), ("going, stopping", &json!("cancelled")));
    assert_has(&finished.stderr, "--timeout has passed");
}

#[test]
fn a_timeout_covers_start_up() {
    let agent = Agent::new("end").on("start", "hang");
    let finished = run(&agent, &["--json", "--timeout", "0.2"]).exits(124);
    assert_eq!(finished.events()[0]["error"]["message"], "stopped before the agent was ready");
    agent.assert_gone();
}

#[test]
fn a_timeout_that_does_not_pass_changes_nothing() {
    for seconds in ["3600", "1e19"] {
        assert_eq!(
            run(&Agent::new("say ok; end"), &["--timeout", seconds]).exits(0).stdout,
            "ok\n"
        );
    }
}
