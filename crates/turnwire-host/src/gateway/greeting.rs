//! Both halves of `initialize`, as a host changes them. What depends on ACP's version is here.

use serde_json::json;
use turnwire::{
    Json,
    durable::wire,
    proto::{Handshake, object},
};

use super::Visitor;

/// Put before a terminal login's arguments, with the names of its variables, so that the command
/// which the editor runs again can tell them from its own.
pub const LOGIN_MARKER: &str = "--turnwire-login=";

/// The client's parameters, less what cannot work from where it is.
pub(super) fn for_agents(params: &Json, visitor: &Visitor) -> Json {
    let mut capabilities = params.get("clientCapabilities").unwrap_or_else(Json::null);
    if !visitor.shares_files {
        capabilities = wire::for_another_machine(&capabilities);
    }
    if !visitor.has_terminal {
        let auth = capabilities.given("auth").map(|auth| auth.with("terminal", &()));
        capabilities = capabilities.with("auth", &auth);
    }
    wire::without_own(params).with("clientCapabilities", &capabilities)
}

/// The agent's result, with what a host can do for any agent.
pub(super) fn for_client(result: &Json, visitor: &Visitor) -> Json {
    let mut capabilities = result.field("agentCapabilities").unwrap_or_default();
    let sessions = json!({ "list": {}, "resume": {}, "close": {}, "delete": {} });
    Handshake::merge(
        &mut capabilities,
        json!({ "loadSession": true, "sessionCapabilities": sessions }),
    );
    let logins = result.get("authMethods").map(|methods| methods.elements()).unwrap_or_default();
    let logins: Vec<_> =
        logins.into_iter().filter_map(|login| adapt_login(login, visitor)).collect();
    let result = result
        .with("protocolVersion", &1)
        .with("agentCapabilities", &capabilities)
        .with("authMethods", &logins);
    wire::with_own(
        &result,
        &object! { "version": wire::VERSION, "mayDrive": visitor.access.may_drive, "mayCreate": visitor.may_create() },
    )
}

/// The answer when no agent is started.
pub(super) fn without_agent(visitor: &Visitor) -> Json {
    let about = object! { "name": "turnwire", "version": env!("CARGO_PKG_VERSION") };
    for_client(&object! { "agentInfo": about }, visitor)
}

fn adapt_login(login: Json, visitor: &Visitor) -> Option<Json> {
    if login.get_text("type").as_deref() != Some("terminal") {
        return Some(login);
    }
    let variables: Vec<_> =
        login.get("env").iter().flat_map(Json::members).map(|(name, _)| name).collect();
    let mut arguments = vec![format!("{LOGIN_MARKER}{}", variables.join(","))];
    arguments.extend(login.field::<Vec<String>>("args").unwrap_or_default());
    visitor.has_terminal.then(|| login.with("args", &arguments))
}
