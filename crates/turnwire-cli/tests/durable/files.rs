//! A session's files as other programs meet them: copied, aged, unwritable or half deleted.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use crate::{
    machine::{Machine, await_end, is_running, kill},
    support::{Agent, Launch, until},
};

fn detach(machine: &Machine, agent: &Agent) {
    let mut run = machine.turnwire(&["run", "--session", "s", "--detach", "go"]);
    run.args(agent.arguments()).finish().exits(0);
}

#[test]
fn commands_on_a_copy_of_the_state_folder_leave_the_originals_turn_alone() {
    let (machine, agent) = (Machine::new(), Agent::new("mark begun; await_mark go; say done; end"));
    detach(&machine, &agent);
    agent.await_mark("begun");
    for command in [&["ls"][..], &["stop", "s1"], &["rm", "--force", "s1"]] {
        let copy = tempfile::tempdir().unwrap();
        let mut backup = machine.command("cp");
        backup.arg("-a").arg(machine.state.join("sessions")).arg(copy.path()).finish().exits(0);
        machine.turnwire(command).env("TURNWIRE_HOME", copy.path()).finish().exits(0);
    }
    agent.mark("go");
    machine.ok(&["log", "s", "--wait"]);
    assert_eq!(machine.journal("s").text(), "done");
}

#[test]
fn a_session_is_packed_and_at_rest_once_stop_has_returned() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "stream 2000 1000");
    let text = machine.journal("s").text();
    machine.ok(&["stop", "s"]);
    let copy = machine.copy();

    let file = copy.journal_file(&session);
    assert!(!file.with_extension("tail").exists());
    assert!(file.metadata().unwrap().len() < 500_000);
    assert!(copy.journal(&session).text() == text);
}

#[test]
fn a_sessions_age_is_that_of_its_last_record_whichever_file_has_it() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "hello");
    kill(&machine.keeper(&session));
    let file = machine.journal_file(&session);
    let last_week = SystemTime::now() - Duration::from_secs(7 * 86_400);
    File::open(&file).unwrap().set_modified(last_week).unwrap();

    machine.ok(&["rm", "--older-than", "1d"]);
    assert!(file.exists());
    File::open(file.with_extension("head")).unwrap().set_modified(last_week).unwrap();
    machine.ok(&["rm", "--older-than", "1d"]);
    assert!(!file.exists());
}

#[test]
fn lost_summaries_and_names_split_no_session() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "hello");
    let file = machine.journal_file(&session);
    fs::remove_file(file.with_file_name("summary.json")).unwrap();
    fs::remove_dir_all(machine.state.join("names")).unwrap();
    assert_eq!(machine.demo_session("s", "again"), session);

    let keeper = machine.keeper(&session);
    machine.ok(&["stop", "s"]);
    await_end(&keeper);
    for name in ["summary.json", "summary.spare.json"] {
        fs::remove_file(file.with_file_name(name)).unwrap();
    }
    _ = fs::remove_dir_all(machine.state.join("names"));
    assert_eq!(machine.listing(&session)["name"], "s");
    assert_eq!(machine.journal("s").endings(), ["end_turn"; 2]);
}

#[test]
fn a_summary_that_cannot_be_written_fails_no_turn() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "hello");
    let agent = machine.agent(&session);
    let summary = machine.journal_file(&session).with_file_name("summary.json");
    fs::remove_file(&summary).unwrap();
    fs::create_dir(&summary).unwrap();

    machine.ok(&["run", "--session", "s", "again"]);
    fs::remove_dir(&summary).unwrap();
    assert!(is_running(&agent));
    assert_eq!(machine.journal("s").endings(), ["end_turn"; 2]);
    until(|| summary.is_file(), || "the summary is not written again".into());
}

#[test]
fn a_deletion_that_a_crash_cut_short_is_finished_by_the_next_listing() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "hello");
    machine.ok(&["stop", "s"]);
    let folder = machine.journal_file(&session).with_file_name("");
    let sessions = machine.state.join("sessions");
    fs::rename(folder, sessions.join(".gone0123")).unwrap();

    assert!(machine.ok(&["ls", "--json"]).events().is_empty());
    assert_eq!(sessions.read_dir().unwrap().count(), 0);
}

#[test]
fn the_children_of_an_agent_that_outlived_its_keeper_are_ended() {
    for command in ["stop", "rm"] {
        let (machine, agent) = (Machine::new(), Agent::new("spawn_child; await never"));
        detach(&machine, &agent);
        agent.await_mark("child");
        let parent = machine.agent("s1");
        kill(&machine.keeper("s1"));
        await_end(&parent);

        machine.ok(&[command, "s"]);
        agent.assert_gone();
    }
}
