//! Where an agent's standard error goes.

use std::fs;

use crate::{
    editor::Editor,
    machine::Machine,
    support::{Agent, Finished, Launch, assert_has, assert_lacks, until},
};

fn run(machine: &Machine, agent: &Agent, options: &[&str]) -> Finished {
    let mut command = machine.turnwire(&["run", "--session", "s", "go"]);
    command.args(options).args(agent.arguments()).finish().exits(0)
}

#[test]
fn standard_error_reaches_a_verbose_run_an_editor_and_the_keepers_log() {
    let agent = Agent::new(r#"printf 'quota \033[2J%s\n' $turn >&2; sleep 0.3; end"#);
    let machine = Machine::new();
    assert_lacks(&run(&machine, &agent, &[]).stderr, "quota");
    assert_has(&run(&machine, &agent, &["-v"]).stderr, "quota");

    let errors = fs::File::create(machine.cwd().join("errors")).unwrap();
    let mut editor = Editor::start(machine.acp(&agent).stderr(errors));
    editor.load("s1");
    editor.turn("s1", "go");
    let said = || machine.read("errors").unwrap();
    until(|| said().contains("quota"), said);
    assert_lacks(&said(), "\x1b");

    machine.ok(&["stop", "s"]);
    let log = machine.ok(&["log", "s", "--keeper"]).stdout;
    assert_eq!(log.matches("quota").count(), 3);
    assert_has(&log, "the agent exited");
}

#[test]
fn a_keepers_log_keeps_its_end_and_goes_with_its_session() {
    let agent = Agent::new("fill 5000 >&2; echo last words >&2; end");
    let machine = Machine::new();
    run(&machine, &agent, &[]);
    machine.ok(&["stop", "s"]);
    let log = machine.ok(&["log", "s", "--keeper"]).stdout;
    assert!(log.len() <= 1 << 20 && log.contains("last words"));
    machine.ok(&["rm", "s"]);
    let left = || fs::read_dir(machine.state.join("keepers")).unwrap().count();
    until(|| left() == 0, || format!("{} files are left", left()));
}
