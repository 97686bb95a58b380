//! One editor's way to a host: links over a carrier that delays, repeats, reorders and breaks.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use fastrand::Rng;
use parking_lot::{Mutex, MutexGuard};
use tokio::{
    sync::mpsc,
    task::JoinHandle,
    time::{Instant, sleep},
};
use turnwire::{
    CloseReason, Transport,
    durable::{Connector, Presentation, Resumer, present, wire},
    transport::{Carrier, Frame, Packet, Sequenced},
};
use turnwire_host::{Host, Visitor};

use super::{Peer, Value, json, visitor};

pub const MAX_BACKOFF: Duration = Duration::from_secs(5);
/// Indexes what goes to the host.
pub const UP: usize = 0;
/// Indexes what goes to the editor.
pub const DOWN: usize = 1;

#[derive(Clone, Copy, Debug, Default)]
pub enum Fate {
    #[default]
    Delivered,
    Late(Duration),
    Lost,
}

/// What becomes of a link. Packets that are already on their way still arrive.
#[derive(Clone, Copy, Debug, Default)]
pub struct Break {
    /// Of later packets, in each direction.
    pub fates: [Fate; 2],
    /// When each direction's receiver gets an error, if ever.
    pub errors: [Option<Duration>; 2],
    /// How many attempts to connect then fail.
    pub outage: usize,
}

impl Break {
    pub const CUT: Self =
        Self { fates: [Fate::Lost; 2], errors: [Some(Duration::from_millis(100)); 2], outage: 0 };

    pub fn frozen(directions: &[usize]) -> Self {
        let mut frozen = Self::default();
        directions.iter().for_each(|direction| frozen.fates[*direction] = Fate::Lost);
        frozen
    }

    /// The editor's side gives up, and what it had sent reaches the host afterwards.
    pub fn straggling(delay: Duration) -> Self {
        Self {
            fates: [Fate::Late(delay), Fate::Lost],
            errors: [None, Self::CUT.errors[DOWN]],
            outage: 0,
        }
    }
}

/// A break just before the frame with this index in this direction. Heartbeats are not counted.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub direction: usize,
    pub frame: usize,
    pub effect: Break,
}

/// Rewrites a message, given its link's number.
pub type Tamper = fn(usize, &mut Value);

/// Loses each update that has this ending, as a faulty relay might.
pub fn lose_update(message: &mut Value, ending: &str) {
    if message["params"]["update"]["content"]["text"]
        .as_str()
        .is_some_and(|it| it.ends_with(ending))
    {
        *message = json!({ "jsonrpc": "2.0", "method": wire::HEARTBEAT, "params": {} });
    }
}

#[derive(Default)]
pub struct State {
    pub faults: Vec<Fault>,
    pub tamper: Option<Tamper>,
    /// How many frames have been sent in each direction.
    pub frames: [usize; 2],
    /// How many of the next attempts to connect fail.
    pub outage: usize,
    pub refuses: bool,
    /// Makes every retry but the first take the longest backoff, since no seed governs the jitter.
    pub hides_jitter: bool,
    pub attempts: Vec<Instant>,
    /// Each time that the resumer gave up a link or an attempt.
    pub offline: Vec<Instant>,
    longest_backoff: Option<JoinHandle<()>>,
    links: Vec<Link>,
}

struct Link {
    rng: Rng,
    fates: [Fate; 2],
    inboxes: [mpsc::UnboundedSender<Option<Packet>>; 2],
}

impl Link {
    /// `None` is an error.
    fn deliver(&self, direction: usize, delay: Duration, packet: Option<Packet>) {
        let inbox = self.inboxes[direction].clone();
        tokio::spawn(async move {
            sleep(delay).await;
            _ = inbox.send(packet);
        });
    }

    fn carry(&mut self, direction: usize, packet: &Packet) {
        let extra = match self.fates[direction] {
            Fate::Delivered => Duration::ZERO,
            Fate::Late(delay) => delay,
            Fate::Lost => return,
        };
        for _ in 0..if self.rng.u8(..8) == 0 { 2 } else { 1 } {
            let delay = extra + Duration::from_millis(self.rng.u64(1..80));
            self.deliver(direction, delay, Some(packet.clone()));
        }
    }
}

impl State {
    fn break_link(&mut self, link: usize, effect: Break) {
        self.outage += effect.outage;
        let link = &mut self.links[link];
        for direction in [UP, DOWN] {
            // A carrier never goes on after a loss.
            if !matches!(link.fates[direction], Fate::Lost) {
                link.fates[direction] = effect.fates[direction];
            }
            effect.errors[direction]
                .into_iter()
                .for_each(|delay| link.deliver(direction, delay, None));
        }
    }

    fn send(&mut self, link: usize, direction: usize, mut packet: Packet) {
        if let Packet::Frame { frame, .. } = &mut packet
            && !frame.as_str().contains(wire::HEARTBEAT)
        {
            let index = self.frames[direction];
            self.frames[direction] += 1;
            let due = self.faults.iter().find(|it| (it.direction, it.frame) == (direction, index));
            if let Some(effect) = due.map(|fault| fault.effect) {
                self.break_link(link, effect);
            }
            if let Some(tamper) = self.tamper {
                let mut message = serde_json::from_str(frame.as_str()).unwrap();
                tamper(link, &mut message);
                *frame = Frame::new(message.to_string());
            }
        }
        self.links[link].carry(direction, &packet);
    }
}

#[derive(Clone)]
pub struct Network {
    host: Host,
    seed: u64,
    state: Arc<Mutex<State>>,
}

impl Network {
    pub fn new(host: &Host, seed: u64) -> Self {
        Self { host: host.clone(), seed, state: Arc::default() }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }

    /// Breaks the latest link.
    pub fn break_now(&self, effect: Break) {
        let mut state = self.state();
        let latest = state.links.len() - 1;
        state.break_link(latest, effect);
    }

    /// A stock editor behind a resumer on this network.
    pub fn editor(&self) -> Peer {
        let ((near, far), network) = (Transport::pair(), self.clone());
        let on_link = Box::new(move |reason: Option<&str>| {
            if reason.is_some() {
                let mut state = network.state();
                state.offline.push(Instant::now());
                state.longest_backoff =
                    state.hides_jitter.then(|| tokio::spawn(sleep(MAX_BACKOFF)));
            }
        });
        tokio::spawn(present(
            far,
            Resumer::new(self.clone()),
            Presentation { cwd: None, on_link, ..Presentation::default() },
        ));
        Peer::new(near)
    }
}

#[async_trait]
impl Connector for Network {
    async fn connect(&self, _: bool) -> Result<Transport, CloseReason> {
        let rest_of_backoff = {
            let mut state = self.state();
            state.attempts.push(Instant::now());
            let has_paused = state.offline.last().is_some_and(|at| !at.elapsed().is_zero());
            state.longest_backoff.take().filter(|_| has_paused)
        };
        if let Some(rest) = rest_of_backoff {
            rest.await.unwrap();
        }
        let mut state = self.state();
        if state.refuses {
            return Err(CloseReason::Refused("the token is refused".into()));
        }
        if state.outage > 0 {
            state.outage -= 1;
            return Err(CloseReason::Failed("no route to the host".into()));
        }
        let ((up, at_host), (down, at_editor)) =
            (mpsc::unbounded_channel(), mpsc::unbounded_channel());
        let link = state.links.len();
        let rng = Rng::with_seed(self.seed.wrapping_add(link as u64));
        state.links.push(Link { rng, fates: Default::default(), inboxes: [up, down] });
        let end = |sends, inbox| {
            let inbox = tokio::sync::Mutex::new(inbox);
            Sequenced::new(End { state: self.state.clone(), link, sends, inbox }).start()
        };
        serve_remote(&self.host, end(DOWN, at_host));
        Ok(end(UP, at_editor))
    }
}

/// Serves a client that is on another machine.
pub fn serve_remote(host: &Host, client: Transport) {
    let host = host.clone();
    let visitor = Visitor { shares_files: false, has_terminal: false, ..visitor("agent") };
    tokio::spawn(async move { host.serve(client, visitor).await });
}

struct End {
    state: Arc<Mutex<State>>,
    link: usize,
    sends: usize,
    inbox: tokio::sync::Mutex<mpsc::UnboundedReceiver<Option<Packet>>>,
}

#[async_trait]
impl Carrier for End {
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        packets.into_iter().for_each(|it| self.state.lock().send(self.link, self.sends, it));
        Ok(())
    }

    async fn receive(&self, packets: &mut Vec<Packet>) -> Result<(), CloseReason> {
        let packet = self.inbox.lock().await.recv().await.flatten();
        packets.push(packet.ok_or_else(|| CloseReason::Failed("the link was cut".into()))?);
        Ok(())
    }
}
