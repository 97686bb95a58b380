//! What an editor is shown of each record.

use std::sync::Arc;

use super::{Phase, Presenter, adapter::Severity};
use crate::{
    RawUpdate, UpdateKind,
    durable::{Ending, Entry, Notice, Prompted, Resumption},
};

impl Presenter {
    #[inline]
    pub(super) fn handle_update(&mut self, session: &str, update: &RawUpdate) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        let (is_child, kind) = (update.session_id() != session, update.kind());
        let is_hidden = match (shown.phase, kind) {
            (Phase::Reloading(_), _) => true,
            (_, UpdateKind::UserMessageChunk) => !is_child && shown.echo.take(update),
            (Phase::Live, _) => false,
            (_, UpdateKind::Notice) => true,
            // The response and the snapshot bring the present state of these.
            (
                Phase::History(_),
                UpdateKind::AvailableCommandsUpdate
                | UpdateKind::CurrentModeUpdate
                | UpdateKind::ConfigOptionUpdate,
            ) => !is_child,
            _ => false,
        };
        if is_hidden {
            return;
        }
        let mut changed = None;
        if kind.is_about_tool_call() && !shown.terminals.is_empty() {
            changed = shown.terminals.replace_in(&update.session_id(), &update.json());
        }
        if let Some(paths) = &shown.paths
            && update.chunk_text().is_none()
        {
            changed = Some(paths.reversed().apply(&changed.unwrap_or_else(|| update.json())));
        }
        match changed {
            Some(changed) => self.editor.relay_changed(session, update, &changed),
            None => self.editor.relay_update(session, update, is_child),
        }
    }

    pub(super) fn handle_entry(&mut self, host: &Resumption, session: &Arc<str>, entry: &Entry) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        let is_live = shown.phase == Phase::Live;
        match entry {
            Entry::TurnCompleted(ending) | Entry::PromptDropped(ending) => {
                self.handle_ending(session, ending);
            }
            Entry::RequestResolved(resolution) => {
                self.close_dialogs(session, |request| request == resolution.request);
            }
            _ if matches!(shown.phase, Phase::Reloading(_)) => {}
            Entry::TurnStarted(started) => self.handle_turn_start(session, started),
            Entry::Steered(steered) => self.show_users_words(session, steered),
            Entry::TerminalOutput(piece) => {
                if let Some((owner, fields)) = shown.terminals.apply(piece) {
                    self.editor.update_tool_call(session, &owner, &fields);
                }
            }
            Entry::Missing(gap) => {
                let text = format!("This session's journal is damaged here, and {gap}");
                self.editor.tell_in_place(session, Severity::Error, &text);
            }
            Entry::Notice(notice) => self.show_notice(session, notice, is_live),
            _ if !is_live => {}
            Entry::PromptQueued(queued) => {
                let is_own = shown.prompts.iter().any(|(own, _)| *own == queued.key);
                let is_behind = host.state(session).is_some_and(|state| state.running().is_some());
                if is_own && is_behind && self.editor.takes_notices() {
                    let text = "Your prompt is queued behind a running turn";
                    self.editor.tell(session, Severity::Info, text);
                }
            }
            Entry::RequestOpened(question) => self.ask(session, question),
            Entry::StrayOutput(_) => {
                let text = "The agent wrote to a session that it has not opened";
                self.editor.tell(session, Severity::Warning, text);
            }
            Entry::SettingsChanged(change) => self.editor.show_settings(session, change),
            Entry::TitleChanged(payload) => self.editor.show_title(session, payload),
            _ => {}
        }
    }

    fn handle_turn_start(&mut self, session: &str, started: &Prompted) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        let is_live = shown.phase == Phase::Live;
        if is_live && shown.prompts.iter().any(|(own, _)| *own == started.key) {
            if std::mem::take(&mut shown.is_in_earlier_turn) {
                self.editor.tell(session, Severity::Info, "The answer to your prompt follows");
            }
            return;
        }
        shown.status.show_earlier_failure(session, &mut self.editor);
        self.show_users_words(session, started);
        if let Some(shown) = self.sessions.get_mut(session).filter(|_| is_live) {
            shown.status.tell_running(session, &mut self.editor);
        }
    }

    /// Shows a prompt or a steering message, unless the editor has just sent that itself.
    fn show_users_words(&mut self, session: &str, words: &Prompted) {
        let Some(shown) = self.sessions.get_mut(session) else { return };
        if shown.phase == Phase::Live && shown.steerings.contains(&words.key) {
            return;
        }
        shown.echo.expect(&words.prompt);
        match &shown.paths {
            Some(paths) => self.editor.show_prompt(session, &paths.reversed().apply(&words.prompt)),
            None => self.editor.show_prompt(session, &words.prompt),
        }
    }

    fn handle_ending(&mut self, session: &str, ending: &Ending) {
        let was_own = self.end_prompt(session, &ending.key, &ending.response());
        let Some(shown) = self.sessions.get_mut(session) else { return };
        if ending.turn.is_some() {
            shown.echo = Default::default();
        }
        match shown.phase {
            Phase::Reloading(_) => {}
            Phase::History(_) => shown.status.note_past_ending(session, ending, &mut self.editor),
            // Its response has told the editor, but one that has reloaded since has a marker too.
            _ if was_own => shown.status.close_marker(session, ending, &mut self.editor),
            _ => shown.status.tell_ending(session, ending, &mut self.editor),
        }
    }

    fn show_notice(&mut self, session: &str, notice: &Notice, is_live: bool) {
        let method = notice.refused_method.as_ref();
        if method.is_some_and(|method| self.refused_methods.contains(method)) {
            return;
        }
        if is_live {
            self.editor.tell(session, Severity::Warning, &notice.text);
        } else {
            self.editor.tell_in_place(session, Severity::Warning, &notice.text);
        }
    }
}
