//! All that agents and editors did and saw in one run, in order.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use crate::support::Value;

/// Prompts, updates and questions are known by their texts, which are unique.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    Ran {
        prompt: String,
    },
    Said {
        text: String,
    },
    Interrupted {
        prompt: String,
    },
    /// With no option, the agent was told `cancelled`.
    Learned {
        prompt: String,
        question: String,
        option: Option<String>,
    },
    Ended {
        prompt: String,
        result: Value,
    },

    Opened {
        editor: usize,
    },
    Prompted {
        editor: usize,
        prompt: String,
    },
    Cancelled {
        editor: usize,
    },
    Saw {
        editor: usize,
        text: String,
    },
    SawPrompt {
        editor: usize,
        prompt: String,
    },
    Asked {
        editor: usize,
        question: String,
    },
    Chose {
        question: String,
        option: String,
    },
    Answered {
        editor: usize,
        prompt: String,
        result: Value,
    },
    /// An error, a response to nothing, or a wait without end.
    Surprised {
        editor: usize,
        by: String,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub at: Duration,
    pub session: String,
    pub fact: Fact,
}

#[derive(Clone)]
pub struct Log {
    start: Instant,
    lines: Arc<Mutex<Vec<Line>>>,
}

impl Log {
    pub fn new() -> Self {
        Self { start: Instant::now(), lines: Arc::default() }
    }

    pub fn note(&self, session: &str, fact: Fact) {
        self.lines.lock().push(Line { at: self.start.elapsed(), session: session.into(), fact });
    }

    pub fn take(&self) -> Vec<Line> {
        std::mem::take(&mut self.lines.lock())
    }
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).into()
}
