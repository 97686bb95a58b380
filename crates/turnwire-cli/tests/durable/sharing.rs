//! Several clients in one session, and several sessions on one machine.

use serde_json::json;

use crate::{
    editor::Editor,
    machine::Machine,
    support::{Agent, Launch},
};

#[test]
fn editors_that_load_during_a_turn_see_all_of_it_once() {
    let machine = Machine::new();
    let mut first = machine.demo_editor();
    let mut others = [(); 4].map(|()| machine.demo_editor());
    let session = first.open();
    let prompt = first.prompt(&session, "stream 800 10 1");
    for (index, editor) in others.iter_mut().enumerate() {
        first.await_bytes(index * 1500);
        editor.begin_reopening("session/load", &session);
    }
    first.result(prompt);
    let text: String = (0..800).map(|index| format!("{index:010}")).collect();
    others.iter_mut().chain([&mut first]).for_each(|editor| editor.expect_text(&text));
}

#[test]
fn resuming_gives_only_what_follows() {
    let (machine, agent) = (Machine::new(), Agent::new("say a; await_mark go; say b; end"));
    let (mut first, mut second) = (machine.editor(&agent), machine.editor(&agent));
    let session = first.open();
    first.prompt(&session, "go");
    first.expect_text("a");
    let resuming = second.begin_reopening("session/resume", &session);
    second.result(resuming);
    agent.mark("go");
    second.expect_text("b");
}

#[test]
fn prompts_take_turns_and_a_cancel_ends_only_its_senders() {
    let (machine, agent) = (Machine::new(), Agent::new("say $turn; await_mark go; end"));
    let [mut first, mut second, mut third] = [(); 3].map(|()| machine.editor(&agent));
    let session = first.open();
    second.load(&session);
    third.load(&session);
    let one = first.prompt(&session, "one");
    first.expect_text("1");
    let (two, three) = (second.prompt(&session, "two"), third.prompt(&session, "three"));
    second.cancel(&session);
    assert_eq!(second.result(two)["stopReason"], "cancelled");
    agent.mark("go");
    assert_eq!(first.result(one)["stopReason"], "end_turn");
    assert_eq!(third.result(three)["stopReason"], "end_turn");
    [&mut first, &mut second, &mut third].into_iter().for_each(|it| it.expect_text("12"));
    assert_eq!([first, second, third].map(|it| it.prompts()), ["three", "onethree", "one"]);
    assert!(agent.calls("session/cancel").is_empty());
}

#[cfg(target_os = "linux")]
#[test]
fn a_stalled_editor_holds_back_nobody_and_costs_its_keeper_no_memory() {
    const CHUNKS: usize = 1500;
    const BYTES: usize = 64 << 10;
    let machine = Machine::new();
    let mut stalled = machine.demo_editor();
    let session = machine.demo_session("big", "go");
    let resuming = stalled.begin_reopening("session/resume", &session);
    stalled.result(resuming);
    let prompt = format!("stream {CHUNKS} {BYTES}");
    let text = machine.ok(&["run", "--session", "big", &prompt]).stdout;
    stalled.await_bytes(CHUNKS * BYTES);
    assert!(stalled.text().trim_end() == text.trim_end());

    let status = format!("/proc/{}/status", machine.keeper(&session).pid);
    let status = std::fs::read_to_string(status).unwrap();
    let peak = status.split_whitespace().skip_while(|word| *word != "VmHWM:").nth(1).unwrap();
    assert!(peak.parse::<u64>().unwrap() < 64 << 10, "the keeper held {peak} KiB");
}

#[test]
fn agents_that_choose_the_same_id_get_a_session_each() {
    let machine = Machine::new();
    let sessions = ["a", "b"].map(|word| {
        let agent = Agent::new(&format!("say {word}; end")).on("start", "session=../../up");
        let mut editor = machine.editor(&agent);
        let session = editor.open();
        editor.turn(&session, "go");
        assert_eq!(agent.calls("session/prompt")[0]["sessionId"], "../../up");
        session
    });
    assert_eq!(sessions[0], "../../up");
    assert_eq!(sessions.map(|session| machine.journal(&session).text()), ["a", "b"]);
    assert!(!machine.state.join("../up").exists());
}

#[test]
fn an_editor_continues_a_session_that_the_command_made() {
    let (machine, agent) = (Machine::new(), Agent::new("await_mark go; say $turn; end"));
    machine.run(&agent, &["--session", "fix", "--detach"]).finish().exits(0);
    let mut editor = machine.editor(&agent);
    let listed = editor.call("session/list", json!({}));
    let session = listed["sessions"][0]["sessionId"].as_str().unwrap();
    editor.load(session);
    agent.mark("go");
    editor.turn(session, "two");
    assert_eq!(machine.ok(&["run", "--session", "fix", "three"]).stdout.trim(), "3");
    editor.expect_text("123");
    assert_eq!(agent.calls("session/new").len(), 1);
}

#[test]
fn both_sides_stay_on_version_1_whatever_the_editor_offers() {
    for version in [1, 2, 65535] {
        let (machine, agent) = (Machine::new(), Agent::new("end"));
        let editor =
            Editor::start_with(&mut machine.acp(&agent), json!({"protocolVersion": version}));
        assert_eq!(editor.greeting["protocolVersion"], 1);
        assert_eq!(agent.calls("initialize")[0]["protocolVersion"], 1);
    }
}
