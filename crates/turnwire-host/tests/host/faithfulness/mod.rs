//! One editor's script is played twice against one agent: directly and undisturbed, and through a
//! host with stops, crashes, nights and restarts of the editor in between. The agent must be in the
//! same state at each prompt, and the editor must show the same after each step.
//!
//! The differences that are tolerated are in `View::apply`, and are listed in `docs/editors.md`.

mod agent;
mod editor;
mod script;

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::time::sleep;
use tokio_util::task::AbortOnDropHandle;
use turnwire::Transport;

use crate::support::*;
use agent::Agent;
use editor::{Editor, View};
use script::{Mishap, Script};

const SEEDS: u64 = 120;

#[derive(Debug, PartialEq)]
struct Outcome {
    /// What the agent had at each prompt, and what it was answered.
    agents_log: Vec<Value>,
    views: Vec<View>,
}

async fn play_directly(script: &Script) -> Outcome {
    let (agent, (near, far)) = (Agent::new(script), Transport::pair());
    let _process = AbortOnDropHandle::new(tokio::spawn(agent.clone().run(Peer::new(far))));
    let (mut editor, mut views) = (Editor::start(near, script).await, Vec::new());
    for (step, _) in &script.steps {
        editor.play(step, None).await;
        views.push(editor.view.clone());
    }
    Outcome { agents_log: agent.log(), views }
}

async fn play_through_a_host(script: &Script) -> Outcome {
    let (agent, mut world) = (Agent::new(script), World::new());
    let processes = Arc::new(Mutex::new(Vec::new()));
    let mut started = std::mem::replace(&mut world.agents, World::new().agents);
    let (running, program) = (processes.clone(), agent.clone());
    tokio::spawn(async move {
        while let Some(Started { peer, .. }) = started.recv().await {
            running.lock().push(AbortOnDropHandle::new(tokio::spawn(program.clone().run(peer))));
        }
    });
    let (mut editor, mut views) = (Editor::start(world.link(), script).await, Vec::new());
    for (step, mishap) in &script.steps {
        match mishap {
            Mishap::Stop => {
                _ = world.client().await.call("_turnwire/stop", json!({ "sessionId": "s1" })).await
            }
            Mishap::Crash => processes.lock().clear(),
            Mishap::Restart => editor.restart(world.link()).await,
            Mishap::Night => {
                editor.quit();
                sleep(IDLE * 2).await;
                editor.restart(world.link()).await;
            }
            Mishap::None | Mishap::RestartAtRequest => {}
        }
        settle().await;
        editor.play(step, (*mishap == Mishap::RestartAtRequest).then_some(&world)).await;
        views.push(editor.view.clone());
    }
    Outcome { agents_log: agent.log(), views }
}

#[tokio::test(start_paused = true)]
async fn whatever_works_directly_works_through_a_host() {
    for seed in 0..SEEDS {
        let script = Script::random(seed);
        let (direct, hosted) = (play_directly(&script).await, play_through_a_host(&script).await);
        assert!(!direct.agents_log.is_empty());
        assert_eq!(hosted.agents_log, direct.agents_log, "seed {seed}: {script:#?}");
        for (step, (hosted, direct)) in hosted.views.iter().zip(&direct.views).enumerate() {
            assert_eq!(hosted, direct, "seed {seed}, step {step}: {script:#?}");
        }
    }
}
