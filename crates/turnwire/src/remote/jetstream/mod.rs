//! Links over NATS JetStream, between peers that need no open port.

mod inbox;
mod parcels;
mod secret;

use std::{fmt::Display, num::NonZeroUsize, sync::Arc, time::Duration};

use async_nats::{
    Client, Subject,
    jetstream::{Context, stream},
};
use bytes::Bytes;
use tokio::time::{Instant, Interval, MissedTickBehavior, interval_at, sleep, timeout};
use turnwire_proto::ReassemblyLimits;

use crate::transport::{Carrier, CloseReason, Packet, Sequenced, Transport, async_trait};
pub use inbox::Address;
use inbox::{Inbox, Mailbox};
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
/// use turnwire::remote::jetstream::{Address, JetStream, Secret, async_nats};
///
/// # async fn example(random: &[u8], swap: impl Fn(Address) -> Address) -> Result<(), Box<dyn std::error::Error>> {
/// let bus = JetStream::open(async_nats::connect("nats://127.0.0.1").await?, 1).await?;
/// // The peer does the same, and the two swap addresses, as by a request and its reply.
/// let end = bus.new_end();
/// let peer = swap(end.address());
/// let transport = end.connect(Secret::new(random), peer);
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct JetStream(Arc<Inbox>);

/// The client library, in the version that [`JetStream`] takes.
pub use async_nats;

/// One end of a link that is being made. It keeps what arrives until it is connected.
#[derive(Debug)]
pub struct LinkEnd(Mailbox);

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
        Ok(Self(Inbox::new(context)))
    }

    /// An end for a new link.
    pub fn new_end(&self) -> LinkEnd {
        LinkEnd(self.0.mailbox())
    }
}

impl LinkEnd {
    /// What the peer must connect to.
    pub fn address(&self) -> Address {
        self.0.address
    }

    /// Starts the link. The peer must follow within 8 seconds, with the same secret.
    pub fn connect(self, secret: Secret, peer: Address) -> Transport {
        Sequenced::new(self.carrier(secret, peer)).limits(WINDOW).start()
    }

    /// The same as a bare carrier, for a [`Sequenced`] with limits of your own.
    pub fn carrier(self, secret: Secret, peer: Address) -> impl Carrier {
        let (mailbox, mut beat) = (self.0, interval_at(Instant::now() + BEAT, BEAT));
        beat.set_missed_tick_behavior(MissedTickBehavior::Delay);
        JetStreamCarrier {
            context: mailbox.inbox.context.clone(),
            secret,
            peer,
            packer: Default::default(),
            inbound: Inbound { mailbox, beat, stalled_beats: 0, unpacker: Unpacker::default() }
                .into(),
        }
    }
}

struct JetStreamCarrier {
    context: Context,
    secret: Secret,
    peer: Address,
    packer: parking_lot::Mutex<Packer>,
    inbound: tokio::sync::Mutex<Inbound>,
}

struct Inbound {
    mailbox: Mailbox,
    beat: Interval,
    stalled_beats: u32,
    unpacker: Unpacker,
}

impl JetStreamCarrier {
    /// Sends a message, and goes on repeating it in the background until the stream has it. If it
    /// never does, the peer misses its number and closes the link.
    async fn publish(&self, message: Bytes) -> Result<(), CloseReason> {
        let (context, subject) = (self.context.clone(), Subject::from(self.peer.subject()));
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

    fn take(
        &self,
        message: Bytes,
        inbound: &mut Inbound,
        packets: &mut Vec<Packet>,
    ) -> Result<(), CloseReason> {
        let Some(opened) = self.secret.open(&inbound.mailbox.address.to_string(), message.into())
        else {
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
impl Carrier for JetStreamCarrier {
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        let max_bytes = self.context.client().max_payload().min(MAX_MESSAGE_BYTES);
        let messages = self.packer.lock().pack(&packets, max_bytes);
        drop(packets);
        for message in messages {
            self.publish(self.peer.label(self.secret.seal(&self.peer.to_string(), message)))
                .await?;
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
                message = inbound.mailbox.next() => self.take(message, inbound, packets)?,
            }
        }
        while let Some(message) = inbound.mailbox.next_if_any() {
            self.take(message, inbound, packets)?;
        }
        Ok(())
    }
}

fn failed(why: impl Display) -> CloseReason {
    CloseReason::Failed(format!("NATS: {why}"))
}
