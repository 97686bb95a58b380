//! Clients, each in a process of its own, so that its peak memory is its own.

use std::{
    path::Path,
    process::{Command, Stdio},
};

use anyhow::{Context, ensure};
use turnwire_bench::workload::{Route, Sample, Workload, part};

use crate::{ROOT, home::Home};

pub fn sdk(workload: Workload, route: &Route) -> anyhow::Result<Sample> {
    sample(part(&["sdk-client", &serde_json::to_string(&(workload, route))?])?)
}

pub fn library(workload: Workload, route: &Route) -> anyhow::Result<Sample> {
    let task = serde_json::to_string(&(workload, route))?;
    if route.server.is_some() {
        return sample(part(&["remote-client", &task])?).map(Sample::time_only);
    }
    let mut library = Command::new(std::env::current_exe()?.with_file_name("library"));
    library.arg(task);
    sample(library)
}

/// The library's client as the editor of `turnwire acp`, with a journal.
pub fn durable(turnwire: &Path, workload: Workload, agent: &[&str]) -> anyhow::Result<Sample> {
    let home = Home::new(turnwire)?;
    library(workload, &home.acp(agent))
}

/// Both roles on the official TypeScript and Python SDKs, as the interop suite pins them.
pub fn install_scripts() -> anyhow::Result<()> {
    set_up("interop/typescript", "npm ci --silent")?;
    let requirements = "--quiet --disable-pip-version-check --requirement requirements.txt";
    set_up(
        "interop/python",
        &format!("python3 -m venv .venv && .venv/bin/pip install {requirements}"),
    )
}

pub fn typescript(workload: Workload) -> anyhow::Result<Sample> {
    script("node", "typescript/src/stream.ts", workload)
}

pub fn python(workload: Workload) -> anyhow::Result<Sample> {
    script(&format!("{ROOT}/interop/python/.venv/bin/python"), "python/stream.py", workload)
}

fn script(interpreter: &str, path: &str, workload: Workload) -> anyhow::Result<Sample> {
    let text = tempfile::NamedTempFile::new()?;
    std::fs::write(&text, workload.payload.texts().numbered(0))?;
    let mut command = Command::new(interpreter);
    command.arg(format!("{ROOT}/interop/{path}")).arg(text.path());
    command.args([workload.updates, workload.sessions, workload.turns].map(|it| it.to_string()));
    sample(command)
}

/// Runs a line of shell in a folder of the project.
pub fn set_up(folder: &str, line: &str) -> anyhow::Result<()> {
    let mut shell = Command::new("sh");
    shell.args(["-c", line]).current_dir(format!("{ROOT}/{folder}")).stdout(std::io::stderr());
    ensure!(
        shell.status()?.success(),
        "`{line}` failed in {folder}; docs/speed.md says what is needed"
    );
    Ok(())
}

pub fn sample(mut command: Command) -> anyhow::Result<Sample> {
    let output = command.stderr(Stdio::inherit()).output()?;
    ensure!(output.status.success(), "{command:?} failed");
    let text = String::from_utf8(output.stdout)?;
    let line = text.lines().find(|line| line.starts_with('{'));
    Ok(serde_json::from_str(line.with_context(|| format!("{command:?} gave no figure"))?)?)
}
