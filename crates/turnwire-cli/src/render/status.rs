//! The live line on a terminal.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::counted;

const FRAME: Duration = Duration::from_millis(120);
const SPINNER: [char; 8] = ['⠋', '⠙', '⠸', '⢰', '⣠', '⣄', '⡆', '⠇'];

pub struct StatusLine {
    pub activity: String,
    /// Whether the latest update was a thought, which then stands in for the activity.
    pub is_thinking: bool,
    pub updates: usize,
    started: Instant,
    /// `None` when there is no terminal.
    due: Option<Instant>,
}

impl StatusLine {
    pub fn new(is_shown: bool) -> Self {
        let started = Instant::now();
        let due = is_shown.then(|| started + FRAME);
        Self { activity: "starting the agent".into(), is_thinking: false, updates: 0, started, due }
    }

    pub async fn next_frame(&mut self) -> String {
        let Some(due) = self.due.filter(|_| !self.activity.is_empty()) else {
            return std::future::pending().await;
        };
        sleep_until(due).await;
        self.due = Some(Instant::now() + FRAME);
        let elapsed = self.started.elapsed();
        let spinner = SPINNER[(elapsed.as_millis() / FRAME.as_millis()) as usize % SPINNER.len()];
        let activity = if self.is_thinking { "thinking" } else { &self.activity };
        match (elapsed.as_secs(), self.updates) {
            (seconds, 0) => format!("{spinner} {seconds} s · {activity}"),
            (seconds, updates) => {
                format!("{spinner} {seconds} s · {} · {activity}", counted(updates, "update"))
            }
        }
    }
}
