//! A command that an agent leaves running, and that only the system can tell of.

use std::{thread::sleep, time::Duration};

use crate::{
    machine::{Machine, await_end, is_running},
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
