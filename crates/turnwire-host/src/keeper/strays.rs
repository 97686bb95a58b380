//! Updates for a session that the agent has not opened. They go to no journal by a guess.

use std::collections::VecDeque;

use turnwire::{
    durable::{Entry, wire},
    proto::{Message, RawUpdate, object},
};

use super::{Keeper, session::Standing};

const MAX_KEPT: usize = 1024;
const MAX_KEPT_BYTES: usize = 16 << 20;

/// The latest such updates, in case the agent goes on to announce their session.
#[derive(Default)]
pub(super) struct Strays {
    kept: VecDeque<RawUpdate>,
    bytes: usize,
    /// How many of the last ones nobody has been told of.
    unreported: usize,
}

impl Keeper {
    pub(super) fn keep_aside(&mut self, mut update: RawUpdate) {
        update.compact();
        self.strays.bytes += update.frame().len();
        self.strays.unreported += 1;
        self.strays.kept.push_back(update);
        while self.strays.kept.len() > MAX_KEPT || self.strays.bytes > MAX_KEPT_BYTES {
            self.report_strays_now();
            self.strays.bytes -= self.strays.kept.pop_front().map_or(0, |it| it.frame().len());
        }
    }

    /// Delivers what came for a session before the agent named it.
    pub(super) fn adopt_strays(&mut self, agent_id: &str) {
        let Strays { kept, unreported, .. } = std::mem::take(&mut self.strays);
        let (reported, mut adopted) = (kept.len() - unreported, Vec::new());
        for (index, update) in kept.into_iter().enumerate() {
            if update.session_id() == agent_id {
                adopted.push(update);
            } else {
                self.strays.bytes += update.frame().len();
                self.strays.unreported += usize::from(index >= reported);
                self.strays.kept.push_back(update);
            }
        }
        for update in adopted {
            self.handle_agent(Message::Update(update));
        }
    }

    pub(super) fn report_strays(&mut self) {
        // An agent that makes a session anew may write to it before it gives the id.
        let awaits_id = |session: &super::Session| {
            matches!(session.standing, Standing::Reviving) && session.history.is_new_to_agent()
        };
        if self.strays.unreported > 0 && !self.sessions.values().any(awaits_id) {
            self.report_strays_now();
        }
    }

    fn report_strays_now(&mut self) {
        let first = self.strays.kept.len() - std::mem::take(&mut self.strays.unreported);
        for update in self.strays.kept.range(first..).cloned().collect::<Vec<_>>() {
            for client in self.clients.values_mut().filter(|it| !it.introduction.is_restricted) {
                client.out.notification(wire::STRAY, &wire::without_own(&update.params()));
            }
            self.note_stray(&update.session_id());
        }
    }

    /// Records it once a turn, in the sessions that it was most likely meant for.
    pub(super) fn note_stray(&mut self, agent_id: &str) {
        let has_turns = self.sessions.values().any(|session| session.turn.is_some());
        let is_due = |session: &&super::Session| {
            !session.has_stray_note && (session.turn.is_some() || !has_turns)
        };
        let due: Vec<_> = self.sessions.values().filter(is_due).map(|it| it.id.clone()).collect();
        for name in due {
            let session = self.sessions.get_mut(&name).expect("it was just found");
            session.has_stray_note = true;
            let id = format!("{agent_id:.256}");
            session.record(self.now, &Entry::StrayOutput(object! { "agentSessionId": id }));
        }
    }
}
