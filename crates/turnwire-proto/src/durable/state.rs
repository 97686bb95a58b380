//! What a session's records add up to. This is the only place that folds them.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use super::{Created, Ending, Entry, Prompted, Question, Record, SettingsChange, Snapshot};
use crate::{
    Json, PermissionChoice, Policy, RawUpdate, RpcError, Settings, TurnSigns, UpdateKind,
    acp::OpenToolCalls,
};

const TITLE_CHARACTERS: usize = 80;
const PREVIEW_CHARACTERS: usize = 512;
/// Stands for the root session among tool calls, since the agent and clients may call it differently.
const ROOT: &str = "";

/// What runs, waits and is set in a session, as of one offset.
///
/// [`apply`](Self::apply) each record in order. A reader that begins after the first record learns
/// what was open before then from the [`Snapshot`] that ends its history.
///
/// ```
/// use turnwire_proto::{Json, durable::{Entry, Record, SessionState}};
///
/// let mut state = SessionState::new("s1");
/// let payload = Json::parse(r#"{"turn": 1, "key": "k", "prompt": []}"#)?;
/// state.apply(&Record { offset: 2, ts: 0, entry: Entry::read("turn_started", payload)? });
/// assert_eq!(state.running_key(), Some("k"));
/// assert_eq!(state.next_offset(), 3);
/// # Ok::<(), turnwire_proto::JsonError>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct SessionState {
    id: String,
    created: Created,
    last_offset: u64,
    updated_at: u64,
    title: Option<String>,
    settings: Settings,
    commands: Option<Json>,
    usage: Option<Json>,
    children: BTreeSet<String>,
    turns: u64,
    /// The offset at which the latest turn started, or the user last steered the agent.
    last_instruction: u64,
    /// The directory that the latest turn started in.
    last_turns_cwd: String,
    /// Whether the agent knows of a past that these records do not show.
    has_earlier_past: bool,
    /// Whether it came from an export, and no agent has opened it since.
    is_imported: bool,
    /// Whether records are missing, and no mode has been chosen since.
    is_mode_in_doubt: bool,
    /// The prompts that were open where records were last missing.
    keys_at_gap: Vec<String>,
    /// The key of every prompt that it has had.
    keys: HashSet<String>,
    running: Option<RunningTurn>,
    queued: Vec<QueuedPrompt>,
    requests: BTreeMap<u64, Question>,
    tool_calls: OpenToolCalls,
    last_ending: Option<Ending>,
}

/// The turn that has started and not ended.
#[derive(Clone, Debug, PartialEq)]
pub struct RunningTurn {
    /// Its prompt's key.
    pub key: String,
    /// The offset of its start, plus one for each later record that is no update. Counting this way
    /// works for a reader that skips updates. It is `None` if the start was not seen.
    uncounted: Option<u64>,
    signs: TurnSigns,
}

/// A prompt that waits for its turn.
#[derive(Clone, Debug, PartialEq)]
pub struct QueuedPrompt {
    /// Its key.
    pub key: String,
    /// The start of its text. It is empty if only a snapshot has told of the prompt.
    pub preview: String,
    /// Whether it was queued behind another prompt, and does not only wait for the agent.
    pub is_behind_others: bool,
}

/// What a record has taken out of a [`SessionState`], for a reader that shows how it ended.
#[derive(Clone, Debug, PartialEq)]
pub enum Settled {
    /// The request that it resolved.
    Request(Question),
    /// The prompt that it dropped from the queue.
    Prompt(QueuedPrompt),
}

/// Folding.
impl SessionState {
    /// The state of this session before its first record.
    pub fn new(id: &str) -> Self {
        Self { id: id.into(), ..Self::default() }
    }

    /// Takes the next record.
    #[inline]
    pub fn apply(&mut self, record: &Record) -> Option<Box<Settled>> {
        (self.last_offset, self.updated_at) = (record.offset, record.ts);
        let Entry::Update(update) = &record.entry else {
            return self.apply_entry(&record.entry).map(Box::new);
        };
        // Most records are pieces of a message, which change nothing else.
        if update.kind() != UpdateKind::AgentMessageChunk {
            self.apply_update(update);
        }
        if TurnSigns::may_be_in(update)
            && self.is_root(&update.session_id())
            && let Some(turn) = &mut self.running
        {
            turn.signs.observe(update);
        }
        None
    }

    fn apply_entry(&mut self, entry: &Entry) -> Option<Settled> {
        if let Some(RunningTurn { uncounted: Some(uncounted), .. }) = &mut self.running {
            *uncounted += 1;
        }
        match entry {
            Entry::SessionCreated(payload) => {
                self.created = serde_json::from_str(payload.as_str()).unwrap_or_default();
                self.id.clone_from(&self.created.session_id);
                self.settings = Settings::read(payload);
                self.has_earlier_past |= self.created.forked_from.is_some();
            }
            Entry::HistoryLoaded(payload) => {
                self.settings = Settings::read(payload);
                (self.has_earlier_past, self.is_imported) = (true, false);
                self.is_mode_in_doubt = false;
            }
            Entry::SessionReopened(payload) => {
                self.created.agent_session_id =
                    payload.get_text("agentSessionId").unwrap_or_default();
            }
            Entry::PromptQueued(prompted) => self.queue(prompted),
            Entry::TurnStarted(prompted) => self.start_turn(prompted),
            Entry::PromptDropped(ending) => {
                self.last_ending = Some(ending.clone());
                return self.dequeue(&ending.key).map(Settled::Prompt);
            }
            Entry::TurnCompleted(ending) => {
                self.last_ending = Some(ending.clone());
                self.running = None;
            }
            Entry::RequestOpened(question) => {
                let session = question.session();
                self.tool_calls.apply_request(self.tool_session(&session), &question.tool_call());
                self.requests.insert(self.last_offset, question.clone());
            }
            Entry::RequestResolved(resolution) => {
                return self.requests.remove(&resolution.request).map(Settled::Request);
            }
            Entry::SettingsChanged(change) => {
                let earlier_mode = self.settings.mode();
                self.change_settings(change);
                self.is_mode_in_doubt &=
                    change.mode_id.is_none() && self.settings.mode() == earlier_mode;
            }
            Entry::SetupChanged(change) => change.apply_to(&mut self.created),
            Entry::TitleChanged(payload) => {
                self.title = payload.get_text("title").map(|title| title_from(&title));
            }
            Entry::Imported(_) => (self.has_earlier_past, self.is_imported) = (true, true),
            Entry::Missing(_) => {
                (self.has_earlier_past, self.is_mode_in_doubt) = (true, true);
                let queued = self.queued().iter().map(|prompt| prompt.key.as_str());
                self.keys_at_gap = queued.chain(self.running_key()).map(String::from).collect();
                if let Some(turn) = &mut self.running {
                    turn.uncounted = None;
                }
            }
            Entry::Steered(_) => self.last_instruction = self.last_offset,
            Entry::Update(_)
            | Entry::TerminalOutput(_)
            | Entry::Notice(_)
            | Entry::StrayOutput(_)
            | Entry::Unknown(..) => {}
        }
        None
    }

    fn apply_update(&mut self, update: &RawUpdate) {
        let session = update.session_id();
        self.tool_calls.apply_update(self.tool_session(&session), update);
        match update.kind() {
            UpdateKind::SubagentUpdate => self.children.extend(update.json().get_text("sessionId")),
            _ if !self.is_root(&session) => {}
            UpdateKind::AvailableCommandsUpdate => self.commands = Some(update.json().compact()),
            UpdateKind::UsageUpdate => self.usage = Some(update.json().compact()),
            UpdateKind::CurrentModeUpdate | UpdateKind::ConfigOptionUpdate => {
                self.settings.apply_update(&update.json());
            }
            UpdateKind::SessionInfoUpdate => {
                if let Some(title) = update.json().get_text("title") {
                    self.title = Some(title_from(&title));
                }
            }
            _ => {}
        }
    }

    fn queue(&mut self, prompted: &Prompted) {
        self.note_prompt(prompted);
        self.queued.push(QueuedPrompt {
            key: prompted.key.clone(),
            preview: prompted.text().trim().chars().take(PREVIEW_CHARACTERS).collect(),
            is_behind_others: prompted.is_behind_others,
        });
    }

    fn dequeue(&mut self, key: &str) -> Option<QueuedPrompt> {
        let index = self.queued.iter().position(|prompt| prompt.key == key)?;
        Some(self.queued.remove(index))
    }

    fn start_turn(&mut self, prompted: &Prompted) {
        self.note_prompt(prompted);
        self.dequeue(&prompted.key);
        self.turns = prompted.turn.unwrap_or(self.turns + 1);
        self.last_instruction = self.last_offset;
        self.last_turns_cwd.clone_from(&self.created.cwd);
        self.tool_calls = OpenToolCalls::default();
        let (key, uncounted) = (prompted.key.clone(), Some(self.last_offset));
        self.running = Some(RunningTurn { key, uncounted, signs: TurnSigns::default() });
    }

    fn note_prompt(&mut self, prompted: &Prompted) {
        self.keys.insert(prompted.key.clone());
        if self.title.is_none() {
            let text = prompted.prompt.elements().iter().find_map(|block| block.get_text("text"));
            self.title = text.map(|text| title_from(&text));
        }
    }

    fn change_settings(&mut self, change: &SettingsChange) {
        if let Some(options) = &change.config_options {
            self.settings.set_options(options.clone());
        }
        if let Some(mode) = &change.mode_id {
            self.settings.set_mode(mode);
        }
        if let Some(models) = &change.models {
            self.settings.set_models(models.clone());
        }
    }

    /// Passes over updates that the state does not depend on, up to and including this offset.
    pub fn skip_updates_to(&mut self, last_offset: u64) {
        self.last_offset = last_offset;
    }

    /// Goes on from another offset, at which it is unknown what is open.
    pub fn restart_at(&mut self, next_offset: u64) {
        self.last_offset = next_offset.saturating_sub(1);
        (self.running, self.last_ending) = (None, None);
        self.queued.clear();
        self.requests.clear();
        self.tool_calls = OpenToolCalls::default();
    }

    /// Takes what a host says is open at the end of the history.
    pub fn catch_up(&mut self, snapshot: &Snapshot) {
        if self.running_key() != snapshot.running.as_deref() {
            let unseen = |key| RunningTurn { key, uncounted: None, signs: TurnSigns::default() };
            self.running = snapshot.running.clone().map(unseen);
        }
        let mut queued = Vec::new();
        for key in &snapshot.queued {
            let is_behind_others = self.running.is_some() || !queued.is_empty();
            let unseen =
                QueuedPrompt { key: key.clone(), preview: String::new(), is_behind_others };
            queued.push(self.dequeue(key).unwrap_or(unseen));
        }
        self.queued = queued;
        self.requests = snapshot.requests.iter().map(|it| (it.request, it.clone())).collect();
        self.commands.clone_from(&snapshot.commands);
        self.children.extend(snapshot.children.iter().cloned());
        self.has_earlier_past |= self.is_blank() && !snapshot.is_blank;
    }
}

/// The session as a whole.
impl SessionState {
    /// The id that clients use.
    pub fn id(&self) -> &str {
        &self.id
    }

    /// What its first record says, with the agent's present id for it.
    pub fn created(&self) -> &Created {
        &self.created
    }

    /// The offset of its last record, or 0.
    pub fn last_offset(&self) -> u64 {
        self.last_offset
    }

    /// The offset of the record that comes next.
    pub fn next_offset(&self) -> u64 {
        self.last_offset + 1
    }

    /// The time of the last record that was applied, in milliseconds since 1970.
    pub fn updated_at(&self) -> u64 {
        self.updated_at
    }

    /// The agent's title for it, or else the start of its first prompt.
    pub fn title(&self) -> Option<&str> {
        self.title.as_deref()
    }

    /// Its mode and options.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// The agent's latest `available_commands_update`.
    pub fn commands(&self) -> Option<&Json> {
        self.commands.as_ref()
    }

    /// The latest `usage_update` that was applied.
    pub fn usage(&self) -> Option<&Json> {
        self.usage.as_ref()
    }

    /// The ids of its subagents' sessions.
    pub fn children(&self) -> &BTreeSet<String> {
        &self.children
    }

    /// Whether an id means this session, to clients or to the agent, and not one of its children.
    #[inline]
    pub fn is_root(&self, id: &str) -> bool {
        id == self.id || id == self.created.agent_session_id
    }

    /// Whether it has had no prompt, here or in the agent's own past.
    pub fn is_blank(&self) -> bool {
        self.keys.is_empty() && !self.has_earlier_past
    }

    /// Whether damage may have taken the record of how this open prompt has ended.
    pub fn may_lack_ending(&self, key: &str) -> bool {
        self.keys_at_gap.iter().any(|open| open == key)
    }

    /// Whether damage may have taken a change of its mode, and nobody has chosen one since.
    pub fn is_mode_in_doubt(&self) -> bool {
        self.is_mode_in_doubt && !self.is_imported && self.settings.mode().is_some()
    }

    /// Whether it came from an export and no agent has opened it since, so that it has no agent or
    /// settings to be revived with.
    pub fn is_imported(&self) -> bool {
        self.is_imported
    }

    /// Whether the agent has never had a turn in it.
    pub fn is_new_to_agent(&self) -> bool {
        self.turns == 0 && !self.has_earlier_past
    }

    /// What a reader needs to know at this point. The host fills in what depends on the reader.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            session_id: self.id.clone(),
            next: self.next_offset(),
            is_blank: self.is_blank(),
            running: self.running_key().map(String::from),
            queued: self.queued.iter().map(|prompt| prompt.key.clone()).collect(),
            requests: self.requests.values().cloned().collect(),
            commands: self.commands.clone(),
            children: self.children.iter().cloned().collect(),
            prompt_capabilities: self.created.prompt_capabilities.clone(),
            ..Snapshot::default()
        }
    }
}

/// Prompts and turns.
impl SessionState {
    /// The number of the latest turn that was seen to start, or 0.
    pub fn turns(&self) -> u64 {
        self.turns
    }

    /// The directory of its latest turn, if it has moved since.
    pub fn former_cwd(&self) -> Option<&str> {
        Some(&*self.last_turns_cwd).filter(|cwd| !cwd.is_empty() && *cwd != self.created.cwd)
    }

    /// Whether a turn has started, or the user has steered the agent, at this offset or later.
    pub fn was_instructed_since(&self, offset: u64) -> bool {
        self.last_instruction >= offset
    }

    /// Whether it has been seen to accept a prompt with this key.
    pub fn has_had_prompt(&self, key: &str) -> bool {
        self.keys.contains(key)
    }

    /// The turn that is running.
    pub fn running(&self) -> Option<&RunningTurn> {
        self.running.as_ref()
    }

    /// The key of the prompt that is running.
    pub fn running_key(&self) -> Option<&str> {
        Some(&self.running.as_ref()?.key)
    }

    /// The prompts that wait, in the order in which they will run.
    pub fn queued(&self) -> &[QueuedPrompt] {
        &self.queued
    }

    /// The keys of the prompts that have not ended, in the order in which they run.
    pub fn open_prompts(&self) -> impl Iterator<Item = &str> {
        self.running_key().into_iter().chain(self.queued.iter().map(|prompt| &*prompt.key))
    }

    /// Whether any prompt with one of these keys is running or waits.
    pub fn is_any_open(&self, keys: &[String]) -> bool {
        self.open_prompts().any(|open| keys.iter().any(|key| key == open))
    }

    /// How many updates the running turn has had, if its start was seen.
    #[inline]
    pub fn updates_in_turn(&self) -> Option<u64> {
        Some(self.last_offset.saturating_sub(self.running.as_ref()?.uncounted?))
    }

    /// How the prompt ended whose ending was applied last.
    pub fn last_ending(&self) -> Option<&Ending> {
        self.last_ending.as_ref()
    }

    /// The record that ends the running turn, given the agent's response to it.
    pub fn completion(
        &self,
        response: Result<Json, RpcError>,
        is_cancelled: bool,
    ) -> Option<Entry> {
        let turn = self.running.as_ref()?;
        let mut signs = turn.signs;
        signs.is_cancelled = is_cancelled;
        Some(Entry::TurnCompleted(Ending {
            turn: Some(self.turns),
            count: self.updates_in_turn().unwrap_or(0),
            ..Ending::new(turn.key.clone(), response, signs)
        }))
    }
}

/// Requests and tool calls.
impl SessionState {
    /// The requests that await an answer, by the offsets that name them.
    pub fn requests(&self) -> &BTreeMap<u64, Question> {
        &self.requests
    }

    /// How many tool calls of the latest turn have begun and not ended.
    pub fn open_tool_calls(&self) -> usize {
        self.tool_calls.len()
    }

    /// The option that a policy chooses for a request. With `None`, answer `cancelled`.
    pub fn judge(&self, policy: Policy, question: &Question) -> Option<PermissionChoice> {
        let session = question.session();
        let only_reads =
            self.tool_calls.only_reads(self.tool_session(&session), &question.tool_call());
        policy.choose(only_reads, &question.options().ok()?).cloned()
    }

    fn tool_session<'a>(&self, id: &'a str) -> &'a str {
        if self.is_root(id) { ROOT } else { id }
    }
}

fn title_from(text: &str) -> String {
    text.trim().lines().next().unwrap_or_default().chars().take(TITLE_CHARACTERS).collect()
}
