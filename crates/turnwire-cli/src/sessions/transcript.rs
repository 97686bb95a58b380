//! A session's records, told for a person.

use std::collections::{BTreeMap, HashMap};

use turnwire::{Json, UpdateKind, durable::Entry};

use super::permission::Permission;
use crate::render::{Ending, Screen, one_line};

/// It holds only what is open, which a keeper limits.
#[derive(Default)]
pub struct Transcript {
    /// The key of the running prompt.
    pub running: Option<String>,
    /// The permission requests that await an answer, the oldest first.
    pub permissions: BTreeMap<u64, Permission>,
    /// The start of each prompt that waits, by key.
    queued: HashMap<String, String>,
}

impl Transcript {
    #[inline]
    pub fn show(&mut self, session: &str, entry: &Entry, screen: &mut Screen) {
        match entry {
            // Within a turn it only repeats the prompt; outside, it is an agent's own history.
            Entry::Update(update)
                if update.kind() == UpdateKind::UserMessageChunk && self.running.is_none() =>
            {
                screen.prompt(&update.chunk_text().unwrap_or_default());
            }
            Entry::Update(update) => screen.recorded_update(update, None, 0),
            Entry::PromptQueued(queued) => {
                let text = one_line(&text_of(&queued.prompt));
                if self.running.is_some() {
                    screen.note(format_args!("[queued: {text}]"));
                }
                self.queued.insert(queued.key.clone(), text);
            }
            Entry::TurnStarted(started) => {
                self.queued.remove(&started.key);
                self.running = Some(started.key.clone());
                screen.prompt(&text_of(&started.prompt));
            }
            Entry::TurnCompleted(ending) => {
                self.running = None;
                screen.past_ending(&Ending::recorded(session, ending));
            }
            Entry::PromptDropped(ending) => {
                screen.prompt(&self.queued.remove(&ending.key).unwrap_or_default());
                screen.past_ending(&Ending::recorded(session, ending));
            }
            Entry::RequestOpened(question) => match Permission::read(question) {
                Some(permission) => {
                    screen.question(&permission.call, false);
                    self.permissions.insert(question.request, permission);
                }
                None => screen.note("[the agent asks for input that only an editor can give]"),
            },
            Entry::RequestResolved(resolution) => {
                if let Some(permission) = self.permissions.remove(&resolution.request) {
                    permission.show_outcome(resolution, screen);
                }
            }
            Entry::StrayOutput(stray) => screen.stray_output(stray),
            Entry::SettingsChanged(change) => {
                let options = change.config_options.iter().flat_map(Json::elements);
                let options = options.filter_map(|option| {
                    let value = option.get("currentValue")?;
                    let value = value.text().unwrap_or(value.as_str().into());
                    Some(format!("{}={value}", option.get_text("id")?))
                });
                let mode = change.mode_id.iter().map(|mode| format!("mode {mode}"));
                let settings: Vec<_> = mode.chain(options).collect();
                screen.note(format_args!("[set {}]", one_line(&settings.join(", "))));
            }
            _ => {}
        }
    }
}

fn text_of(prompt: &Json) -> String {
    let describe = |block: &Json| {
        block.get_text("text").unwrap_or_else(|| {
            let uri = block.get_text("uri").or_else(|| block.get("resource")?.get_text("uri"));
            let what = uri.or_else(|| block.get_text("type")).unwrap_or_default();
            format!("[attached: {}]", one_line(&what))
        })
    };
    prompt.elements().iter().map(describe).collect::<Vec<_>>().join("\n")
}
