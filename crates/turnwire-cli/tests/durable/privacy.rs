//! What is stored, and who may read it.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use serde_json::json;

use crate::{
    editor::Editor,
    machine::Machine,
    support::{Agent, TURNWIRE, assert_lacks},
};

#[test]
fn state_is_private_under_any_umask_and_holds_no_secret() {
    let agent = Agent::new(r#"[ "$KEY" = sesame ] && say "key, token:$TURNWIRE_TOKEN"; end"#)
        .on("other", "reply {}")
        // Agents print a request that they dislike.
        .on("new", r#"printf '%s\n' "$line" >&2; open_session"#);
    let machine = Machine::new();
    let mut command = machine.command("sh");
    command.args(["-c", r#"umask 0; exec "$@""#, "sh", TURNWIRE, "acp"]).args(agent.arguments());
    let mut editor = Editor::start(command.env("KEY", "sesame").env("TURNWIRE_TOKEN", "sesame"));
    editor.call("authenticate", json!({"methodId": "key", "_meta": {"key": "sesame"}}));
    let headers = json!([{"name": "Authorization", "value": "sesame"}]);
    let servers = json!([{"type": "http", "name": "a", "url": "http://127.0.0.1/?sesame", "headers": headers}]);
    let session = editor.open_with(servers.clone());
    editor.turn(&session, "go");
    assert_eq!(editor.text(), "key, token:");
    assert_eq!(agent.calls("session/new")[0]["mcpServers"], servers);
    machine.await_state(&session, "idle");
    assert!(machine.journal_file(&session).is_file());
    assert_private(&machine.state);
}

fn assert_private(path: &Path) {
    assert_eq!(path.metadata().unwrap().permissions().mode() & 0o077, 0, "{path:?} is open");
    if path.is_dir() {
        fs::read_dir(path).unwrap().for_each(|entry| assert_private(&entry.unwrap().path()));
    } else if path.is_file() {
        assert_lacks(&String::from_utf8_lossy(&fs::read(path).unwrap()), "sesame");
    }
}
