//! The demo agent's tools: reading and writing files, through the client if it offers that.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use percent_encoding::percent_decode_str;
use tokio::io::AsyncReadExt;
use turnwire::{
    Request, RpcError,
    agent::{Result, Turn},
    schema::*,
};

use super::reply::Reply;

const MAX_FILES: usize = 32;
const MAX_FILE_BYTES: u64 = 16 << 20;
const NOTE: &str = "Written by turnwire's demo agent.\n";

/// The files that the prompt names or links to.
pub fn named_in(turn: &Turn, text: &str) -> Vec<PathBuf> {
    let is_wrapping = |character| "\"'`()<>,;:!?".contains(character);
    let words = text.split_whitespace().take(1000).map(|word| {
        word.trim_start_matches(is_wrapping).trim_end_matches(|it| is_wrapping(it) || it == '.')
    });
    // Prose is not looked up on disk: a name has a dot, a slash or a second capital.
    let names = words.filter(|word| {
        word.contains(['.', '/'])
            || word.ends_with("file")
            || word.chars().skip(1).any(char::is_uppercase)
    });
    let links = turn.request().prompt.iter().filter_map(|block| match block {
        ContentBlock::ResourceLink(link) => {
            percent_decode_str(link.uri.strip_prefix("file://")?).decode_utf8().ok()
        }
        _ => None,
    });
    let mut paths: Vec<_> =
        names.map(Into::into).chain(links).map(|name| turn.cwd().join(&*name)).collect();
    let mut seen = HashSet::new();
    paths.retain(|path| path.is_file() && seen.insert(path.clone()));
    paths
}

pub async fn outline(reply: &mut Reply<'_>, paths: &[PathBuf]) -> Result<()> {
    let turn = reply.turn;
    let (paths, left_out) = paths.split_at(paths.len().min(MAX_FILES));
    let names: Vec<_> = paths.iter().map(|path| name(turn, path)).collect();
    for (index, (path, name)) in paths.iter().zip(&names).enumerate() {
        if turn.is_cancelled() {
            return Ok(());
        }
        turn.update(plan(&names, index)).await?;
        let call = tool_call(format!("Read {name}"), ToolKind::Read, path);
        turn.update(SessionUpdate::ToolCall(call.clone())).await?;
        let text = read(turn, path).await;
        finish(turn, call, text.is_ok()).await?;
        let report = match text {
            Ok(text) => super::outline::describe(name, &text),
            Err(error) => format!("{name}: {}\n", error.message),
        };
        reply.say(report).await?;
    }
    if !left_out.is_empty() {
        let count = left_out.len();
        reply.say(format!("Left out {count} more: I read {MAX_FILES} files at most.\n")).await?;
    }
    Ok(turn.update(plan(&names, names.len())).await?)
}

/// Adds a line to a file, and makes the file if there is none.
pub async fn write(reply: &mut Reply<'_>, name: &str) -> Result<()> {
    let report = match add_note(reply.turn, name, reply.preferences.writes_unasked).await {
        Ok(()) => format!("Wrote {name}.\n"),
        Err(error) => format!("Did not write {name}: {}.\n", error.message),
    };
    reply.say(report).await
}

async fn add_note(turn: &Turn, name: &str, is_trusted: bool) -> Result<()> {
    let path = turn.cwd().join(name);
    if path.exists() && !path.is_file() {
        return Err(RpcError::internal("it is not a regular file"));
    }
    let old = if path.exists() { Some(read(turn, &path).await?) } else { None };
    let new = old.clone().unwrap_or_default() + NOTE;
    let diff = Diff::new(&path, &new).old_text(old);
    let call = tool_call(format!("Write {name}"), ToolKind::Edit, &path).content(vec![diff.into()]);
    turn.update(SessionUpdate::ToolCall(call.clone())).await?;
    let written = if !is_trusted && !turn.ask_about(call.clone()).await.is_allowed() {
        Err(RpcError::internal("permission was not given"))
    } else if turn.client().supports(WriteTextFileRequest::METHOD) {
        turn.write_file(&path, new).await.map_err(RpcError::from)
    } else {
        write_with_folders(&path, &new).await.map_err(RpcError::from)
    };
    finish(turn, call, written.is_ok()).await?;
    written
}

async fn write_with_folders(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        tokio::fs::create_dir_all(folder).await?;
    }
    tokio::fs::write(path, text).await
}

async fn read(turn: &Turn, path: &Path) -> Result<String> {
    if turn.client().supports(ReadTextFileRequest::METHOD) {
        return Ok(turn.read_file(path).await?);
    }
    let mut bytes = Vec::new();
    let file = tokio::fs::File::open(path).await?;
    if file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes).await? as u64 > MAX_FILE_BYTES {
        return Err(RpcError::internal("larger than the 16 MiB that I read"));
    }
    String::from_utf8(bytes).map_err(|_| RpcError::internal("it is not UTF-8 text"))
}

fn name(turn: &Turn, path: &Path) -> String {
    path.strip_prefix(turn.cwd()).unwrap_or(path).display().to_string()
}

fn plan(names: &[String], done: usize) -> SessionUpdate {
    let entries = names.iter().enumerate().map(|(index, name)| {
        let status = match index.cmp(&done) {
            std::cmp::Ordering::Less => PlanEntryStatus::Completed,
            std::cmp::Ordering::Equal => PlanEntryStatus::InProgress,
            std::cmp::Ordering::Greater => PlanEntryStatus::Pending,
        };
        PlanEntry::new(format!("Outline {name}"), PlanEntryPriority::Medium, status)
    });
    SessionUpdate::Plan(Plan::new(entries.collect()))
}

fn tool_call(title: String, kind: ToolKind, path: &Path) -> ToolCall {
    let call = ToolCall::new(uuid::Uuid::new_v4().to_string(), title);
    call.kind(kind).locations(vec![ToolCallLocation::new(path)])
}

async fn finish(turn: &Turn, call: ToolCall, has_succeeded: bool) -> Result<()> {
    let status = if has_succeeded { ToolCallStatus::Completed } else { ToolCallStatus::Failed };
    let update = ToolCallUpdate::new(call.tool_call_id, ToolCallUpdateFields::new().status(status));
    Ok(turn.update(SessionUpdate::ToolCallUpdate(update)).await?)
}
