//! One subject and one consumer for all the links of a peer. NATS's work for each message grows with
//! a stream's consumers, and with the subjects behind a wildcard.

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use async_nats::{
    Message,
    jetstream::{
        Context,
        consumer::{AckPolicy, push},
    },
};
use bytes::Bytes;
use futures_util::StreamExt;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::{
    sync::{OwnedSemaphorePermit, Semaphore, mpsc},
    time::{sleep, timeout},
};
use tokio_util::sync::{CancellationToken, DropGuard};

use super::{PATIENCE, REDELIVER_AFTER, STREAM, parcels::MAX_PARTIAL_BYTES};

const HEARTBEAT: Duration = Duration::from_secs(1);
/// After this long without even a heartbeat, the consumer counts as gone.
const SILENCE: Duration = Duration::from_secs(3);
/// As many of the largest messages are half of what a server holds for one connection.
const MAX_UNACKNOWLEDGED: i64 = 128;

/// Where one end of a link receives. It is no secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Address {
    inbox: u64,
    number: u64,
}

impl Address {
    /// How many bytes [`label`](Self::label) adds.
    pub(super) const LABEL_BYTES: usize = 8;

    pub(super) fn subject(self) -> String {
        subject(self.inbox)
    }

    /// Marks a message as this end's.
    pub(super) fn label(self, mut message: Vec<u8>) -> Bytes {
        message.extend(self.number.to_be_bytes());
        message.into()
    }
}

impl std::fmt::Display for Address {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(formatter, "{:x}/{}", self.inbox, self.number)
    }
}

fn subject(inbox: u64) -> String {
    format!("turnwire.link.{inbox:x}")
}

#[derive(Debug)]
pub(super) struct Inbox {
    pub context: Context,
    name: u64,
    slots: Arc<Mutex<Slots>>,
    /// From the first link on.
    consuming: OnceLock<DropGuard>,
}

#[derive(Debug, Default)]
struct Slots {
    last: u64,
    /// The semaphore bounds each queue, in bytes.
    open: HashMap<u64, (mpsc::UnboundedSender<Letter>, Arc<Semaphore>)>,
}

type Letter = (Bytes, OwnedSemaphorePermit);

/// The messages for one end.
#[derive(Debug)]
pub(super) struct Mailbox {
    pub inbox: Arc<Inbox>,
    pub address: Address,
    letters: mpsc::UnboundedReceiver<Letter>,
}

impl Inbox {
    pub fn new(context: Context) -> Arc<Self> {
        let name = uuid::Uuid::new_v4().as_u64_pair().1;
        Arc::new(Self { context, name, slots: Arc::default(), consuming: OnceLock::new() })
    }

    pub fn mailbox(self: &Arc<Self>) -> Mailbox {
        self.consuming.get_or_init(|| {
            let (context, name, slots) = (self.context.clone(), self.name, self.slots.clone());
            let stop = CancellationToken::new();
            tokio::spawn(stop.clone().run_until_cancelled_owned(async move {
                loop {
                    consume(&context, name, &slots).await;
                    sleep(REDELIVER_AFTER / 4).await;
                }
            }));
            stop.drop_guard()
        });
        let ((sender, letters), mut slots) = (mpsc::unbounded_channel(), self.slots.lock());
        slots.last += 1;
        let address = Address { inbox: self.name, number: slots.last };
        slots.open.insert(address.number, (sender, Semaphore::new(MAX_PARTIAL_BYTES).into()));
        Mailbox { inbox: self.clone(), address, letters }
    }
}

/// Runs one consumer until it is gone. It starts with all that the stream still has, so links
/// outlive their consumer. The server removes one that nobody listens to.
async fn consume(context: &Context, name: u64, slots: &Mutex<Slots>) -> Option<()> {
    let (client, deliver_subject) = (context.client(), context.client().new_inbox());
    let mut messages = client.subscribe(deliver_subject.clone()).await.ok()?;
    let config = push::Config {
        deliver_subject,
        filter_subject: subject(name),
        ack_policy: AckPolicy::Explicit,
        ack_wait: REDELIVER_AFTER,
        max_ack_pending: MAX_UNACKNOWLEDGED,
        idle_heartbeat: HEARTBEAT,
        inactive_threshold: PATIENCE,
        memory_storage: true,
        ..push::Config::default()
    };
    context.create_consumer_on_stream(config, STREAM).await.ok()?;
    loop {
        let Message { payload, reply, .. } = timeout(SILENCE, messages.next()).await.ok()??;
        slots.lock().deliver(payload);
        if let Some(receipt) = reply {
            // A receipt that is lost costs a repeat.
            _ = client.publish(receipt, Bytes::new()).await;
        }
    }
}

impl Slots {
    /// A link that has closed wants none. One that has no room will miss its number, and close.
    fn deliver(&self, mut message: Bytes) -> Option<()> {
        let (sender, room) = self.open.get(&u64::from_be_bytes(*message.last_chunk()?))?;
        message.truncate(message.len() - Address::LABEL_BYTES);
        let bytes = u32::try_from(message.len() + size_of::<Letter>()).ok()?;
        sender.send((message, room.clone().try_acquire_many_owned(bytes).ok()?)).ok()
    }
}

impl Mailbox {
    pub async fn next(&mut self) -> Bytes {
        self.letters.recv().await.expect("the inbox keeps the sender").0
    }

    pub fn next_if_any(&mut self) -> Option<Bytes> {
        Some(self.letters.try_recv().ok()?.0)
    }
}

impl Drop for Mailbox {
    fn drop(&mut self) {
        self.inbox.slots.lock().open.remove(&self.address.number);
    }
}
