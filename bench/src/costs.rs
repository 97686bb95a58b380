//! What durable sessions cost, where there is no peer to compare with.

use std::{
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use turnwire::{
    Client, Transport, TurnEvent,
    durable::{Entry, Prompted},
    remote::Endpoint,
    schema::LoadSessionRequest,
};
use turnwire_host::journal::{Folder, Store, Summary, Writer};

use crate::{home::Home, report::Report, workload::peak_mebibytes};

pub fn measure(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let home = || Home::new(turnwire);
    println!("\n| Cost | Figure |\n|---|---|");
    report.fact("an idle keeper and an idle server", || idle(&home()?))?;
    report.fact("a keeper with a 1 GiB journal", || large_journal(&home()?))?;
    report.fact("`ls` with 10,000 sessions", || runtime.block_on(listing(&home()?)))?;
    report.fact("a one-chunk turn through `acp`", || runtime.block_on(round_trip(&home()?)))?;
    for scheme in ["ws", "http"] {
        let name = format!("a server with 1,000 clients attached over `{scheme}://`");
        report.fact(&name, || runtime.block_on(crowd(&home()?, scheme)))?;
    }
    Ok(())
}

fn idle(home: &Home) -> anyhow::Result<String> {
    std::fs::remove_file(home.path().join("config.toml"))?;
    home.output(&["run", "--session", "idle", "--agent", "demo", "stream 100 64"])?;
    let server = home.serve(&["--agent", "demo"])?;
    let processes = [home.keeper()?, server.process.id()];
    let ticks = || processes.iter().map(|process| cpu_ticks(*process)).sum::<anyhow::Result<u64>>();
    let before = ticks()?;
    std::thread::sleep(Duration::from_secs(5));
    let (keeper, server) = (peak_mebibytes(processes[0])?, peak_mebibytes(processes[1])?);
    Ok(format!(
        "{keeper:.1} MiB and {server:.1} MiB; {} ms of CPU in 5 s",
        10 * (ticks()? - before)
    ))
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
    let peak = peak_mebibytes(home.keeper()?)?;
    home.output(&["stop", "large"])?;
    while home.keeper().is_ok() {
        std::thread::sleep(Duration::from_millis(10));
    }
    let started = Instant::now();
    let tail = home.output(&["log", "large", "--json", "--from", &CHUNKS.to_string()])?;
    let milliseconds = started.elapsed().as_millis();
    ensure!(tail.contains("turn_completed"), "the journal's end is missing");
    let listing: serde_json::Value = serde_json::from_str(&home.output(&["ls", "--json"])?)?;
    let mut frame = turnwire::proto::Batch::default();
    frame.text_chunk(
        &listing["sessionId"].clone().into(),
        turnwire::UpdateKind::AgentMessageChunk,
        &"x".repeat(1000),
    );
    let ratio =
        listing["bytes"].as_f64().context("no size")? / (frame.len() as u64 * CHUNKS) as f64;
    Ok(format!(
        "{peak:.1} MiB at most; {ratio:.2} times the agent's bytes on disk; its tail in {milliseconds} ms from cold"
    ))
}

async fn listing(home: &Home) -> anyhow::Result<String> {
    const SESSIONS: usize = 10_000;
    let store = Folder::new(home.path());
    let create = async |index| {
        let summary = Summary {
            id: format!("{index:036}"),
            title: Some("Fix the failing test".into()),
            ..Summary::default()
        };
        let mut writer = Writer::new(0);
        writer.entry(
            0,
            &Entry::TurnStarted(Prompted {
                turn: Some(1),
                key: "key".into(),
                prompt: serde_json::json!([]).into(),
            }),
        );
        store.create(summary).await?.append(writer.take(), None).await
    };
    stream::iter(0..SESSIONS).map(create).buffer_unordered(8).try_collect::<()>().await?;
    let mut times = Vec::new();
    for _ in 0..5 {
        let started = Instant::now();
        ensure!(home.output(&["ls"])?.lines().count() > SESSIONS, "sessions are missing");
        times.push(started.elapsed());
    }
    times.sort();
    Ok(format!("{} ms", times[2].as_millis()))
}

async fn round_trip(home: &Home) -> anyhow::Result<String> {
    let client = Client::spawn(home.command(&["acp", "--agent", "demo"])).await?;
    let (session, mut times) = (client.new_session(home.path()).await?, Vec::new());
    for _ in 0..501 {
        let started = Instant::now();
        ensure!(session.prompt("stream 1 10").await?.text().await?.0 == "0000000000");
        times.push(started.elapsed());
    }
    times.sort();
    client.close().await;
    Ok(format!("{:.2} ms from prompt to response, with its syncs", times[250].as_secs_f64() * 1e3))
}

/// Stock clients, which cost a server most: each loads a history, and then follows a turn.
async fn crowd(home: &Home, scheme: &str) -> anyhow::Result<String> {
    const UPDATES: usize = 500;
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: limit.maximum, ..limit },
    )?;
    let server = home.serve(&["--agent", "demo"])?;
    let endpoint = Endpoint::new(&server.url(scheme))?.token(&server.token);
    let owner = Client::connect(Transport::durable(endpoint.clone()))
        .await?
        .new_session(home.path())
        .await?;
    let prompt = format!("stream {UPDATES} 64");
    owner.prompt(&prompt).await?.text().await?;
    let viewer = endpoint.token(home.output(&["token", "create", "--scope", "view"])?);
    let attach = async |_| {
        let client = Client::connect(viewer.open().await?).await?;
        let mut history =
            client.load_session(LoadSessionRequest::new(owner.id().clone(), "/")).await?;
        while let Some(TurnEvent::Update(_)) = history.next().await {}
        anyhow::Ok(history.outcome().await?.subscribe())
    };
    let mut crowd: Vec<_> =
        stream::iter(0..1000).map(attach).buffer_unordered(50).try_collect().await?;
    let following = try_join_all(crowd.iter_mut().map(async |updates| {
        let mut seen = 0;
        while seen < UPDATES {
            let Some(turnwire::SessionEvent::Update(update)) = updates.next().await else {
                anyhow::bail!("an update is missing")
            };
            seen += usize::from(update.text().is_some());
        }
        Ok(())
    }));
    tokio::try_join!(following, async { Ok(owner.prompt(&prompt).await?.text().await?) })?;
    Ok(format!("{:.0} MiB at most", peak_mebibytes(server.process.id())?))
}
