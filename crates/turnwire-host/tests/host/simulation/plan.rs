//! What editors do in one run, and what their networks do to them.

use std::time::Duration;

use fastrand::Rng;

use crate::support::network::{Break, DOWN, Fate, Fault, Tamper, UP};

#[derive(Clone, Debug)]
pub struct Plan {
    /// For packets' delays, the agents' pace and the editors' answers.
    pub seed: u64,
    pub editors: Vec<Script>,
    pub tamper: Option<Tamper>,
}

#[derive(Clone, Debug, Default)]
pub struct Script {
    /// Each after a pause in milliseconds, and in the session with that index.
    pub actions: Vec<(u64, usize, Action)>,
    pub faults: Vec<Fault>,
}

#[derive(Clone, Debug)]
pub enum Action {
    New,
    Load,
    /// With the [agent's steps](super::agent).
    Prompt(String),
    Cancel,
}

impl Plan {
    pub fn random(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let mut editors = vec![Script::default(); rng.usize(2..=3)];
        let owners: Vec<_> = (0..rng.usize(2..=3)).map(|_| rng.usize(..editors.len())).collect();
        for (editor, script) in editors.iter_mut().enumerate() {
            let (own, others): (Vec<_>, Vec<_>) =
                (0..owners.len()).partition(|it| owners[*it] == editor);
            script.actions.extend(own.iter().map(|session| (0, *session, Action::New)));
            script.add_actions(&mut rng, owners.len(), others);
            script.faults =
                (0..rng.usize(1..=5)).map(|_| random_fault(&mut rng, [25, 70])).collect();
        }
        Self { seed, editors, tamper: None }
    }

    /// Two editors and two sessions, with each kind of action, and no fault yet.
    pub fn fixed() -> Self {
        let prompt = |steps: &str| Action::Prompt(steps.into());
        let first = vec![
            (0, 0, Action::New),
            (0, 1, Action::New),
            (0, 0, prompt("sqs")),
            (0, 1, prompt("sw")),
            (800, 1, Action::Cancel),
            (0, 1, prompt("sqs")),
            (300, 0, Action::Load),
        ];
        let second = vec![(300, 0, Action::Load), (0, 0, prompt("qs")), (0, 1, Action::Load)];
        let editors = [first, second].map(|actions| Script { actions, faults: Vec::new() });
        Self { seed: 0, editors: editors.into(), tamper: None }
    }
}

impl Script {
    fn add_actions(&mut self, rng: &mut Rng, sessions: usize, mut unopened: Vec<usize>) {
        let pause = |rng: &mut Rng| {
            let longest = [0, 100, 1000, 3000][rng.usize(..4)];
            rng.u64(..=longest)
        };
        for _ in 0..rng.usize(3..=7) {
            let session = rng.usize(..sessions);
            if unopened.contains(&session) {
                unopened.retain(|it| *it != session);
                self.actions.push((pause(rng), session, Action::Load));
            }
            let steps: String =
                (0..rng.usize(..5)).map(|_| ['s', 's', 'q'][rng.usize(..3)]).collect();
            let actions = match rng.u8(..8) {
                0 => vec![Action::Load],
                1 | 2 => vec![Action::Cancel],
                3 => vec![Action::Prompt(steps + "w"), Action::Cancel],
                _ => vec![Action::Prompt(steps)],
            };
            self.actions.extend(actions.into_iter().map(|action| (pause(rng), session, action)));
        }
    }
}

/// A break before one of the first so many frames, up or down.
pub fn random_fault(rng: &mut Rng, frames: [usize; 2]) -> Fault {
    let delay = Duration::from_millis(rng.u64(100..20_000));
    let effect = match rng.u8(..9) {
        0 | 1 => Break::CUT,
        2 => Break {
            errors: [(); 2].map(|()| Some(Duration::from_millis(rng.u64(..80)))),
            ..Break::CUT
        },
        3 => Break::frozen(&[UP, DOWN]),
        4 => Break::frozen(&[UP]),
        5 => Break::frozen(&[DOWN]),
        6 => Break { fates: [Fate::Late(delay); 2], ..Break::default() },
        _ => Break::straggling(delay),
    };
    let direction = [UP, DOWN][rng.usize(..2)];
    let outage = usize::from(rng.u8(..6) == 0);
    Fault { direction, frame: rng.usize(..frames[direction]), effect: Break { outage, ..effect } }
}
