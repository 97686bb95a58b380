//! Each thing at a usual size and at ten times that.

use std::{path::Path, process::Command, time::Instant};

use anyhow::ensure;
use futures_util::{StreamExt, TryStreamExt, future::try_join_all, stream};
use turnwire::{
    Client, SessionEvent, Transport, TurnEvent,
    durable::{Entry, Prompted},
    remote::Endpoint,
    schema::LoadSessionRequest,
};
use turnwire_bench::{
    memory,
    workload::{Payload, Route, Sample, Tally, Workload},
};
use turnwire_host::journal::{Folder, Store, Summary, Writer};

use crate::{
    ROOT, command,
    contenders::{self, durable, library},
    home::Home,
    reassembly,
    report::{Report, Run},
    streams::{CROWDED, DEMO, SMALL},
};

/// A workload at so many times its usual size.
type Shape = fn(u64) -> Workload;

pub fn measure(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    report.heading(
        "Ten times the input",
        &["Of", "Usual, ms", "Ten times, ms", "Ratio", "Peak PSS in MiB"],
    );
    let runtime = &tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let shapes: [(&str, Shape); 2] = [
        ("a turn of 200,000 chunks", |times| Workload { updates: 200_000 * times, ..SMALL }),
        ("frames of 3 MiB", |times| Workload::new(Payload::Text(times as usize * (3 << 20)), 10)),
    ];
    for (name, shape) in shapes {
        row(report, &format!("{name}, library"), |times| {
            Ok(Box::new(move || library(shape(times), &Route::default())))
        })?;
        row(report, &format!("{name}, `acp`"), |times| {
            Ok(Box::new(move || durable(turnwire, shape(times), &DEMO)))
        })?;
    }
    row(report, "1,000 sessions at once, library", |times| {
        Ok(Box::new(move || {
            library(Workload { sessions: 1000 * times, ..CROWDED }, &Route::default())
        }))
    })?;
    row(report, "25 sessions at once, `acp`", |times| {
        let workload = Workload { sessions: 25 * times, updates: 2000, ..SMALL };
        Ok(Box::new(move || durable(turnwire, workload, &DEMO)))
    })?;
    row(report, "a journal of 100,000 records, `log`", |times| {
        let history = Workload { updates: 100_000 * times, ..SMALL };
        let home = Home::with_history(turnwire, history)?;
        Ok(Box::new(move || command::log(&home, history)))
    })?;
    row(report, "a journal of 100,000 records, the page", |times| {
        contenders::set_up("browser", "npm ci --silent")?;
        Ok(Box::new(move || page(turnwire, 100_000 * times)))
    })?;
    row(report, "1,000 sessions, `ls`", |times| {
        let (home, sessions) = (Home::new(turnwire)?, 1000 * times as usize);
        runtime.block_on(fill(&home, sessions))?;
        Ok(Box::new(move || {
            let started = Instant::now();
            ensure!(home.output(&["ls"])?.lines().count() == sessions + 1, "sessions are missing");
            Ok(Sample::of(started.elapsed().as_secs_f64()))
        }))
    })?;
    for scheme in ["ws", "http"] {
        row(report, &format!("100 attached clients, `{scheme}://`"), |times| {
            Ok(Box::new(move || {
                runtime.block_on(crowd(&Home::new(turnwire)?, scheme, 100 * times))
            }))
        })?;
    }
    row(report, "a reorder distance of 100", |times| {
        let arrivals = reassembly::arrivals(100 * times as usize);
        Ok(Box::new(move || reassembly::ours(&arrivals)))
    })
}

fn row<'a>(
    report: &Report,
    name: &str,
    prepare: impl Fn(u64) -> anyhow::Result<Run<'a>>,
) -> anyhow::Result<()> {
    if report.wants(&format!("growth: {name}")) {
        let both = report.medians([prepare(1)?, prepare(10)?].iter())?;
        let milliseconds = |it: &Sample| format!("{:.0}", it.seconds * 1e3);
        let peak = |it: &Sample| it.client_mebibytes.max(it.agent_mebibytes);
        let memory = format!("{:.0}, {:.0}", peak(&both[0]), peak(&both[1]));
        report.row(&[
            name.into(),
            milliseconds(&both[0]),
            milliseconds(&both[1]),
            format!("{:.1}", both[1].seconds / both[0].seconds),
            if peak(&both[0]) > 0.0 { memory } else { String::new() },
        ]);
    }
    Ok(())
}

fn page(turnwire: &Path, updates: u64) -> anyhow::Result<Sample> {
    let mut node = Command::new("node");
    node.arg(format!("{ROOT}/browser/tests/timing.js")).arg(updates.to_string());
    node.env("TURNWIRE_BIN", turnwire);
    contenders::sample(node)
}

async fn fill(home: &Home, sessions: usize) -> anyhow::Result<()> {
    let store = Folder::new(home.path());
    let create = async |index| {
        let title = Some("Fix the failing test".into());
        let summary = Summary { id: format!("{index:036}"), title, ..Summary::default() };
        let (mut writer, prompt) = (Writer::new(0), serde_json::json!([]).into());
        let turn = Prompted { turn: Some(1), key: "key".into(), is_behind_others: false, prompt };
        writer.entry(0, &Entry::TurnStarted(turn));
        store.create(summary).await?.append(writer.take(), None).await
    };
    Ok(stream::iter(0..sessions).map(create).buffer_unordered(8).try_collect().await?)
}

/// Stock clients, which cost a server most: each loads a history, and then follows a turn. The
/// memory is the server's.
async fn crowd(home: &Home, scheme: &str, clients: u64) -> anyhow::Result<Sample> {
    const TURN: Workload = Workload { updates: 500, ..SMALL };
    use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
    setrlimit(Nofile, Rlimit { current: getrlimit(Nofile).maximum, ..getrlimit(Nofile) })?;
    let server = home.serve(&DEMO)?;
    let endpoint = Endpoint::new(&server.url(scheme))?.token(home.output(&["token", "create"])?);
    let owner = Client::connect(Transport::durable(endpoint.clone())).await?;
    let (session, prompt) = (owner.new_session(home.path()).await?, TURN.prompt());
    session.prompt(&prompt).await?.text().await?;
    let viewer = endpoint.token(home.output(&["token", "create", "--scope", "view"])?);
    let attach = async |_| {
        let client = Client::connect(viewer.open().await?).await?;
        let load = LoadSessionRequest::new(session.id().clone(), "/");
        let mut history = client.load_session(load).await?;
        while let Some(TurnEvent::Update(_)) = history.next().await {}
        anyhow::Ok(history.outcome().await?.subscribe())
    };
    let started = Instant::now();
    let mut crowd: Vec<_> =
        stream::iter(0..clients).map(attach).buffer_unordered(50).try_collect().await?;
    let expected = TURN.expected();
    let following = try_join_all(crowd.iter_mut().map(async |updates| {
        let mut tally = Tally::default();
        while tally.count < TURN.updates
            && let Some(SessionEvent::Update(update)) = updates.next().await
        {
            update.text().iter().for_each(|text| tally.add(text.as_bytes()));
        }
        tally.check(expected)
    }));
    tokio::try_join!(following, async { Ok(session.prompt(&prompt).await?.text().await?) })?;
    let agent_mebibytes = memory::peak_pss(server.process.id())?;
    Ok(Sample { agent_mebibytes, ..Sample::of(started.elapsed().as_secs_f64()) })
}
