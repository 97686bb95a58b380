//! The scanner, and the short cuts that rest on it, against `serde_json`.

#![no_main]

use serde::de::IgnoredAny;
use serde_json::Value;
use turnwire::{
    Json, UpdateKind,
    durable::wire,
    proto::{Batch, Frame, Malformed, Message},
};

fn read(json: &str) -> Value {
    serde_json::from_str(json).unwrap()
}

fn check_edits(json: &Json, value: &Value) {
    let elements: Vec<_> = json.elements().iter().map(|it| read(it.as_str())).collect();
    assert_eq!(elements, value.as_array().cloned().unwrap_or_default());
    assert_eq!(json.text().as_deref(), value.as_str());
    let mut members = value.as_object().cloned().unwrap_or_default();
    members.remove("turnwire");
    let others = wire::others_meta(json).map(|it| read(it.as_str()));
    assert_eq!(others, (!members.is_empty()).then(|| members.clone().into()));
    members.insert("turnwire".into(), 1.into());
    assert_eq!(read(json.with("turnwire", &1).as_str()), Value::from(members));
}

fn check_message(message: &Message, value: &Value) {
    let is_update = value["method"] == "session/update"
        && value.get("id").is_none()
        && value["params"]["sessionId"].is_string()
        && value["params"].get("update").is_some();
    assert_eq!(matches!(message, Message::Update(_)), is_update);
    if let Message::Update(raw) = message {
        let (update, content) = (&value["params"]["update"], &value["params"]["update"]["content"]);
        assert_eq!(value["params"]["sessionId"], *raw.session_id());
        assert_eq!(read(raw.json_text()), *update);
        assert_eq!(raw.kind(), UpdateKind::of(&update.clone().into()));
        let text = content["text"].as_str().filter(|_| content["type"] == "text");
        assert_eq!(raw.chunk_text().as_deref(), text);
        assert_eq!(raw.meta().map(|it| read(it.as_str())).as_ref(), value["params"].get("_meta"));
        assert_eq!(raw.decode().ok(), raw.json().decode().ok());
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let frame = Frame::new(data.to_vec());
    assert_eq!(Json::from(frame.as_str()).text().as_deref(), Some(frame.as_str()));
    let (is_json, message) =
        (serde_json::from_str::<IgnoredAny>(&frame).is_ok(), Message::parse(frame.clone()));
    assert_eq!(is_json, !matches!(message, Err(Malformed::Text(_) | Malformed::Broken { .. })));
    if let Ok(message) = &message {
        let mut again = Batch::default();
        again.message(message);
        let read: Vec<_> = again.frames().map(Message::parse).collect();
        assert!(matches!(read[..], [Ok(_)]));
    }
    let Ok(json) = Json::parse(frame.as_str().to_owned()) else { return assert!(!is_json) };
    let decoded = json.decode::<Value>();
    // It refuses half a surrogate pair, huge numbers and deep nesting.
    let Ok(value) = serde_json::from_str::<Value>(&frame) else { return };
    assert_eq!(decoded.as_ref(), Ok(&value));
    check_edits(&json, &value);
    message.iter().for_each(|message| check_message(message, &value));
});
