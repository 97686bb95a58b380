//! Our requests and notifications. Each request ends exactly once.

use serde_json::json;
use tokio::sync::oneshot;
use turnwire_proto::{Id, Json, RpcError, method::CANCEL_REQUEST};

use super::{Connection, OnResponse};
use crate::{CloseReason, Error};

impl Connection {
    /// Queues a request at once. Unless that fails, `on_response` will run exactly once.
    pub fn start_call(
        &self,
        method: &str,
        params: &Json,
        on_response: OnResponse,
    ) -> Result<Id, CloseReason> {
        let mut calls = self.calls.lock();
        self.input_end.get().cloned().map_or(Ok(()), Err)?;
        let id = calls.open(on_response);
        // If this fails the reader soon ends too, and knows better why.
        _ = self.outbox.push(|batch| batch.request(&id, method, params));
        Ok(id)
    }

    /// Calls, and applies `finish` in the response's place among the inbound frames. Dropping the
    /// future withdraws the request.
    pub async fn call_then<T: Send + 'static>(
        &self,
        method: &str,
        params: &Json,
        finish: impl FnOnce(Result<Json, Error>) -> Result<T, Error> + Send + 'static,
    ) -> Result<T, Error> {
        self.outbox.room().await;
        let (sender, receiver) = oneshot::channel();
        let on_response = Box::new(move |response| _ = sender.send(finish(response)));
        let _withdraw =
            Withdraw { connection: self, id: self.start_call(method, params, on_response)? };
        receiver.await.unwrap_or(Err(CloseReason::Closed.into()))
    }

    pub async fn notify(&self, method: &str, params: &Json) -> Result<(), Error> {
        Ok(self.outbox.send(|batch| batch.notification(method, params)).await?)
    }

    /// Ends the call that `id` names; `false` if there is none.
    pub fn complete(&self, id: &Id, response: Result<Json, RpcError>) -> bool {
        let on_response = self.calls.lock().complete(id);
        on_response.map(|on_response| on_response(response.map_err(Error::Rpc))).is_some()
    }

    /// Whether `id` names a call of ours, open or not.
    pub fn was_called(&self, id: &Id) -> bool {
        self.calls.lock().has_minted(id)
    }

    pub(super) fn fail_calls(&self, reason: &CloseReason) {
        let open = {
            let mut calls = self.calls.lock();
            _ = self.input_end.set(reason.clone());
            calls.drain()
        };
        open.into_iter().for_each(|on_response| on_response(Err(reason.clone().into())));
    }
}

struct Withdraw<'a> {
    connection: &'a Connection,
    id: Id,
}

impl Drop for Withdraw<'_> {
    fn drop(&mut self) {
        let id = &self.id;
        let Some(on_response) = self.connection.calls.lock().complete(id) else { return };
        on_response(Err(RpcError::cancelled().into()));
        let params = json!({ "requestId": id.number() }).into();
        _ = self.connection.outbox.push(|batch| batch.notification(CANCEL_REQUEST, &params));
    }
}
