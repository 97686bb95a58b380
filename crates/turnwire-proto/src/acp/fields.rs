//! Gates on parts of a message, where the method itself is open.

use serde_json::Value;

use super::methods::{ELICIT_FORM, ELICIT_URL};
use crate::{Gate, Json, method, schema::ContentBlock};

impl Gate {
    /// For login methods that run in a terminal.
    pub const TERMINAL_LOGIN: Self = Self::Client(&["/clientCapabilities/auth/terminal"]);
    /// For configuration options that are on or off.
    pub const BOOLEAN_OPTIONS: Self =
        Self::Client(&["/clientCapabilities/session/configOptions/boolean"]);

    /// The gate on a block of a prompt, with what to call it. Text and links need none.
    pub fn of_content(block: &ContentBlock) -> Option<(&'static str, Self)> {
        let (what, pointer) = match block {
            ContentBlock::Image(_) => ("an image", "/agentCapabilities/promptCapabilities/image"),
            ContentBlock::Audio(_) => ("audio", "/agentCapabilities/promptCapabilities/audio"),
            ContentBlock::Resource(_) => {
                ("an embedded file", "/agentCapabilities/promptCapabilities/embeddedContext")
            }
            _ => return None,
        };
        Some((what, Self::Agent(pointer)))
    }

    /// The gates on what these parameters use, each with what to call it.
    pub fn of_fields(method: &str, params: &Json) -> Vec<(&'static str, Self)> {
        match method {
            method::SESSION_NEW | method::SESSION_LOAD | method::SESSION_RESUME => {
                session_gates(&params.decode().unwrap_or_default())
            }
            method::ELICITATION_CREATE => match params.get_text("mode").as_deref() {
                Some("form") => vec![("a form", Self::Client(&[ELICIT_FORM]))],
                Some("url") => vec![("a link to open", Self::Client(&[ELICIT_URL]))],
                _ => Vec::new(),
            },
            _ => Vec::new(),
        }
    }
}

fn session_gates(params: &Value) -> Vec<(&'static str, Gate)> {
    let list = |name: &str| params[name].as_array().map_or(&[][..], Vec::as_slice);
    let has_server = |kind: &str| list("mcpServers").iter().any(|server| server["type"] == kind);
    let system_prompt = &params["systemPrompt"];
    [
        (has_server("http"), "an MCP server over HTTP", "/agentCapabilities/mcpCapabilities/http"),
        (has_server("sse"), "an MCP server over SSE", "/agentCapabilities/mcpCapabilities/sse"),
        (
            !list("additionalDirectories").is_empty(),
            "an additional directory",
            "/agentCapabilities/sessionCapabilities/additionalDirectories",
        ),
        (
            !system_prompt.is_null(),
            "a system prompt",
            "/agentCapabilities/sessionCapabilities/systemPrompt",
        ),
        (
            system_prompt["mode"] == "override",
            "overriding the system prompt",
            "/agentCapabilities/sessionCapabilities/systemPrompt/mode/override",
        ),
    ]
    .into_iter()
    .filter_map(|(is_used, what, pointer)| is_used.then_some((what, Gate::Agent(pointer))))
    .collect()
}
