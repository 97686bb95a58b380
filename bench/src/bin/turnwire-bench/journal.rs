//! A durable session's speed, size and opening, on traffic that does not repeat itself.

use std::{cell::RefCell, fs, path::Path};

use anyhow::{Context, ensure};
use turnwire_bench::workload::{Route, Sample};

use crate::{
    command,
    contenders::sdk,
    fresh_inputs::{FRESH, sources},
    home::Home,
    player::{self, WARM_UP, bare_disk},
    report::{Report, Run, rate},
    untuned::expectation,
};

pub fn compare(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    let columns = [
        "Input",
        "Rust SDK, per second",
        "`run --session --json`",
        "bare disk",
        "Opening",
        "Smaller by",
    ];
    report.heading("A durable session, on traffic that does not repeat itself", &columns);
    for (name, make, times_opening) in FRESH {
        if report.wants(&format!("journal: {name}")) {
            let cells = row(report, turnwire, &make(&sources()?), times_opening)?;
            report.row(&[vec![name.into()], cells].concat());
        }
    }
    Ok(())
}

fn row(
    report: &Report,
    turnwire: &Path,
    frames: &str,
    times_opening: bool,
) -> anyhow::Result<Vec<String>> {
    let (scratch, (workload, _)) = (Home::new(turnwire)?, expectation(frames)?);
    let player = player::prepare(frames, scratch.path())?;
    let agent = Vec::from_iter(["--"].into_iter().chain(player.words.iter().map(String::as_str)));
    let latest = RefCell::new(Home::new(turnwire)?);
    let turn = || {
        let home = Home::new(turnwire)?;
        fs::remove_file(home.path().join("config.toml"))?;
        home.output(&[&["run", "--session", "s", WARM_UP], &agent[..]].concat())?;
        let sample = command::turn_in_session(&home, "s", workload)?;
        home.output(&["stop", "s"])?;
        latest.replace(home);
        Ok(sample)
    };
    let opening = || {
        let load = Route { history: Some(player::SESSION.into()), ..latest.borrow().acp(&agent) };
        if times_opening { sdk(workload, &load) } else { Ok(Sample::default()) }
    };
    let runs: [Run; 4] = [
        Box::new(|| sdk(workload, &player)),
        Box::new(turn),
        Box::new(|| bare_disk(frames.as_bytes(), scratch.path())),
        Box::new(opening),
    ];
    let medians = report.medians(runs.iter())?;
    let ratio = |sample: &Sample| match sample.seconds {
        0.0 => String::new(),
        seconds => format!("{:.1}x", medians[0].seconds / seconds),
    };
    let mut cells = vec![rate(workload.updates as f64 / medians[0].seconds)];
    cells.extend(medians[1..].iter().map(ratio));
    cells.push(format!("{:.1}x", frames.len() as f64 / stored_bytes(&latest.borrow())? as f64));
    Ok(cells)
}

/// The size of all files of its only session.
fn stored_bytes(home: &Home) -> anyhow::Result<u64> {
    let session = fs::read_dir(home.path().join("sessions"))?.next().context("no session")??;
    let mut bytes = 0;
    for file in fs::read_dir(session.path())? {
        bytes += file?.metadata()?.len();
    }
    ensure!(bytes > 0, "nothing was stored");
    Ok(bytes)
}
