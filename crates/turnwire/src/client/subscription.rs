use std::{
    pin::Pin,
    task::{Context, Poll, Waker},
};

use turnwire_proto::{Scope, SubscriberId};

use super::Client;
use crate::SessionEvent;

/// Stamped updates in order, for an onlooker. It never slows the agent: a subscriber that falls too
/// far behind gets a [`SessionEvent::Gap`] with the number that it missed.
#[derive(Debug)]
pub struct Subscription {
    client: Client,
    id: SubscriberId,
}

impl Subscription {
    pub(super) fn new(client: Client, scope: Scope<'_>) -> Self {
        let id = client.shared.delivery.lock().subscribe(scope);
        Self { client, id }
    }

    /// The next event; `None` once the connection has closed. Dropping the future loses nothing.
    pub async fn next(&mut self) -> Option<SessionEvent> {
        std::future::poll_fn(|context| self.poll(context.waker())).await
    }

    /// The next event if it has already arrived.
    pub fn try_next(&mut self) -> Option<SessionEvent> {
        match self.poll(Waker::noop()) {
            Poll::Ready(event) => event,
            Poll::Pending => None,
        }
    }

    fn poll(&self, waker: &Waker) -> Poll<Option<SessionEvent>> {
        self.client.shared.delivery.lock().poll_subscriber(self.id, waker)
    }
}

impl futures_util::Stream for Subscription {
    type Item = SessionEvent;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<SessionEvent>> {
        self.poll(context.waker())
    }
}

impl Drop for Subscription {
    fn drop(&mut self) {
        self.client.shared.delivery.lock().unsubscribe(self.id);
    }
}
