//! The `turnwire` command, timed as a whole: from its start to its exit.

use std::{
    io::Read,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Instant,
};

use anyhow::{Context, ensure};
use serde_json::Value;

use crate::workload::{Sample, Workload};

/// Builds it as the README does.
pub fn build() -> anyhow::Result<PathBuf> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args([
        "build",
        "--release",
        "--bin=turnwire",
        "--message-format=json-render-diagnostics",
    ]);
    let built = cargo
        .current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."))
        .stderr(Stdio::inherit())
        .output()?;
    let mut messages = serde_json::Deserializer::from_slice(&built.stdout).into_iter::<Value>();
    messages
        .find_map(|message| Some(message.ok()?["executable"].as_str()?.into()))
        .context("the build failed")
}

pub fn run(turnwire: &Path, workload: Workload, json: bool) -> anyhow::Result<Sample> {
    let mut command = Command::new(turnwire);
    command.args(["run", "--agent", "demo", &workload.prompt()]).args(json.then_some("--json"));
    let (seconds, output) = time(command, workload)?;
    if json { check_json(&output, "update", workload) } else { check_text(&output, workload) }?;
    Ok(Sample { seconds, ..Sample::default() })
}

pub fn log(command: Command, workload: Workload) -> anyhow::Result<Sample> {
    let (seconds, output) = time(command, workload)?;
    check_json(&output, "payload", workload).map(|()| Sample { seconds, ..Sample::default() })
}

/// Reads the output from a pipe, and leaves checking it until the clock has stopped.
fn time(mut command: Command, workload: Workload) -> anyhow::Result<(f64, Vec<u8>)> {
    // Filled first, so that the reader's page faults are not the command's time.
    let mut output = vec![1; workload.total() as usize * (workload.payload.bytes() * 9 / 8 + 300)];
    output.clear();
    let started = Instant::now();
    let mut child = command.stdin(Stdio::null()).stdout(Stdio::piped()).spawn()?;
    child.stdout.take().context("no pipe")?.read_to_end(&mut output)?;
    ensure!(child.wait()?.success(), "{command:?} failed");
    Ok((started.elapsed().as_secs_f64(), output))
}

fn check_text(output: &[u8], workload: Workload) -> anyhow::Result<()> {
    let chunks = output.chunks_exact(workload.payload.bytes());
    ensure!(chunks.len() as u64 == workload.updates, "{} chunks arrived", chunks.len());
    chunks.zip(0..).try_for_each(|(text, index)| workload.payload.check_text(text, index))
}

fn check_json(output: &[u8], member: &str, workload: Workload) -> anyhow::Result<()> {
    let mut index = 0;
    for event in serde_json::Deserializer::from_slice(output).into_iter::<Value>() {
        if let Some(text) = event?[member]["content"]["text"].as_str() {
            workload.payload.check_text(text.as_bytes(), index)?;
            index += 1;
        }
    }
    ensure!(index == workload.updates, "{index} updates arrived");
    Ok(())
}
