use serde_json::json;
use turnwire::{
    TurnEvent,
    client::{Judge, PermissionChoice, Policy},
};

use super::start;
use crate::support::on_virtual_time;

fn choice(policy: Policy, tool_kind: &str, offered: &str) -> Option<String> {
    let option = |kind: &str| PermissionChoice {
        option_id: kind.into(),
        name: "Allow".into(),
        kind: kind.into(),
    };
    let options: Vec<_> = offered.split_whitespace().map(option).collect();
    let call = json!({ "kind": tool_kind }).into();
    Judge::new(policy).choose("s", &call, &options).map(|option| option.option_id.clone())
}

#[test]
fn a_policy_allows_by_the_kind_of_tool() {
    for kind in
        ["read", "search", "edit", "delete", "move", "execute", "fetch", "other", "READ", ""]
    {
        let is_read = ["read", "search"].contains(&kind);
        for (policy, allows) in
            [(Policy::None, false), (Policy::Reads, is_read), (Policy::All, true)]
        {
            let chosen = choice(policy, kind, "allow_always reject_always reject_once allow_once");
            assert_eq!(chosen.unwrap(), if allows { "allow_once" } else { "reject_once" });
        }
    }
}

#[test]
fn a_policy_never_chooses_an_option_that_lasts() {
    assert_eq!(choice(Policy::All, "read", "allow_always reject_once").unwrap(), "reject_once");
    assert_eq!(choice(Policy::All, "read", "allow_always reject_always"), None);
    assert_eq!(choice(Policy::None, "read", "allow_once reject_always"), None);
    assert_eq!(choice(Policy::All, "read", ""), None);
}

#[test]
fn a_policy_answers_by_the_kind_that_the_request_states() {
    on_virtual_time(async {
        let (session, mut agent) = start().await;
        let (mut turn, _) = agent.prompted(&session).await;
        let options = ["allow_once", "reject_once"].map(|it| json!({ "optionId": it, "kind": it }));
        for (kind, chosen) in
            [(Some("read"), "allow_once"), (Some("edit"), "reject_once"), (None, "reject_once")]
        {
            let params =
                json!({ "sessionId": "s", "toolCall": { "kind": kind }, "options": options });
            agent.request(1, "session/request_permission", params).await;
            let Some(TurnEvent::Permission(request)) = turn.next().await else { panic!() };
            Policy::Reads.answer(request);
            assert_eq!(agent.result(1).await["outcome"]["optionId"], chosen);
        }
    });
}
