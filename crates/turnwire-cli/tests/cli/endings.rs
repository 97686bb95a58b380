//! How a run ends by itself: its status, its explanation, and what it leaves behind.

use crate::support::*;

#[test]
fn every_stop_reason_but_end_turn_is_status_3() {
    for reason in ["refusal", "max_tokens", "max_turn_requests", "cancelled", "out_of_ideas"] {
        let finished = run(&Agent::new(&format!("say partial; end {reason}")), &[]).exits(3);
        assert_eq!(finished.stdout, "partial\n");
        assert_eq!(finished.stderr, format!("turnwire: the turn stopped: {reason}\n"));
    }
}

#[test]
fn the_agents_error_is_shown_with_its_code_and_details() {
    let finished = run(&Agent::new(r#"fail 429 'Slow down' '{"retry":30}'"#), &[]).exits(1);
    assert_eq!(finished.stderr, "turnwire: the agent failed: Slow down (429): {\"retry\":30}\n");
}

#[test]
fn a_wanted_login_says_what_to_do() {
    for hook in ["new", "prompt"] {
        let agent = Agent::new("end").on(hook, "fail -32000 'Authentication required'");
        assert_has(&run(&agent, &[]).exits(1).stderr, "Log in with the agent's own command");
    }
}

#[test]
fn a_failure_before_the_turn_names_the_step() {
    for (hook, body, explanation) in [
        ("start", "exit 0", "the ACP handshake failed: the agent exited with status 0"),
        ("initialize", r#"reply '{"protocolVersion":9}'"#, "speaks ACP version 9"),
        ("new", "fail -32602 'No such folder'", "could not open a session: No such folder"),
    ] {
        let finished = run(&Agent::new("end").on(hook, body), &[]).exits(1);
        assert_has(&finished.stderr, explanation);
        assert_eq!(finished.stdout, "");
    }
}

#[test]
fn a_death_is_explained_by_the_status_and_the_end_of_standard_error() {
    let agent =
        Agent::new("say hm; { echo oldest; fill 64; echo; echo 'heap exhausted'; } >&2; exit 134");
    let finished = run(&agent, &[]).exits(1);
    assert_eq!(finished.stdout, "hm\n");
    assert_has(&finished.stderr, "exited with status 134");
    assert!(finished.stderr.ends_with("\nheap exhausted\n"));
    assert_lacks(&finished.stderr, "oldest");
}

#[test]
fn a_death_in_the_middle_of_a_frame_keeps_the_whole_ones_and_names_the_death() {
    let agent =
        Agent::new("say whole; echo 'segfault' >&2; begin_chunk; printf hal; kill -KILL $$");
    let finished = run(&agent, &["--json"]).exits(1);
    let (text, end) = finished.turn();
    assert_eq!(text, "whole");
    assert_has(end["error"]["message"].as_str().unwrap(), "killed by signal 9");
    assert_has(&finished.stderr, "segfault");
}

#[test]
fn an_exit_ends_the_turn_while_a_child_holds_the_pipe() {
    let agent = Agent::new("spawn_child; say bye; exit 5");
    let finished = run(&agent, &[]).exits(1);
    assert_eq!(finished.stdout, "bye\n");
    assert_has(&finished.stderr, "exited with status 5");
    agent.assert_gone();
}

#[test]
fn an_agent_that_closes_its_output_and_lives_on_is_ended() {
    let agent = Agent::new("exec >&-; hang");
    assert_has(&run(&agent, &[]).exits(1).stderr, "closed the connection");
    agent.assert_gone();
}

#[test]
fn an_agent_that_will_not_leave_gets_term_and_then_kill() {
    let agent = Agent::new("trap 'mark term' TERM; spawn_child; end").on("eof", "hang");
    run(&agent, &[]).exits(0);
    assert!(agent.has_marked("term"));
    agent.assert_gone();
}

#[test]
fn the_agents_status_after_its_response_does_not_matter() {
    let finished = run(&Agent::new("say done; end").on("eof", "exit 9"), &[]).exits(0);
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), ("done\n", ""));
}

#[test]
fn lost_updates_are_a_failure_even_if_the_turn_went_well() {
    // Updates outside a turn do not pause the agent, so with nobody reading they overflow.
    let flood = r#"block=$(fill 64); repeat 400 say "$block"; mark flooded; open_session"#;
    let (sandbox, agent) = (Sandbox::new(), Agent::new("end").on("new", flood));
    let running = sandbox.run(&agent, &[]).start();
    agent.await_mark("flooded");
    let finished = running.finish().exits(1);
    let lost = 400 - finished.stdout.len() / (64 << 10);
    assert_has(&finished.stderr, &format!("delivery_gap: {lost} updates"));
}

#[test]
fn a_run_leaves_no_file() {
    let sandbox = Sandbox::new();
    sandbox.run(&Agent::new("say hi; end"), &[]).finish().exits(0);
    assert_eq!(sandbox.cwd().read_dir().unwrap().count(), 0);
    assert!(!sandbox.home().exists());
}

#[test]
fn codexs_model_failure_is_status_1_though_it_answers_end_turn() {
    let status = r#"{"sessionUpdate":"session_info_update","_meta":{"codex":{"threadStatus":{"type":"systemError"}}}}"#;
    let finished = run(&Agent::new(&format!("update '{status}'; say 400; end")), &[]).exits(1);
    assert_has(&finished.stderr, "model failed");
}
