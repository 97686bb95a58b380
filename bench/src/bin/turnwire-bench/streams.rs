//! Turns on one machine, beside the official SDKs.

use std::path::Path;

use turnwire_bench::workload::{Payload, Route, Sample, Workload};

use crate::{
    command,
    contenders::{durable, install_scripts, library, python, sdk, typescript},
    home::Home,
    report::{Contender, Report},
};

pub const SMALL: Workload = Workload::new(Payload::Text(64), 200_000);
pub const LARGE: Workload = Workload::new(Payload::Text(64 << 10), 2000);
pub const TURNS: Workload = Workload { updates: 1, turns: 20_000, ..SMALL };
pub const CROWDED: Workload = Workload { updates: 200, sessions: 1000, ..SMALL };
pub const DEMO: [&str; 2] = ["--agent", "demo"];
/// The chart shows this row.
pub const HEADLINE: &str = "200,000 chunks of 64 B";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Field {
    Rust,
    AllSdks,
    AllSdksAndCommands,
}

const ROWS: [(&str, Workload, Field); 8] = [
    (HEADLINE, SMALL, Field::AllSdksAndCommands),
    ("2,000 chunks of 64 KiB of code", LARGE, Field::AllSdksAndCommands),
    ("1,000 sessions at once, 200 chunks each", CROWDED, Field::AllSdks),
    ("one-chunk turns, one core", Workload { one_core: true, ..TURNS }, Field::Rust),
    ("one-chunk turns, two cores", TURNS, Field::AllSdks),
    (
        "20,000 tool calls with a 2 KiB diff",
        Workload::new(Payload::ToolCall(2048), 20_000),
        Field::Rust,
    ),
    ("20,000 plans of 8 steps", Workload::new(Payload::Plan(48), 20_000), Field::Rust),
    ("200 images of 1 MiB", Workload::new(Payload::Image(1 << 20), 200), Field::Rust),
];

pub fn compare(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    if ROWS.iter().any(|(name, _, field)| report.wants(name) && *field >= Field::AllSdks) {
        install_scripts()?;
    }
    let pipes = &Route::default();
    for (name, workload, field) in ROWS {
        let mut contenders: Vec<Contender> =
            vec![("official Rust SDK", Box::new(move || sdk(workload, pipes)))];
        if field >= Field::AllSdks {
            contenders.push(("official TypeScript SDK", Box::new(move || typescript(workload))));
            contenders.push(("official Python SDK", Box::new(move || python(workload))));
        }
        contenders.push(("library", Box::new(move || library(workload, pipes))));
        if field == Field::AllSdksAndCommands {
            let run = move |json| command::run(turnwire, workload, &DEMO, json);
            let acp = move || durable(turnwire, workload, &DEMO).map(Sample::time_only);
            contenders.push(("`run`", Box::new(move || run(false))));
            contenders.push(("`run --json`", Box::new(move || run(true))));
            contenders.push(("`acp`, synced to disk", Box::new(acp)));
        }
        report.compare(name, workload.total(), &contenders)?;
    }
    replay(report, turnwire)
}

fn replay(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    const NAME: &str = "replay of 1,000,000 records";
    const HISTORY: Workload = Workload { updates: 1_000_000, ..SMALL };
    if !report.wants(NAME) {
        return Ok(());
    }
    let home = Home::with_history(turnwire, HISTORY)?;
    let load = Route { history: home.summary()?["id"].as_str().map(Into::into), ..home.acp(&DEMO) };
    let live = || {
        let scale = (HISTORY.total() / SMALL.total()) as f64;
        Ok(Sample::of(scale * sdk(SMALL, &Route::default())?.seconds))
    };
    let contenders: [Contender; 3] = [
        ("official Rust SDK, live", Box::new(live)),
        ("`log --json`", Box::new(|| command::log(&home, HISTORY))),
        (
            "`session/load` through `acp`",
            Box::new(|| library(HISTORY, &load).map(Sample::time_only)),
        ),
    ];
    report.compare(NAME, HISTORY.total(), &contenders)
}
