//! Permission requests, put to the person at a terminal.

use std::process::Stdio;

use crate::support::*;

const QUESTION: &str = "Allow? [y/N/number]";
const ASK: &str = r#"ask t '"title":"Run tests"'; say "chose $answer"; end"#;

fn start(sandbox: &Sandbox, agent: &Agent, options: &[&str]) -> (Terminal, Running) {
    let mut command = sandbox.run(agent, options);
    (Terminal::attach(&mut command, 80), command.start())
}

/// The last screen, after `keys` were typed at the question.
fn answer(turn: &str, options: &[&str], keys: &str, status: i32) -> String {
    let (sandbox, agent) = (Sandbox::new(), Agent::new(turn));
    let (terminal, running) = start(&sandbox, &agent, options);
    terminal.await_text(QUESTION);
    terminal.press(keys);
    running.finish().exits(status);
    terminal.last_screen()
}

/// A call that writes a file of this many lines, as `$edit`.
fn edit(lines: usize) -> String {
    let text: String = (1..=lines).map(|line| format!("line {line}\\n")).collect();
    format!(
        r#"edit='"title":"Save","kind":"edit","content":[{{"type":"diff","path":"'$PWD'/a.txt","newText":"{text}"}}]'"#
    )
}

#[test]
fn the_menu_lists_each_option_with_its_kind() {
    let expected = "\
? Run tests
  1. Always (allow_always)
  2. Never (reject_always)
  3. Not now (reject_once)
  4. This time (allow_once)
Allow? [y/N/number] y
allowed: Run tests
chose once";
    assert_eq!(answer(ASK, &[], "y\n", 0), expected);
}

#[test]
fn words_choose_by_kind_numbers_by_position_and_the_default_is_no() {
    for (keys, chosen) in [
        (" YES \n", "once"),
        ("n\n", "skip"),
        ("\n", "skip"),
        ("\x04", "skip"),
        ("1\n", "allow"),
        ("2\n", "reject"),
    ] {
        assert_has(&answer(ASK, &[], keys, 0), &format!("chose {chosen}"));
    }
}

#[test]
fn an_unclear_answer_is_asked_again() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new(ASK));
    let (terminal, running) = start(&sandbox, &agent, &[]);
    for (earlier, keys) in ["maybe\n", "0\n", "5\n", "4\n"].into_iter().enumerate() {
        until(|| terminal.screen().matches(QUESTION).count() > earlier, || terminal.screen());
        terminal.press(keys);
    }
    running.finish().exits(0);
    assert_has(&terminal.last_screen(), "chose once");
}

#[test]
fn what_was_typed_before_the_question_is_no_answer() {
    let (sandbox, agent) =
        (Sandbox::new(), Agent::new(&format!("say 'wait:'; await_mark go; {ASK}")));
    let (terminal, running) = start(&sandbox, &agent, &[]);
    terminal.await_text("wait:");
    terminal.press("y\n");
    until(|| terminal.raw().contains("y\r\n"), || terminal.screen());
    agent.mark("go");
    terminal.await_text(QUESTION);
    terminal.press("n\n");
    running.finish().exits(0);
    assert_has(&terminal.last_screen(), "chose skip");
}

#[test]
fn ctrl_c_at_the_question_answers_cancelled() {
    let screen = answer(r#"ask t; say "chose $answer"; end cancelled"#, &[], "\x03", 130);
    assert_has(&screen, "chose cancelled");
}

#[test]
fn a_withdrawn_question_gives_way_to_the_next() {
    let agent = Agent::new(&format!(
        r#"request_permission old '"title":"Old"'; await_mark go
        send '{{"jsonrpc":"2.0","method":"$/cancel_request","params":{{"requestId":1}}}}'; receive; {ASK}"#
    ));
    let sandbox = Sandbox::new();
    let (terminal, running) = start(&sandbox, &agent, &[]);
    terminal.await_text(QUESTION);
    agent.mark("go");
    until(|| terminal.screen().matches(QUESTION).count() == 2, || terminal.screen());
    terminal.press("y\n");
    running.finish().exits(0);
    assert_has(&terminal.last_screen(), "rejected: Old (the request was withdrawn)");
    assert_has(&terminal.last_screen(), "chose once");
}

#[test]
fn it_asks_on_the_terminal_though_input_and_output_are_redirected() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new(ASK));
    let mut command = sandbox.run(&agent, &[]);
    let terminal = Terminal::attach(&mut command, 80);
    let running = command.stdin(Stdio::null()).stdout(Stdio::piped()).start();
    terminal.await_text(QUESTION);
    terminal.press("y\n");
    assert_eq!(running.finish().exits(0).stdout, "chose once\n");
}

#[test]
fn a_policy_asks_nothing() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new(ASK));
    let (terminal, running) = start(&sandbox, &agent, &["--approve", "reads"]);
    running.finish().exits(0);
    assert_eq!(
        terminal.last_screen(),
        "• Run tests\nrejected: Run tests (--approve reads)\nchose skip"
    );
}

#[test]
fn a_diff_that_is_in_view_is_not_repeated() {
    let screen =
        answer(&format!(r#"{}; tool t "$edit"; ask t "$edit"; end"#, edit(1)), &[], "y\n", 0);
    assert!(
        screen.starts_with(
            "• Save\n  a.txt (the whole file)\n  @@ -0,0 +1 @@\n  +line 1\n? Save\n  1."
        ),
        "{screen}"
    );
}

#[test]
fn a_diff_that_nobody_is_asked_about_is_cut_after_60_lines() {
    for (lines, ending) in [(60, "  +line 60\n"), (61, "  +line 60\n  … the rest is not shown\n")]
    {
        let agent = Agent::new(&format!(r#"{}; tool t "$edit"; end"#, edit(lines)));
        let shown = Sandbox::new().run(&agent, &[]).finish().exits(0).stderr;
        assert!(shown.ends_with(ending), "{shown}");
    }
}

#[test]
fn the_whole_diff_is_shown_though_the_request_leaves_it_out() {
    for options in [&[][..], &["--json"]] {
        let screen =
            answer(&format!(r#"{}; tool t "$edit"; ask t; end"#, edit(70)), options, "n\n", 0);
        assert_has(screen.split_once("? Save").unwrap().1, "  +line 70\n");
    }
}

#[test]
fn a_command_is_shown_though_the_request_leaves_it_out() {
    let turn = r#"tool t '"title":"Tidy up","kind":"execute","rawInput":{"command":"cd \"a b\"\nmake clean","timeout":5}'; ask t; end"#;
    assert_has(
        &answer(turn, &[], "n\n", 0),
        "? Tidy up\n  command: cd \"a b\"\n    make clean\n  timeout: 5\n",
    );
}
