//! The calls that need no attachment.

use std::ops::Range;

use turnwire_proto::{RawUpdate, object};

use super::HostClient;
use crate::{
    Error, Json, RpcError,
    durable::{
        Call, Entry, Record,
        wire::{Expiry, FindParams, Listing},
    },
};

/// Some consecutive records of a session.
#[derive(Clone, Debug, PartialEq)]
pub struct Page {
    /// About a quarter of a megabyte of them at most, or else one.
    pub records: Vec<Record>,
    /// The offset that follows them.
    pub next: u64,
}

/// Finding, reading and ending sessions.
impl HostClient {
    /// Every session that this client may know of, the latest first.
    pub async fn list(&mut self) -> Result<Vec<Listing>, Error> {
        Ok(self.call(Call::List, object! {}).await?.field("sessions")?)
    }

    /// The session that a name, an id or the start of an id means. It fails if that could be several.
    pub async fn find(&mut self, wanted: &FindParams) -> Result<Option<Listing>, Error> {
        let found = self.call(Call::Find, Json::of(wanted)).await?;
        Ok(found.given("session").map(|session| session.decode()).transpose()?)
    }

    /// A directory's path as the host spells it, absolute and with no links.
    pub async fn directory(&mut self, path: &str) -> Result<String, Error> {
        Ok(self.call(Call::Directory, object! { "path": path }).await?.field("path")?)
    }

    /// The first records in a range of offsets.
    pub async fn read(&mut self, session: &str, offsets: Range<u64>) -> Result<Page, Error> {
        let params = object! { "sessionId": session, "from": offsets.start, "to": offsets.end };
        let page = self.call(Call::Read, params).await?;
        let mut records = Vec::new();
        for record in page.get("records").iter().flat_map(Json::elements) {
            records.push(read_record(session, &record)?);
        }
        Ok(Page { records, next: page.field("next")? })
    }

    /// The log of the keeper that last ran a session's agent, with that agent's standard error.
    pub async fn keeper_log(&mut self, session: &str) -> Result<String, Error> {
        Ok(self.call(Call::KeeperLog, object! { "sessionId": session }).await?.field("text")?)
    }

    /// Ends a session's agent, and keeps its history. Without `force` it fails if another session
    /// has a turn in the same agent.
    pub async fn stop(&mut self, session: &str, force: bool) -> Result<(), Error> {
        self.call(Call::Stop, object! { "sessionId": session, "force": force }).await.map(drop)
    }

    /// Deletes a session and its history. The agent's own transcript stays.
    pub async fn delete(&mut self, session: &str) -> Result<(), Error> {
        self.call(Call::DeleteSession, object! { "sessionId": session }).await.map(drop)
    }

    /// Deletes a session if it still meets these conditions, and says whether it did.
    pub async fn expire(&mut self, session: &str, expiry: Expiry) -> Result<bool, Error> {
        let params = Json::of(&expiry).with("sessionId", session);
        Ok(self.call(Call::Expire, params).await?.field("deleted")?)
    }
}

fn read_record(root: &str, record: &Json) -> Result<Record, Error> {
    let payload = record.given("payload").unwrap_or_else(Json::null);
    let entry = match record.field::<String>("kind")?.as_str() {
        Entry::UPDATE => {
            let session = record.get_text("sessionId").unwrap_or_else(|| root.into());
            let update = RawUpdate::of_session(&session, &payload);
            Entry::Update(update.ok_or_else(|| RpcError::internal("A record has no update"))?)
        }
        kind => Entry::read(kind, payload)?,
    };
    Ok(Record { offset: record.field("offset")?, ts: record.field("ts")?, entry })
}
