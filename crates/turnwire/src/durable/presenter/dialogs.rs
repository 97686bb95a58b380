//! The questions that an editor has been asked. Each is asked once, however often the link breaks.

use std::collections::BTreeMap;

use turnwire_proto::{Id, object};

use crate::Json;

/// By the offsets that name them.
#[derive(Default)]
pub(super) struct Dialogs(BTreeMap<u64, Dialog>);

enum Dialog {
    /// Shown under this id.
    Open(Id),
    /// The editor answered, or declined with `None`.
    Answered(Option<Json>),
}

impl Dialogs {
    pub fn has(&self, request: u64) -> bool {
        self.0.contains_key(&request)
    }

    pub fn open(&mut self, request: u64, id: Id) {
        self.0.insert(request, Dialog::Open(id));
    }

    /// The parameters that pass the answer on, unless the question is already settled.
    pub fn answer(&mut self, session: &str, request: u64, result: Option<Json>) -> Option<Json> {
        *self.0.get_mut(&request)? = Dialog::Answered(result.map(|result| result.compact()));
        self.repeat(session, request)
    }

    /// The same again. A new attachment must learn that this editor has declined.
    pub fn repeat(&self, session: &str, request: u64) -> Option<Json> {
        let Some(Dialog::Answered(result)) = self.0.get(&request) else { return None };
        Some(object! { "sessionId": session, "request": request, "result": result })
    }

    /// Forgets the questions that `is_settled` picks; gives the ids of those still on screen.
    pub fn settle(&mut self, is_settled: impl Fn(u64) -> bool) -> Vec<Id> {
        let mut shown = Vec::new();
        self.0.retain(|request, dialog| {
            if let (true, Dialog::Open(id)) = (is_settled(*request), dialog) {
                shown.push(id.clone());
            }
            !is_settled(*request)
        });
        shown
    }
}
