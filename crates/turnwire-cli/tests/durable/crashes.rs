//! Editors and keepers that die.

use std::{collections::BTreeSet, thread, time::Duration};

use rustix::process::Signal;

use crate::{
    machine::{Machine, await_end, is_running, kill, signal},
    support::{Agent, assert_has},
};

#[test]
fn running_and_queued_prompts_outlive_their_editor_however_it_leaves() {
    for signal in [None, Some(Signal::HUP), Some(Signal::TERM), Some(Signal::KILL)] {
        let agent = Agent::new("say a$turn; await_mark gone; say b; end");
        let machine = Machine::new();
        let mut first = machine.editor(&agent);
        let session = first.open();
        first.prompt(&session, "one");
        first.expect_text("a1");
        first.prompt(&session, "two");
        machine.await_logged(&session, "prompt_queued");
        match signal {
            Some(signal) => first.process.signal(signal),
            None => drop(first.process.child.stdin.take()),
        }
        first.process.child.wait().unwrap();
        agent.mark("gone");
        machine.ok(&["log", &session, "--wait"]);

        let mut second = machine.editor(&agent);
        second.load(&session);
        assert_eq!((second.prompts(), second.text()), ("onetwo".into(), "a1ba2b".into()));
        assert_eq!(machine.journal(&session).endings(), ["end_turn"; 2]);
        assert!(agent.calls("session/cancel").is_empty());
    }
}

#[test]
fn a_keeper_killed_at_a_hundred_moments_loses_nothing_that_was_seen() {
    let endings: BTreeSet<_> = thread::scope(|scope| {
        let lanes = [0, 1].map(|lane| {
            scope.spawn(move || (lane..100).step_by(2).flat_map(kill_a_keeper).collect::<Vec<_>>())
        });
        lanes.into_iter().flat_map(|lane| lane.join().unwrap()).collect()
    });
    assert_eq!(endings, ["end_turn".into(), "interrupted".into()].into());
}

/// Gives the endings of the prompts that were at risk.
fn kill_a_keeper(seed: u64) -> Vec<String> {
    let random = (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
    let machine = Machine::new();
    let mut editor = machine.demo_editor();
    let session = editor.open();
    editor.turn(&session, "stream 1 10");
    let (keeper, agent) = (machine.keeper(&session), machine.agent(&session));
    let prompts = ["stream 10 20 1", "stream 300 100", "stream 10 20 1"];
    let prompts = prompts.map(|text| editor.prompt(&session, text));
    // Early on, while prompts are being queued, or after any amount of their text.
    editor.await_bytes(if seed.is_multiple_of(3) { 0 } else { random as usize % 30_400 });
    thread::sleep(Duration::from_micros(random % 5_000));
    let does_editor_survive = seed % 4 < 2;
    if !does_editor_survive {
        editor.process.signal(Signal::STOP);
    }
    kill(&keeper);

    let journal = if does_editor_survive {
        let responses = prompts.map(|id| editor.response(id));
        let journal = machine.journal(&session);
        assert_eq!(journal.text(), editor.text(), "seed {seed}");
        let told =
            responses.map(|it| if it["error"].is_null() { "end_turn" } else { "interrupted" });
        assert_eq!(journal.endings()[1..], told, "seed {seed}");
        journal
    } else {
        editor.crash();
        let journal = machine.journal(&session);
        assert!(journal.text().starts_with(&editor.text()), "seed {seed}");
        journal
    };
    await_end(&agent);
    journal.endings()[1..].iter().map(|it| it.to_string()).collect()
}

#[test]
fn whoever_finds_a_dead_keeper_ends_its_agent_and_its_prompts() {
    for command in [&["ls"][..], &["log", "s1"], &["stop", "s1"]] {
        let agent = Agent::new("trap '' TERM; spawn_child; say a; request_permission t; hang");
        let machine = Machine::new();
        let mut editor = machine.editor(&agent);
        let session = editor.open();
        editor.prompt(&session, "one");
        editor.asked("t");
        editor.prompt(&session, "keep these words");
        machine.await_logged(&session, "prompt_queued");
        editor.crash();
        let orphan = machine.agent(&session);
        kill(&machine.keeper(&session));
        assert!(is_running(&orphan));

        machine.ok(command);
        agent.assert_gone();
        let journal = machine.journal(&session);
        assert_eq!((journal.text().as_str(), journal.endings()), ("a", vec!["interrupted"; 2]));
        assert_eq!(journal.payloads(&["request_resolved"]).count(), 1);
        assert_has(&machine.ok(&["log", &session, "--json"]).stdout, "keep these words");
        assert_eq!(agent.calls("session/prompt").len(), 1);
    }
}

#[test]
fn an_editor_goes_on_after_its_keeper_dies_and_other_keepers_never_notice() {
    let (machine, agent) = (Machine::new(), Agent::new("say a; await_mark go; say b; end"));
    let (mut editor, mut bystander) = (machine.demo_editor(), machine.editor(&agent));
    let (session, other) = (editor.open(), bystander.open());
    let (doomed, spared) =
        (editor.prompt(&session, "stream 100000 10 10"), bystander.prompt(&other, "go"));
    editor.await_bytes(10);
    kill(&machine.keeper(&session));
    assert_has(&editor.error(doomed), "interrupted");
    editor.turn(&session, "stream 2 10");
    assert_eq!(machine.journal(&session).text(), editor.text());

    agent.mark("go");
    assert_eq!(bystander.result(spared)["stopReason"], "end_turn");
    assert_eq!(bystander.text(), "ab");
}

#[test]
fn a_session_without_a_prompt_is_made_anew_when_its_keeper_dies() {
    // The prompt may come before the news of the death, with it or after it.
    for pause in (0..20).map(|step| Duration::from_micros(step * step * 20)) {
        let machine = Machine::new();
        let mut editor = machine.demo_editor();
        let session = editor.open();
        signal(&machine.keeper(&session), Signal::KILL);
        thread::sleep(pause);
        editor.turn(&session, "stream 1 10");
        assert_eq!(machine.journal(&session).text(), "0000000000");
    }
}
