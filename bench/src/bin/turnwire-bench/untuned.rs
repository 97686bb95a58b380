//! Clients on other agents' bytes. All read the same player, so no agent's speed counts.

use std::path::{Path, PathBuf};

use serde::Deserialize;
use turnwire::schema::{ContentBlock, SessionNotification, SessionUpdate};
use turnwire_bench::workload::{Payload, Tally, Workload};

use crate::{
    command,
    contenders::{durable, library, sdk},
    home::Home,
    inputs,
    player::{self, bare_disk, bare_pipe},
    report::{Report, Run, rate},
};

pub fn compare(report: &Report, turnwire: &Path, recordings: &[PathBuf]) -> anyhow::Result<()> {
    let columns = [
        "Input",
        "Rust SDK, per second",
        "library",
        "`run`",
        "bare pipe",
        "`run --json`",
        "bare relay",
        "`acp`",
        "bare disk",
    ];
    report.heading("Other agents' bytes", &columns);
    for (name, make) in inputs::GENERATED {
        row(report, turnwire, name, || Ok(make()))?;
    }
    for path in recordings {
        let name = format!("recorded from {}", path.file_stem().unwrap_or_default().display());
        row(report, turnwire, &name, || inputs::recorded(path))?;
    }
    Ok(())
}

fn row(
    report: &Report,
    turnwire: &Path,
    name: &str,
    make: impl FnOnce() -> anyhow::Result<String>,
) -> anyhow::Result<()> {
    if !report.wants(&format!("untuned: {name}")) {
        return Ok(());
    }
    let (frames, home) = (make()?, Home::new(turnwire)?);
    let (workload, text) = expectation(&frames)?;
    let player = player::prepare(&frames, home.path())?;
    let agent = Vec::from_iter(["--"].into_iter().chain(player.words.iter().map(String::as_str)));
    let script = PathBuf::from(&player.words[2]);
    let runs: [Run; 8] = [
        Box::new(|| sdk(workload, &player)),
        Box::new(|| library(workload, &player)),
        Box::new(|| command::run_expecting(turnwire, &agent, &text)),
        Box::new(|| bare_pipe(&player, frames.len())),
        Box::new(|| command::run(turnwire, workload, &agent, true)),
        Box::new(|| command::relay(&script, &frames)),
        Box::new(|| durable(turnwire, workload, &agent)),
        Box::new(|| bare_disk(frames.as_bytes(), home.path())),
    ];
    let medians = report.medians(runs.iter())?;
    let ratios = medians[1..].iter().map(|it| format!("{:.1}x", medians[0].seconds / it.seconds));
    let first = [name.into(), rate(workload.updates as f64 / medians[0].seconds)];
    report.row(&first.into_iter().chain(ratios).collect::<Vec<_>>());
    Ok(())
}

/// What must arrive, by `serde_json` and the schema crate; and the agent's message as text.
pub fn expectation(frames: &str) -> anyhow::Result<(Workload, String)> {
    #[derive(Deserialize)]
    struct Frame {
        params: SessionNotification,
    }
    let (mut tally, mut text) = (Tally::default(), String::new());
    for line in frames.lines() {
        let update = serde_json::from_str::<Frame>(line)?.params.update;
        tally.add_update(&update);
        if let SessionUpdate::AgentMessageChunk(chunk) = &update
            && let ContentBlock::Text(block) = &chunk.content
        {
            text += &block.text;
        }
    }
    let payload =
        Payload::Script { digest: tally.digest, bytes: frames.len() / tally.count as usize };
    Ok((Workload::new(payload, tally.count), text))
}
