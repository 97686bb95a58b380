//! Tidying up after a keeper that died. A turn is never run again.

use turnwire::{
    RpcError,
    durable::{Decider, Ending, Entry, Record, Resolution, SessionState},
    proto::{Cause, TurnSigns},
};

use super::{Claimed, JournalError, KeeperAddress, Store, Summary, Writer, now};

/// Locks a journal for `keeper`. If its last keeper died, this ends that one's agent, and records
/// the end of all that was open. A blank session went with its keeper.
pub(crate) async fn take_over(
    store: &dyn Store,
    id: &str,
    keeper: Option<KeeperAddress>,
) -> Result<Claimed, JournalError> {
    let Claimed { journal, mut state, summary, is_fragile } = store.claim(id).await?;
    let mut writer = Writer::new(state.last_offset());
    // What is open in a copy may yet end in the original.
    if !store.has_copies() {
        summary.end_orphans().await;
        if state.is_blank() {
            journal.delete().await?;
            return Err(JournalError::Missing);
        }
        end_all(&mut state, &mut writer, summary.failure.as_deref());
    }
    let summary = Summary { keeper, ..Summary::of(&state) };
    journal.append_endings(writer.take(), summary.clone()).await?;
    Ok(Claimed { journal, state, summary, is_fragile })
}

/// The same, leaving the journal unlocked.
pub(crate) async fn recover(store: &dyn Store, id: &str) -> Result<(), JournalError> {
    take_over(store, id, None).await.map(drop)
}

/// `failure` is why the last keeper could not write, if it left word of that.
fn end_all(state: &mut SessionState, writer: &mut Writer, failure: Option<&str>) {
    let (why, cause) = match failure {
        Some(failure) => (failure, Cause::Storage),
        None if state.is_imported() => ("the session was exported just then", Cause::Interrupted),
        None => ("its keeper ended unexpectedly", Cause::Interrupted),
    };
    let failed = |key: Option<&str>, what| {
        let message = match key.is_some_and(|key| state.may_lack_ending(key)) {
            true => {
                "Records are missing, so the outcome is unknown. It may have run to its end".into()
            }
            false => format!("{what}: {why}"),
        };
        Err(RpcError::internal(message).with_cause(cause))
    };
    let mut entries = Vec::new();
    for &request in state.requests().keys() {
        let resolution = Resolution { request, choice: None, by: Decider::TurnEnd };
        entries.push(Entry::RequestResolved(resolution));
    }
    entries
        .extend(state.completion(failed(state.running_key(), "The turn was interrupted"), false));
    for prompt in state.queued() {
        let response = failed(Some(&prompt.key), "The prompt never started");
        entries.push(Entry::PromptDropped(Ending::new(
            prompt.key.clone(),
            response,
            TurnSigns::default(),
        )));
    }
    for entry in entries {
        let ts = now();
        writer.entry(ts, &entry);
        state.apply(&Record { offset: writer.head(), ts, entry });
    }
}
