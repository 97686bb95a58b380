//! Clusters on real `nats-server` processes.

mod carrier;
mod deletions;
mod failures;
mod guests;
mod liveness;
mod logins;
mod machine;
mod names;
mod placement;
mod security;

use turnwire::remote::jetstream::{Secret, async_nats::jetstream};

use crate::support::nats::Nats;
use machine::Machine;

/// One NATS server, a door and a worker. They end in the opposite order.
struct Small {
    worker: Machine,
    door: Machine,
    nats: Nats,
}

impl Small {
    async fn start() -> Self {
        let nats = Nats::start().await;
        let door = Machine::door(&nats.url(), "door", &[]).await;
        Self { worker: door.worker(&nats.url(), "w1", &[]).await, door, nats }
    }

    /// All that the mirrors hold, opened with the tests' key of 32 zeros.
    async fn mirrored(&self) -> String {
        let context = jetstream::new(self.nats.client().await);
        let Ok(mirror) = context.get_stream("TURNWIRE_MIRROR").await else { return String::new() };
        let (mut text, mut sequence) = (String::new(), 0);
        while let Ok(message) = mirror.get_first_raw_message_by_subject(">", sequence + 1).await {
            let secret = Secret::new(&[&[0; 32], message.subject.as_bytes()].concat());
            let header = message.headers.get("Turnwire-Part").map_or("", |it| it.as_str());
            let opened = secret.open(header, message.payload.into());
            text += &String::from_utf8_lossy(&opened.unwrap_or(b"foreign".into()));
            sequence = message.sequence;
        }
        text
    }
}
