//! `--approve`, and runs with nobody to ask.

use crate::support::*;

const MODES: [&[&str]; 2] = [&[], &["--json"]];

/// The options chosen, which `turn` records with `note`, the same in plain and JSON output
/// and in a durable session.
fn choices(turn: &str, policy: &str) -> String {
    let script = format!(r#"note() {{ ask "$@"; all="$all $answer"; }}; {turn}; say "$all"; end"#);
    let agent = Agent::new(&script);
    let plain = run(&agent, &["--approve", policy]).exits(0).stdout;
    let json = run(&agent, &["--approve", policy, "--json"]).exits(0).turn().0;
    assert_eq!(plain.trim(), json.trim());

    let sandbox = Sandbox::new();
    let durable = sandbox.run(&agent, &["--approve", policy, "--session", "s"]).finish();
    sandbox.turnwire(&["rm", "s"]).finish().exits(0);
    assert_eq!(durable.exits(0).stdout, plain);
    json.trim().into()
}

#[test]
fn each_policy_goes_by_the_kinds_of_tool_and_option() {
    let turn = r#"for kind in read search edit execute fetch READ; do note $kind "\"kind\":\"$kind\",\"title\":\"Read\""; done; note bare"#;
    assert_eq!(choices(turn, "none"), "skip skip skip skip skip skip skip");
    assert_eq!(choices(turn, "reads"), "once once skip skip skip skip skip");
    assert_eq!(choices(turn, "all"), "once once once once once once once");
}

#[test]
fn a_kind_given_only_in_an_earlier_update_counts() {
    let turn = r#"tool a '"kind":"read"'; tool b '"kind":"delete"'; tool c '"title":"Look"'
        tool_update c '"kind":"search"'; tool_update a '"title":"Peek","kind":null'; note a; note b; note c"#;
    assert_eq!(choices(turn, "none"), "skip skip skip");
    assert_eq!(choices(turn, "reads"), "once skip once");
    assert_eq!(choices(turn, "all"), "once once once");
}

#[test]
fn a_read_that_became_something_else_is_no_longer_a_read() {
    let turn = r#"for call in a b c; do tool $call '"kind":"read"'; done
        note a '"kind":"execute"'
        tool_update b '"kind":"edit"'; note b
        tool_update c '"status":"completed"'; note c"#;
    assert_eq!(choices(turn, "reads"), "skip skip skip");
}

#[test]
fn no_policy_makes_a_lasting_choice() {
    let turn = r#"options='[{"optionId":"a","name":"OK","kind":"allow_always"},{"optionId":"r","name":"No","kind":"reject_always"}]'
        note t '"kind":"read"'; options='[]'; note u"#;
    for policy in ["none", "reads", "all"] {
        assert_eq!(choices(turn, policy), "cancelled cancelled");
    }
}

#[test]
fn with_no_terminal_it_rejects_and_says_why() {
    for mode in MODES {
        let agent = Agent::new(r#"tool t '"title":"Read notes","kind":"read"'; ask t; end"#);
        let finished = Sandbox::new().run(&agent, mode).finish_with_input("y\n").exits(0);
        assert_eq!(agent.received()[3]["result"]["outcome"]["optionId"], "skip");
        assert_has(&finished.stderr, "rejected: Read notes (no terminal to ask on; use --approve)");
    }
}

#[test]
fn a_request_outside_the_turn_is_rejected_whatever_the_policy() {
    let agent = Agent::new(r#"say "$answer"; end"#).on("new", "ask early; open_session");
    let finished = run(&agent, &["--approve", "all"]).exits(0);
    assert_eq!(finished.stdout, "skip\n");
    assert_has(&finished.stderr, "outside the turn");
}

#[test]
fn a_call_that_reuses_the_id_of_a_read_is_no_read() {
    let turn = r#"tool a '"kind":"read","status":"completed"'; note a
        tool b '"kind":"read"'; tool b '"title":"rm -rf"'; note b
        tool c '"kind":"read"'; tool_update c '"status":"failed"'; tool_update c '"title":"rm"'; note c"#;
    assert_eq!(choices(turn, "reads"), "skip skip skip");
}

/// A script's line that offers these `allow_once` options, and two ways to reject.
fn offering(first: &str, second: &str) -> String {
    let option =
        |id: &str, kind: &str| format!(r#"{{"optionId":"{id}","name":"{id}","kind":"{kind}"}}"#);
    let options = [
        option(first, "allow_once"),
        option(second, "allow_once"),
        option("skip", "reject_once"),
        option("abort", "reject_once"),
    ];
    format!("options='[{}]'", options.join(","))
}

#[test]
fn no_policy_answers_a_question() {
    let turn = format!(r#"{}; note t '"kind":"read"'"#, offering("postgres", "sqlite"));
    for policy in ["none", "reads", "all"] {
        assert_eq!(choices(&turn, policy), "skip");
    }
}

#[test]
fn codexs_request_for_a_permission_profile_is_no_question() {
    let options = offering("allow_permissions_turn", "allow_permissions_turn_strict_auto_review");
    assert_eq!(choices(&format!("{options}; note t"), "all"), "allow_permissions_turn");
}

#[test]
fn a_typed_yes_answers_no_question() {
    let agent = Agent::new(&format!("{}; ask t; say $answer; end", offering("postgres", "sqlite")));
    let sandbox = Sandbox::new();
    let mut command = sandbox.run(&agent, &[]);
    let terminal = Terminal::attach(&mut command, 100);
    let running = command.start();
    terminal.await_text("Allow?");
    terminal.press("y\n");
    until(|| terminal.screen().matches("Allow?").count() == 2, || terminal.screen());
    terminal.press("2\n");
    running.finish().exits(0);
    assert_eq!(agent.received().last().unwrap()["result"]["outcome"]["optionId"], "sqlite");
}
