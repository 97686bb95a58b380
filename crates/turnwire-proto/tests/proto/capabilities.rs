//! Which methods and update kinds a handshake allows.

use serde_json::json;
use turnwire_proto::{Handshake, METHODS, Method, UpdateKind};

#[test]
fn each_method_is_found_by_its_name() {
    for method in METHODS {
        assert_eq!(Method::named(method.name), Some(method));
    }
    assert_eq!(Method::named("_extension"), None);
}

#[test]
fn a_capability_says_yes_with_true_an_object_or_an_entry() {
    let gate = Method::named("session/load").unwrap().gate;
    let yes = [json!(true), json!({}), json!([1])].map(|value| (value, true));
    let no = [json!(false), json!(null), json!([]), json!("yes")].map(|value| (value, false));
    for (value, allowed) in yes.into_iter().chain(no) {
        let agent = json!({ "agentCapabilities": { "loadSession": value } });
        assert_eq!(Handshake { agent, client: json!({}) }.allows(gate, None), allowed, "{value}");
    }
}

#[test]
fn a_clients_capability_counts_only_from_the_client() {
    let plans = json!({ "clientCapabilities": { "plan": {} } });
    let gate = UpdateKind::PlanUpdate.gate();
    assert!(Handshake { client: plans.clone(), agent: json!({}) }.allows(gate, None));
    assert!(!Handshake { client: json!({}), agent: plans }.allows(gate, None));
    assert!(Handshake::default().allows(UpdateKind::Plan.gate(), None));
}

#[test]
fn options_can_be_set_if_the_session_listed_any_or_none() {
    let gate = Method::named("session/set_config_option").unwrap().gate;
    let allows = |session| Handshake::default().allows(gate, Some(&session));
    assert_eq!(
        [json!({ "configOptions": [] }), json!({}), json!(7)].map(allows),
        [true, false, false]
    );
    assert!(!Handshake::default().allows(gate, None));
}
