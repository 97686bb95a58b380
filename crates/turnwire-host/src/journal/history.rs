//! What a session's records add up to.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use serde::{Deserialize, Serialize};
use turnwire::{
    Json, RpcError, UpdateKind,
    durable::{Ending, Entry, Question, Snapshot},
    proto::{JsonError, Settings, TurnSigns},
};

use super::{Segment, Summary};
use crate::Launch;

const TITLE_CHARACTERS: usize = 80;

/// The payload of `session_created`. The session's `modes` and `configOptions` stand beside these.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Created {
    /// The id that clients use.
    pub session_id: String,
    /// The id that the agent uses. It differs when that one was taken.
    pub agent_session_id: String,
    /// Tells this journal from any other that has or had the same session id.
    pub journal: String,
    /// The user's name for it.
    pub name: Option<String>,
    /// How to start its agent.
    pub agent: Launch,
    /// Its directory.
    pub cwd: String,
    /// Its other directories.
    pub additional_directories: Vec<String>,
    /// What its agent took in a prompt.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub prompt_capabilities: Option<Json>,
    /// The system prompt that the client gave.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub system_prompt: Option<Json>,
    /// The session that it is a fork of, whose past the agent remembers in it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub forked_from: Option<String>,
}

/// A session's state, folded from the landmarks of its journal.
#[derive(Debug, Default)]
pub struct History {
    pub(crate) created: Created,
    /// The last offset, when it was read from a journal.
    pub(crate) head: u64,
    /// The time of its last landmark, when it was read from a journal.
    pub(crate) updated_at: u64,
    /// Whether that journal is a copy of one on another machine.
    pub(crate) is_copy: bool,
    pub(crate) settings: Settings,
    commands: Option<Json>,
    title: Option<String>,
    pub(crate) children: BTreeSet<String>,
    pub(crate) turns: u64,
    /// Whether it was imported or forked.
    has_earlier_past: bool,
    /// Of every prompt that it has had.
    pub(crate) keys: HashSet<String>,
    pub(crate) running: Option<Running>,
    pub(crate) queued: Vec<String>,
    pub(crate) questions: BTreeMap<u64, Question>,
}

#[derive(Debug)]
pub(crate) struct Running {
    pub key: String,
    /// Its first offset, plus one for each record since that is no update.
    uncounted: u64,
}

impl History {
    /// Takes the next landmark of a journal that is being opened.
    pub fn read(&mut self, landmark: &Segment) -> Result<(), JsonError> {
        for line in landmark.lines(0) {
            self.updated_at = line.ts.parse().unwrap_or(self.updated_at);
            match line.kind {
                Entry::UPDATE => self.apply_update(&line.payload()?),
                kind => self.apply(&Entry::read(kind, line.payload()?)?, line.offset),
            }
        }
        Ok(())
    }

    /// Notes the journal's last offset, after the last landmark.
    pub fn ending_at(self, head: u64) -> Self {
        Self { head, ..self }
    }

    pub(crate) fn apply(&mut self, entry: &Entry, offset: u64) {
        if let Some(running) = &mut self.running {
            running.uncounted += 1;
        }
        match entry {
            Entry::SessionCreated(payload) => {
                self.created = serde_json::from_str(payload.as_str()).unwrap_or_default();
                self.settings = Settings::read(payload);
                self.has_earlier_past = self.created.forked_from.is_some();
            }
            Entry::HistoryLoaded(payload) => {
                (self.has_earlier_past, self.settings) = (true, Settings::read(payload))
            }
            Entry::SessionReopened(payload) => {
                self.created.agent_session_id =
                    payload.get_text("agentSessionId").unwrap_or_default();
            }
            Entry::PromptQueued(prompted) => {
                self.note_prompt(&prompted.key, &prompted.prompt);
                self.queued.push(prompted.key.clone());
            }
            Entry::TurnStarted(prompted) => {
                self.note_prompt(&prompted.key, &prompted.prompt);
                self.queued.retain(|key| *key != prompted.key);
                self.turns += 1;
                self.running = Some(Running { key: prompted.key.clone(), uncounted: offset });
            }
            Entry::PromptDropped(ending) => self.queued.retain(|key| *key != ending.key),
            Entry::TurnCompleted(_) => self.running = None,
            Entry::RequestOpened(question) => _ = self.questions.insert(offset, question.clone()),
            Entry::RequestResolved(resolution) => _ = self.questions.remove(&resolution.request),
            Entry::SettingsChanged(change) => {
                change
                    .config_options
                    .iter()
                    .for_each(|options| self.settings.set_options(options.clone()));
                change.mode_id.iter().for_each(|mode| self.settings.set_mode(mode));
            }
            _ => {}
        }
    }

    pub(crate) fn apply_update(&mut self, update: &Json) {
        match UpdateKind::of(update) {
            UpdateKind::AvailableCommandsUpdate => self.commands = Some(update.compact()),
            UpdateKind::SessionInfoUpdate => {
                self.title =
                    update.get_text("title").map(|title| shorten(&title)).or(self.title.take());
            }
            UpdateKind::SubagentUpdate => self.children.extend(update.get_text("sessionId")),
            _ => _ = self.settings.apply_update(update),
        }
    }

    fn note_prompt(&mut self, key: &str, prompt: &Json) {
        self.keys.insert(key.into());
        if self.title.is_none() {
            self.title =
                prompt.elements().iter().find_map(|block| Some(shorten(&block.get_text("text")?)));
        }
    }

    /// Whether it has had no prompt, here or in the agent's own past.
    pub fn is_blank(&self) -> bool {
        self.keys.is_empty() && !self.has_earlier_past
    }

    /// Whether the agent has never had a turn in it.
    pub(crate) fn is_new_to_agent(&self) -> bool {
        self.turns == 0 && !self.has_earlier_past
    }

    /// The record that ends the running turn, in a journal whose last offset is `head`.
    pub(crate) fn completion(
        &self,
        head: u64,
        response: Result<Json, RpcError>,
        signs: TurnSigns,
    ) -> Option<Entry> {
        let Running { key, uncounted } = self.running.as_ref()?;
        let ending = Ending {
            turn: Some(self.turns),
            count: head - uncounted,
            ..Ending::new(key.clone(), response, signs)
        };
        Some(Entry::TurnCompleted(ending))
    }

    pub(crate) fn snapshot(&self, head: u64, may_drive: bool) -> Snapshot {
        Snapshot {
            session_id: self.created.session_id.clone(),
            next: head + 1,
            is_blank: self.is_blank(),
            running: self.running.as_ref().map(|running| running.key.clone()),
            queued: self.queued.clone(),
            requests: self.questions.values().cloned().collect(),
            commands: self.commands.clone(),
            children: self.children.iter().cloned().collect(),
            may_drive: may_drive && !self.is_copy,
            may_be_behind: self.is_copy,
            takes_settings: true,
            prompt_capabilities: self.created.prompt_capabilities.clone(),
        }
    }

    /// Its summary while nobody keeps it.
    pub fn summary(&self, head: u64) -> Summary {
        Summary { title: self.title.clone(), records: head, ..self.created.summary() }
    }
}

impl Created {
    pub(crate) fn summary(&self) -> Summary {
        Summary {
            id: self.session_id.clone(),
            agent_session_id: self.agent_session_id.clone(),
            name: self.name.clone(),
            agent: self.agent.clone(),
            cwd: self.cwd.clone(),
            ..Summary::default()
        }
    }
}

fn shorten(text: &str) -> String {
    text.trim().lines().next().unwrap_or_default().chars().take(TITLE_CHARACTERS).collect()
}
