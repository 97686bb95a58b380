//! Editors, resumers, a host and its agents on virtual time, over networks that misbehave.
//!
//! [`commands`] plays the same agent and networks against clients of the extension.

mod agent;
mod check;
mod commands;
mod editor;
mod log;
mod plan;
mod setup;
mod tricks;

use std::{ops::Range, panic::catch_unwind, sync::Arc, time::Duration};

use fastrand::Rng;
use futures_util::future::join_all;
use parking_lot::Mutex;
use turnwire::durable::wire;
use turnwire_host::journal::Memory;

use crate::support::{network::*, *};
use editor::{Editor, Team};
use log::{Line, Log};
use plan::Plan;

const DEFAULT_SEEDS: u64 = 150;

struct Run {
    lines: Vec<Line>,
    /// For each editor, how many frames went each way.
    frames: Vec<[usize; 2]>,
    /// How many links and attempts were given up.
    breaks: usize,
}

#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn simulate(plan: &Plan) -> Run {
    let World { host, agents, .. } = World::on(Memory::default());
    let (log, mut rng) = (Log::new(), Rng::with_seed(plan.seed).fork());
    tokio::spawn(agent::play_all(agents, log.clone(), rng.fork()));
    let team = Arc::new(Mutex::new(Team { working: plan.editors.len(), ..Team::default() }));
    let networks: Vec<_> = plan.editors.iter().map(|_| Network::new(&host, rng.u64(..))).collect();
    let editors = networks.iter().enumerate().map(|(number, network)| {
        network.state().hides_jitter = true;
        network.state().tamper = plan.tamper;
        let editor = Editor::new(number, network.clone(), log.clone(), rng.fork(), team.clone());
        tokio::spawn(editor.run(plan.editors[number].clone()))
    });
    let frames = join_all(editors).await.into_iter().map(Result::unwrap).collect();
    Run {
        lines: log::under_editors_ids(log.take()),
        frames,
        breaks: networks.iter().map(|it| it.state().offline.len()).sum(),
    }
}

/// Runs a plan, and fails under this name if a promise is broken.
fn verify(name: &str, plan: &Plan) -> Run {
    let run = catch_unwind(|| simulate(plan)).unwrap_or_else(|_| panic!("{name} panicked"));
    let violations = check::violations(&run.lines);
    if !violations.is_empty() {
        plan.editors.iter().for_each(|script| println!("{script:?}"));
        log::print(&run.lines);
        panic!("{name}: {violations:#?}");
    }
    run
}

fn seeds() -> Range<u64> {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().expect(name));
    let first = number("TURNWIRE_FIRST_SEED", 0);
    first..first + number("TURNWIRE_SEEDS", DEFAULT_SEEDS)
}

#[test]
fn every_seed_keeps_every_promise() {
    let (mut breaks, mut facts) = (0, 0);
    for seed in seeds() {
        let run = verify(&format!("seed {seed}"), &Plan::random(seed));
        (breaks, facts) = (breaks + run.breaks, facts + run.lines.len());
    }
    println!("seeds {:?}: {breaks} broken links and attempts, {facts} facts checked", seeds());
}

#[test]
fn a_seed_gives_the_same_run_again() {
    for seed in 0..20 {
        let plan = Plan::random(seed);
        assert_eq!(simulate(&plan).lines, simulate(&plan).lines, "seed {seed}");
    }
}

#[test]
fn a_break_at_any_frame_boundary_keeps_every_promise() {
    let effects =
        [Break::CUT, Break::frozen(&[UP, DOWN]), Break::straggling(Duration::from_secs(3))];
    for (editor, frames) in verify("no fault", &Plan::fixed()).frames.into_iter().enumerate() {
        for direction in [UP, DOWN] {
            assert!(frames[direction] > 0);
            for (frame, effect) in (0..frames[direction]).flat_map(|at| effects.map(|it| (at, it)))
            {
                let (mut plan, fault) = (Plan::fixed(), Fault { direction, frame, effect });
                plan.editors[editor].faults.push(fault);
                let name = format!("editor {editor} with {fault:?}");
                assert!(verify(&name, &plan).breaks > 0, "{name} broke nothing");
            }
        }
    }
}

/// Asserts that some seed reports these words, when the links undo one of the safeguards.
fn assert_caught(words: &str, tamper: Tamper) {
    let mut violations = (0..100).flat_map(|seed| {
        check::violations(&simulate(&Plan { tamper: Some(tamper), ..Plan::random(seed) }).lines)
    });
    assert!(violations.any(|it| it.contains(words)), "no seed reported `{words}`");
}

#[test]
fn the_checker_catches_keys_that_change_between_links() {
    assert_caught("ran twice", |link, message| {
        if message["method"] == wire::PROMPT {
            message["params"]["key"] =
                json!(format!("{}{}", log::text(&message["params"]["key"]), "+".repeat(link)));
        }
    });
}

#[test]
fn the_checker_catches_a_resumption_from_the_start() {
    assert_caught("in place of [", |_, message| {
        if let Some(from) = message.pointer_mut("/params/_meta/turnwire/from") {
            *from = json!(0);
        }
    });
}

#[test]
fn the_checker_catches_a_lost_record() {
    assert_caught("in place of [", |_, message| lose_update(message, "/1"));
}

#[test]
fn the_checker_catches_an_answer_that_nobody_gave() {
    assert_caught("which nobody gave", |_, message| {
        if message["method"] == wire::ANSWER {
            message["params"]["result"] = selected("0");
        }
    });
}
