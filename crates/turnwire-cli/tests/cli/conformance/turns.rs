//! Prompts, plans and cancellation.

use std::path::Path;

use turnwire::schema::*;

use super::*;

#[test]
fn a_text_prompt_ends_with_a_defined_stop_reason() {
    let (mut client, session) = RawClient::ready();
    let response: PromptResponse = strictly(&client.prompt(&session, "hello"));
    assert_eq!(response.stop_reason, StopReason::EndTurn);
}

#[test]
fn a_turns_updates_are_valid_and_name_their_session() {
    let (mut client, first) = RawClient::ready();
    client.sandbox.write("a.md", "# A\n");
    for session in [client.open()["sessionId"].clone(), first] {
        client.lines.clear();
        client.prompt(&session, "outline a.md");
        let messages = client.messages();
        assert_eq!(messages.len(), 6);
        for update in &messages[..5] {
            let update: SessionNotification = strictly(&update["params"]);
            assert_eq!(json!(update.session_id), session);
        }
    }
}

#[test]
fn a_resource_link_is_accepted() {
    let (mut client, session) = RawClient::ready();
    client.sandbox.write("a b.md", "# A\n");
    let uri = format!("file://{}/a%20b.md", client.sandbox.cwd().display());
    let link = json!({"type": "resource_link", "name": "a b.md", "uri": uri});
    client.ok("session/prompt", json!({"sessionId": session, "prompt": [link]}));
    assert_eq!(client.texts(), ["a b.md: 1 line, 4 bytes\n  A\n"]);
}

#[test]
fn paths_in_locations_diffs_and_listed_sessions_are_absolute() {
    let messages = json!(tour().messages());
    for name in ["path", "cwd"] {
        let paths = members(&messages, name);
        assert!(!paths.is_empty());
        assert!(paths.iter().all(|it| Path::new(it.as_str().unwrap()).is_absolute()), "{paths:?}");
    }
}

#[test]
fn a_cancel_ends_the_prompt_as_cancelled() {
    let (mut client, session, id) = mid_turn();
    client.notify("session/cancel", json!({"sessionId": session}));
    assert_eq!(client.response(&id)["result"], json!({"stopReason": "cancelled"}));
}

#[test]
fn no_update_follows_a_cancelled_prompts_response() {
    let (mut client, session) = RawClient::ready();
    let id = client.begin_prompt(&session, "stream 1000000000 10 1");
    client.receive();
    client.notify("session/cancel", json!({"sessionId": session}));
    let response = client.response(&id);
    client.hang_up();
    assert_eq!(client.messages().last(), Some(&response));
}

fn plans_for_a_client_that_takes_any() -> Vec<Value> {
    let mut client = RawClient::with(json!({"plan": {}}));
    client.sandbox.write("a.md", "");
    let session = client.open()["sessionId"].clone();
    client.prompt(&session, "outline a.md");
    let mut plans = client.updates();
    plans.retain(|update| update["sessionUpdate"].as_str().unwrap().starts_with("plan"));
    assert_eq!(plans.len(), 2);
    plans
}

#[test]
fn no_plan_names_a_file_by_a_relative_path_or_a_uri() {
    let plans = json!(plans_for_a_client_that_takes_any());
    assert_eq!(members(&plans, "uri"), [] as [Value; 0]);
    assert!(members(&plans, "path").iter().all(|path| path.as_str().unwrap().starts_with('/')));
}

#[test]
fn plans_fit_the_schema() {
    for plan in plans_for_a_client_that_takes_any() {
        assert!(matches!(strictly(&plan), SessionUpdate::Plan(plan) if plan.entries.len() == 1));
    }
}

#[test]
fn images_and_embedded_files_are_accepted() {
    let (mut client, session) = RawClient::ready();
    let prompt = json!([
        {"type": "image", "mimeType": "image/png", "data": "AAAAAA=="},
        {"type": "resource", "resource": {"uri": "file:///a.md", "text": "# A\n"}},
        {"type": "resource", "resource": {"uri": "file:///b.bin", "blob": "AAAA"}},
    ]);
    client.ok("session/prompt", json!({"sessionId": session, "prompt": prompt}));
    assert_eq!(
        client.texts().concat(),
        "An image: image/png, 4 bytes\na.md: 1 line, 4 bytes\n  A\nb.bin: 3 bytes\n"
    );
}
