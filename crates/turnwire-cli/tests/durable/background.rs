//! The commands that an agent leaves running.

use std::{thread::sleep, time::Duration};

use serde_json::json;

use crate::{
    editor::Editor,
    machine::{Machine, await_end, is_running, kill},
    support::Agent,
};

#[test]
fn claudes_background_command_holds_its_agent_and_a_helper_process_does_not() {
    let agent = Agent::new(
        r#"spawn_child
        setsid sh -c 'while [ -d "$0" ] && [ ! -e "$0/done" ]; do sleep 0.05; done' "$notes" &
        tool t1 '"status":"completed","_meta":{"claudeCode":{"toolResponse":{"backgroundTaskId":"b1"}}}'
        end"#,
    );
    let machine = Machine::configured("idle_seconds = 1");
    let mut editor = machine.editor(&agent);
    let session = editor.open();
    editor.turn(&session, "go");
    let process = machine.agent(&session);
    editor.crash();
    sleep(Duration::from_secs(7));
    assert!(is_running(&process));
    assert_eq!(machine.listing(&session)["state"], "running");
    agent.mark("done");
    await_end(&process);
}

#[test]
fn a_terminals_command_does_not_outlive_a_killed_keeper() {
    let agent = Agent::new(
        r#"call terminal/create "\"command\":\"echo \$\$ >>$notes/pids; : >$notes/running; sleep 600; :\""
        say started; hang"#,
    );
    let machine = Machine::new();
    let hello = json!({ "protocolVersion": 1, "clientCapabilities": { "terminal": true } });
    let mut editor = Editor::start_with(&mut machine.acp(&agent), hello);
    let session = editor.open();
    editor.prompt(&session, "go");
    editor.expect_text("started");
    agent.await_mark("running");
    editor.crash();
    kill(&machine.keeper(&session));
    machine.ok(&["stop", &session]);
    agent.assert_gone();
}
