//! The official JSON Schema. Its root is a union that admits any extension, and so almost anything;
//! a frame is checked against the one definition that belongs to its method instead.

use std::{collections::HashMap, sync::LazyLock};

use boon::{Compiler, SchemaIndex, Schemas};
use serde_json::{Value, json};
use turnwire::proto::Side;

const PATH: &str = "typescript/node_modules/@agentclientprotocol/sdk/schema/v1/schema.json";
const URL: &str = "file:///acp.json";

pub static SCHEMA: LazyLock<Schema> = LazyLock::new(Schema::load);

pub struct Schema {
    pub definitions: Value,
    pub messages: Vec<Message>,
    compiled: Schemas,
    indexes: HashMap<String, SchemaIndex>,
}

/// The definition of a method's parameters or result.
pub struct Message {
    pub definition: String,
    pub method: String,
    /// Who serves the method; `None` for either side.
    pub receiver: Option<Side>,
    pub kind: Kind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Request,
    Response,
    Notification,
}

impl Message {
    fn read(name: &str, definition: &Value) -> Option<Self> {
        let method = definition["x-method"].as_str()?.into();
        let receiver = match definition["x-side"].as_str() {
            Some("agent") => Some(Side::Agent),
            Some("client") => Some(Side::Client),
            Some("protocol") => None,
            other => panic!("{name} has the side {other:?}"),
        };
        let kinds = [Kind::Request, Kind::Response, Kind::Notification];
        let kind = kinds.into_iter().find(|kind| name.ends_with(&format!("{kind:?}"))).expect(name);
        Some(Self { definition: name.into(), method, receiver, kind })
    }

    pub fn may_come_from(&self, sender: Side) -> bool {
        self.receiver.is_none_or(|receiver| (receiver == sender) == (self.kind == Kind::Response))
    }
}

impl Schema {
    fn load() -> Self {
        let text = std::fs::read_to_string(super::installed(PATH)).unwrap();
        let document: Value = serde_json::from_str(&text).unwrap();
        let definitions = document["$defs"].clone();
        let all = definitions.as_object().unwrap().iter();
        let messages: Vec<_> = all.filter_map(|(name, it)| Message::read(name, it)).collect();

        let (mut compiler, mut compiled) = (Compiler::new(), Schemas::new());
        compiler.enable_format_assertions();
        compiler.add_resource(URL, document).unwrap();
        let names = messages.iter().map(|it| it.definition.as_str()).chain(["Error", "RequestId"]);
        let compile = |name: &str| {
            // ACP forbids members beside the specified ones, though its schema lets them pass.
            let closed =
                json!({"$ref": format!("{URL}#/$defs/{name}"), "unevaluatedProperties": false});
            let url = format!("file:///{name}.json");
            compiler.add_resource(&url, closed).unwrap();
            (name.to_owned(), compiler.compile(&url, &mut compiled).unwrap())
        };
        let indexes = names.map(compile).collect();
        Self { definitions, messages, compiled, indexes }
    }

    pub fn check(&self, definition: &str, value: &Value) -> Result<(), String> {
        let outcome = self.compiled.validate(value, self.indexes[definition]);
        outcome.map_err(|fault| format!("not a valid {definition}: {fault:#}"))
    }

    /// Gives the name of the definition that the frame fits. The frames of the `peer` tell which
    /// method a response belongs to.
    pub fn check_frame(
        &self,
        sender: Side,
        frame: &Value,
        peer: &[Value],
    ) -> Result<String, String> {
        let mut members: Vec<_> =
            frame.as_object().ok_or("not an object")?.keys().map(String::as_str).collect();
        members.sort_unstable();
        if frame["jsonrpc"] != "2.0" {
            return Err("not JSON-RPC 2.0".into());
        }
        self.check("RequestId", &frame["id"])?;
        let request = || {
            let is_answered =
                |it: &&Value| it.get("method").is_some() && it.get("id") == frame.get("id");
            peer.iter().find(is_answered).ok_or("answers no request")
        };
        let (call, kind, body) = match members[..] {
            ["id", "jsonrpc", "method", "params"] => (frame, Kind::Request, "params"),
            ["jsonrpc", "method", "params"] => (frame, Kind::Notification, "params"),
            ["id", "jsonrpc", "result"] => (request()?, Kind::Response, "result"),
            ["error", "id", "jsonrpc"] => {
                request()?;
                return self.check("Error", &frame["error"]).map(|()| "Error".into());
            }
            _ => return Err(format!("no message has the members {members:?}")),
        };
        let method = call["method"].as_str().ok_or("the method is not a string")?;
        if method.starts_with('_') {
            return Ok(format!("Ext{kind:?}"));
        }
        let fits =
            |it: &&Message| it.method == method && it.kind == kind && it.may_come_from(sender);
        let message = self.messages.iter().find(fits);
        let message = message.ok_or(format!("the {sender:?} has no {kind:?} for {method}"))?;
        self.check(&message.definition, &frame[body]).map(|()| message.definition.clone())
    }

    pub fn update_kinds(&self) -> Vec<&str> {
        let variants = self.definitions["SessionUpdate"]["oneOf"].as_array().unwrap().iter();
        variants.map(|it| it["properties"]["sessionUpdate"]["const"].as_str().unwrap()).collect()
    }

    /// Whether a JSON pointer names a specified member of a definition.
    pub fn has_member(&self, definition: &str, pointer: &str) -> bool {
        let mut keys = pointer.split('/').skip(1);
        keys.try_fold(&self.definitions[definition], |node, key| self.member(node, key)).is_some()
    }

    fn member<'a>(&'a self, node: &'a Value, key: &str) -> Option<&'a Value> {
        let name = node["$ref"].as_str().and_then(|it| it.strip_prefix("#/$defs/"));
        let parts = ["allOf", "anyOf"].into_iter().filter_map(|it| node[it].as_array()).flatten();
        let mut parts = parts.chain(name.map(|name| &self.definitions[name]));
        node["properties"].get(key).or_else(|| parts.find_map(|part| self.member(part, key)))
    }
}
