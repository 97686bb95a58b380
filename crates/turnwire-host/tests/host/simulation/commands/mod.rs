//! Commands that race for the same sessions: prompts with their own settings and policies, changes
//! of mode, stops, deletions and expiries.

mod check;
mod client;
mod coverage;
mod plan;
mod story;

use std::{panic::catch_unwind, time::Duration};

use fastrand::Rng;
use futures_util::future::join_all;
use tokio::time::sleep;

use super::{
    DEFAULT_SEEDS, agent,
    log::{self, Line, Log},
    seeds,
};
use crate::support::{network::*, *};
use client::Client;
use coverage::Coverage;
use plan::{Action, Command, Plan, Prompt};
use story::Story;

/// Gives the log, and how many links and attempts were given up.
#[tokio::main(flavor = "current_thread", start_paused = true)]
async fn simulate(plan: &Plan) -> (Vec<Line>, usize) {
    let World { host, agents, disk, .. } = World::new();
    let (log, mut rng) = (Log::new(), Rng::with_seed(plan.seed).fork());
    tokio::spawn(agent::play_all(agents, log.clone(), rng.fork()));
    let mut sessions = Vec::new();
    for count in &plan.agents {
        let client = Client::connect(&host, log.clone(), rng.fork()).await;
        sessions.extend(client.create(*count).await);
    }
    if !plan.disk_delay.is_zero() {
        disk.set(Health::Slow(plan.disk_delay));
    }
    let clients = plan.commands.iter().cloned().enumerate().map(|(index, command)| {
        let (host, log, rng) = (host.clone(), log.clone(), rng.fork());
        let session = sessions[command.session].clone();
        tokio::spawn(async move {
            sleep(command.start).await;
            Client::connect(&host, log, rng).await.perform(index, &session, &command).await
        })
    });
    let breaks = join_all(clients).await.into_iter().map(Result::unwrap).sum();
    (log.take(), breaks)
}

/// Fails under this name if a promise is broken.
fn verify(name: &str, plan: &Plan, coverage: &mut Coverage) {
    let (lines, breaks) =
        catch_unwind(|| simulate(plan)).unwrap_or_else(|_| panic!("{name} panicked"));
    let story = Story::new(plan, &lines);
    let violations = check::violations(&story);
    if !violations.is_empty() {
        plan.commands.iter().enumerate().for_each(|(index, it)| println!("{index} {it:?}"));
        log::print(&lines);
        panic!("{name}: {violations:#?}");
    }
    coverage.add(&story);
    coverage.note("a link broke", breaks > 0);
}

#[test]
fn every_seed_keeps_every_promise() {
    let mut coverage = Coverage::default();
    for seed in seeds() {
        verify(&format!("seed {seed}"), &Plan::random(seed), &mut coverage);
    }
    println!("seeds {:?}: {coverage:#?}", seeds());
    // A few seeds that are run again to study a failure cannot play everything.
    if seeds().count() as u64 >= DEFAULT_SEEDS {
        assert_eq!(coverage.missing(), NOTHING, "no seed played these");
    }
}

#[test]
fn a_session_that_is_deleted_while_a_load_is_cut_short_stays_deleted() {
    let command = |seconds, action, faults| Command {
        start: Duration::from_secs(seconds),
        session: 0,
        action,
        faults,
    };
    for frame in 0..10 {
        let prompt = Prompt { text: "c0:s".into(), ..Prompt::default() };
        let fault = Fault { direction: DOWN, frame, effect: Break::frozen(&[UP, DOWN]) };
        let commands = vec![
            command(0, Action::Run(prompt), vec![fault]),
            command(2, Action::Delete, Vec::new()),
            command(60, Action::Read, Vec::new()),
        ];
        let plan = Plan { seed: 0, agents: vec![1], disk_delay: Duration::ZERO, commands };
        verify(&format!("frame {frame}"), &plan, &mut Coverage::default());
    }
}

#[test]
fn a_seed_gives_the_same_run_again() {
    for seed in 0..10 {
        let plan = Plan::random(seed);
        assert_eq!(simulate(&plan), simulate(&plan), "seed {seed}");
    }
}
