//! A gateway's link to one keeper, and what is open on it.

use std::collections::HashSet;

use turnwire::{
    Json, RpcError,
    durable::Call,
    proto::{Batch, Id},
};

/// A restricted client's open requests for one session, and the reads among them. The keeper holds
/// their responses, a quarter of a megabyte for a read, for as long as the client stalls.
const MAX_RESTRICTED_PENDING: usize = 64;
const MAX_RESTRICTED_READS: usize = 4;

#[derive(Default)]
pub(super) struct KeeperLink {
    pub is_up: bool,
    pub out: Batch,
    /// The client's requests that the keeper has not answered, the oldest first.
    pub pending: Vec<ClientRequest>,
    pub attached: HashSet<String>,
}

#[derive(Debug)]
pub(super) struct ClientRequest {
    pub id: Id,
    pub call: Call,
    pub params: Json,
    /// The session whose route it keeps open.
    pub session: Option<String>,
}

impl KeeperLink {
    pub fn check_restricted_room(&self, call: &Call) -> Result<(), RpcError> {
        let reads = self.pending.iter().filter(|request| request.call == Call::Read).count();
        if self.pending.len() >= MAX_RESTRICTED_PENDING
            || (*call == Call::Read && reads >= MAX_RESTRICTED_READS)
        {
            return Err(RpcError::internal("Too many requests for this session await a response"));
        }
        Ok(())
    }

    pub fn send(&mut self, request: ClientRequest) {
        self.out.request(&request.id, request.call.method(), &request.params);
        self.pending.push(request);
    }

    pub fn has_request(&self, id: &Id) -> bool {
        self.pending.iter().any(|request| request.id == *id)
    }

    /// Takes out the request that the keeper has answered.
    pub fn complete(&mut self, id: &Id) -> Option<ClientRequest> {
        let index = self.pending.iter().position(|request| request.id == *id)?;
        let request = self.pending.remove(index);
        if let (Call::CloseSession, Some(session)) = (&request.call, &request.session) {
            self.attached.remove(session);
        }
        Some(request)
    }

    /// The response to an earlier close may still come, and must not undo this.
    pub fn note_attached(&mut self, session: String, by_request: Option<Id>) {
        for earlier in self.pending.iter_mut().take_while(|it| Some(&it.id) != by_request.as_ref())
        {
            earlier.session.take_if(|it| *it == session && earlier.call == Call::CloseSession);
        }
        self.attached.insert(session);
    }

    pub fn serves(&self, session: &str) -> bool {
        self.attached.contains(session)
            || self.pending.iter().any(|request| request.session.as_deref() == Some(session))
    }

    pub fn is_unused(&self) -> bool {
        self.attached.is_empty() && self.pending.is_empty()
    }
}
