//! Links over NATS JetStream, between peers that need no open port.

mod parcels;
mod secret;

use std::{fmt::Display, num::NonZeroUsize, time::Duration};

use async_nats::{
    Client, Message, Subject, Subscriber,
    jetstream::{
        Context,
        consumer::{AckPolicy, push},
        stream,
    },
};
use bytes::Bytes;
use futures_util::{FutureExt, StreamExt};
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep, timeout};
use turnwire_proto::ReassemblyLimits;

use crate::transport::{Carrier, CloseReason, Packet, Sequenced, Transport, async_trait};
use parcels::{Packer, Unpacker};
pub use secret::Secret;

const STREAM: &str = "TURNWIRE_LINKS";
/// The stream drops its oldest messages past these. A link that needed one of them closes.
const KEPT_FOR: Duration = Duration::from_secs(30);
const KEPT_BYTES: i64 = 256 << 20;
/// Larger messages would hold up the other links of a connection.
const MAX_MESSAGE_BYTES: usize = 256 << 10;
const REDELIVER_AFTER: Duration = Duration::from_secs(1);
const BEAT: Duration = Duration::from_secs(2);
/// A link closes when its next message has been missing for this many beats.
const MAX_STALLED_BEATS: u32 = 4;
const PATIENCE: Duration = Duration::from_secs(2 * MAX_STALLED_BEATS as u64);
/// A trip through the bus is long, so more small frames may be on their way than by default.
const WINDOW: ReassemblyLimits = ReassemblyLimits {
    max_buffered_frames: NonZeroUsize::new(16_384).unwrap(),
    max_buffered_bytes: NonZeroUsize::new(4 << 20).unwrap(),
};

/// The stream `TURNWIRE_LINKS`, which carries any number of links. Clones share the connection.
///
/// JetStream redelivers, and so reorders and repeats; each link runs under [`Sequenced`]. Frames
/// past the server's payload limit are split. A link closes when its peer has been silent, or a
/// message has been missing, for 8 to 10 seconds.
///
/// ```no_run
/// use turnwire::remote::jetstream::{JetStream, Secret, LinkEnd, async_nats};
///
/// # async fn example(random: &[u8]) -> Result<(), Box<dyn std::error::Error>> {
/// let bus = JetStream::open(async_nats::connect("nats://127.0.0.1").await?, 1).await?;
/// // The peer does the same with `LinkEnd::Server`.
/// let transport = bus.link(Secret::new(random), LinkEnd::Client).await?;
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct JetStream(Context);

/// The client library, in the version that [`JetStream`] takes.
pub use async_nats;

/// Which end of a link this is. They work alike.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LinkEnd {
    /// The one that asked for the link.
    Client,
    /// The other.
    Server,
}

impl JetStream {
    /// Makes the stream if it is missing, on this many servers.
    pub async fn open(client: Client, replicas: usize) -> Result<Self, CloseReason> {
        let mut context = async_nats::jetstream::new(client);
        context.set_timeout(BEAT);
        let config = stream::Config {
            name: STREAM.into(),
            subjects: vec!["turnwire.link.>".into()],
            max_age: KEPT_FOR,
            max_bytes: KEPT_BYTES,
            num_replicas: replicas,
            ..stream::Config::default()
        };
        context.get_or_create_stream(config).await.map_err(failed)?;
        Ok(Self(context))
    }

    /// One end of the link that has this secret. The other must follow within 8 seconds.
    pub async fn link(&self, secret: Secret, side: LinkEnd) -> Result<Transport, CloseReason> {
        Ok(Sequenced::new(self.carrier(secret, side).await?).limits(WINDOW).start())
    }

    /// The same as a bare carrier, for a [`Sequenced`] with limits of your own.
    pub async fn carrier(
        &self,
        secret: Secret,
        side: LinkEnd,
    ) -> Result<impl Carrier + use<>, CloseReason> {
        let [mut outgoing, mut incoming] =
            ["up", "down"].map(|way| format!("turnwire.link.{}.{way}", secret.name()));
        if side == LinkEnd::Server {
            std::mem::swap(&mut outgoing, &mut incoming);
        }
        let (context, inbox) = (self.0.clone(), self.0.client().new_inbox());
        let messages = context.client().subscribe(inbox.clone()).await.map_err(failed)?;
        let config = push::Config {
            deliver_subject: inbox,
            filter_subject: incoming.clone(),
            ack_policy: AckPolicy::Explicit,
            ack_wait: REDELIVER_AFTER,
            inactive_threshold: PATIENCE,
            memory_storage: true,
            ..push::Config::default()
        };
        let consumer = context.create_consumer_on_stream(config, STREAM).await.map_err(failed)?;
        let mut beat = interval_at(Instant::now() + BEAT, BEAT);
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let inbound = Inbound { messages, beat, stalled_beats: 0, unpacker: Unpacker::default() };
        Ok(Link {
            consumer: consumer.cached_info().name.clone(),
            context,
            secret,
            outgoing: outgoing.into(),
            incoming,
            packer: Default::default(),
            inbound: inbound.into(),
        })
    }
}

struct Link {
    context: Context,
    consumer: String,
    secret: Secret,
    outgoing: Subject,
    incoming: String,
    packer: parking_lot::Mutex<Packer>,
    inbound: tokio::sync::Mutex<Inbound>,
}

struct Inbound {
    messages: Subscriber,
    beat: Interval,
    stalled_beats: u32,
    unpacker: Unpacker,
}

impl Link {
    /// Sends a message, and goes on repeating it in the background until the stream has it. If it
    /// never does, the peer misses its number and closes the link.
    async fn publish(&self, message: Bytes) -> Result<(), CloseReason> {
        let (context, subject) = (self.context.clone(), self.outgoing.clone());
        let sent = timeout(PATIENCE, context.publish(subject.clone(), message.clone())).await;
        let mut receipt = sent.map_err(|_| failed("it takes no messages"))?.map_err(failed)?;
        tokio::spawn(timeout(PATIENCE, async move {
            while receipt.await.is_err() {
                sleep(REDELIVER_AFTER / 4).await;
                receipt = context.publish(subject.clone(), message.clone()).await.ok()?;
            }
            Some(())
        }));
        Ok(())
    }

    async fn take(
        &self,
        message: Message,
        inbound: &mut Inbound,
        packets: &mut Vec<Packet>,
    ) -> Result<(), CloseReason> {
        if let Some(receipt) = message.reply {
            // A receipt that is lost costs a repeat.
            _ = timeout(BEAT, self.context.client().publish(receipt, Bytes::new())).await;
        }
        let Some(opened) = self.secret.open(&self.incoming, message.payload.into()) else {
            return Ok(());
        };
        let before = inbound.unpacker.contiguous;
        inbound.unpacker.unpack(opened, packets)?;
        if inbound.unpacker.contiguous > before {
            inbound.stalled_beats = 0;
        }
        Ok(())
    }
}

#[async_trait]
impl Carrier for Link {
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        let max_bytes = self.context.client().max_payload().min(MAX_MESSAGE_BYTES);
        let messages = self.packer.lock().pack(&packets, max_bytes);
        drop(packets);
        for message in messages {
            self.publish(self.secret.seal(&self.outgoing, message).into()).await?;
        }
        Ok(())
    }

    async fn receive(&self, packets: &mut Vec<Packet>) -> Result<(), CloseReason> {
        let (mut inbound, before) = (self.inbound.lock().await, packets.len());
        let inbound = &mut *inbound;
        while packets.len() == before {
            tokio::select! {
                biased;
                _ = inbound.beat.tick() => {
                    inbound.stalled_beats += 1;
                    if inbound.stalled_beats > MAX_STALLED_BEATS {
                        return Err(failed("the peer fell silent, or a message was lost"));
                    }
                    // It is numbered too, so it shows the peer a loss that nothing else follows.
                    self.send(Vec::new()).await?;
                }
                message = inbound.messages.next() => {
                    let message = message.ok_or_else(|| failed("the connection was closed"))?;
                    self.take(message, inbound, packets).await?;
                }
            }
        }
        while let Some(Some(message)) = inbound.messages.next().now_or_never() {
            self.take(message, inbound, packets).await?;
        }
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let (context, consumer) = (self.context.clone(), std::mem::take(&mut self.consumer));
        // Without a runtime, the server removes it when it has been unused for a while.
        if let Ok(runtime) = tokio::runtime::Handle::try_current() {
            runtime
                .spawn(async move { context.delete_consumer_from_stream(consumer, STREAM).await });
        }
    }
}

fn failed(why: impl Display) -> CloseReason {
    CloseReason::Failed(format!("NATS: {why}"))
}
