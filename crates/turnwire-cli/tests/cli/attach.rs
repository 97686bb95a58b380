//! `attach`, at a terminal and from a pipe.

use std::process::Command;

use crate::{
    machine::Machine,
    sessions::{ENDLESS, detach},
    support::*,
};

pub const CTRL_D: &str = "\x04";

/// Returns once the history has been shown, and the keys named.
pub fn at_terminal(mut command: Command) -> (Terminal, Running) {
    let (terminal, running) = (Terminal::attach(&mut command, 80), command.start());
    terminal.await_text("Ctrl-D leaves");
    (terminal, running)
}

fn attach(machine: &Machine) -> (Terminal, Running) {
    at_terminal(machine.turnwire(&["attach", "a"]))
}

#[test]
fn a_line_can_be_edited_and_recalled() {
    let machine = Machine::new();
    machine.demo_session("a", "hello");
    let (terminal, _running) = attach(&machine);
    terminal.press("junk\x03tream 1 10\x01s\r");
    terminal.await_text("> stream 1 10\n0000000000\n[turn 2 ended]");
    terminal.press("\x1b[A\r");
    terminal.await_text("> stream 1 10\n0000000000\n[turn 3 ended]");
}

#[test]
fn the_last_200_prompts_are_recalled() {
    let machine = Machine::new();
    // They wait or are refused, which is quicker than 201 turns.
    detach(&machine, "a", "stream 2 10 3600000");
    let (terminal, _running) = attach(&machine);
    (1..=201).for_each(|number| terminal.press(&format!("p{number}\r")));
    terminal.press("typed");
    terminal.await_text("> typed");
    terminal.press(&format!("{} is the oldest", "\x1b[A".repeat(201)));
    terminal.await_text("p2 is the oldest");
}

#[test]
fn a_request_goes_to_both_terminals_and_one_answer_settles_it() {
    let machine = Machine::new();
    detach(&machine, "a", "write x");
    let both = [attach(&machine), attach(&machine)];
    both.iter().for_each(|(terminal, _)| terminal.await_text("Allow?"));
    both[1].0.press("y\r");
    for (terminal, running) in both {
        terminal.await_text("allowed: Write x\nWrote x.\n[turn 1 ended]");
        terminal.press(CTRL_D);
        running.finish().exits(0);
        assert_lacks(&terminal.last_screen(), "Allow?");
    }
}

#[test]
fn ctrl_d_leaves_the_turn_running_and_ctrl_c_cancels_it() {
    let machine = Machine::new();
    let id = detach(&machine, "a", ENDLESS);
    let (terminal, running) = attach(&machine);
    terminal.press(CTRL_D);
    running.finish().exits(0);
    assert_eq!(machine.listing(&id)["state"], "running");
    let (terminal, _running) = attach(&machine);
    terminal.press("\x03");
    terminal.await_text("[turn 1 stopped: cancelled]");
}

#[test]
fn piped_lines_are_prompts_and_answers_in_turn() {
    let machine = Machine::new();
    machine.demo_session("a", "hello");
    machine.turnwire(&["attach", "a"]).finish_with_input("write x\nn\nwrite y\ny\n").exits(0);
    assert_eq!((machine.read("x").is_some(), machine.read("y").is_some()), (false, true));
}

#[test]
fn a_piped_line_that_is_no_answer_is_a_failure_and_decides_nothing() {
    let machine = Machine::new();
    let id = detach(&machine, "a", "write x");
    machine.await_state(&id, "waiting");
    let attach = machine.turnwire(&["attach", "a"]).finish_with_input("hello\n");
    assert_has(&attach.exits(1).stderr, "that is no answer");
    assert_eq!(machine.listing(&id)["state"], "waiting");
}

#[test]
fn a_piped_prompt_that_fails_is_a_failure_and_an_old_one_is_not() {
    let machine = Machine::new();
    let agent = Agent::new("case $line in *bad*) fail -32603 broken ;; *) end ;; esac");
    machine.turnwire(&["run", "--session", "a", "hello"]).args(agent.arguments()).finish().exits(0);
    machine.turnwire(&["attach", "a"]).finish_with_input("bad\ngood\n").exits(1);
    machine.turnwire(&["attach", "a"]).finish_with_input("good\n").exits(0);
}
