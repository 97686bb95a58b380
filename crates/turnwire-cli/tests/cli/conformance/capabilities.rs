//! Nothing is used that the client did not advertise.

use turnwire::schema::InitializeResponse;

use super::*;

/// Checks that no member called `name` has a value that starts with `prefix`.
#[track_caller]
fn assert_never_sent(name: &str, prefixes: &[&str]) {
    let values = members(&json!(tour().messages()), name);
    assert!(!values.is_empty());
    for value in values.iter().filter_map(Value::as_str) {
        assert!(!prefixes.iter().any(|prefix| value.starts_with(prefix)), "{value}");
    }
}

#[test]
fn boolean_options_are_only_for_a_client_that_opted_in() {
    assert_never_sent("type", &["boolean"]);
    let mut client = RawClient::with(json!({"session": {"configOptions": {"boolean": {}}}}));
    assert_eq!(members(&client.open(), "type"), ["select", "boolean"]);
}

#[test]
fn no_terminal_login_is_offered_unless_the_client_opted_in() {
    assert_never_sent("type", &["terminal"]);
}

#[test]
fn the_logins_for_a_client_that_opted_in_are_well_formed() {
    let client = RawClient::with(json!({"auth": {"terminal": true}}));
    assert_eq!(strictly::<InitializeResponse>(&client.messages()[0]["result"]).auth_methods, []);
}

#[test]
fn the_clients_files_are_used_only_if_advertised() {
    assert_never_sent("method", &["fs/"]);
    let mut client = RawClient::with(json!({"fs": {"writeTextFile": true}}));
    let session = client.open()["sessionId"].clone();
    client.prompt(&session, "write a.txt");
    assert!(client.messages().iter().any(|message| message["method"] == "fs/write_text_file"));
}

#[test]
fn no_terminal_is_used_unless_advertised() {
    assert_never_sent("method", &["terminal/"]);
}

#[test]
fn nothing_is_elicited_unless_advertised() {
    assert_never_sent("method", &["elicitation/"]);
}

#[test]
fn no_notice_is_sent_unless_advertised() {
    assert_never_sent("sessionUpdate", &["notice"]);
}

#[test]
fn no_compaction_is_sent_or_replayed_unless_advertised() {
    assert_never_sent("sessionUpdate", &["compaction"]);
}

#[test]
fn no_plan_is_patched_or_removed_unless_advertised() {
    assert_never_sent("sessionUpdate", &["plan_"]);
}

#[test]
fn no_subagent_is_mentioned_unless_advertised() {
    assert_never_sent("sessionUpdate", &["subagent", "session_message"]);
    assert_never_sent("type", &["session"]);
}
