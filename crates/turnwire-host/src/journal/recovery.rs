//! Tidying up after a keeper that died. A turn is never run again.

use turnwire::{
    RpcError,
    durable::{Ending, Entry, Resolution},
    proto::{TurnSigns, object},
};

use super::{Claimed, JournalError, KeeperAddress, Store, Summary, Writer, now};

/// Locks a journal for `keeper`. If its last keeper died, this ends that one's agent, and records
/// the end of all that was open. A blank session went with its keeper.
pub(crate) async fn take_over(
    store: &dyn Store,
    id: &str,
    keeper: Option<KeeperAddress>,
) -> Result<Claimed, JournalError> {
    let Claimed { journal, mut history, summary } = store.claim(id).await?;
    if store.has_copies() {
        // What is open in a copy may yet end in the original.
        history.is_copy = true;
        let summary = Summary { keeper, ..history.summary(history.head) };
        journal.append(Vec::new(), Some(summary.clone())).await?;
        return Ok(Claimed { journal, history, summary });
    }
    summary.end_orphans().await;
    if history.is_blank() {
        journal.delete().await?;
        return Err(JournalError::Missing);
    }
    let (why, cause) = match &summary.failure {
        Some(failure) => (failure.as_str(), "storage"),
        None => ("its keeper ended unexpectedly", "interrupted"),
    };
    let interrupted = |what| {
        Err(RpcError::internal(format!("{what}: {why}")).with_data(object! { "cause": cause }))
    };
    let signs = TurnSigns::default();
    let unanswered = history.questions.keys().map(|&request| {
        Entry::RequestResolved(Resolution { request, choice: None, by: "turn_end".into() })
    });
    let unstarted = history.queued.iter().map(|key| {
        Entry::PromptDropped(Ending::new(
            key.clone(),
            interrupted("The prompt never started"),
            signs,
        ))
    });
    let unfinished =
        history.completion(history.head, interrupted("The turn was interrupted"), signs);
    let mut writer = Writer::new(history.head);
    for entry in unanswered.chain(unfinished).chain(unstarted).collect::<Vec<_>>() {
        writer.entry(now(), &entry);
        history.apply(&entry, writer.head());
    }
    let history = history.ending_at(writer.head());
    let summary = Summary { keeper, ..history.summary(history.head) };
    journal.append(writer.take(), Some(summary.clone())).await?;
    Ok(Claimed { journal, history, summary })
}

/// The same, leaving the journal unlocked.
pub(crate) async fn recover(store: &dyn Store, id: &str) -> Result<(), JournalError> {
    take_over(store, id, None).await.map(drop)
}
