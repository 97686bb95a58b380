//! MirrorCopies of journals in a replicated stream, which stay readable when their node is lost.
//!
//! A session has one subject. Its messages are runs of segments as text, each run cut into parts,
//! and each part sealed together with its header. A message is stored only if it follows the one
//! that its writer saw last, so there are no holes.

use std::{collections::HashMap, sync::Arc, time::Duration};

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, sleep};
use turnwire::{
    Json, Transport,
    durable::wire,
    proto::{Batch, Message, object},
    remote::jetstream::async_nats::jetstream::{
        message::{PublishMessage, StreamMessage},
        stream::{RawMessageError, RawMessageErrorKind},
    },
};

use super::{Bus, BusError, NodeState, announce::GLANCE, view::SessionDigest};
use crate::{
    host::Sessions,
    journal::{Journal, Segment, Stored},
    keeper::Introduction,
};

const HEADER: &str = "Turnwire-Part";
const MAX_PART_BYTES: usize = 512 << 10;
/// Room for the seal and the headers, which count towards the server's limit.
const HEADER_BYTES: usize = 512;
const AT_ONCE: usize = 8;
/// How long one session is copied before the others have their turn.
const ROUND: Duration = Duration::from_secs(1);
const MAX_BACKOFF_DOUBLINGS: u32 = 9;

#[derive(Serialize, Deserialize)]
struct PartHeader {
    journal: String,
    /// Its run has the records from this offset to before the next.
    from: u64,
    next: u64,
    index: usize,
    is_last: bool,
}

impl PartHeader {
    const EMPTY: Self = Self { journal: String::new(), from: 1, next: 1, index: 0, is_last: true };

    /// A run that was cut short is followed by its start again.
    fn follows(&self, previous: Option<&Self>) -> bool {
        let Some(previous) = previous else { return self.index == 0 };
        let goes_on = (self.from, self.next, self.index)
            == (previous.from, previous.next, previous.index + 1);
        self.journal == previous.journal && (self.index == 0 || goes_on)
    }
}

/// Where a mirror ends.
struct MirrorEnd {
    /// An empty mirror has none.
    journal: Option<String>,
    next: u64,
    sequence: u64,
}

enum MirrorProgress {
    /// The mirror was whole when the session looked like this.
    Copied(Box<Stored>),
    Failed {
        times: u32,
        retry_at: Instant,
    },
}

fn subject(session: &SessionDigest) -> String {
    format!("turnwire.mirror.{}", session.as_str())
}

impl NodeState {
    pub(super) async fn mirror_sessions(self: Arc<Self>) {
        let mut progress = HashMap::<String, MirrorProgress>::new();
        loop {
            // What fails is found again by the next scan.
            _ = self.finish_deletions().await;
            let copying = self.due_for_mirror(&mut progress).into_iter().map(|stored| {
                let node = self.clone();
                async move { (node.mirror(&stored).await, stored) }
            });
            let outcomes: Vec<_> = stream::iter(copying).buffer_unordered(AT_ONCE).collect().await;
            let is_behind = outcomes.iter().any(|(is_whole, _)| matches!(is_whole, Ok(false)));
            for (is_whole, stored) in outcomes {
                let id = stored.summary.id.clone();
                let times = match progress.remove(&id) {
                    Some(MirrorProgress::Failed { times, .. }) => {
                        (times + 1).min(MAX_BACKOFF_DOUBLINGS)
                    }
                    _ => 0,
                };
                let retry_at = Instant::now() + GLANCE * (1 << times);
                match is_whole {
                    Ok(true) => progress.insert(id, MirrorProgress::Copied(Box::new(stored))),
                    Ok(false) => None,
                    Err(_) => {
                        metrics::counter!("turnwire_mirror_failures_total").increment(1);
                        progress.insert(id, MirrorProgress::Failed { times, retry_at })
                    }
                };
            }
            if !is_behind {
                sleep(GLANCE).await;
            }
        }
    }

    fn due_for_mirror(&self, progress: &mut HashMap<String, MirrorProgress>) -> Vec<Stored> {
        let (view, mut own) = (self.view.borrow(), self.own.lock());
        if std::mem::take(&mut own.doubts_mirrors) {
            progress.clear();
        }
        let entered = view.sessions.values().filter(|it| it.owner == self.id);
        let entered: HashMap<_, _> =
            entered.filter_map(|it| own.sessions.get_key_value(&it.stored.summary.id)).collect();
        progress.retain(|id, _| entered.contains_key(id));
        let due = entered.into_iter().filter(|(id, stored)| match progress.get(*id) {
            Some(MirrorProgress::Copied(then)) => **then != **stored,
            Some(MirrorProgress::Failed { retry_at, .. }) => Instant::now() >= *retry_at,
            None => true,
        });
        due.map(|(_, stored)| stored.clone()).collect()
    }

    /// Says whether the mirror is now whole.
    async fn mirror(&self, stored: &Stored) -> Result<bool, BusError> {
        let (session, host) = (&stored.summary.id, &self.options.host);
        let end = self.bus.mirror_end(session).await?;
        // Without a keeper, the summary's count is exact. Only a keeper can tell whether it counts
        // the same journal.
        let is_as_long = stored.summary.keeper.is_none() && end.next == stored.summary.records + 1;
        if is_as_long && !self.own.lock().perhaps_remade.contains(session) {
            return Ok(true);
        }
        let reader =
            Introduction { version: wire::VERSION, is_restricted: true, ..Introduction::default() };
        let mut keeper = host.link(Some(session), &reader).await?;
        let is_whole = self.bus.extend_mirror(session, end, &mut keeper).await?;
        self.own.lock().perhaps_remade.remove(session);
        Ok(is_whole)
    }
}

impl Bus {
    async fn mirror_end(&self, session: &str) -> Result<MirrorEnd, BusError> {
        let subject = subject(&SessionDigest::of(session));
        let last =
            self.open_part(&subject, self.mirror.get_last_raw_message_by_subject(&subject).await)?;
        let Some((part, message)) = last else {
            return Ok(MirrorEnd { journal: None, next: 1, sequence: 0 });
        };
        let next = if part.is_last { part.next } else { part.from };
        Ok(MirrorEnd { journal: Some(part.journal), next, sequence: message.sequence })
    }

    async fn extend_mirror(
        &self,
        session: &str,
        mut end: MirrorEnd,
        keeper: &mut Transport,
    ) -> Result<bool, BusError> {
        let size = self.client.max_payload().saturating_sub(HEADER_BYTES).clamp(1, MAX_PART_BYTES);
        let (digest, deadline) = (SessionDigest::of(session), Instant::now() + ROUND);
        while Instant::now() < deadline {
            let (run, about) = read_run(keeper, session, end.next).await?;
            let (journal, next): (String, u64) = (about.field("journal")?, about.field("next")?);
            // A session that was made again, or put back from a backup, starts over.
            if next < end.next || end.journal.as_ref().is_some_and(|it| *it != journal) {
                return self.purge_mirror(&digest).await.map(|()| false);
            } else if run.is_empty() {
                return Ok(true);
            }
            for (index, bytes) in run.as_bytes().chunks(size).enumerate() {
                let is_last = (index + 1) * size >= run.len();
                let part =
                    PartHeader { journal: journal.clone(), from: end.next, next, index, is_last };
                let message = self.seal_part(&digest, &part, bytes.to_vec());
                let message = message.expected_last_subject_sequence(end.sequence);
                let sent = self.context.send_publish(subject(&digest), message).await?;
                end.sequence = sent.await?.sequence;
            }
            end.next = next;
            // A short run reached the journal's end. What came since waits for the next glance.
            if run.len() < crate::keeper::READ_BYTES {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Writes an empty part that replaces all others. After a restart, NATS before 2.9.18 may replay
    /// the purge of one subject as that of the whole stream.
    pub(super) async fn purge_mirror(&self, session: &SessionDigest) -> Result<(), BusError> {
        let message = self.seal_part(session, &PartHeader::EMPTY, Vec::new());
        let sent =
            self.context.send_publish(subject(session), message.header("Nats-Rollup", "sub"));
        Ok(self.mirror.delete_message(sent.await?.await?.sequence).await.map(drop)?)
    }

    /// Appends a session's mirror to an empty journal, up to the first part that is out of place, and
    /// gives its last offset.
    pub(super) async fn download(&self, session: &str, to: &dyn Journal) -> Result<u64, BusError> {
        let (subject, mut sequence, mut head) = (subject(&SessionDigest::of(session)), 0, 0);
        let (mut run, mut segments, mut bytes) = (Vec::new(), Vec::new(), 0);
        let mut previous = None::<PartHeader>;
        while let Some((part, message)) = self.open_part(
            &subject,
            self.mirror.get_first_raw_message_by_subject(&subject, sequence + 1).await,
        )? {
            if !part.follows(previous.as_ref()) {
                break;
            }
            let part = &*previous.insert(part);
            sequence = message.sequence;
            if part.index == 0 {
                run.clear();
            }
            run.extend_from_slice(&message.payload);
            if !part.is_last {
                continue;
            }
            let read = str::from_utf8(&run).ok().and_then(Segment::read_copies);
            let Some(read) = read.filter(|_| part.from == head + 1) else { break };
            (head, bytes) = (part.next - 1, bytes + run.len());
            segments.extend(read);
            if bytes > MAX_PART_BYTES {
                to.append(std::mem::take(&mut segments), None).await?;
                bytes = 0;
            }
        }
        to.append(segments, None).await?;
        Ok(head)
    }

    fn seal_part(
        &self,
        session: &SessionDigest,
        part: &PartHeader,
        bytes: Vec<u8>,
    ) -> PublishMessage {
        let header = Json::of(part);
        let sealed = self.key.secret_of(&subject(session)).seal(header.as_str(), bytes);
        PublishMessage::build().payload(sealed.into()).header(HEADER, header.as_str())
    }

    /// A message that none of our nodes wrote reads as empty. Readers stop there, and the session's
    /// node starts over.
    fn open_part(
        &self,
        subject: &str,
        read: Result<StreamMessage, RawMessageError>,
    ) -> Result<Option<(PartHeader, StreamMessage)>, BusError> {
        let message = match read {
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => return Ok(None),
            read => read?,
        };
        let opened = message.headers.get(HEADER).and_then(|header| {
            let secret = self.key.secret_of(subject);
            let bytes = secret.open(header.as_str(), message.payload.to_vec())?;
            Some((serde_json::from_str(header.as_str()).ok()?, bytes))
        });
        let (part, bytes) = opened.unwrap_or((PartHeader::EMPTY, Vec::new()));
        Ok(Some((part, StreamMessage { payload: bytes.into(), ..message })))
    }
}

/// The segments from an offset on as text, and the keeper's answer.
async fn read_run(
    keeper: &mut Transport,
    session: &str,
    from: u64,
) -> Result<(Batch, Json), BusError> {
    let (mut request, mut run, mut frames) = (Batch::default(), Batch::default(), Vec::new());
    request.request(&0.into(), wire::COPY, &object! { "sessionId": session, "from": from });
    keeper.writer.write(&request).await?;
    loop {
        keeper.reader.read(&mut frames).await?;
        for frame in frames.drain(..) {
            if !frame.starts_with('{') {
                run.push(&frame);
            } else if let Ok(Message::Response { result, .. }) = Message::parse(frame) {
                return Ok((run, result?));
            }
        }
    }
}
