//! `--client-tools`: files and terminals.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::*;

const ALLOWED: [&str; 3] = ["--client-tools", "--approve", "all"];
const WRITE: &str = r#"fs/write_text_file "\"path\":\"$PWD/a.txt\",\"content\":\"new\\n\"""#;
const TOUCH: &str = r#"terminal/create '"command":"touch","args":["b c"]'"#;
const WAIT: &str = r#"call terminal/wait_for_exit "\"terminalId\":\"$terminal\"""#;

/// The responses to the agent's calls.
fn answers(sandbox: &Sandbox, calls: &str, options: &[&str]) -> Vec<Value> {
    let agent = Agent::new(&format!("{calls}\nend"));
    sandbox.run(&agent, options).finish().exits(0);
    agent.received().split_off(3)
}

fn asked(sandbox: &Sandbox, agent: &Agent) -> (Terminal, Running) {
    let mut command = sandbox.run(agent, &["--client-tools"]);
    let (terminal, running) = (Terminal::attach(&mut command, 80), command.start());
    terminal.await_text("Allow?");
    (terminal, running)
}

#[test]
fn they_are_advertised_and_served_only_when_asked_for() {
    let session = json!({"notices": {}, "configOptions": {"boolean": {}}});
    let fs = json!({"readTextFile": true, "writeTextFile": true});
    for (options, capabilities, refusal) in [
        (&ALLOWED[1..], json!({"session": session}), json!(-32601)),
        (&ALLOWED, json!({"session": session, "fs": fs, "terminal": true}), Value::Null),
    ] {
        let agent =
            Agent::new(&format!("call {WRITE}; call {TOUCH}; call _vendor/x '\"a\":1'; end"));
        run(&agent, options).exits(0);
        assert_eq!(agent.calls("initialize")[0]["clientCapabilities"], capabilities);
        let codes: Vec<_> = agent.received().iter().map(|it| it["error"]["code"].clone()).collect();
        assert_eq!(codes[3..], [refusal.clone(), refusal, json!(-32601)]);
    }
}

#[test]
fn reads_need_no_approval_and_go_by_line() {
    let sandbox = Sandbox::new();
    sandbox.write("é.txt", "a\r\nb\r\nc");
    let calls = r#"for rest in '"é.txt"' '"é.txt","line":3' '"é.txt","line":9' '"gone"'; do
        call fs/read_text_file "\"path\":$rest"; done"#;
    let answers = answers(&sandbox, calls, &["--client-tools", "--approve", "none"]);
    let texts: Vec<_> = answers[..3].iter().map(|it| it["result"]["content"].clone()).collect();
    assert_eq!(texts, ["a\r\nb\r\nc", "c", ""]);
    assert_eq!(answers[3]["error"]["code"], -32002);
}

#[test]
fn no_write_or_command_happens_without_approval() {
    for policy in [&[][..], &["--approve", "none"], &["--approve", "reads"]] {
        let (sandbox, options) = (Sandbox::new(), [&["--client-tools"], policy].concat());
        let answers = answers(&sandbox, &format!("call {WRITE}; call {TOUCH}"), &options);
        assert_eq!(answers.len(), 2);
        assert!(answers.iter().all(|it| it["error"]["message"] == "The user did not allow this"));
        assert_eq!(fs::read_dir(sandbox.cwd()).unwrap().count(), 0);
    }
}

#[test]
fn allowed_writes_and_commands_happen_and_are_shown() {
    let (sandbox, agent) =
        (Sandbox::new(), Agent::new(&format!("call {WRITE}; call {TOUCH}; {WAIT}; end")));
    sandbox.write("a.txt", "old\n");
    let stderr = sandbox.run(&agent, &ALLOWED).finish().exits(0).stderr;
    assert_has(
        &stderr,
        "• Write a.txt\n  a.txt\n  @@ -1 +1 @@\n  -old\n  +new\nallowed: Write a.txt",
    );
    assert_has(&stderr, "allowed: Run touch 'b c' (--approve all)");
    assert_eq!(
        (sandbox.read("a.txt"), sandbox.read("b c")),
        (Some("new\n".into()), Some("".into()))
    );
}

#[test]
fn a_verdict_is_a_json_event() {
    let agent = Agent::new(&format!("call {TOUCH}; end"));
    let events = run(&agent, &["--client-tools", "--json"]).exits(0).events_of("permission");
    assert_eq!(
        (&events[0]["toolCall"]["kind"], &events[0]["allowed"]),
        (&json!("execute"), &json!(false))
    );
}

#[test]
fn nothing_outside_the_directory_is_read_or_written() {
    let sandbox = Sandbox::new();
    let outside = sandbox.cwd().with_file_name("work-other");
    fs::create_dir(&outside).unwrap();
    fs::write(outside.join("mine"), "mine").unwrap();
    symlink(&outside, sandbox.cwd().join("door")).unwrap();
    symlink("../work-other/new", sandbox.cwd().join("loose")).unwrap();
    sandbox.command("mkfifo").arg("pipe").finish().exits(0);
    let calls = r#"for path in door/mine door/sub/new loose ../work-other/mine "$PWD-other/new" pipe .; do
        for method in read write; do call fs/${method}_text_file "\"path\":\"$path\",\"content\":\"x\""; done; done"#;
    let answers = answers(&sandbox, calls, &ALLOWED);
    assert_eq!(answers.iter().filter(|answer| answer["error"].is_object()).count(), 14);
    assert_eq!(fs::read_dir(&outside).unwrap().count(), 1);
    assert_eq!(fs::read_to_string(outside.join("mine")).unwrap(), "mine");
}

#[test]
fn a_terminal_keeps_whole_characters_and_its_exit_code() {
    let calls = format!(
        r#"call terminal/create '"command":"printf a🦀🦀 >&2; exit 7","outputByteLimit":7'; {WAIT}
        call terminal/output "\"terminalId\":\"$terminal\"""#
    );
    let output = &answers(&Sandbox::new(), &calls, &ALLOWED)[2]["result"];
    assert_eq!((&output["output"], &output["truncated"]), (&json!("🦀"), &json!(true)));
    assert_eq!(output["exitStatus"]["exitCode"], 7);
}

#[test]
fn terminals_and_their_children_end_with_the_run() {
    let start = r#"call terminal/create "\"command\":\"trap '' TERM; sleep 90 & echo \$! >>$notes/pids; : >$notes/up; $last\""; await_mark up"#;
    let waiting = r#"request terminal/wait_for_exit "\"terminalId\":\"$terminal\""; exit 1"#;
    for (last, ending, status) in [("wait", "end", 0), ("exit", "end", 0), ("wait", waiting, 1)] {
        let agent = Agent::new(&format!("last={last}; {start}; {ending}"));
        run(&agent, &ALLOWED).exits(status);
        agent.assert_gone();
    }
}

#[test]
fn an_action_outside_the_turn_is_rejected_whatever_the_policy() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new("end"));
    let agent = agent.on("new", r#"reply '{"sessionId":"s1","modes":{"currentModeId":"a","availableModes":[{"id":"a","name":"A"}]}}'"#);
    let agent = agent.on("other", &format!("call {WRITE}; reply {{}}"));
    let finished =
        sandbox.run(&agent, &[&ALLOWED[..], &["--mode", "a"]].concat()).finish().exits(0);
    assert_has(&finished.stderr, "rejected outside the turn: Write a.txt");
    assert_eq!(sandbox.read("a.txt"), None);
}

#[test]
fn a_person_sees_the_whole_command_and_decides() {
    let create =
        r#"terminal/create '"command":"touch","args":["b c"],"env":[{"name":"A","value":"1 2"}]'"#;
    for (keys, made) in [("y\n", true), ("\n", false)] {
        let (sandbox, agent) = (Sandbox::new(), Agent::new(&format!("call {create}; {WAIT}; end")));
        let (terminal, running) = asked(&sandbox, &agent);
        assert_has(&terminal.screen(), "? Run touch 'b c'\n  env: A='1 2'\n");
        terminal.press(keys);
        running.finish().exits(0);
        assert_eq!(sandbox.read("b c").is_some(), made);
    }
}

#[test]
fn a_question_lapses_when_it_is_withdrawn_or_the_turn_or_the_agent_ends() {
    let withdraw = r#"send '{"jsonrpc":"2.0","method":"$/cancel_request","params":{"requestId":1}}'; await_mark seen; end"#;
    for (then, status) in [(withdraw, 0), ("end", 0), ("exit 1", 1)] {
        let agent = Agent::new(&format!("request {WRITE}; await_mark go; say meanwhile; {then}"));
        let sandbox = Sandbox::new();
        let (terminal, running) = asked(&sandbox, &agent);
        agent.mark("go");
        terminal.await_text("rejected: Write a.txt (the request was withdrawn)");
        agent.mark("seen");
        running.finish().exits(status);
        assert_has(&terminal.last_screen(), "meanwhile");
        assert_eq!(sandbox.read("a.txt"), None);
    }
}

#[test]
fn ctrl_c_at_the_question_rejects() {
    let agent =
        Agent::new(&format!("request {WRITE}; await 'not allow'; mark refused; end cancelled"));
    let sandbox = Sandbox::new();
    let (terminal, running) = asked(&sandbox, &agent);
    terminal.press("\x03");
    running.finish().exits(130);
    assert!(agent.has_marked("refused"));
}
