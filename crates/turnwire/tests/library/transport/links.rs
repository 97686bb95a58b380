//! Ways to join two peers.

use std::{num::NonZeroUsize, time::Duration};

use tokio::{
    net::{TcpListener, TcpStream, UnixStream},
    sync::{Mutex, mpsc},
};
use turnwire::{
    CloseReason, Transport,
    proto::ReassemblyLimits,
    transport::{Carrier, Lanes, Packet, Sequenced, async_trait},
};

pub type Ends = (Transport, Transport);

pub async fn tcp() -> Ends {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let near = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
    let [near, far] = [near, listener.accept().await.unwrap().0].map(TcpStream::into_split);
    (Transport::stream(near.0, near.1), Transport::stream(far.0, far.1))
}

pub fn unix() -> Ends {
    let (near, far) = UnixStream::pair().unwrap();
    (on_socket(near), on_socket(far))
}

pub fn on_socket(socket: UnixStream) -> Transport {
    let (input, output) = socket.into_split();
    Transport::stream(input, output)
}

pub fn lanes(lanes: impl IntoIterator<Item = Ends>) -> Ends {
    let (near, far): (Vec<_>, Vec<_>) = lanes.into_iter().unzip();
    sequenced((Lanes::new(near), Lanes::new(far)), ReassemblyLimits::default())
}

pub async fn socket_lanes() -> Ends {
    lanes([tcp().await, unix(), tcp().await])
}

pub fn sequenced<C: Carrier>((near, far): (C, C), limits: ReassemblyLimits) -> Ends {
    (Sequenced::new(near).limits(limits).start(), Sequenced::new(far).limits(limits).start())
}

pub fn limits(frames: usize, bytes: usize) -> ReassemblyLimits {
    ReassemblyLimits {
        max_buffered_frames: NonZeroUsize::new(frames).unwrap(),
        max_buffered_bytes: NonZeroUsize::new(bytes).unwrap(),
    }
}

/// Order over a carrier that delivers each packet one to three times, at random moments.
pub fn unruly(seed: u64, limits: ReassemblyLimits) -> Ends {
    let mut random = fastrand::Rng::with_seed(seed);
    let delays = move |_: &Packet| (0..random.u8(1..=3)).map(|_| random.u64(0..5)).collect();
    sequenced(Delaying::pair(delays), limits)
}

type Delays = Box<dyn FnMut(&Packet) -> Vec<u64> + Send>;

/// A carrier that delivers one copy of a packet after each of its delays, in milliseconds.
pub struct Delaying {
    delays: Mutex<Delays>,
    outgoing: mpsc::UnboundedSender<Packet>,
    incoming: Mutex<mpsc::UnboundedReceiver<Packet>>,
}

impl Delaying {
    pub fn pair(delays: impl FnMut(&Packet) -> Vec<u64> + Clone + Send + 'static) -> (Self, Self) {
        let (there, back) = (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let end = |outgoing, incoming| Self {
            delays: Mutex::new(Box::new(delays.clone())),
            outgoing,
            incoming: Mutex::new(incoming),
        };
        (end(there.0, back.1), end(back.0, there.1))
    }
}

#[async_trait]
impl Carrier for Delaying {
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        let mut delays = self.delays.lock().await;
        for packet in packets {
            for delay in delays(&packet) {
                let (outgoing, packet) = (self.outgoing.clone(), packet.clone());
                tokio::spawn(async move {
                    tokio::time::sleep(Duration::from_millis(delay)).await;
                    _ = outgoing.send(packet);
                });
            }
        }
        Ok(())
    }

    async fn receive(&self, packets: &mut Vec<Packet>) -> Result<(), CloseReason> {
        packets.push(self.incoming.lock().await.recv().await.ok_or(CloseReason::PeerClosed)?);
        Ok(())
    }
}
