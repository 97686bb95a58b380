//! Our tables of methods, update kinds and gates agree with the official schema.

use std::collections::BTreeMap;

use serde_json::json;
use turnwire::{
    UpdateKind,
    proto::{Gate, Handshake, METHODS},
};

use crate::support::{
    schema::{Kind, SCHEMA},
    typed,
};

#[test]
fn the_methods_are_the_schemas_with_the_same_side_and_kind() {
    let calls = SCHEMA.messages.iter().filter(|it| it.kind != Kind::Response);
    let official: BTreeMap<_, _> =
        calls.map(|it| (&*it.method, (it.receiver, it.kind == Kind::Request))).collect();
    let ours: BTreeMap<_, _> =
        METHODS.iter().map(|it| (it.name, (it.receiver, it.is_request))).collect();
    assert_eq!(ours, official);
    assert_eq!(METHODS.len(), official.len(), "a method is listed twice");
}

#[test]
fn every_update_kind_is_known() {
    for name in SCHEMA.update_kinds() {
        assert_eq!(UpdateKind::named(name).name(), name);
    }
}

fn field_gates() -> Vec<Gate> {
    let blocks = [
        json!({"type": "image", "data": "", "mimeType": "image/png"}),
        json!({"type": "audio", "data": "", "mimeType": "audio/wav"}),
        json!({"type": "resource", "resource": {"uri": "file:///a", "text": ""}}),
    ];
    let session = json!({
        "mcpServers": [{"type": "http"}, {"type": "sse"}],
        "additionalDirectories": ["/a"],
        "systemPrompt": {"mode": "override"},
    });
    let mut gates = blocks.map(|block| Gate::of_content(&typed(block)).unwrap()).to_vec();
    for (method, params, count) in [
        ("session/new", session, 5),
        ("elicitation/create", json!({"mode": "form"}), 1),
        ("elicitation/create", json!({"mode": "url"}), 1),
    ] {
        let found = Gate::of_fields(method, &params.into());
        assert_eq!(found.len(), count);
        gates.extend(found);
    }
    let gates = gates.into_iter().map(|(_, gate)| gate);
    gates.chain([Gate::TERMINAL_LOGIN, Gate::BOOLEAN_OPTIONS]).collect()
}

fn gates() -> impl Iterator<Item = Gate> {
    let of_updates = SCHEMA.update_kinds().into_iter().map(|name| UpdateKind::named(name).gate());
    METHODS.iter().map(|method| method.gate).chain(of_updates).chain(field_gates())
}

fn is_specified(gate: Gate) -> bool {
    match gate {
        Gate::Open => true,
        Gate::Client(any_of) => any_of.iter().all(|it| SCHEMA.has_member("InitializeRequest", it)),
        Gate::Agent(pointer) => SCHEMA.has_member("InitializeResponse", pointer),
        Gate::Session(member) => ["New", "Load", "Resume"]
            .iter()
            .all(|it| SCHEMA.has_member(&format!("{it}SessionResponse"), &format!("/{member}"))),
    }
}

#[test]
fn every_gate_points_at_a_specified_capability() {
    assert!(!is_specified(Gate::Agent("/agentCapabilities/sessionCapabilities/load")));
    assert_eq!(gates().filter(|gate| !is_specified(*gate)).collect::<Vec<_>>(), []);
}

#[test]
fn a_client_advertises_each_capability_with_the_specified_type() {
    for gate in gates().filter(|gate| matches!(gate, Gate::Client(_))) {
        let mut hello = json!({"protocolVersion": 1});
        Handshake::advertise(&mut hello, gate);
        assert_eq!(SCHEMA.check("InitializeRequest", &hello), Ok(()));
    }
}
