//! One node's request to another. It is sealed for the node that it is meant for, since it has a
//! client's token, and its secret is also that of the link that it may ask for.

use std::{
    collections::{BTreeMap, HashSet},
    time::Duration,
};

use aws_lc_rs::agreement::{PrivateKey, UnparsedPublicKey, X25519, agree};
use base64::{Engine, prelude::BASE64_STANDARD};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use turnwire::{
    Json, RpcError,
    proto::object,
    remote::jetstream::{Address, Secret, async_nats::Request},
};

use super::{Bus, BusError, Member};
use crate::gateway::Operation;

const KEY_BYTES: usize = 32;
/// How old the announcement that a call names may be.
const MAX_AGE_BEATS: u64 = 30;

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct NodeCall {
    pub token: String,
    /// Nodes of every release know it by this name.
    #[serde(rename = "wish")]
    pub request: NodeRequest,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) enum NodeRequest {
    /// Asks for a link to a keeper. This has the address of the caller's end, and the answer has
    /// that of the other end.
    Link(Box<LinkRequest>, Address),
    Ask(Operation),
    Directory(Json),
}

/// All that a caller says of its client. Rights come from the token, and the agent's command and
/// environment from the node that is called.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct LinkRequest {
    /// A link for new sessions has none.
    pub session: Option<String>,
    /// The agent for new sessions. Without one they get the node's default.
    pub agent: Option<String>,
    pub initialize: Option<Json>,
    pub authenticate: Option<Json>,
    #[serde(default)]
    pub wants_stderr: bool,
}

pub(super) fn subject(node: &str) -> String {
    format!("turnwire.call.{node}")
}

/// A node's key, which lasts as long as its process, and the calls that it has lately taken.
pub(super) struct CallInbox {
    key: PrivateKey,
    pub public_key: String,
    taken: Mutex<BTreeMap<u64, HashSet<[u8; KEY_BYTES]>>>,
}

impl CallInbox {
    pub fn new() -> Result<Self, BusError> {
        let key = PrivateKey::generate(&X25519)?;
        let public_key = BASE64_STANDARD.encode(key.compute_public_key()?);
        Ok(Self { key, public_key, taken: Mutex::default() })
    }

    /// Gives `None` for a call that is not meant for this process, is too old, or was taken before.
    pub fn open(&self, message: &[u8], beat: u64) -> Option<(NodeCall, Secret)> {
        let (callers_key, sealed) = message.split_first_chunk::<KEY_BYTES>()?;
        let secret = shared_secret(&self.key, callers_key, callers_key)?;
        let (seen_beat, call): (u64, NodeCall) =
            serde_json::from_slice(&secret.open("call", sealed.into())?).ok()?;
        let (mut taken, oldest) = (self.taken.lock(), beat.saturating_sub(MAX_AGE_BEATS));
        *taken = taken.split_off(&oldest);
        let is_fresh = (oldest..=beat).contains(&seen_beat)
            && taken.entry(seen_beat).or_default().insert(*callers_key);
        is_fresh.then_some((call, secret))
    }
}

pub(super) fn reply(secret: &Secret, result: Result<Json, RpcError>) -> Vec<u8> {
    let reply = object! { "result": result.as_ref().ok(), "error": result.as_ref().err() };
    secret.seal("reply", reply.as_str().into())
}

impl Bus {
    /// Gives `None` if no answer came in time, which leaves open whether the node acted.
    pub(super) async fn call(
        &self,
        member: &Member,
        call: &NodeCall,
        patience: Duration,
    ) -> Option<Result<(Json, Secret), RpcError>> {
        let key = PrivateKey::generate(&X25519).ok()?;
        let public_key = key.compute_public_key().ok()?;
        let nodes_key = BASE64_STANDARD.decode(&member.node.key).ok()?;
        let secret = shared_secret(&key, &nodes_key, public_key.as_ref())?;
        let sealed = secret.seal("call", serde_json::to_vec(&(member.node.beat, call)).ok()?);
        let message = [public_key.as_ref(), &sealed].concat();
        if message.len() > self.client.max_payload() {
            return Some(Err(RpcError::invalid_params("This is too large for one NATS message")));
        }
        let request = Request::new().payload(message.into()).timeout(Some(patience));
        let reply = self.client.send_request(subject(&member.id), request).await.ok()?;
        let reply = String::from_utf8(secret.open("reply", reply.payload.into())?).ok()?;
        let reply = Json::parse(reply).ok()?;
        Some(match reply.given("error") {
            Some(error) => Err(RpcError::from_json(&error)),
            None => Ok((reply.get("result")?, secret)),
        })
    }
}

/// With the caller's key mixed in, no other spelling of that key gives the same secret.
fn shared_secret(own: &PrivateKey, others: &[u8], callers: &[u8]) -> Option<Secret> {
    let derive = |agreed: &[u8]| Ok(Secret::new(&[agreed, callers].concat()));
    agree(own, UnparsedPublicKey::new(&X25519, others), (), derive).ok()
}
