//! Which clients hear the agent's calls, and which could answer its questions.

use turnwire::durable::{Question, SessionState};

use super::{Client, Readers};
use crate::keeper::ClientId;

impl Readers {
    /// The clients that may be sent what is in no journal. For a session they must be attached to
    /// it, and those that only read come last, since they would refuse a request.
    pub fn listeners(&self, session: Option<&str>) -> Vec<ClientId> {
        let (mut listeners, mut only_reading) = (Vec::new(), Vec::new());
        for (id, client) in self.clients.iter().filter(|(_, it)| !it.introduction.is_restricted) {
            match session.map(|session| client.attachments.get(session)) {
                Some(None) => {}
                Some(Some(it)) if it.attendance.answers_only.is_some() => only_reading.push(*id),
                _ => listeners.push(*id),
            }
        }
        listeners.append(&mut only_reading);
        listeners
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
