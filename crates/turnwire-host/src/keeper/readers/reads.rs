//! Feeding clients from the journals.

use turnwire::{Json, RpcError, durable::Call, proto::object};

use super::Readers;
use crate::{
    journal::Segment,
    keeper::{ClientCall, Effect, Read, effect::ReadPurpose, recorder::Recorder},
};

impl Readers {
    /// Gives each client that has room its next helping, and reads on for those that are behind.
    pub fn feed<'a>(&mut self, recorder_of: impl Fn(&str) -> &'a Recorder) {
        for (&id, client) in self.clients.iter_mut().filter(|(_, client)| !client.is_full) {
            let mut due: Vec<_> =
                client.attachments.iter_mut().filter(|(_, it)| it.is_due()).collect();
            // Each helping starts at another session, so that a busy one starves no other.
            client.times_fed += 1;
            let first = client.times_fed.checked_rem(due.len()).unwrap_or(0);
            due.rotate_left(first);
            for (session, attachment) in due {
                let recorder = recorder_of(session);
                attachment.feed(recorder, &mut client.out);
                if let Some(from) = attachment.start_read(recorder.committed()) {
                    let purpose = ReadPurpose::Attachment;
                    let skims_until = attachment.skims_until();
                    let read =
                        Read { session: session.clone(), from, skims_until, client: id, purpose };
                    self.effects.push_back(Effect::Read(read));
                }
            }
        }
    }

    /// Serves a request for records that needs no attachment.
    pub fn start_read(&mut self, recorder: &Recorder, call: &ClientCall) -> Result<(), RpcError> {
        let Some(request) = call.id.clone() else { return Ok(()) };
        let from = call.params.field::<u64>("from")?.max(1);
        let to = call.params.field::<Option<u64>>("to")?.unwrap_or(u64::MAX);
        let to = to.min(recorder.committed() + 1);
        let purpose = match call.method {
            Call::Copy => ReadPurpose::Copy(request),
            _ => ReadPurpose::Page(request, to),
        };
        let session = recorder.id().clone();
        let read =
            Read { session, from: from.min(to), skims_until: 0, client: call.client, purpose };
        self.effects.push_back(Effect::Read(read));
        Ok(())
    }

    /// There is no recorder if the session has gone meanwhile.
    pub fn handle_read(
        &mut self,
        read: &Read,
        recorder: Option<&Recorder>,
        segments: Result<Vec<Segment>, RpcError>,
    ) {
        match &read.purpose {
            ReadPurpose::Attachment => self.continue_attachment(read, segments),
            ReadPurpose::Page(request, to) => {
                let page = segments.and_then(|segments| page(&segments, read.from, *to));
                self.send(read.client, |out| out.response(request, &page));
            }
            ReadPurpose::Copy(request) => {
                let copied = segments.and_then(|segments| self.copy(read, recorder, &segments));
                self.send(read.client, |out| out.response(request, &copied));
            }
        }
    }

    fn continue_attachment(&mut self, read: &Read, segments: Result<Vec<Segment>, RpcError>) {
        let Some(attachment) = self.attachment_mut(read.client, &read.session) else { return };
        let error = match segments {
            Ok(segments) if !segments.is_empty() => {
                return attachment.finish_read(&segments, read.skims_until);
            }
            Ok(_) => RpcError::internal("The journal ends early"),
            Err(error) => error,
        };
        self.fail_attachment(read.client, &read.session, &error);
    }

    fn copy(
        &mut self,
        read: &Read,
        recorder: Option<&Recorder>,
        segments: &[Segment],
    ) -> Result<Json, RpcError> {
        let recorder = recorder.ok_or_else(|| RpcError::unknown_session(&read.session))?;
        for segment in segments {
            self.send(read.client, |out| segment.write_copy(out));
        }
        let next = segments.last().map_or(read.from, |segment| segment.last + 1);
        Ok(object! { "journal": recorder.state().created().journal, "next": next })
    }
}

fn page(segments: &[Segment], from: u64, to: u64) -> Result<Json, RpcError> {
    let lines = segments.iter().flat_map(|segment| segment.lines(from));
    let mut records = Vec::new();
    for line in lines.take_while(|line| line.offset < to) {
        records.push(line.to_json().map_err(RpcError::internal)?);
    }
    Ok(object! { "next": from + records.len() as u64, "records": records })
}
