//! One turn from the command line, from start to answer, beside `acpx`.

use std::{
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::ensure;
use turnwire_bench::workload::Sample;

use crate::{
    contenders::set_up,
    home::Home,
    report::{Contender, Report},
};

const PEERS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/peers");
const PROMPT: &str = "stream 1 16";
const ANSWER: &str = "0000000000xxxxxx";

pub fn compare(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    const NAMES: [&str; 2] = ["start to answer, one-shot", "start to answer, warm session"];
    if !NAMES.iter().any(|name| report.wants(name)) {
        return Ok(());
    }
    set_up("bench/peers", "npm ci --silent --ignore-scripts --engine-strict")?;
    let home = Home::new(turnwire)?;
    std::fs::remove_file(home.path().join("config.toml"))?;
    let acpx = |arguments: &[&str]| {
        let mut command = Command::new(format!("{PEERS}/node_modules/.bin/acpx"));
        command.args([
            "--agent",
            &format!("'{}' demo-agent", home.program()),
            "--format",
            "quiet",
            "--ttl",
            "10",
        ]);
        command.args(arguments).env("HOME", home.path()).current_dir(home.path());
        command
    };
    let one_shot: [Contender; 2] = [
        ("`acpx`", Box::new(|| time(acpx(&["exec", PROMPT])))),
        ("`run`", Box::new(|| time(home.command(&["run", "--agent", "demo", PROMPT])))),
    ];
    report.compare(NAMES[0], 1, &one_shot)?;

    ensure!(acpx(&["sessions", "new"]).output()?.status.success(), "acpx made no session");
    time(acpx(&["prompt", PROMPT]))?;
    time(home.command(&["run", "--session", "warm", "--agent", "demo", PROMPT]))?;
    let warm: [Contender; 2] = [
        ("`acpx`", Box::new(|| time(acpx(&["prompt", PROMPT])))),
        ("`run --session`", Box::new(|| time(home.command(&["run", "--session", "warm", PROMPT])))),
    ];
    let compared = report.compare(NAMES[1], 1, &warm);
    acpx(&["sessions", "close"]).output()?;
    compared
}

fn time(mut command: Command) -> anyhow::Result<Sample> {
    let started = Instant::now();
    let output = command.stdin(Stdio::null()).output()?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(
        String::from_utf8_lossy(&output.stdout).contains(ANSWER),
        "{command:?} gave {output:?}"
    );
    Ok(Sample::of(seconds))
}
