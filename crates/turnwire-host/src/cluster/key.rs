//! The secret that makes a machine one of a cluster's.

use std::str::FromStr;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use turnwire::remote::jetstream::Secret;

const PREFIX: &str = "cluster-";
const KEY_BYTES: usize = 32;

/// What all nodes of a cluster share. All that they store on NATS is sealed with it, so that without
/// it nobody can read a session there, or pose as a node.
#[derive(Clone)]
pub struct ClusterKey([u8; KEY_BYTES]);

impl ClusterKey {
    /// The text of a new one, to be parsed on each node.
    pub fn generate() -> String {
        let mut key = [0; KEY_BYTES];
        aws_lc_rs::rand::fill(&mut key).expect("the system has random numbers");
        format!("{PREFIX}{}", BASE64_URL_SAFE_NO_PAD.encode(key))
    }

    /// Each key of the bucket and each mirror has a secret of its own. So no value can be moved to
    /// another, and no secret seals more than random nonces allow.
    pub(super) fn secret_of(&self, place: &str) -> Secret {
        Secret::new(&[&self.0, place.as_bytes()].concat())
    }
}

impl FromStr for ClusterKey {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let key = text.trim().strip_prefix(PREFIX).map(|it| BASE64_URL_SAFE_NO_PAD.decode(it));
        let key = key.and_then(|key| key.ok()?.try_into().ok());
        key.map(Self).ok_or("that is no cluster's key; `turnwire node key` makes one")
    }
}

impl std::fmt::Debug for ClusterKey {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.write_str("ClusterKey")
    }
}
