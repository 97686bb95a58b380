//! What a terminal shows: the status line, colour, and text that cannot steer it.

use std::process::Stdio;

use crate::support::*;

/// The terminal, after a run that exits with `status`.
fn watch(agent: &Agent, options: &[&str], environment: &[(&str, &str)], status: i32) -> Terminal {
    let sandbox = Sandbox::new();
    let mut command = sandbox.run(agent, options);
    let terminal = Terminal::attach(&mut command, 80);
    command.envs(environment.iter().copied()).finish().exits(status);
    terminal.last_screen();
    terminal
}

#[test]
fn no_text_of_the_agents_sends_a_control_sequence() {
    let agent = Agent::new(
        r#"bad='<\u001b]0;title\u0007\u009b2J\r\b\u202e>'
        say "$bad"; say '\u001b'; say '[31m'; think "$bad"
        tool t "\"title\":\"$bad\",\"content\":[{\"type\":\"diff\",\"path\":\"$bad\",\"newText\":\"$bad\"}]"
        tool_update t "\"status\":\"failed\",\"content\":[{\"type\":\"content\",\"content\":{\"type\":\"text\",\"text\":\"$bad\"}}]"
        update "{\"sessionUpdate\":\"plan\",\"entries\":[{\"content\":\"$bad\",\"priority\":\"low\",\"status\":\"pending\"}]}"
        update "{\"sessionUpdate\":\"$bad\"}"
        begin_chunk; printf '\302\2332J'; end_chunk
        printf 'log \033[2J\n'; printf 'stderr \033[2J\n' >&2
        ask u "\"title\":\"$bad\""; fail 1 "$bad""#,
    );
    for options in [["--approve=none", "--verbose"], ["--approve=none", "--json"]] {
        // With no colour and no status line, any control character would be the agent's.
        let raw = watch(&agent, &options, &[("TERM", "dumb")], 1).raw().replace("\r\n", "");
        assert!(!raw.contains(|it: char| it.is_control() || it == '\u{202e}'), "{raw:?}");
        assert_has(&raw, "<␛]0;title␇\u{fffd}2J␍␈\u{fffd}>");
    }
}

#[test]
fn the_question_and_the_status_line_are_inert_too() {
    let agent = Agent::new(
        r#"bad='\u001b[2J'; tool t "\"title\":\"$bad\",\"rawInput\":{\"$bad\":\"$bad\"}"; await_mark go
        options="[{\"optionId\":\"a\",\"name\":\"$bad\",\"kind\":\"$bad\"}]"; ask t; end"#,
    );
    let sandbox = Sandbox::new();
    let mut command = sandbox.run(&agent, &[]);
    let terminal = Terminal::attach(&mut command, 80);
    let running = command.start();
    terminal.await_text("1 update · ␛[2J");
    agent.mark("go");
    terminal.await_text("  ␛[2J: ␛[2J\n  1. ␛[2J (␛[2J)\nAllow?");
    terminal.press("\n");
    running.finish().exits(0);
    assert_lacks(&terminal.raw(), "\x1b[2J");
}

#[test]
fn the_status_line_follows_the_turn_and_leaves_no_trace() {
    let agent = Agent::new(
        r#"think hm; await_mark 2; say 'Let me see.\n'; await_mark 3
        tool t '"title":"Build"'; await_mark 4; say Done.; end"#,
    )
    .on("start", "await_mark 1");
    let sandbox = Sandbox::new();
    let mut command = sandbox.run(&agent, &[]);
    let terminal = Terminal::attach(&mut command, 80);
    let running = command.start();
    let steps = [
        " s · starting the agent",
        "1 update · thinking",
        "2 updates · working",
        "3 updates · Build",
    ];
    for (status, mark) in steps.into_iter().zip(["1", "2", "3", "4"]) {
        terminal.await_text(status);
        agent.mark(mark);
    }
    running.finish().exits(0);
    assert_eq!(terminal.last_screen(), "Let me see.\n• Build\nDone.");
}

#[test]
fn in_a_narrow_window_ctrl_c_leaves_no_piece_of_the_status_line() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new("await_cancel; end cancelled"));
    let mut command = sandbox.run(&agent, &[]);
    let terminal = Terminal::attach(&mut command, 12);
    let running = command.start();
    until(|| terminal.raw().matches("working").count() > 2, || terminal.screen());
    terminal.press("\x03");
    running.finish().exits(130);
    assert_eq!(terminal.last_screen(), "turnwire: the turn stopped: cancelled");
}

#[test]
fn the_status_line_goes_on_while_the_message_goes_elsewhere() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new("say 'no line feed'; await_mark go; end"));
    let mut command = sandbox.run(&agent, &[]);
    let terminal = Terminal::attach(&mut command, 80);
    let running = command.stdout(Stdio::null()).start();
    terminal.await_text("1 update · working");
    agent.mark("go");
    running.finish().exits(0);
    assert_eq!(terminal.last_screen(), "");
}

#[test]
fn the_status_line_leaves_the_screen_to_a_pager() {
    let (sandbox, agent) =
        (Sandbox::new(), Agent::new(r"await_mark go; say 'text\n'; sleep 1; end"));
    let mut command = sandbox.run(&agent, &[]);
    let terminal = Terminal::attach(&mut command, 80);
    let running = command.stdout(Stdio::piped()).start();
    terminal.await_text("working");
    agent.mark("go");
    assert_eq!(running.finish().exits(0).stdout, "text\n");
    assert_eq!(terminal.last_screen(), "");
    assert_lacks(&terminal.raw(), "1 update");
}

#[test]
fn commentary_starts_on_a_line_of_its_own() {
    let agent =
        Agent::new(r#"say 'First,'; tool t '"title":"Look"'; say then; think hm; end refusal"#);
    let screen = watch(&agent, &["--verbose"], &[], 3).screen();
    assert_eq!(screen, "First,\n• Look\nthen\nhm\nturnwire: the turn stopped: refusal");
}

#[test]
fn colour_obeys_no_color() {
    let agent = Agent::new("fail 1 oops");
    assert_has(&watch(&agent, &[], &[], 1).raw(), "\x1b[31m");
    assert_lacks(&watch(&agent, &[], &[("NO_COLOR", "1")], 1).raw(), "\x1b[31m");
}
