//! An agent on no library, which answers each prompt with a file of frames as fast as a pipe takes it.

use std::{
    fs::File,
    io::{self, BufReader, Read, Write},
    os::fd::AsFd,
    path::Path,
    process::Stdio,
    time::Instant,
};

use anyhow::{Context, ensure};
use serde_json::{Value, json};
use turnwire_bench::workload::{Route, Sample, part};

pub const SESSION: &str = "0d4f5e0c-3a52-4c1e-9f6b-7a1c2b3d4e5f";
/// The prompt that it answers with nothing.
pub const WARM_UP: &str = "warm up";
const PROMPT: &[u8] = b"{\"method\":\"session/prompt\"}\n";

/// Puts the frames in a file in that folder, and gives the way to their player.
pub fn prepare(frames: &str, folder: &Path) -> anyhow::Result<Route> {
    let script = folder.join("script");
    std::fs::write(&script, frames)?;
    File::open(&script)?.sync_all()?;
    let words = [std::env::current_exe()?, "player".into(), script];
    Ok(Route { words: words.map(|it| it.display().to_string()).into(), ..Route::default() })
}

pub fn play(script: &Path) -> anyhow::Result<()> {
    let mut output = standard_output()?;
    for line in io::stdin().lines() {
        let request: Value = serde_json::from_str(&line?)?;
        let result = match request["method"].as_str() {
            Some("initialize") => json!({ "protocolVersion": 1 }),
            Some("session/new") => json!({ "sessionId": SESSION }),
            Some("session/prompt") if request["params"]["prompt"][0]["text"] == WARM_UP => {
                json!({ "stopReason": "end_turn" })
            }
            Some("session/prompt") => {
                io::copy(
                    &mut BufReader::with_capacity(256 << 10, File::open(script)?),
                    &mut output,
                )?;
                json!({ "stopReason": "end_turn" })
            }
            _ => continue,
        };
        let response = json!({ "jsonrpc": "2.0", "id": request["id"], "result": result });
        output.write_all(format!("{response}\n").as_bytes())?;
    }
    Ok(())
}

/// A client that only reads the bytes, from a pipe of 1 MiB.
pub fn bare_pipe(player: &Route, bytes: usize) -> anyhow::Result<Sample> {
    let mut agent = player.command(&[])?.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut input, mut output) =
        agent.stdin.take().zip(agent.stdout.take()).context("no pipes")?;
    turnwire::internal::widen_pipe(&output);
    let (mut buffer, mut read) = (vec![1; 256 << 10], 0);
    input.write_all(b"{\"method\":\"initialize\"}\n")?;
    ensure!(output.read(&mut buffer)? > 0, "the player ended");
    let started = Instant::now();
    input.write_all(PROMPT)?;
    while read <= bytes {
        read += Some(output.read(&mut buffer)?).filter(|it| *it > 0).context("the player ended")?;
    }
    let sample = Sample::of(started.elapsed().as_secs_f64());
    drop(input);
    Ok(agent.wait().map(|_| sample)?)
}

/// Only passes a player's turn on to standard output, where `run --json` would print it.
pub fn relay(script: &Path) -> anyhow::Result<()> {
    let mut player = part(&["player", &script.to_string_lossy()])?;
    let mut player = player.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
    let (mut turn, mut output) = (player.stdout.take().context("no pipe")?, standard_output()?);
    [turn.as_fd(), output.as_fd()].into_iter().for_each(turnwire::internal::widen_pipe);
    player.stdin.take().context("no pipe")?.write_all(PROMPT)?;
    // By hand, as `io::copy` would have the kernel move the bytes unseen.
    let mut buffer = vec![1; 256 << 10];
    while let size @ 1.. = turn.read(&mut buffer)? {
        output.write_all(&buffer[..size])?;
    }
    Ok(player.wait().map(drop)?)
}

fn standard_output() -> io::Result<File> {
    Ok(io::stdout().as_fd().try_clone_to_owned()?.into())
}

/// Writes the bytes to a file, with a sync after each MiB.
pub fn bare_disk(bytes: &[u8], folder: &Path) -> anyhow::Result<Sample> {
    let (mut file, started) = (tempfile::tempfile_in(folder)?, Instant::now());
    bytes
        .chunks(1 << 20)
        .try_for_each(|part| file.write_all(part).and_then(|()| file.sync_data()))?;
    Ok(Sample::of(started.elapsed().as_secs_f64()))
}
