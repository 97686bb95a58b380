//! Which clients hear the agent's calls, and which could answer its questions.

use std::cmp::Reverse;

use turnwire::{
    durable::{Question, SessionState, wire},
    proto::{Method, object},
};

use super::{Client, Readers};
use crate::keeper::ClientId;

impl Readers {
    /// The clients that may be sent what is in no journal. For a session they must be attached to
    /// it. The latest prompter comes first, and those that only read last, since they would refuse.
    pub fn listeners(&self, session: Option<&str>) -> Vec<ClientId> {
        let mut ranked = Vec::new();
        for (id, client) in self.clients.iter().filter(|(_, it)| !it.introduction.is_restricted) {
            match session.map(|session| client.attachments.get(session)) {
                None => ranked.push((false, Reverse(0), *id)),
                Some(None) => {}
                Some(Some(it)) => {
                    ranked.push((
                        it.attendance.answers_only.is_some(),
                        Reverse(it.prompted_at),
                        *id,
                    ));
                }
            }
        }
        ranked.sort_unstable();
        ranked.into_iter().map(|(.., id)| id).collect()
    }

    /// Whether a client has said that it serves this method, if that needs saying.
    pub fn serves(&self, id: ClientId, method: &str) -> bool {
        self.clients
            .get(&id)
            .is_some_and(|it| it.capabilities.allows(Method::gate_of(method), None))
    }

    pub fn note_prompter(&mut self, id: ClientId, session: &str, offset: u64) {
        if let Some(attachment) = self.attachment_mut(id, session) {
            attachment.prompted_at = offset;
        }
    }

    /// A client that is behind goes without. The keeper's log has it too.
    pub fn share_stderr(&mut self, text: &str) {
        for Client { introduction, out, is_full, .. } in self.clients.values_mut() {
            if introduction.wants_stderr && !introduction.is_restricted && !*is_full {
                out.notification(wire::STDERR, &object! { "text": text });
            }
        }
    }

    /// Notes that a client will not answer a question, and says whether that client is attached.
    pub fn decline(&mut self, id: ClientId, session: &str, request: u64) -> bool {
        let Some(attachment) = self.attachment_mut(id, session) else { return false };
        attachment.declined.insert(request);
        true
    }

    /// Whether an attached client has declined it, and every other that could answer it has too.
    pub fn is_declined(&self, state: &SessionState, question: &Question) -> bool {
        let mut has_decline = false;
        for client in self.clients.values() {
            let Some(attachment) = client.attachments.get(state.id()) else { continue };
            if attachment.declined.contains(&question.request) {
                has_decline = true;
            } else if client.can_answer(question)
                && attachment.attendance.answers(state.running_key())
            {
                return false;
            }
        }
        has_decline
    }

    pub fn forget_declines(&mut self, session: &str, request: u64) {
        for attachment in self.attachments_to(session) {
            attachment.declined.remove(&request);
        }
    }
}

impl Client {
    fn can_answer(&self, question: &Question) -> bool {
        self.introduction.may_drive && question.suits(&self.capabilities)
    }
}
