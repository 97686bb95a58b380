//! What a `Batch` writes is what a reader gets.

use proptest::prelude::*;
use serde_json::{Value, json};
use turnwire_proto::{Batch, Frame, Framer, Id, Json, Message, RpcError, UpdateKind};

use crate::{
    json_text,
    support::{as_update, cases, parse},
};

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn every_writer_carries_any_text_on_one_line(
        name in json_text::text(),
        text in json_text::text(),
        value in json_text::value(),
        code in any::<i64>(),
    ) {
        let session = Json::from(name.as_str());
        let id = Id::from_json(session.clone()).unwrap();
        let body = Json::object([(text.as_str(), &Json::parse(value.clone()).unwrap())]);
        let error = RpcError::new(code, &text).with_data(body.clone());
        let mut batch = Batch::default();
        batch.request(&id, &text, &body);
        batch.notification(&text, &body);
        batch.response(&id, &Ok(body.clone()));
        batch.response(&id, &Err(error.clone()));
        batch.update(&session, &body);
        batch.text_chunk(&session, UpdateKind::AgentThoughtChunk, &text);

        let value = json!({ &text: serde_json::from_str::<Value>(&value).unwrap() });
        let content = json!({ "type": "text", "text": text });
        let thought = json!({ "sessionUpdate": "agent_thought_chunk", "content": content });
        let update = |update: &Value| {
            json!({ "method": "session/update", "params": { "sessionId": name, "update": update } })
        };
        let expected = [
            json!({ "id": name, "method": text, "params": value }),
            json!({ "method": text, "params": value }),
            json!({ "id": name, "result": value }),
            json!({ "id": name, "error": { "code": code, "message": text, "data": value } }),
            update(&value),
            update(&thought),
        ];
        let frames: Vec<Frame> = batch.frames().collect();
        prop_assert_eq!(frames.len(), expected.len());
        let mut framer = Framer::default();
        framer.push(batch.as_bytes());
        for (frame, mut expected) in frames.iter().zip(expected) {
            expected["jsonrpc"] = "2.0".into();
            prop_assert_eq!(serde_json::from_str::<Value>(frame).unwrap(), expected);
            prop_assert_eq!(framer.next_frame(), Ok(Some(frame.clone())));
        }

        let request = Message::Request { id: id.clone(), method: text.clone(), params: body };
        prop_assert_eq!(parse(&frames[0]), Ok(request));
        prop_assert_eq!(parse(&frames[3]), Ok(Message::Response { id, result: Err(error) }));
        let chunk = as_update(frames[5].clone());
        prop_assert_eq!(chunk.session_id(), name);
        prop_assert_eq!(chunk.chunk_text().unwrap(), text);
    }
}

#[test]
fn ids_are_echoed_exactly() {
    let huge = "123456789012345678901234567890";
    for written in
        ["7", r#""7""#, "9007199254740993", huge, "-0", "1.0", "1E2", "null", r#""\ud83d\u0041""#]
    {
        let request = parse(&format!(r#"{{"jsonrpc":"2.0","id": {written} ,"method":"a"}}"#));
        let Ok(Message::Request { id, .. }) = request else { panic!("{request:?}") };
        let mut batch = Batch::default();
        batch.response(&id, &Ok(Json::null()));
        let expected = format!("{{\"jsonrpc\":\"2.0\",\"id\":{written},\"result\":null}}\n");
        assert_eq!(str::from_utf8(batch.as_bytes()), Ok(expected.as_str()));
    }
}

#[test]
fn batches_join_in_order_and_can_be_reused() {
    let mut batch: Batch = ["1", "[\n2]"].map(Frame::new).into_iter().collect();
    batch.append(&Batch::from_iter([Frame::new("3")]));
    assert_eq!((batch.as_bytes(), batch.len()), (&b"1\n[\t2]\n3\n"[..], 9));
    let frames: Vec<_> = batch.frames().collect();
    batch.clear();
    assert!(batch.is_empty());
    assert_eq!(frames, ["1", "[\t2]", "3"].map(Frame::new));
}
