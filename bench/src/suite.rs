//! The rows of the benchmark.

use std::{process::Stdio, time::Duration};

use anyhow::ensure;

use crate::{
    command::Turnwire,
    reassembly,
    report::{Contender, Report},
    workload::{Payload, Sample, Workload, part},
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
    let (turnwire, report) = (Turnwire::build()?, Report { only, runs });
    report.heading();
    for (name, workload) in STREAMS {
        let contenders = [
            sdk(workload),
            library(workload),
            ("`run`", Box::new(|| turnwire.run(workload, false))),
            ("`run --json`", Box::new(|| turnwire.run(workload, true))),
        ];
        report.compare(name, workload.total(), &contenders)?;
    }
    for (name, workload) in LIBRARY_ONLY {
        report.compare(name, workload.total(), &[sdk(workload), library(workload)])?;
    }
    let once = Report { runs: 1, ..report };
    once.compare("a 2 GiB stream, paused for 2 s", PAUSED.total(), &[library(PAUSED)])?;
    for (name, distance) in [("reorder, in order", 1), ("reorder, shuffled within 1,024", 1024)] {
        let arrivals = reassembly::arrivals(distance);
        let contenders: [Contender; 2] = [
            ("`BTreeMap`", Box::new(|| reassembly::plain(&arrivals))),
            ("`Reassembly`", Box::new(|| reassembly::ours(&arrivals))),
        ];
        report.compare(name, reassembly::FRAMES, &contenders)?;
    }
    Ok(())
}

fn sdk<'a>(workload: Workload) -> Contender<'a> {
    ("official Rust SDK", Box::new(move || client("sdk", workload)))
}

fn library<'a>(workload: Workload) -> Contender<'a> {
    ("library", Box::new(move || client("turnwire", workload)))
}

/// In a process of its own, so that its peak memory is its own.
fn client(library: &str, workload: Workload) -> anyhow::Result<Sample> {
    let mut command = part(&["client", library, &serde_json::to_string(&workload)?])?;
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    Ok(serde_json::from_slice(&output.stdout)?)
}
