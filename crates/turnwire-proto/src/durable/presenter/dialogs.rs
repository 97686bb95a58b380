//! The questions that an editor has been asked. Each is asked once, however often the link breaks.

use std::collections::BTreeMap;

use crate::{Id, Json, object};

/// The dialogs of one session, by the offsets that name their questions.
#[derive(Default)]
pub(super) struct Dialogs(BTreeMap<u64, Dialog>);

enum Dialog {
    /// It is shown under this id.
    Open(Id),
    /// The editor has answered, or declined with `None`.
    Answered(Option<Json>),
    /// The editor cannot answer, and has only been told that the agent waits.
    PassedOver,
}

impl Dialogs {
    pub fn has(&self, request: u64) -> bool {
        self.0.contains_key(&request)
    }

    pub fn open(&mut self, request: u64, id: Id) {
        self.0.insert(request, Dialog::Open(id));
    }

    pub fn pass_over(&mut self, request: u64) {
        self.0.insert(request, Dialog::PassedOver);
    }

    /// Notes the editor's answer, unless the question is already settled.
    pub fn note_answer(&mut self, request: u64, result: Option<Json>) {
        if let Some(dialog) = self.0.get_mut(&request) {
            *dialog = Dialog::Answered(result.map(|result| result.compact()));
        }
    }

    /// The parameters that pass the editor's answer on, if it has given one.
    pub fn answer(&self, session: &str, request: u64) -> Option<Json> {
        let Some(Dialog::Answered(result)) = self.0.get(&request) else { return None };
        Some(object! { "sessionId": session, "request": request, "result": result })
    }

    /// Forgets the questions that `is_settled` picks, and gives the ids of those still on screen.
    pub fn settle(&mut self, is_settled: impl Fn(u64) -> bool) -> Vec<Id> {
        let mut on_screen = Vec::new();
        for (_, dialog) in self.0.extract_if(.., |request, _| is_settled(*request)) {
            if let Dialog::Open(id) = dialog {
                on_screen.push(id);
            }
        }
        on_screen
    }
}
