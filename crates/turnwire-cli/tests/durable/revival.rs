//! Prompting a session whose agent has gone.

use serde_json::json;

use crate::{
    machine::{Machine, kill},
    support::{Agent, Launch, assert_has},
};

const LOADS: &str = r#"{"loadSession":true}"#;
const RESUMES: &str = r#"{"loadSession":true,"sessionCapabilities":{"resume":{}}}"#;

/// It starts in the mode `free`, and says its mode in each turn. `other` comes before its own cases.
fn agent_with_modes(capabilities: &str, other: &str) -> Agent {
    let modes = r#""modes":{"currentModeId":"free","availableModes":[{"id":"free","name":"Free"},{"id":"safe","name":"Safe"}]}"#;
    let cases = r#"
        session/set_mode) mode=$(member modeId); reply {} ;;
        session/load) say replayed; reply "{$modes}" ;;
        session/resume) reply "{$modes}" ;;
        *) fail -32601 no ;;"#;
    Agent::new("say $mode; end")
        .on("start", &format!("capabilities='{capabilities}' modes='{modes}' mode=free"))
        .on("new", r#"reply "{\"sessionId\":\"s1\",$modes}""#)
        .on("other", &format!("case $method in {other} {cases} esac"))
}

/// A machine with one turn of `s1`, in the mode `safe`.
fn after_a_turn(agent: &Agent) -> Machine {
    let machine = Machine::new();
    let mut editor = machine.editor(agent);
    let session = editor.open();
    editor.call("session/set_mode", json!({"sessionId": session, "modeId": "safe"}));
    editor.turn(&session, "one");
    machine
}

#[test]
fn a_revived_agent_has_its_mode_back_and_doubles_nothing() {
    let endings: [fn(&Machine); 2] =
        [|machine| drop(machine.ok(&["stop", "s1"])), |machine| kill(&machine.keeper("s1"))];
    for (capabilities, method) in [(LOADS, "session/load"), (RESUMES, "session/resume")] {
        for end in endings {
            let agent = agent_with_modes(capabilities, "");
            let machine = after_a_turn(&agent);
            end(&machine);
            let mut editor = machine.editor(&agent);
            assert_eq!(editor.load("s1")["modes"]["currentModeId"], "safe");
            assert!(agent.calls(method).is_empty(), "history needs no agent");
            editor.turn("s1", "two");
            assert_eq!([editor.text(), machine.journal("s1").text()], ["safesafe"; 2]);
            assert_eq!(agent.calls(method).len(), 1);
        }
    }
}

#[test]
fn a_prompt_fails_rather_than_run_without_its_context_or_its_mode() {
    let refuses_mode = r#"session/set_mode) [ -e "$notes/late" ] && fail -32603 refused && return
        mode=safe; reply {} ;;"#;
    for (capabilities, other, cause) in [
        ("{}", "", "neither resume nor load"),
        (LOADS, "session/load) fail -32002 forgotten ;;", "forgotten"),
        (LOADS, "session/load) say half; echo broken >&2; exit 7 ;;", "broken"),
        (RESUMES, refuses_mode, "could not be restored"),
    ] {
        let agent = agent_with_modes(capabilities, other);
        let machine = after_a_turn(&agent);
        machine.ok(&["stop", "s1"]);
        agent.mark("late");
        let mut editor = machine.editor(&agent);
        editor.load("s1");
        let prompt = editor.prompt("s1", "two");
        assert_has(&editor.error(prompt), cause);
        assert_eq!(machine.journal("s1").text(), "safe");
        assert_eq!((agent.calls("session/new").len(), agent.calls("session/prompt").len()), (1, 1));
        drop(editor);
        machine.ok(&["stop", "--all"]);
        agent.assert_gone();
    }
}

#[test]
fn an_agent_killed_in_a_turn_fails_that_turn_alone() {
    let machine = Machine::new();
    let mut editor = machine.demo_editor();
    let session = editor.open();
    let prompt = editor.prompt(&session, "stream 100000 10 10");
    editor.await_bytes(10);
    kill(&machine.agent(&session));
    assert_has(&editor.error(prompt), "signal");
    editor.turn(&session, "stream 2 10");
    let journal = machine.journal(&session);
    assert_eq!((journal.text(), journal.endings().len()), (editor.text(), 2));
}

#[test]
fn a_named_agent_is_revived_with_its_present_command() {
    let (old, new) = (agent_with_modes(RESUMES, ""), agent_with_modes(RESUMES, ""));
    let machine = Machine::configured("");
    for agent in [&old, &new] {
        let config = format!("[agents.mine]\ncommand = {}", json!(agent.arguments()[1..]));
        std::fs::write(machine.state.join("config.toml"), config).unwrap();
        machine.ok(&["run", "--session", "s", "--agent", "mine", "go"]);
        machine.ok(&["stop", "s"]);
    }
    assert_eq!([old.calls("session/prompt").len(), new.calls("session/prompt").len()], [1, 1]);
}

#[test]
fn a_session_and_its_name_follow_a_project_that_has_moved() {
    let (machine, agent) = (Machine::new(), agent_with_modes(RESUMES, ""));
    let (old, new) = (machine.cwd().join("old"), machine.cwd().join("new"));
    std::fs::create_dir(&old).unwrap();
    let mut first = machine.turnwire(&["run", "--session", "s", "go"]);
    first.current_dir(&old).args(agent.arguments()).finish().exits(0);
    std::fs::rename(&old, &new).unwrap();
    for _ in ["with its agent", "without"] {
        assert_has(&machine.failure(&["run", "--session", "s1", "go"]), "--cwd");
        machine.ok(&["stop", "s1"]);
    }

    machine.ok(&["run", "--session", "s1", "--cwd", "new", "go"]);
    assert_eq!(agent.calls("session/resume")[0]["cwd"], json!(new.canonicalize().unwrap()));
    machine.turnwire(&["run", "--session", "s", "go"]).current_dir(&new).finish().exits(0);
    assert_eq!(agent.calls("session/prompt").len(), 3);
}
