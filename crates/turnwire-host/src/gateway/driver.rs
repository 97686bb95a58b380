//! Carries out a gateway's rules on tokio.

use std::collections::BTreeMap;

use futures_util::{
    FutureExt, StreamExt,
    future::BoxFuture,
    stream::{FuturesUnordered, SelectAll},
};
use tokio::time::{Instant, sleep_until};
use turnwire::{
    CloseReason, Json, RpcError, Transport,
    durable::wire::{self, HEARTBEAT_INTERVAL},
    internal::Outbox,
    proto::{Id, Message, object},
};

use super::{Effect, Gateway, LinkId, Query, Visitor, listing};
use crate::{
    host::{Frames, Sessions, frames},
    journal::Stored,
};

/// A client that sends heartbeats is dropped after this many beats without any. It may only be
/// stalled, and then attaches again.
const MAX_SILENT_BEATS: u32 = 30;
/// With this much on its way to keepers or back, the client's input waits.
const MAX_UNSENT_BYTES: usize = 80 << 20;
/// The same for a restricted client, of which there may be a thousand.
const MAX_RESTRICTED_UNSENT_BYTES: usize = 1 << 20;

enum Outcome {
    Computed(Id, Result<Json, RpcError>),
    Linked(LinkId, Result<Transport, RpcError>),
    Answered(Box<Query>, Result<Vec<Stored>, RpcError>),
}

/// Closes its links however the gateway ends.
struct Outboxes {
    client: Outbox,
    keepers: BTreeMap<LinkId, Outbox>,
}

impl Drop for Outboxes {
    fn drop(&mut self) {
        self.keepers.values().chain([&self.client]).for_each(Outbox::hang_up);
    }
}

/// Does work off the runtime's threads, once it is this client's turn.
async fn compute(
    host: &dyn Sessions,
    work: fn(&Json) -> Result<Json, RpcError>,
    params: Json,
) -> Result<Json, RpcError> {
    let turn = host.wait_for_turn().await;
    let computed = tokio::task::spawn_blocking(move || {
        // The work goes on if the client leaves, and so must its claim on the thread.
        let _turn = turn;
        work(&params)
    });
    computed.await.map_err(RpcError::internal)?
}

async fn ask(host: &dyn Sessions, mut query: Query) -> Outcome {
    let answer = host.answer(query.operation.clone()).await;
    if let (Some(directory), Ok(stored)) = (query.listed_directory(), &answer) {
        let of_sessions = stored.iter().map(|it| it.summary.cwd.clone()).collect();
        let search = move || listing::spellings(&directory, of_sessions);
        query.spellings = tokio::task::spawn_blocking(search).await.unwrap_or_default();
    }
    Outcome::Answered(Box::new(query), answer)
}

/// Serves a client that has opted in to the extension, until it leaves.
pub(crate) async fn run(
    host: &dyn Sessions,
    visitor: Visitor,
    mut client: Transport,
) -> CloseReason {
    let max_unsent_bytes =
        if visitor.access.is_restricted() { MAX_RESTRICTED_UNSENT_BYTES } else { MAX_UNSENT_BYTES };
    let mut gateway = Gateway::new(visitor);
    let mut outboxes =
        Outboxes { client: Outbox::start_lean(client.writer), keepers: BTreeMap::new() };
    let mut keepers = SelectAll::<Frames<LinkId>>::new();
    let mut running = FuturesUnordered::<BoxFuture<Outcome>>::new();
    let (mut from_client, outbox) = (Vec::new(), outboxes.client.clone());
    let mut output_ended = std::pin::pin!(outbox.finished());
    let mut beat = std::pin::pin!(sleep_until(Instant::now() + HEARTBEAT_INTERVAL));
    let (mut progress, mut silent_beats) = (None, 0);
    loop {
        while let Some(effect) = gateway.poll_effect() {
            match effect {
                Effect::Unlink(link) => {
                    outboxes.keepers.remove(&link).iter().for_each(Outbox::hang_up)
                }
                Effect::Link(link, session, introduction) => running.push(
                    async move {
                        Outcome::Linked(link, host.link(session.as_deref(), &introduction).await)
                    }
                    .boxed(),
                ),
                Effect::Compute(id, work, params) => running.push(
                    async move { Outcome::Computed(id, compute(host, work, params).await) }.boxed(),
                ),
                Effect::Resolve(id, params) => running.push(
                    async move { Outcome::Computed(id, host.directory(params).await) }.boxed(),
                ),
                Effect::Ask(query) => running.push(ask(host, query).boxed()),
            }
        }
        for (link, frames) in gateway.to_keepers() {
            outboxes
                .keepers
                .get(&link)
                .into_iter()
                .for_each(|it| _ = it.push(|batch| batch.take_from(frames)));
            frames.clear();
        }
        _ = outbox.push(|batch| batch.take_from(gateway.to_client()));
        let is_full = outbox.is_full();
        let unsent =
            outboxes.keepers.values().chain([&outbox]).map(Outbox::queued_bytes).sum::<usize>();
        let may_read = unsent.max(gateway.pending_bytes()) < max_unsent_bytes;
        tokio::select! {
            biased;
            () = &mut beat, if gateway.wants_heartbeat() || !may_read => {
                beat.as_mut().reset(Instant::now() + HEARTBEAT_INTERVAL);
                let now = Some(client.reader.progress());
                // Over HTTP a client can send nothing until `initialize` is answered.
                let is_excused = !may_read || gateway.is_starting();
                // Only in answer to the client's bytes, so that it notices a link that works one way.
                if std::mem::replace(&mut progress, now) != now || is_excused {
                    silent_beats = 0;
                    if gateway.wants_heartbeat() && !is_full {
                        gateway.to_client().notification(wire::HEARTBEAT, &object! {});
                    }
                } else if silent_beats == MAX_SILENT_BEATS {
                    return CloseReason::Failed("the link fell silent".into());
                } else {
                    silent_beats += 1;
                }
            }
            read = client.reader.read(&mut from_client), if may_read => {
                if let Err(reason) = read {
                    return reason;
                }
                (progress, silent_beats) = (None, 0);
                for frame in from_client.drain(..) {
                    gateway.handle_client(Message::parse_with_depth(frame, wire::MAX_DEPTH));
                }
            }
            Some(outcome) = running.next() => match outcome {
                Outcome::Computed(id, result) => gateway.handle_computed(&id, &result),
                Outcome::Answered(query, answer) => gateway.handle_answer(*query, answer),
                Outcome::Linked(link, keeper) => gateway.handle_linked(link, keeper.map(|keeper| {
                    outboxes.keepers.insert(link, Outbox::start_lean(keeper.writer));
                    keepers.push(frames(link, keeper.reader));
                })),
            },
            // Records would hide from the client that it is not heard.
            Some((link, read)) = keepers.next(), if !is_full && silent_beats == 0 => match read {
                Ok(frames) => {
                    gateway.to_client().reserve(frames.iter().map(|frame| frame.len() + 1).sum());
                    frames.into_iter().for_each(|frame| gateway.handle_keeper(link, frame));
                }
                Err(_) => gateway.handle_unlinked(link),
            },
            () = outbox.room(), if is_full => {}
            reason = &mut output_ended => return reason,
        }
    }
}
