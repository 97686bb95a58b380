//! The other end of a connection, scripted line by line.

use std::collections::VecDeque;

use serde_json::{Value, json};
use turnwire::{CloseReason, RpcError, Transport, transport::Frame};

use crate::support::{batch, stalls};

pub struct RawPeer {
    transport: Transport,
    unread: VecDeque<Frame>,
}

impl RawPeer {
    /// A peer, and the transport that reaches it.
    pub fn new() -> (Self, Transport) {
        let [(near_input, far_output), (far_input, near_output)] =
            [16 << 10; 2].map(tokio::io::duplex);
        let (transport, far) =
            (Transport::stream(near_input, near_output), Transport::stream(far_input, far_output));
        (Self { transport, unread: VecDeque::new() }, far)
    }

    pub async fn send(&mut self, line: impl ToString) {
        self.transport.writer.write(&batch(line)).await.unwrap();
    }

    pub async fn request(&mut self, id: impl Into<Value>, method: &str, params: Value) {
        self.send(request(id, method, params)).await;
    }

    /// Makes a request, whose response must be the next message.
    pub async fn call(&mut self, method: &str, params: Value) -> Result<Value, RpcError> {
        self.request("call", method, params).await;
        let mut response = self.next().await;
        assert_eq!(response["id"], "call", "{response}");
        match response.get("error") {
            Some(error) => Err(RpcError::from_json(&error.clone().into())),
            None => Ok(response["result"].take()),
        }
    }

    pub async fn notify(&mut self, method: &str, params: Value) {
        self.send(notification(method, params)).await;
    }

    pub async fn withdraw(&mut self, id: impl Into<Value>) {
        self.notify("$/cancel_request", json!({ "requestId": id.into() })).await;
    }

    pub async fn respond(&mut self, request: &Value, result: Value) {
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "result": result })).await;
    }

    pub async fn refuse(&mut self, request: &Value, code: i64) {
        let error = json!({ "code": code, "message": "No" });
        self.send(json!({ "jsonrpc": "2.0", "id": request["id"], "error": error })).await;
    }

    pub async fn close(&mut self) {
        self.transport.writer.close().await;
    }

    pub async fn next_frame(&mut self) -> Result<Frame, CloseReason> {
        if self.unread.is_empty() {
            let mut frames = Vec::new();
            self.transport.reader.read(&mut frames).await?;
            self.unread = frames.into();
        }
        Ok(self.unread.pop_front().unwrap())
    }

    pub async fn next(&mut self) -> Value {
        serde_json::from_str(&self.next_frame().await.unwrap()).unwrap()
    }

    /// The next message, which must be a call of `method`.
    pub async fn expect(&mut self, method: &str) -> Value {
        let message = self.next().await;
        assert_eq!(message["method"], method, "{message}");
        message
    }

    /// The result of the next message, which must answer `id`.
    pub async fn result(&mut self, id: impl Into<Value>) -> Value {
        self.response(id.into(), "result").await
    }

    /// The error of the next message, which must answer `id`.
    pub async fn error(&mut self, id: impl Into<Value>) -> Value {
        self.response(id.into(), "error").await
    }

    async fn response(&mut self, id: Value, member: &str) -> Value {
        let message = self.next().await;
        assert_eq!(message.get("id"), Some(&id), "{message}");
        message.get(member).unwrap_or_else(|| panic!("no {member} in {message}")).clone()
    }

    pub async fn expect_silence(&mut self) {
        let next = async { panic!("not silent: {:?}", self.next_frame().await) };
        assert!(stalls(next).await);
    }

    pub async fn expect_end(&mut self) {
        assert_eq!(self.next_frame().await, Err(CloseReason::PeerClosed));
    }
}

pub fn request(id: impl Into<Value>, method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "id": id.into(), "method": method, "params": params })
}

pub fn notification(method: &str, params: Value) -> Value {
    json!({ "jsonrpc": "2.0", "method": method, "params": params })
}
