//! The rows of the benchmark.

use std::{path::Path, process::Stdio, time::Duration};

use anyhow::ensure;

use crate::{
    command, costs,
    home::{Home, Server},
    reassembly,
    report::{Contender, Report},
    start,
    workload::{Payload, Route, Sample, Workload, part},
};

const SMALL: Workload = Workload::new(Payload::Text(64), 200_000);
const LARGE: Workload = Workload::new(Payload::Text(64 << 10), 2000);
const TURNS: Workload = Workload { updates: 1, turns: 20_000, ..SMALL };

const STREAMS: [(&str, Workload); 2] =
    [("200,000 chunks of 64 B", SMALL), ("2,000 chunks of 64 KiB of code", LARGE)];

const LIBRARY_ONLY: [(&str, Workload); 6] = [
    ("1,000 sessions at once, 200 chunks each", Workload { updates: 200, sessions: 1000, ..SMALL }),
    ("one-chunk turns, one core", Workload { one_core: true, ..TURNS }),
    ("one-chunk turns, two cores", TURNS),
    ("20,000 tool calls with a 2 KiB diff", Workload::new(Payload::ToolCall(2048), 20_000)),
    ("20,000 plans of 8 steps", Workload::new(Payload::Plan(48), 20_000)),
    ("200 images of 1 MiB", Workload::new(Payload::Image(1 << 20), 200)),
];

const PAUSED: Workload = Workload { updates: 32_768, pause: Duration::from_secs(2), ..LARGE };

pub fn run(only: &[String], runs: usize) -> anyhow::Result<()> {
    let (turnwire, report) = (&command::build()?, Report { only, runs });
    report.heading();
    for (name, workload) in STREAMS {
        let contenders = [
            sdk(workload),
            library(workload),
            ("`run`", Box::new(|| command::run(turnwire, workload, false))),
            ("`run --json`", Box::new(|| command::run(turnwire, workload, true))),
            ("`acp`, synced to disk", Box::new(|| durable(turnwire, workload))),
        ];
        report.compare(name, workload.total(), &contenders)?;
    }
    for (name, workload) in LIBRARY_ONLY {
        report.compare(name, workload.total(), &[sdk(workload), library(workload)])?;
    }
    let once = Report { runs: 1, ..report };
    once.compare("a 2 GiB stream, paused for 2 s", PAUSED.total(), &[library(PAUSED)])?;
    for (name, scheme) in
        [("64 B chunks over WebSocket", "ws"), ("64 B chunks over Streamable HTTP", "http")]
    {
        let contenders: [Contender; 3] = [
            ("official Rust SDK, no journal", Box::new(|| sdk_remotely(scheme))),
            ("`serve` and the library", Box::new(|| remotely(turnwire, scheme, false))),
            ("`serve` and `acp --host`", Box::new(|| remotely(turnwire, scheme, true))),
        ];
        report.compare(name, SMALL.total(), &contenders)?;
    }
    replay(&report, turnwire)?;
    start::compare(&report, turnwire)?;
    for (name, distance) in [("reorder, in order", 1), ("reorder, shuffled within 1,024", 1024)] {
        let arrivals = reassembly::arrivals(distance);
        let contenders: [Contender; 2] = [
            ("`BTreeMap`", Box::new(|| reassembly::plain(&arrivals))),
            ("`Reassembly`", Box::new(|| reassembly::ours(&arrivals))),
        ];
        report.compare(name, reassembly::FRAMES, &contenders)?;
    }
    costs::measure(&report, turnwire)
}

fn sdk<'a>(workload: Workload) -> Contender<'a> {
    ("official Rust SDK", Box::new(move || client("sdk", workload, &Route::Pipes)))
}

fn library<'a>(workload: Workload) -> Contender<'a> {
    ("library", Box::new(move || client("turnwire", workload, &Route::Pipes)))
}

fn through_acp(home: &Home, arguments: &[&str], token: &str) -> Route {
    let variables = [("TURNWIRE_HOME", &*home.path().to_string_lossy()), ("TURNWIRE_TOKEN", token)];
    Route::Command {
        words: [&home.program(), "acp"]
            .iter()
            .chain(arguments)
            .map(|word| word.to_string())
            .collect(),
        variables: variables
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()))
            .collect(),
    }
}

fn durable(turnwire: &Path, workload: Workload) -> anyhow::Result<Sample> {
    let home = Home::new(turnwire)?;
    client("turnwire", workload, &through_acp(&home, &["--agent", "demo"], ""))
        .map(Sample::time_only)
}

fn remotely(turnwire: &Path, scheme: &str, is_for_editor: bool) -> anyhow::Result<Sample> {
    let home = Home::new(turnwire)?;
    let server = home.serve(&["--agent", "demo"])?;
    let route = match is_for_editor {
        true => through_acp(&home, &["--host", &server.url(scheme)], &server.token),
        false => Route::Server { url: server.url(scheme), token: server.token.clone() },
    };
    client("turnwire", SMALL, &route).map(Sample::time_only)
}

fn sdk_remotely(scheme: &str) -> anyhow::Result<Sample> {
    let server = Server::start(part(&["sdk-server"])?, String::new())?;
    client("sdk", SMALL, &Route::Server { url: server.url(scheme), token: String::new() })
        .map(Sample::time_only)
}

fn replay(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    const NAME: &str = "replay of 1,000,000 records";
    const HISTORY: Workload = Workload { updates: 1_000_000, ..SMALL };
    if !report.wants(NAME) {
        return Ok(());
    }
    let home = Home::new(turnwire)?;
    home.output(&["run", "--session", "long", "--agent", "demo", &HISTORY.prompt()])?;
    let id = home.summary()?["id"].as_str().unwrap_or_default().to_owned();
    let load =
        Route::History { of: id, through: Box::new(through_acp(&home, &["--agent", "demo"], "")) };
    let scale = (HISTORY.total() / SMALL.total()) as f64;
    let live = || {
        Ok(Sample {
            seconds: scale * client("sdk", SMALL, &Route::Pipes)?.seconds,
            ..Sample::default()
        })
    };
    let contenders: [Contender; 3] = [
        ("official Rust SDK, live", Box::new(live)),
        (
            "`log --json`",
            Box::new(|| command::log(home.command(&["log", "long", "--json"]), HISTORY)),
        ),
        ("`session/load` through `acp`", Box::new(|| client("turnwire", HISTORY, &load))),
    ];
    report.compare(NAME, HISTORY.total(), &contenders)
}

/// In a process of its own, so that its peak memory is its own.
fn client(library: &str, workload: Workload, route: &Route) -> anyhow::Result<Sample> {
    let mut command = part(&["client", library, &serde_json::to_string(&(workload, route))?])?;
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "the {library} client failed on {workload:?}");
    Ok(serde_json::from_slice(&output.stdout)?)
}
