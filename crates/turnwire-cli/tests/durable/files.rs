//! A session's files as other programs meet them: copied, aged, unwritable or half deleted.

use std::{
    fs::{self, File},
    time::{Duration, SystemTime},
};

use crate::{
    machine::{Machine, await_end, is_running, kill},
    support::{Agent, Launch},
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
fn a_journal_is_one_whole_file_once_stop_has_returned() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "stream 2000 1000");
    machine.ok(&["stop", "s"]);
    let file = machine.journal_file(&session);
    let log_bytes = fs::metadata(file.with_extension("db-wal")).map_or(0, |log| log.len());
    assert_eq!(log_bytes, 0);
    assert!(file.metadata().unwrap().len() > 2_000_000);
}

#[test]
fn a_recent_write_ahead_log_keeps_an_old_database_from_expiring() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "hello");
    kill(&machine.keeper(&session));
    // Damage keeps the log from being folded in.
    let file = machine.journal_file(&session);
    fs::write(&file, "").unwrap();
    let last_week = SystemTime::now() - Duration::from_secs(7 * 86_400);
    File::open(&file).unwrap().set_modified(last_week).unwrap();

    machine.ok(&["rm", "--older-than", "1d"]);
    assert!(file.exists());
    File::open(file.with_extension("db-wal")).unwrap().set_modified(last_week).unwrap();
    machine.ok(&["rm", "--older-than", "1d"]);
    assert!(!file.exists());
}

#[test]
fn a_summary_that_cannot_be_written_fails_no_turn() {
    let machine = Machine::new();
    let session = machine.demo_session("s", "hello");
    let agent = machine.agent(&session);
    let draft = machine.journal_file(&session).with_file_name("summary.new");
    fs::create_dir(&draft).unwrap();

    machine.ok(&["run", "--session", "s", "again"]);
    assert!(is_running(&agent));
    assert_eq!(machine.journal("s").endings(), ["end_turn"; 2]);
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
