//! Plain output into pipes and files.

use std::{
    fs::File,
    io::{self, Read},
};

use crate::support::*;

#[test]
fn standard_output_has_the_message_and_standard_error_the_rest() {
    let agent = Agent::new(
        r#"plan() { update '{"sessionUpdate":"plan","entries":[{"content":"Dig","priority":"low","status":"'$1'"},{"content":"Report","priority":"low","status":"pending"}]}'; }
        update '{"sessionUpdate":"user_message_chunk","content":{"type":"text","text":"go"}}'
        think private; plan in_progress; say '答え: '; tool t '"title":"Dig"'; plan completed
        update '{"sessionUpdate":"agent_message_chunk","content":{"type":"image","mimeType":"image/png","data":""}}'
        (session=other; say 'a sub-agent\n'); say 42; end"#,
    );
    let finished = run(&agent, &[]).exits(0);
    assert_eq!(finished.stdout, "答え: 42\n");
    assert_has(&finished.stderr, "a sub-agent\n");
    assert_eq!(
        finished.stderr.replace("a sub-agent\n", ""),
        "plan 1/2 [>] Dig\nplan 2/2 [ ] Report\n• Dig\nplan 1/2 [x] Dig\n[an image, image/png; --json has it]\n"
    );
}

#[test]
fn a_pipe_gets_the_text_unchanged_but_for_a_last_line_feed() {
    for (turn, text) in
        [(r"say '\u001b[1ma\r\u0000'", "\x1b[1ma\r\0\n"), (r"say 'a\n'; say ''", "a\n"), (":", "")]
    {
        assert_eq!(run(&Agent::new(&format!("{turn}; end")), &[]).exits(0).stdout, text);
    }
}

#[test]
fn verbose_adds_thoughts_and_the_agents_standard_error() {
    let finished =
        run(&Agent::new("echo debugging >&2; think pondering; say hi; end"), &["-v"]).exits(0);
    assert_eq!(finished.stdout, "hi\n");
    assert_has(&finished.stderr, "debugging");
    assert_has(&finished.stderr, "pondering");
}

#[test]
fn one_file_for_both_streams_reads_like_the_screen() {
    let (sandbox, agent) =
        (Sandbox::new(), Agent::new(r#"say Now; tool t '"title":"Look"'; say So; end refusal"#));
    let log = File::create(sandbox.cwd().join("log")).unwrap();
    sandbox.run(&agent, &[]).stdout(log.try_clone().unwrap()).stderr(log).finish().exits(3);
    assert_eq!(
        sandbox.read("log").unwrap(),
        "Now\n• Look\nSo\nturnwire: the turn stopped: refusal\n"
    );
}

#[test]
fn a_tool_call_is_named_once_whatever_titles_it_goes_through() {
    let agent = Agent::new(
        r#"tool t '"title":"Preparing…","status":"pending","rawInput":{}'; tool_update t '"title":"Write a"'
        ask t '"title":"Edit a"'; [ $answer = once ] && status=completed || status=failed
        tool_update t '"title":"write","status":"'$status'"'; end"#,
    );
    for (policy, verdict) in [("all", "allowed"), ("none", "rejected")] {
        let stderr = run(&agent, &["--approve", policy]).exits(0).stderr;
        assert_eq!(stderr, format!("• Write a\n{verdict}: Edit a (--approve {policy})\n"));
    }
}

#[test]
fn a_failed_tool_call_shows_the_start_of_its_output() {
    let agent = Agent::new(
        r#"tool t '"title":"make"'
        tool_update t '"status":"failed","content":[{"type":"content","content":{"type":"text","text":"```\n1\n2\n3\n4\n5\n6\n```"}}]'; end"#,
    );
    assert_eq!(run(&agent, &[]).exits(0).stderr, "• make\n✗ make\n  1\n  2\n  3\n  4\n  5\n");
}

#[test]
fn a_reader_that_leaves_ends_the_run_quietly_at_the_next_write() {
    let sandbox = Sandbox::new();
    let agent = Agent::new("say a; await_mark go; say b; await_cancel; mark cancelled; hang");
    let mut running = sandbox.run(&agent, &[]).start();
    running.child.stdout.take().unwrap().read_exact(&mut [0]).unwrap();
    agent.mark("go");
    assert_eq!(running.finish().exits(141).stderr, "");
    assert!(agent.has_marked("cancelled"));
    agent.assert_gone();
}

#[test]
fn losing_standard_error_does_not_lose_the_turn() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new(r#"tool t '"title":"Look"'; say ok; end"#));
    let (_, closed) = io::pipe().unwrap();
    assert_eq!(sandbox.run(&agent, &[]).stderr(closed).finish().exits(0).stdout, "ok\n");
}

#[test]
fn a_non_blocking_pipe_gets_everything() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new("begin_chunk; fill 2000; end_chunk; end"));
    let (reader, writer) = io::pipe().unwrap();
    rustix::io::ioctl_fionbio(&writer, true).unwrap();
    let running = sandbox.run(&agent, &[]).stdout(writer).start();
    until(|| rustix::io::ioctl_fionread(&reader).unwrap() > 0, || "no output".into());
    assert_eq!(io::read_to_string(reader).unwrap().len(), (2000 << 10) + 1);
    running.finish().exits(0);
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_is_a_failure() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new("say hi; end"));
    let full = File::options().write(true).open("/dev/full").unwrap();
    let finished = sandbox.run(&agent, &[]).stdout(full).finish().exits(1);
    assert_has(&finished.stderr, "could not write the output: No space left");
}

#[test]
fn a_paused_reader_pauses_the_agent_and_loses_nothing() {
    let sandbox = Sandbox::new();
    let agent =
        Agent::new(r#"block=$(fill 64); mark begun; repeat 512 say "$block"; mark done; end"#);
    let running = sandbox.run(&agent, &[]).start();
    agent.await_mark("begun");
    // Time for an agent that nothing holds back to finish; a slow machine cannot fail this.
    std::thread::sleep(std::time::Duration::from_secs(2));
    assert!(!agent.has_marked("done"), "32 MiB were taken in with nobody reading");
    assert_eq!(running.finish().exits(0).stdout.len(), (32 << 20) + 1);
}
