//! All that agents and clients did and saw in one run, in order.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::time::Instant;

use super::setup::Setup;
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
    /// What a turn has as it starts, and after each request that could change that.
    Worked {
        prompt: String,
        setup: Setup,
    },
    Resumed,
    Refused {
        method: String,
    },
    /// In a turn, the agent wrote to a session that failed to open.
    Strayed,
    /// The agent was told to close the session, which means that the host has deleted it.
    ClosedDuring {
        prompt: String,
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

    /// A command is known by its index in the plan.
    Began {
        command: usize,
    },
    /// The host has said that the command's prompt is on disk.
    Accepted {
        command: usize,
    },
    /// With its result or error, and what it read of the session from the start.
    Finished {
        command: usize,
        outcome: Result<Value, Value>,
        view: Vec<String>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Line {
    pub at: Duration,
    pub session: String,
    pub fact: Fact,
}

/// The time and the named parts of each fact that fits the pattern.
macro_rules! facts {
    ($lines:expr, $pattern:pat $(if $guard:expr)? => $parts:expr) => {
        $lines.iter().filter_map(|line| match &line.fact {
            $pattern $(if $guard)? => Some((line.at, $parts)),
            _ => None,
        })
    };
}
pub(super) use facts;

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

/// A blank session that outlasts its agent is made anew, and the next agent has another id for it.
pub fn under_editors_ids(mut lines: Vec<Line>) -> Vec<Line> {
    let mut renamings = BTreeMap::new();
    for line in &lines {
        let Fact::Ran { prompt: ran } = &line.fact else { continue };
        let is_opened =
            |it: &Line| it.session == line.session && matches!(it.fact, Fact::Opened { .. });
        let sent = lines
            .iter()
            .find(|it| matches!(&it.fact, Fact::Prompted { prompt, .. } if prompt == ran));
        if let Some(sent) = sent.filter(|_| !lines.iter().any(is_opened)) {
            renamings.entry(line.session.clone()).or_insert_with(|| sent.session.clone());
        }
    }
    for line in &mut lines {
        if let Some(editors_id) = renamings.get(&line.session) {
            line.session.clone_from(editors_id);
        }
    }
    lines
}

pub fn print(lines: &[Line]) {
    lines.iter().for_each(|it| println!("{:?} {} {:?}", it.at, it.session, it.fact));
}

pub fn text(value: &Value) -> String {
    value.as_str().unwrap_or_else(|| panic!("{value} is no text")).into()
}
