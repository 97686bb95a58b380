//! Journals that cannot be written or read.

use std::{fs, ops::RangeInclusive, path::Path};

use fastrand::Rng;
use rustix::process::Signal;

use crate::{
    editor::Editor,
    machine::{Machine, await_end, kill, signal},
    support::{Agent, Launch, TURNWIRE, assert_has},
};

const FILES: [&str; 5] =
    ["journal", "journal.tail", "journal.head", "summary.json", "summary.spare.json"];

/// A session with one turn, whose keeper has left.
fn closed_session(machine: &Machine, name: &str) -> String {
    let session = machine.demo_session(name, "stream 200 1000");
    let keeper = machine.keeper(&session);
    signal(&keeper, Signal::TERM);
    await_end(&keeper);
    session
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Harms a file, and says whether that has touched only one place in it.
fn harm(file: &Path, round: usize, random: &mut Rng) -> bool {
    // A tail ends in zeros that mean nothing.
    let used = fs::read(file).unwrap().iter().rposition(|byte| *byte != 0).unwrap_or(0) + 1;
    let place = random.usize(..used);
    match round {
        0 => fs::remove_file(file).unwrap(),
        1 => edit(file, Vec::clear),
        _ if round.is_multiple_of(4) => edit(file, |bytes| bytes.truncate(place)),
        _ if round % 4 == 1 => edit(file, |bytes| bytes[place..used.min(place + 512)].fill(0)),
        _ => {
            edit(file, |bytes| bytes[place] ^= 1 << random.u8(..8));
            return true;
        }
    }
    false
}

/// The offsets in each "record 3 is missing" and "records 3 to 5 are missing".
fn named_gaps(complaint: &str) -> Vec<RangeInclusive<usize>> {
    let named = complaint.split_once("damaged: ").map_or("", |(_, named)| named);
    let gap = |words: &str| {
        let offsets: Vec<usize> = words.split(' ').filter_map(|it| it.parse().ok()).collect();
        Some(*offsets.first()?..=*offsets.last()?)
    };
    named.split(", ").filter_map(gap).collect()
}

/// Harms each file in many ways, each time in a new copy. It gives how often records were lost.
fn assert_no_silent_loss(machine: &Machine, session: &str, seen: &str) -> usize {
    let (mut random, mut losses) = (Rng::with_seed(7), 0);
    for name in FILES {
        let is_there = machine.journal_file(session).with_file_name(name).exists();
        let rounds = if matches!(name, "journal" | "journal.tail") { 24 } else { 5 };
        for round in (0..rounds).filter(|_| is_there) {
            let copy = machine.copy();
            let journal = copy.journal_file(session);
            let is_slight = harm(&journal.with_file_name(name), round, &mut random);
            let contents = || [journal.clone(), journal.with_extension("tail")].map(fs::read);
            let before = contents().map(Result::ok);

            let log = copy.turnwire(&["log", session, "--json"]).finish();
            let (gaps, case) = (named_gaps(&log.stderr), format!("{name} {round}: {}", log.stderr));
            let is_missing = |offset| gaps.iter().any(|gap| gap.contains(&offset));
            let rest = seen.lines().zip(1..).filter(|(_, offset)| !is_missing(*offset));
            let rest: String = rest.map(|(line, _)| format!("{line}\n")).collect();
            assert!(log.stdout.starts_with(&rest), "{case}");
            assert!(!is_slight || rest.len() > seen.len() / 2, "{case}");
            log.exits(i32::from(!gaps.is_empty()));
            if !gaps.is_empty() {
                assert!(contents().map(Result::ok) == before, "reading has changed {case}");
                losses += 1;
            }
        }
    }
    losses
}

/// Several blocks, and then records that come one to a commit.
fn long_session(machine: &Machine) -> String {
    let session = machine.demo_session("s", "stream 1500 1000");
    machine.demo_session("s", "stream 40 10 2");
    session
}

#[test]
fn damage_to_a_stopped_session_costs_only_records_that_log_names() {
    let machine = Machine::new();
    let session = long_session(&machine);
    let seen = machine.ok(&["log", "s", "--json"]).stdout;
    machine.ok(&["stop", "s"]);
    assert!(assert_no_silent_loss(&machine, &session, &seen) > 10);
}

#[test]
fn damage_after_a_crash_costs_only_records_that_log_names() {
    let machine = Machine::new();
    let session = long_session(&machine);
    let mut editor = machine.demo_editor();
    editor.load(&session);
    editor.prompt(&session, "write notes.txt");
    machine.await_logged("s", "request_opened");
    let seen = machine.ok(&["log", "s", "--json"]).stdout;
    editor.crash();
    kill(&machine.keeper(&session));
    assert!(machine.journal_file(&session).with_extension("tail").exists());
    assert!(assert_no_silent_loss(&machine, &session, &seen) > 10);
}

#[test]
fn a_damaged_session_tells_an_editor_of_its_gap_and_goes_on() {
    let machine = Machine::new();
    let session = long_session(&machine);
    let keeper = machine.keeper(&session);
    machine.ok(&["stop", "s"]);
    await_end(&keeper);
    edit(&machine.journal_file(&session), |bytes| {
        // The longest early frame is a block of chunks.
        let starts: Vec<_> = memchr::memmem::find_iter(bytes, b"\xffTW").collect();
        let early = starts.windows(2).filter(|frame| frame[0] < bytes.len() / 2);
        let frame = early.max_by_key(|frame| frame[1] - frame[0]).unwrap();
        bytes[frame[0].midpoint(frame[1])] ^= 1;
    });

    let mut editor = machine.demo_editor();
    editor.load(&session);
    let told = editor.messages.iter().filter(|it| it.to_string().contains("are missing"));
    assert_eq!(told.count(), 1);
    editor.turn(&session, "stream 1 3");
    assert!(editor.text().ends_with("0000000039000"));
    assert_has(&machine.failure(&["log", "s"]), "are missing");
}

#[test]
fn a_crashed_session_is_read_where_nothing_can_be_written() {
    let machine = Machine::new();
    let session = long_session(&machine);
    let seen = machine.ok(&["log", "s", "--json"]).stdout;
    kill(&machine.keeper(&session));
    let mut limited = machine.command("sh");
    limited.args(["-c", r#"ulimit -f 0; exec "$0" log s --json"#, TURNWIRE]);
    assert!(limited.finish().exits(0).stdout == seen);
}

#[test]
fn a_full_disk_fails_the_turn_with_its_cause_and_keeps_what_was_seen() {
    let machine = Machine::new();
    let healthy = closed_session(&machine, "good");
    let mut limited = machine.command("sh");
    limited.args(["-c", r#"ulimit -f 200; exec "$0" acp --agent demo"#, TURNWIRE]);
    let mut editor = Editor::start(&mut limited);
    let session = editor.open();
    editor.turn(&session, "stream 1 10");
    let (keeper, agent) = (machine.keeper(&session), machine.agent(&session));
    let prompt = editor.prompt(&session, "stream 100000 2000 1");
    assert_has(&editor.error(prompt), "/journal");
    await_end(&agent);
    editor.crash();
    await_end(&keeper);

    let journal = machine.journal(&session);
    assert!(journal.text().starts_with(&editor.text()));
    assert_eq!(journal.endings(), ["end_turn", "storage"]);
    let mut editor = machine.demo_editor();
    for session in [session, healthy] {
        editor.load(&session);
        editor.turn(&session, "go");
    }
}

#[test]
fn a_lost_change_of_mode_never_leaves_a_prompt_in_the_looser_one() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "hello");
    machine.ok(&["run", "--session", "s", "--mode", "auto", "hello"]);
    let keeper = machine.keeper(&session);
    machine.ok(&["stop", "s"]);
    await_end(&keeper);
    machine.ok(&["run", "--session", "s", "--mode", "ask", "hello"]);
    kill(&machine.keeper(&session));
    fs::remove_file(machine.journal_file(&session).with_extension("tail")).unwrap();

    assert_has(&machine.failure(&["run", "--session", "s", "write notes.txt"]), "--mode");
    assert_eq!(machine.read("notes.txt"), None);
    machine.ok(&["run", "--session", "s", "--mode", "auto", "hello"]);
    machine.ok(&["stop", "s"]);
    machine.ok(&["run", "--session", "s", "write notes.txt"]);
    assert!(machine.read("notes.txt").is_some());
}

#[test]
fn a_turn_whose_ending_is_lost_is_not_said_to_be_interrupted() {
    let machine = Machine::new();
    let agent = Agent::new("begin_chunk; fill 300; end_chunk; await_mark go; end");
    let mut run = machine.turnwire(&["run", "--session", "t", "--detach", "go"]);
    run.args(agent.arguments()).finish().exits(0);
    machine.await_logged("t", "xxx");
    agent.mark("go");
    machine.ok(&["log", "t", "--wait"]);
    kill(&machine.keeper("s1"));
    fs::remove_file(machine.journal_file("s1").with_extension("tail")).unwrap();
    let log = machine.turnwire(&["log", "t", "--json"]).finish().exits(1);
    assert_has(&log.stdout, "the outcome is unknown");
}
