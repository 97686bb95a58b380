//! The built-in agent.

use std::time::{Duration, Instant};

use crate::support::*;

const NOTE: &str = "Written by turnwire's demo agent.\n";

fn chunks(prompt: &str) -> Vec<String> {
    let updates = Sandbox::new().demo(prompt, &["--json"]).exits(0).events_of("update");
    updates.iter().map(|it| it["update"]["content"]["text"].as_str().unwrap().into()).collect()
}

#[test]
fn any_other_prompt_gets_one_chunk_about_the_agent() {
    for prompt in
        ["hello", "stream", "stream 3", "stream -1 5", "write", "write a poem", "read gone.md"]
    {
        let [about]: [String; 1] = chunks(prompt).try_into().unwrap();
        assert_has(&about, "demo agent");
    }
}

#[test]
fn it_plans_reads_and_outlines_each_named_file_once() {
    let sandbox = Sandbox::new();
    sandbox.write("notes.md", "# Top\n```\n# comment\n```\n## Sub\n");
    sandbox.write("lib.rs", "pub fn a() {");
    sandbox.write("logo.png", b"\x89PNG");
    let finished =
        sandbox.demo("Compare `notes.md`, lib.rs and (logo.png) with notes.md.", &[]).exits(0);
    assert_eq!(
        finished.stdout,
        "notes.md: 5 lines, 31 bytes\n  Top\n    Sub\nlib.rs: 1 line, 12 bytes\n  pub fn a()\nlogo.png: it is not UTF-8 text\n"
    );
    for line in ["plan 2/3 [ ] Outline lib.rs", "• Read lib.rs", "✗ Read logo.png", "plan 3/3 [x]"]
    {
        assert_has(&finished.stderr, line);
    }
}

#[test]
fn it_outlines_32_files_at_most_and_says_so() {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (1..=33).map(|number| format!("{number}.txt")).collect();
    names.iter().for_each(|name| sandbox.write(name, ""));
    let outline = |count| sandbox.demo(&names[..count].join(" "), &[]).exits(0).stdout;
    let all = outline(32);
    assert_eq!(all.lines().count(), 32);
    assert_eq!(outline(33), all + "Left out 1 more: I read 32 files at most.\n");
}

#[test]
fn it_writes_only_with_permission() {
    let sandbox = Sandbox::new();
    let refused = sandbox.demo("write new/a.txt", &["--approve", "reads"]).exits(0);
    assert_eq!(refused.stdout, "Did not write new/a.txt: permission was not given.\n");
    assert!(!sandbox.cwd().join("new").exists());

    assert_eq!(
        sandbox.demo("write new/a.txt", &["--approve", "all"]).exits(0).stdout,
        "Wrote new/a.txt.\n"
    );
    assert_eq!(sandbox.read("new/a.txt").unwrap(), NOTE);
}

#[test]
fn it_keeps_what_a_file_held_and_writes_only_to_files() {
    let sandbox = Sandbox::new();
    sandbox.write("a.txt", "mine\n");
    assert_has(
        &sandbox.demo("write a.txt", &["--approve", "all"]).exits(0).stderr,
        "   mine\n  +Written",
    );
    assert_eq!(sandbox.read("a.txt").unwrap(), format!("mine\n{NOTE}"));
    assert_has(
        &sandbox.demo("write .", &["--approve", "all"]).exits(0).stdout,
        "not a regular file",
    );
}

#[test]
fn it_streams_numbered_chunks_of_the_size_asked() {
    for (count, bytes) in [(0, 10), (1500, 10), (3, 1023), (3, 1024), (2, 70_000)] {
        let chunks = chunks(&format!("stream {count} {bytes}"));
        assert_eq!(chunks.len(), count);
        for (index, chunk) in chunks.iter().enumerate() {
            assert_eq!((&chunk[..10], chunk.len()), (format!("{index:010}").as_str(), bytes));
            assert_eq!(chunk.contains('"') && chunk.contains('\n'), bytes >= 1024);
        }
    }
}

#[test]
fn it_pauses_between_chunks() {
    let started = Instant::now();
    assert_eq!(chunks("stream 3 10 150").len(), 3);
    assert!(started.elapsed() >= Duration::from_millis(300));
}

#[test]
fn a_cancel_ends_a_pause() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.turnwire(&["run", "--agent", "demo", "stream 2 10 3600000"]);
    let terminal = Terminal::attach(&mut command, 80);
    let running = command.start();
    terminal.await_text("0000000000");
    terminal.press("\x03");
    running.finish().exits(130);
    assert_has(&terminal.last_screen(), "the turn stopped: cancelled");
}

#[test]
fn it_refuses_a_chunk_too_large_for_a_frame() {
    assert_has(&Sandbox::new().demo("stream 1 99999999999", &[]).exits(1).stderr, "32 MiB at most");
}

#[test]
fn as_a_command_it_answers_on_stdio_and_exits_with_its_input() {
    let hello =
        r#"{"jsonrpc":"2.0","id":"a","method":"initialize","params":{"protocolVersion":1}}"#;
    let answers =
        Sandbox::new().turnwire(&["demo-agent"]).finish_with_input(hello).exits(0).events();
    assert_eq!(answers[0]["id"], "a");
    assert_eq!(answers[0]["result"]["agentInfo"]["name"], "turnwire-demo");
}
