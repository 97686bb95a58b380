//! Permission requests wait for a real answer, and take only one.

use serde_json::json;

use crate::{editor::Editor, machine::Machine, support::Agent};

/// Two editors in a turn that the first has begun.
fn pair(machine: &Machine, agent: &Agent) -> (Editor, Editor) {
    let (mut first, mut second) = (machine.editor(agent), machine.editor(agent));
    let session = first.open();
    second.load(&session);
    first.prompt(&session, "go");
    (first, second)
}

#[test]
fn a_request_outlives_every_editor_that_was_shown_it() {
    let (machine, agent) = (Machine::new(), Agent::new("ask t; say $answer; end"));
    let (first, second) = pair(&machine, &agent);
    for mut editor in [first, second] {
        editor.asked("t");
        editor.crash();
    }
    machine.await_state("s1", "waiting");
    let mut last = machine.editor(&agent);
    last.load("s1");
    assert!(last.messages.iter().all(|it| it["method"] != "session/request_permission"));
    let request = last.asked("t");
    last.answer(&request, "once");
    last.expect_text("once");
}

#[test]
fn a_late_answer_is_not_taken_for_the_next_request() {
    let agent = Agent::new("ask t; say $answer; asked=0; ask u; say $answer; end");
    let machine = Machine::new();
    let (mut first, mut second) = pair(&machine, &agent);
    let (request, stale) = (first.asked("t"), second.asked("t"));
    first.answer(&request, "skip");
    let next = second.asked("u");
    second
        .find(|it| it["method"] == "$/cancel_request" && it["params"]["requestId"] == stale["id"]);
    second.answer(&stale, "allow");
    second.answer(&next, "reject");
    first.expect_text("skipreject");
}

#[test]
fn a_non_answer_counts_only_once_every_editor_has_given_one() {
    for mut reply in [
        json!({"error": {"code": -32601, "message": "No"}}),
        json!({"result": {"outcome": {"outcome": "cancelled"}}}),
        json!({"result": {"outcome": {"outcome": "selected", "optionId": "never offered"}}}),
    ] {
        let agent = Agent::new("ask t; say $answer; ask u; say $answer; end");
        let machine = Machine::new();
        let (mut first, mut second) = pair(&machine, &agent);
        let mut decline = |editor: &mut Editor, tool_call| {
            reply["id"] = editor.asked(tool_call)["id"].clone();
            editor.send(reply.clone());
        };
        decline(&mut first, "t");
        first.call("session/list", json!({}));
        let request = second.asked("t");
        second.answer(&request, "once");
        decline(&mut first, "u");
        decline(&mut second, "u");
        first.expect_text("oncecancelled");
    }
}

#[test]
fn cancelling_from_a_terminal_closes_the_editors_dialogs() {
    let (machine, agent) = (Machine::new(), Agent::new("ask t; say $answer; end cancelled"));
    let (mut first, mut second) = pair(&machine, &agent);
    let requests = [first.asked("t"), second.asked("t")];
    machine.ok(&["cancel", "s1"]);
    for (mut editor, request) in [first, second].into_iter().zip(requests) {
        editor.find(|it| it["params"]["requestId"] == request["id"]);
        editor.expect_text("cancelled");
    }
}
