//! The peer's requests. Each gets exactly one response.

use std::{collections::BTreeMap, sync::Arc};

use tokio_util::sync::CancellationToken;
use turnwire_proto::{Id, Json, RpcError};

use super::Connection;

/// Names an open request. The peer's own id will not do, as it may reuse one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct RequestKey(u64);

#[derive(Default)]
pub(super) struct OpenRequests {
    last_key: u64,
    open: BTreeMap<RequestKey, OpenRequest>,
    /// A request that was settled counts until its [`Responder`] is done, since whatever holds that
    /// may still be in a queue.
    held: usize,
    held_bytes: usize,
}

struct OpenRequest {
    id: Id,
    cancelled: CancellationToken,
    /// A turn: when cancelled, it winds down and gives its own response.
    winds_down: bool,
}

/// The duty to answer one request. Dropping it, as a panic does, answers with an internal error.
pub(crate) struct Responder {
    connection: Arc<Connection>,
    key: RequestKey,
    cancelled: CancellationToken,
    /// Its size, until it has answered.
    held_bytes: Option<usize>,
}

impl Connection {
    /// The refusal for a request, if too many are open.
    pub fn check_room(&self, id: &Id, params: &Json) -> Result<(), RpcError> {
        let requests = self.requests.lock();
        let has_room = requests.held < self.limits.max_open_requests
            && requests.held_bytes + size(id, params) <= self.limits.max_open_request_bytes;
        has_room
            .then_some(())
            .ok_or_else(|| RpcError::internal("Too many requests await a response"))
    }

    /// Opens a request that has room. A turn brings its own token.
    pub fn accept(
        self: &Arc<Self>,
        id: Id,
        params: &Json,
        turn: Option<CancellationToken>,
    ) -> Responder {
        let bytes = size(&id, params);
        let mut requests = self.requests.lock();
        requests.last_key += 1;
        requests.held += 1;
        requests.held_bytes += bytes;
        let (key, winds_down) = (RequestKey(requests.last_key), turn.is_some());
        let cancelled = turn.unwrap_or_default();
        requests.open.insert(key, OpenRequest { id, cancelled: cancelled.clone(), winds_down });
        Responder { connection: self.clone(), key, cancelled, held_bytes: Some(bytes) }
    }

    /// Answers a request that was never opened.
    pub fn refuse(&self, id: &Id, error: RpcError) {
        _ = self.outbox.push(|batch| batch.response(id, &Err(error)));
    }

    /// Whether the request still awaits its response.
    pub fn is_open(&self, key: RequestKey) -> bool {
        self.requests.lock().open.contains_key(&key)
    }

    /// Answers in the handler's place, unless it has answered, and tells it so.
    pub fn settle(&self, key: RequestKey, response: &Result<Json, RpcError>) {
        if let Some(request) = self.respond(key, response) {
            request.cancelled.cancel();
        }
    }

    fn respond(&self, key: RequestKey, response: &Result<Json, RpcError>) -> Option<OpenRequest> {
        let mut requests = self.requests.lock();
        let request = requests.open.remove(&key)?;
        _ = self.outbox.push(|batch| batch.response(&request.id, response));
        Some(request)
    }

    /// Cancels the requests that `select` picks by their id and by whether they are turns.
    pub fn cancel_requests(&self, select: impl Fn(&Id, bool) -> bool) {
        let mut to_answer = Vec::new();
        for (key, request) in &self.requests.lock().open {
            match select(&request.id, request.winds_down) {
                true if request.winds_down => request.cancelled.cancel(),
                true => to_answer.push(*key),
                false => {}
            }
        }
        to_answer.into_iter().for_each(|key| self.settle(key, &Err(RpcError::cancelled())));
    }

    pub(super) fn handle_cancel_request(&self, params: &Json) {
        if let Some(target) = params.get("requestId").and_then(Id::from_json) {
            self.cancel_requests(|id, _| *id == target);
        }
    }
}

fn size(id: &Id, params: &Json) -> usize {
    id.as_json().as_str().len() + params.as_str().len()
}

impl Responder {
    pub fn key(&self) -> RequestKey {
        self.key
    }

    /// Fires when the peer withdraws the request, or it is settled in the handler's place.
    pub fn cancelled(&self) -> &CancellationToken {
        &self.cancelled
    }

    /// Answers; `false` if the request was already settled.
    pub fn respond(&mut self, response: &Result<Json, RpcError>) -> bool {
        if let Some(bytes) = self.held_bytes.take() {
            let mut requests = self.connection.requests.lock();
            requests.held -= 1;
            requests.held_bytes -= bytes;
        }
        self.connection.respond(self.key, response).is_some()
    }

    /// Answers with `handler`'s result, or drops it when the request is cancelled.
    pub async fn run(mut self, handler: impl Future<Output = Result<Json, RpcError>>) {
        if let Some(response) = self.cancelled.run_until_cancelled(handler).await {
            self.respond(&response);
        }
    }
}

impl Drop for Responder {
    fn drop(&mut self) {
        if self.held_bytes.is_some() {
            self.respond(&Err(RpcError::internal("Internal error")));
        }
    }
}
