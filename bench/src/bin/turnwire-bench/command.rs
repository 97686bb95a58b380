//! The `turnwire` command, timed as a whole: from its start to its exit.

use std::{
    io::Read,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;
use turnwire::schema::SessionUpdate;
use turnwire_bench::workload::{Sample, Tally, Workload, part};

use crate::{ROOT, home::Home};

/// Builds a program as the README does.
pub fn build(manifest: &str, program: &str) -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--message-format=json-render-diagnostics"]);
    cargo.args(["--manifest-path", manifest, "--bin", program]);
    let built = cargo.current_dir(ROOT).stderr(Stdio::inherit()).output()?;
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    messages
        .find_map(|message| Some(message.ok()?["executable"].as_str()?.into()))
        .context("the build failed")
}

pub fn run(
    turnwire: &Path,
    workload: Workload,
    agent: &[&str],
    json: bool,
) -> anyhow::Result<Sample> {
    let mut command = Command::new(turnwire);
    command.args(["run", &workload.prompt()]).args(json.then_some("--json")).args(agent);
    let (sample, output) = time(command, room(workload))?;
    if json {
        return check_json(&output, workload).map(|()| sample);
    }
    let mut tally = Tally::default();
    output.chunks_exact(workload.payload.bytes()).for_each(|text| tally.add(text));
    tally.check(workload.expected()).map(|()| sample)
}

/// A run in text, whose message is known.
pub fn run_expecting(turnwire: &Path, agent: &[&str], text: &str) -> anyhow::Result<Sample> {
    let mut command = Command::new(turnwire);
    command.args(["run", "go"]).args(agent).stderr(Stdio::null());
    let (sample, output) = time(command, text.len() + 1)?;
    ensure!(output.trim_ascii_end() == text.trim_ascii_end().as_bytes(), "`run` gave another text");
    Ok(sample)
}

pub fn relay(script: &Path, frames: &str) -> anyhow::Result<Sample> {
    let (sample, output) = time(part(&["relay", &script.to_string_lossy()])?, frames.len() + 300)?;
    ensure!(output.starts_with(frames.as_bytes()), "the relay gave other bytes");
    Ok(sample)
}

pub fn log(home: &Home, history: Workload) -> anyhow::Result<Sample> {
    let (sample, output) = time(home.command(&["log", Home::HISTORY, "--json"]), room(history))?;
    check_json(&output, history).map(|()| sample)
}

pub fn turn_in_session(home: &Home, session: &str, workload: Workload) -> anyhow::Result<Sample> {
    let run = home.command(&["run", "--session", session, "--json", "go"]);
    let (sample, output) = time(run, room(workload))?;
    check_json(&output, workload).map(|()| sample)
}

fn room(workload: Workload) -> usize {
    workload.total() as usize * (workload.payload.bytes() * 9 / 8 + 300)
}

/// Reads the output from a pipe, and leaves checking it until the clock has stopped.
fn time(mut command: Command, room: usize) -> anyhow::Result<(Sample, Vec<u8>)> {
    // Filled first, so that the reader's page faults are not the command's time.
    let mut output = vec![1; room];
    output.clear();
    let started = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    child.stdout.take().context("no pipe")?.read_to_end(&mut output)?;
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok((Sample::of(started.elapsed().as_secs_f64()), output))
}

fn check_json(output: &[u8], workload: Workload) -> anyhow::Result<()> {
    let mut tally = Tally::default();
    for event in serde_json::Deserializer::from_slice(output).into_iter::<Value>() {
        let event = event?;
        let update = [&event["update"], &event["payload"]]
            .into_iter()
            .find(|it| it["sessionUpdate"].is_string());
        update
            .map(SessionUpdate::deserialize)
            .transpose()?
            .iter()
            .for_each(|it| tally.add_update(it));
    }
    tally.check(workload.expected())
}
