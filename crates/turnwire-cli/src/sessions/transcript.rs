//! A session's records, told for a person.

use turnwire::{
    Json, UpdateKind,
    client::{CannotAllow, PermissionChoice},
    durable::{Entry, Question, Resolution, SessionState, SettingsChange, Settled},
};

use crate::{
    approval::Permission,
    render::{Ending, Screen, one_line},
};

/// Shows a record that `state` already includes. `settled` is what it has taken out of that.
#[inline]
pub fn show_record(
    entry: &Entry,
    settled: Option<&Settled>,
    state: &SessionState,
    screen: &mut Screen,
) {
    let is_in_turn = state.running().is_some();
    match entry {
        // Within a turn it only repeats the prompt; outside, it is an agent's own history.
        Entry::Update(update) if update.kind() == UpdateKind::UserMessageChunk && !is_in_turn => {
            screen.prompt(&update.chunk_text().unwrap_or_default());
        }
        Entry::Update(update) => screen.recorded_update(update, None, 0),
        Entry::PromptQueued(queued) if is_in_turn => {
            screen.note(format_args!("[queued: {}]", one_line(&queued.text())));
        }
        Entry::TurnStarted(started) => screen.prompt(&started.text()),
        Entry::TurnCompleted(ending) | Entry::PromptDropped(ending) => {
            if let Some(Settled::Prompt(dropped)) = settled {
                screen.prompt(&one_line(&dropped.preview));
            }
            screen.past_ending(&Ending::recorded(state.id(), ending));
        }
        Entry::RequestOpened(question) => match Permission::of(question) {
            Some(permission) => screen.question(&permission.call, false),
            None => screen.note("[the agent asks for input that only an editor can give]"),
        },
        Entry::RequestResolved(resolution) => {
            if let Some(Settled::Request(question)) = settled {
                show_resolution(question, resolution, screen);
            }
        }
        Entry::Steered(steered) => screen.prompt(&steered.text()),
        Entry::TerminalOutput(piece) => screen.terminal_output(piece),
        Entry::Notice(notice) => screen.notice(&notice.text),
        Entry::Missing(gap) if gap.first == state.last_offset() => screen.notice(&gap.to_string()),
        Entry::Imported(_) => screen.note("[imported]"),
        Entry::StrayOutput(stray) => screen.stray_output(stray),
        Entry::SettingsChanged(change) => show_settings(change, screen),
        _ => {}
    }
}

fn show_resolution(question: &Question, resolution: &Resolution, screen: &mut Screen) {
    let Some(permission) = Permission::of(question) else { return };
    let by_policy = match PermissionChoice::allowing(&permission.options) {
        Err(obstacle @ CannotAllow::Question) => obstacle.to_string(),
        _ => "by its prompt's policy".into(),
    };
    permission.show(&permission.decision(resolution), &by_policy, screen);
}

fn show_settings(change: &SettingsChange, screen: &mut Screen) {
    let mut settings = Vec::new();
    if let Some(mode) = &change.mode_id {
        settings.push(format!("mode {mode}"));
    }
    if let Some(model) = change.models.as_ref().and_then(|it| it.get_text("currentModelId")) {
        settings.push(format!("model={model}"));
    }
    for option in change.config_options.iter().flat_map(Json::elements) {
        if let (Some(id), Some(value)) = (option.get_text("id"), option.get("currentValue")) {
            settings.push(format!("{id}={}", value.text().unwrap_or(value.as_str().into())));
        }
    }
    screen.note(format_args!("[set {}]", one_line(&settings.join(", "))));
}
