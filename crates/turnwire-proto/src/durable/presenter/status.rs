//! Telling an editor about a turn whose prompt it did not send, and so has no response for.

use super::adapter::{Editor, Marker, Severity};
use crate::{RpcError, durable::Ending};

const RUNNING: &str = "A turn is running in this session";

#[derive(Default)]
pub(super) struct TurnStatus {
    /// Our word that a turn is running, until its end has been told too.
    running: Option<Marker>,
    /// How the last turn of a history failed. It is held back until we know that it is the last.
    failure: Option<String>,
}

impl TurnStatus {
    /// Says it once for each turn.
    pub fn tell_running(&mut self, session: &str, editor: &mut Editor) {
        if self.running.is_none() {
            self.running = Some(editor.begin_marker(session, RUNNING));
        }
    }

    pub fn tell_ending(&mut self, session: &str, ending: &Ending, editor: &mut Editor) {
        // A prompt that is dropped from the queue does not end the turn that runs.
        let marker = self.running.take_if(|_| ending.turn.is_some());
        match (marker, failure(ending)) {
            (Some(marker), Some(failure)) => {
                editor.end_marker(session, marker, Severity::Error, &failure);
            }
            (Some(marker), None) => {
                editor.end_marker(session, marker, Severity::Info, "The turn has ended");
            }
            (None, Some(failure)) => editor.tell(session, Severity::Error, &failure),
            (None, None) => {}
        }
    }

    pub fn close_marker(&mut self, session: &str, ending: &Ending, editor: &mut Editor) {
        if self.running.is_some() && ending.turn.is_some() {
            self.tell_ending(session, ending, editor);
        }
    }

    /// The session is lost to this editor, with whatever ran in it.
    pub fn tell_loss(&mut self, session: &str, error: &RpcError, editor: &mut Editor) {
        if let Some(marker) = self.running.take() {
            editor.end_marker(session, marker, Severity::Error, &error.message);
        }
    }

    pub fn note_past_ending(&mut self, session: &str, ending: &Ending, editor: &mut Editor) {
        self.show_earlier_failure(session, editor);
        self.failure = failure(ending);
    }

    /// The history goes on, so a failure is shown in its place. A notice has no place.
    pub fn show_earlier_failure(&mut self, session: &str, editor: &mut Editor) {
        if let Some(failure) = self.failure.take() {
            editor.tell_in_place(session, Severity::Error, &failure);
        }
    }

    pub fn tell_last_failure(&mut self, session: &str, editor: &mut Editor) {
        if let Some(failure) = self.failure.take() {
            editor.tell(session, Severity::Error, &failure);
        }
    }
}

fn failure(ending: &Ending) -> Option<String> {
    let what = if ending.turn.is_some() { "The turn failed" } else { "A prompt never ran" };
    ending.response().err().map(|error| format!("{what}: {}", error.message))
}
