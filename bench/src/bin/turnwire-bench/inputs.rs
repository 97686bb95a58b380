//! Turns as other agents write them, byte for byte.

use std::{fmt::Write, path::Path};

use anyhow::Context;
use serde_json::{Value, json};
use turnwire::{UpdateKind, proto::Handshake, schema::SessionNotification};
use turnwire_bench::workload::Payload;

use crate::player::SESSION;

/// Each gives the frames of a turn, as lines.
pub type Input = (&'static str, fn() -> String);

pub const GENERATED: [Input; 9] = [
    ("another key order, with spaces", || {
        lines(100_000, |index| {
            let content =
                format!(r#"{{"text": "{index} and so on, word by word", "type": "text"}}"#);
            let update =
                format!(r#"{{"content": {content}, "sessionUpdate": "agent_message_chunk"}}"#);
            let params = format!(r#"{{"update": {update}, "sessionId": "{SESSION}"}}"#);
            format!(r#"{{"params": {params}, "method": "session/update", "jsonrpc": "2.0"}}"#)
        })
    }),
    ("`_meta` on every chunk", || {
        lines(100_000, |index| {
            let meta = json!({ "trace": format!("{index:032x}"), "usage": { "in": index, "out": [1, 2.5] } });
            let mut update = chunk(&format!("{index} and so on"));
            (update["_meta"], update["messageId"]) =
                (meta.clone(), json!("msg_01XFDUDYJgAACzvnptvVoYEL"));
            frame(json!({ "sessionId": SESSION, "update": update, "_meta": meta }))
        })
    }),
    ("Chinese and emoji", chinese),
    ("the same as `\\u` escapes", || {
        chinese().encode_utf16().fold(String::new(), |mut text, unit| {
            match u8::try_from(unit) {
                Ok(ascii) => text.push(ascii.into()),
                Err(_) => _ = write!(text, "\\u{unit:04x}"),
            }
            text
        })
    }),
    ("2 KiB chunks full of escapes", || {
        let text = "\t\"C:\\\\a\\b\" \\\"\n".repeat(128);
        lines(20_000, |index| update(chunk(&format!("{index}{text}"))))
    }),
    ("4-byte chunks", || lines(200_000, |index| update(chunk(&format!("{:04}", index % 10_000))))),
    ("diffs of 256 KiB files", || {
        let mut code = Payload::Text(256 << 10).texts();
        lines(200, |index| {
            let old = code.numbered(index).to_owned();
            let new = old.replace("if frame.len() > 1", "if frame.len() >= 1");
            let diff = json!({ "type": "diff", "path": "/project/main.rs", "oldText": old, "newText": new });
            let (id, title) = (format!("call_{index}"), "Edit main.rs");
            update(
                json!({ "sessionUpdate": "tool_call", "toolCallId": id, "title": title, "kind": "edit", "content": [diff] }),
            )
        })
    }),
    ("10 MiB images", || {
        let mut data = Payload::Image(10 << 20).texts();
        lines(12, |index| update(image(data.numbered(index))))
    }),
    ("a tool's growing output, resent 2,000 times", || {
        let mut output = String::new();
        lines(2000, |index| {
            _ = writeln!(
                output,
                "test \u{1b}[1mmodule::case_number_{index}\u{1b}[0m ... ok, in 0.01 s"
            );
            update(tool_output(&output))
        })
    }),
];

fn chinese() -> String {
    let text = "先读测试，再改解析器 🔧 然后重新运行全部用例 ✅ 👩‍💻";
    lines(100_000, |index| update(chunk(&format!("{index} {text}"))))
}

/// The updates in a copy of an agent's standard output, again and again. Those that the official
/// SDK would drop, and those that a client must ask for, are left out.
pub fn recorded(path: &Path) -> anyhow::Result<String> {
    const UPDATES: usize = 50_000;
    let text = std::fs::read_to_string(path).with_context(|| path.display().to_string())?;
    let in_our_session = |line: &str| {
        let frame = serde_json::from_str::<Value>(line)
            .ok()
            .filter(|it| it["method"] == "session/update")?;
        let kind = UpdateKind::of(&frame["params"]["update"].clone().into());
        Handshake::default().allows(kind.gate(), None).then_some(())?;
        let read: SessionNotification = serde_json::from_value(frame["params"].clone()).ok()?;
        Some(line.replace(&*read.session_id.0, SESSION) + "\n")
    };
    let updates: Vec<_> = text.lines().filter_map(in_our_session).collect();
    anyhow::ensure!(!updates.is_empty(), "{} has no updates", path.display());
    Ok(updates.iter().cycle().take(UPDATES).map(String::as_str).collect())
}

pub fn lines(count: u64, mut frame: impl FnMut(u64) -> String) -> String {
    (0..count).map(|index| frame(index) + "\n").collect()
}

pub fn chunk(text: &str) -> Value {
    json!({ "sessionUpdate": "agent_message_chunk", "content": { "type": "text", "text": text } })
}

pub fn image(data: &str) -> Value {
    let image = json!({ "type": "image", "mimeType": "image/png", "data": data });
    json!({ "sessionUpdate": "agent_message_chunk", "content": image })
}

pub fn tool_output(text: &str) -> Value {
    let content = json!([{ "type": "content", "content": { "type": "text", "text": text } }]);
    json!({ "sessionUpdate": "tool_call_update", "toolCallId": "call", "content": content })
}

pub fn update(update: Value) -> String {
    frame(json!({ "sessionId": SESSION, "update": update }))
}

fn frame(params: Value) -> String {
    json!({ "jsonrpc": "2.0", "method": "session/update", "params": params }).to_string()
}
