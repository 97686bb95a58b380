//! What durable sessions cost, where there is no peer to compare with.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use turnwire::Client;
use turnwire_bench::{
    memory,
    workload::{Route, Workload},
};

use crate::{contenders::library, home::Home, report::Report, streams::LARGE, trip};

pub fn measure(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let home = || Home::new(turnwire);
    report.heading("Costs", &["Of", "Figure"]);
    report.fact("a 2 GiB stream whose consumer pauses for 2 s", paused)?;
    report.fact("an idle keeper and an idle server", || idle(&home()?))?;
    report.fact("a keeper that takes 1 GiB of traffic", || large_journal(&home()?))?;
    report.fact("a token's trip through `acp`", || runtime.block_on(trip::measure(&home()?)))?;
    report.fact("a one-chunk turn through `acp`", || runtime.block_on(round_trip(&home()?)))
}

fn paused() -> anyhow::Result<String> {
    let workload = Workload { updates: 32_768, pause: Duration::from_secs(2), ..LARGE };
    let sample = library(workload, &Route::default())?;
    let (client, agent) = (sample.client_mebibytes, sample.agent_mebibytes);
    Ok(format!("{client:.1} MiB PSS at most in the client, and {agent:.1} MiB in the agent"))
}

fn idle(home: &Home) -> anyhow::Result<String> {
    std::fs::remove_file(home.path().join("config.toml"))?;
    home.output(&["run", "--session", "idle", "--agent", "demo", "stream 100000 64"])?;
    let server = home.serve(&["--agent", "demo"])?;
    let processes = [home.keeper()?, server.process.id()];
    let ticks = || processes.iter().map(|process| cpu_ticks(*process)).sum::<anyhow::Result<u64>>();
    std::thread::sleep(Duration::from_secs(3));
    let before = ticks()?;
    std::thread::sleep(Duration::from_secs(5));
    let [keeper, server] = processes.map(|process| {
        let (all, anonymous) = (memory::pss(process)?, memory::anonymous_pss(process)?);
        anyhow::Ok(format!("{all:.1} MiB PSS, {anonymous:.1} of it anonymous"))
    });
    let milliseconds = 10 * (ticks()? - before);
    Ok(format!("keeper: {}; server: {}; {milliseconds} ms of CPU in 5 s", keeper?, server?))
}

fn cpu_ticks(process: u32) -> anyhow::Result<u64> {
    let stat = std::fs::read_to_string(format!("/proc/{process}/stat"))?;
    stat.rsplit(')')
        .next()
        .context("no fields")?
        .split_whitespace()
        .skip(11)
        .take(2)
        .map(|it| Ok(it.parse::<u64>()?))
        .sum()
}

fn large_journal(home: &Home) -> anyhow::Result<String> {
    const CHUNKS: u64 = 1 << 20;
    std::fs::remove_file(home.path().join("config.toml"))?;
    let prompt = format!("stream {CHUNKS} 1000");
    let mut run = home.command(&["run", "--session", "large", "--agent", "demo", &prompt]);
    ensure!(run.stdout(std::process::Stdio::null()).status()?.success(), "the turn failed");
    let peak = memory::peak_pss(home.keeper()?)?;
    home.output(&["stop", "large"])?;
    while home.keeper().is_ok() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let started = Instant::now();
    let tail = home.output(&["log", "large", "--json", "--from", &CHUNKS.to_string()])?;
    let milliseconds = started.elapsed().as_millis();
    ensure!(tail.contains("turn_completed"), "the journal's end is missing");
    Ok(format!("{peak:.1} MiB PSS at most; its tail in {milliseconds} ms from cold"))
}

async fn round_trip(home: &Home) -> anyhow::Result<String> {
    let client = Client::spawn(home.command(&["acp", "--agent", "demo"])).await?;
    let (session, mut times) = (client.new_session(home.path()).await?, Vec::new());
    for _ in 0..501 {
        let started = Instant::now();
        ensure!(session.prompt("stream 1 10").await?.text().await?.0 == "0000000000");
        times.push(started.elapsed());
    }
    client.close().await;
    Ok(format!(
        "{:.2} ms from prompt to response, with its syncs",
        trip::median_milliseconds(times)
    ))
}
