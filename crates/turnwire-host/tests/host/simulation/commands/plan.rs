//! Which commands start when, and what their networks do to them.

use std::time::Duration;

use fastrand::Rng;

use crate::{
    simulation::{
        plan::random_fault,
        setup::{BROKEN_MODEL, MODELS, MODES},
    },
    support::network::Fault,
};

pub const POLICIES: [&str; 3] = ["none", "reads", "all"];
/// A mode that the agent does not offer.
pub const UNKNOWN_MODE: &str = "unknown";
/// A session's age is measured on the real clock, so only the two extremes are repeatable.
const AGES: [Duration; 2] = [Duration::ZERO, Duration::from_hours(24)];

#[derive(Debug)]
pub struct Plan {
    /// For packets' delays, the agents' pace and people's answers.
    pub seed: u64,
    /// How many sessions each agent has at the start.
    pub agents: Vec<usize>,
    /// How long the disk takes, which is how long a keeper's races stay open.
    pub disk_delay: Duration,
    pub commands: Vec<Command>,
}

/// One client, which connects, does one thing and leaves.
#[derive(Clone, Debug)]
pub struct Command {
    pub start: Duration,
    /// The session's index.
    pub session: usize,
    pub action: Action,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug)]
pub enum Action {
    Run(Prompt),
    SetMode(&'static str),
    Stop {
        force: bool,
    },
    Delete,
    Expire {
        silent_for: Duration,
        force: bool,
    },
    /// Reads the whole session. Each gets one, once all else is over.
    Read,
}

#[derive(Clone, Debug, Default)]
pub struct Prompt {
    /// A unique name, a colon and the [agent's steps](crate::simulation::agent).
    pub text: String,
    pub mode: Option<&'static str>,
    pub model: Option<&'static str>,
    /// Without one, the prompt's sender answers its requests.
    pub policy: Option<&'static str>,
    pub cancel_after: Option<Duration>,
}

impl Plan {
    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let agents = rng.choice([vec![1], vec![2], vec![1, 1], vec![2, 1]]).unwrap();
        let sessions = agents.iter().sum();
        let (mut commands, mut start) = (Vec::new(), Duration::ZERO);
        for _ in 0..rng.usize(3..=5) {
            // The commands of one burst race for one session.
            let session = rng.usize(..sessions);
            if rng.u8(..3) == 0 {
                let action = Action::Stop { force: rng.bool() };
                commands.push(Command { start, session, action, faults: Vec::new() });
                start += millis(&mut rng, 800);
            }
            for _ in 0..rng.usize(1..=3) {
                let action = Action::random(&mut rng, commands.len());
                // A prompt comes after a load, so anything else must wait a little to meet it.
                let lag = millis(&mut rng, if matches!(action, Action::Run(_)) { 50 } else { 700 });
                let fault = (rng.u8(..4) == 0).then(|| random_fault(&mut rng, [4, 20]));
                let faults = Vec::from_iter(fault);
                commands.push(Command { start: start + lag, session, action, faults });
            }
            start += millis(&mut rng, 2000);
        }
        // By then every command has ended or given up, and the latest straggler has arrived.
        start += Duration::from_secs(150);
        for session in 0..sessions {
            commands.push(Command { start, session, action: Action::Read, faults: Vec::new() });
        }
        let disk_delay = if rng.bool() { millis(&mut rng, 60) } else { Duration::ZERO };
        Self { seed, agents, disk_delay, commands }
    }
}

impl Action {
    fn random(rng: &mut Rng, number: usize) -> Self {
        match rng.u8(..24) {
            0 => Self::Delete,
            1..=4 => Self::Expire {
                silent_for: AGES[usize::from(rng.u8(..3) == 0)],
                force: rng.u8(..4) == 0,
            },
            5..=7 => Self::SetMode(rng.choice(MODES).unwrap()),
            _ => Self::Run(Prompt::random(rng, number)),
        }
    }

    /// Whether it may delete a session that has an open prompt.
    pub fn deletes_work(&self) -> bool {
        matches!(self, Self::Delete | Self::Expire { silent_for: Duration::ZERO, force: true })
    }

    pub fn deletes(&self) -> bool {
        matches!(self, Self::Delete | Self::Expire { silent_for: Duration::ZERO, .. })
    }

    pub fn stops_agent(&self) -> bool {
        matches!(self, Self::Stop { .. }) || self.deletes_work()
    }
}

impl Prompt {
    pub fn steps(&self) -> &str {
        self.text.split_once(':').unwrap().1
    }

    fn random(rng: &mut Rng, number: usize) -> Self {
        let step = |rng: &mut Rng| rng.choice(*b"0123456789sclge").map(char::from).unwrap();
        let steps: String = (0..rng.usize(1..=6)).map(|_| step(rng)).collect();
        Self {
            text: format!("c{number}:{steps}"),
            mode: match rng.u8(..16) {
                0 => Some(UNKNOWN_MODE),
                1..=5 => None,
                _ => rng.choice(MODES),
            },
            model: match rng.u8(..16) {
                0 => Some(BROKEN_MODEL),
                1..=5 => rng.choice(MODELS),
                _ => None,
            },
            policy: POLICIES.get(rng.usize(..=POLICIES.len())).copied(),
            cancel_after: (rng.u8(..5) == 0).then(|| millis(rng, 600)),
        }
    }
}

fn millis(rng: &mut Rng, longest: u64) -> Duration {
    Duration::from_millis(rng.u64(..=longest))
}
