//! How long one chunk takes from an agent's hands to its editor's.

use std::{
    io::Write,
    os::unix::fs::FileExt,
    time::{Duration, Instant, SystemTime, UNIX_EPOCH},
};

use anyhow::{Context, ensure};
use turnwire::{Agent, Client, StopReason, TurnEvent, agent};

use crate::home::Home;

const CHUNKS: usize = 501;
/// Long enough that each chunk travels alone.
const PAUSE: Duration = Duration::from_millis(5);

/// Says the time, again and again.
pub struct Clock;

impl Agent for Clock {
    async fn prompt(&self, turn: agent::Turn) -> agent::Result<StopReason> {
        for _ in 0..CHUNKS {
            tokio::time::sleep(PAUSE).await;
            turn.say(now().as_nanos().to_string()).await?;
        }
        Ok(StopReason::EndTurn)
    }
}

fn now() -> Duration {
    SystemTime::now().duration_since(UNIX_EPOCH).expect("it is after 1970")
}

pub async fn measure(home: &Home) -> anyhow::Result<String> {
    let program = std::env::current_exe()?;
    let acp = home.command(&["acp", "--", &program.to_string_lossy(), "clock"]);
    let client = Client::spawn(acp).await?;
    let mut turn = client.new_session(home.path()).await?.prompt("go").await?;
    let mut trips = Vec::new();
    while let Some(TurnEvent::Update(update)) = turn.next().await {
        trips.push(now() - Duration::from_nanos(update.text().context("no text")?.parse()?));
    }
    ensure!(trips.len() == CHUNKS, "chunks are missing");
    client.close().await;
    let (trip, sync) = (median_milliseconds(trips), median_milliseconds(syncs(home)?));
    Ok(format!("{trip:.2} ms, where a sync alone takes {sync:.2} ms"))
}

/// Each writes over what is there, which is the quickest kind.
fn syncs(home: &Home) -> std::io::Result<Vec<Duration>> {
    let mut file = tempfile::tempfile_in(home.path())?;
    file.write_all(&[0; 4096])?;
    let sync = |_| {
        std::thread::sleep(PAUSE);
        let started = Instant::now();
        file.write_all_at(&[1; 4096], 0).and_then(|()| file.sync_data()).map(|()| started.elapsed())
    };
    (0..CHUNKS).map(sync).collect()
}

pub fn median_milliseconds(mut times: Vec<Duration>) -> f64 {
    times.sort();
    times[times.len() / 2].as_secs_f64() * 1e3
}
