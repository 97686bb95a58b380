//! The scenario's updates. Both Rust libraries take these types from the same schema crate.

use turnwire::schema::*;

pub fn user(prompt: &str) -> SessionUpdate {
    SessionUpdate::UserMessageChunk(ContentChunk::new(prompt.to_owned().into()))
}

pub fn opening(prompt: &str) -> impl Iterator<Item = SessionUpdate> + use<> {
    let chunks = (0..super::CHUNKS).map(|index| ContentChunk::new(super::chunk(index).into()));
    let call = SessionUpdate::ToolCall(ToolCall::new(prompt.to_owned(), prompt));
    chunks.map(SessionUpdate::AgentMessageChunk).chain([call])
}

pub fn question(prompt: &str) -> ToolCallUpdate {
    ToolCallUpdate::new(prompt.to_owned(), ToolCallUpdateFields::new().title(prompt.to_owned()))
}

pub fn closing(prompt: &str, is_allowed: bool) -> SessionUpdate {
    let status = if is_allowed { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
    let fields = ToolCallUpdateFields::new().status(status);
    SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(prompt.to_owned(), fields))
}

/// An update's line in a transcript.
pub fn describe(update: &SessionUpdate) -> String {
    let update = serde_json::json!(update);
    let details = [&update["content"]["text"], &update["title"], &update["status"]];
    let detail = details.into_iter().find_map(|detail| detail.as_str());
    let kind = update["sessionUpdate"].as_str();
    format!("{} {}", kind.unwrap_or_default(), detail.unwrap_or_default())
}
