//! Reaching a session's keeper, or doing without one.

use std::{io, time::Duration};

use async_trait::async_trait;
use tokio::time::{Instant, sleep, timeout};
use turnwire::{
    Json, RpcError, Transport,
    durable::{
        Call,
        wire::{self, Expiry, FindParams, Speaker, State},
    },
    proto::{Batch, Message, object},
};

use super::{Host, Sessions, directory, links};
use crate::{
    gateway::Operation,
    journal::{self, JournalError, Stored},
    keeper::Introduction,
};

/// How long a keeper may take to answer, or to finish leaving.
const PATIENCE: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(10);

/// Where a host's keepers run.
#[async_trait]
pub(super) trait Keepers: Send + Sync {
    /// Starts one, and gives its first link.
    async fn start(&self) -> io::Result<Transport>;

    async fn connect(&self, socket: &str) -> io::Result<Transport>;

    /// Waits for those that would end with this process.
    async fn finish(&self) {}
}

/// What came of looking for a session's keeper.
enum KeeperSearch {
    Reached(Transport),
    /// The session has a keeper that cannot be talked to, for this reason.
    Unresponsive(Stored, RpcError),
    NoKeeper(Stored),
}

#[async_trait]
impl Sessions for Host {
    async fn link(
        &self,
        session: Option<&str>,
        introduction: &Introduction,
    ) -> Result<Transport, RpcError> {
        if let Some(session) = session {
            match self.find_keeper(session, introduction).await? {
                KeeperSearch::Reached(link) => return Ok(link),
                KeeperSearch::Unresponsive(_, why) => return Err(why),
                KeeperSearch::NoKeeper(stored) => {
                    // That saves a process, and Codex refuses a thread that another has just had.
                    if let Some(socket) = &stored.summary.former_keeper
                        && let Ok(link) = self.keepers.connect(socket).await
                        && let Ok(link) = introduce(link, introduction).await
                    {
                        return Ok(link);
                    }
                }
            }
        }
        let failed = |why: &dyn std::fmt::Display| {
            RpcError::internal(format!("Could not start a keeper: {why}"))
        };
        let link = match self.keepers.start().await {
            // A keeper's socket cannot be made on such a disk, but its sessions can be read.
            Err(error) if session.is_some() && is_about_writing(&error) => {
                Self::for_reading(self.store.clone()).keepers.start().await
            }
            started => started,
        };
        let link = link.map_err(|error| failed(&error))?;
        introduce(link, introduction).await.map_err(|error| failed(&error.message))
    }

    async fn answer(&self, operation: Operation) -> Result<Vec<Stored>, RpcError> {
        match operation {
            Operation::List => self.list().await.map_err(RpcError::internal),
            Operation::Find(wanted) => self.find(&wanted).await.map_err(RpcError::internal),
            Operation::Stop(session, force) => self
                .end(&session, &Call::Stop, &object! { "force": force })
                .await
                .map(|()| Vec::new()),
            Operation::Delete(session) => self.delete(&session, &object! {}).await,
            Operation::DeleteInAgentToo(session) => {
                self.delete(&session, &Speaker::Editor.add_to(&object! {})).await
            }
            Operation::Expire(session, expiry) => {
                let stored = self.store.get(&session).await.map_err(RpcError::internal)?;
                let is_deleted = retry(|| self.expire(&session, expiry)).await?;
                Ok(if is_deleted { Vec::from_iter(stored) } else { Vec::new() })
            }
        }
    }

    async fn directory(&self, params: Json) -> Result<Json, RpcError> {
        let resolved = tokio::task::spawn_blocking(move || directory::resolve(&params)).await;
        resolved.map_err(RpcError::internal)?
    }
}

impl Host {
    async fn find_keeper(
        &self,
        session: &str,
        introduction: &Introduction,
    ) -> Result<KeeperSearch, RpcError> {
        let deadline = Instant::now() + PATIENCE;
        loop {
            let stored = self.store.get(session).await.map_err(|error| error.to_rpc(session))?;
            let stored = stored.ok_or_else(|| RpcError::unknown_session(session))?;
            let Some(keeper) = stored.summary.keeper.as_ref().filter(|_| stored.is_held) else {
                // Whoever has the lock is about to give an address, or to let go.
                if stored.is_held && Instant::now() < deadline {
                    sleep(PAUSE).await;
                    continue;
                }
                return Ok(KeeperSearch::NoKeeper(stored));
            };
            let error = match self.keepers.connect(&keeper.socket).await {
                Ok(link) => match introduce(link, introduction).await {
                    Ok(link) => return Ok(KeeperSearch::Reached(link)),
                    Err(error) => error,
                },
                Err(error) => {
                    RpcError::new(wire::TRY_AGAIN, format!("its keeper cannot be reached: {error}"))
                }
            };
            // A keeper that is leaving has closed its socket, and soon frees the lock.
            if error.code != wire::TRY_AGAIN || Instant::now() >= deadline {
                let why = format!(
                    "Session {session}: {}. `turnwire stop` ends it, and keeps the history",
                    error.message
                );
                return Ok(KeeperSearch::Unresponsive(stored, RpcError::internal(why)));
            }
            sleep(PAUSE).await;
        }
    }

    /// Every session, the latest first. Whoever sees a dead keeper's session tidies it up.
    async fn list(&self) -> Result<Vec<Stored>, JournalError> {
        let mut sessions = Vec::new();
        for mut stored in self.store.list().await? {
            if stored.is_orphaned() {
                let recovered = self.recover(&stored).await;
                let Some(now) = self.store.get(&stored.summary.id).await? else { continue };
                let error = match recovered {
                    Ok(()) | Err(JournalError::Held) => None,
                    Err(error) => Some(error.to_string()),
                };
                stored = Stored { error, ..now };
            }
            sessions.push(stored);
        }
        sessions.sort_by_key(|stored| std::cmp::Reverse(stored.updated_at));
        Ok(sessions)
    }

    async fn recover(&self, stored: &Stored) -> Result<(), JournalError> {
        let recovered = journal::recover(&*self.store, &stored.summary.id).await;
        // A journal that cannot be read is no reason to leave its agent running.
        if let Err(
            JournalError::Damaged { .. } | JournalError::Newer { .. } | JournalError::Io { .. },
        ) = &recovered
        {
            stored.summary.end_orphans().await;
        }
        recovered
    }

    async fn find(&self, wanted: &FindParams) -> Result<Vec<Stored>, JournalError> {
        let named = self.store.named(&wanted.cwd, &wanted.session).await?;
        let exact = if named.is_some() { named } else { self.store.get(&wanted.session).await? };
        if exact.is_some() || wanted.session.is_empty() {
            return Ok(exact.into_iter().collect());
        }
        // The link that leads from a name to its session is only a cache.
        let mut all = self.store.list().await?;
        let has_name = |it: &Stored| {
            it.summary.cwd == wanted.cwd && it.summary.name.as_ref() == Some(&wanted.session)
        };
        Ok(match all.iter().position(has_name) {
            Some(index) => vec![all.swap_remove(index)],
            None if wanted.name_only => Vec::new(),
            None => loose_matches(all, &wanted.session),
        })
    }

    /// Gives what the session was.
    async fn delete(&self, session: &str, params: &Json) -> Result<Vec<Stored>, RpcError> {
        let stored = self.store.get(session).await.map_err(RpcError::internal)?;
        match self.end(session, &Call::DeleteSession, params).await {
            Err(error) if error.code != RpcError::NOT_FOUND => Err(error),
            _ => Ok(stored.into_iter().collect()),
        }
    }

    /// Stops or deletes a session, through its keeper if it has one. That works on a keeper of any
    /// version, which is then ended by a signal.
    async fn end(&self, session: &str, method: &Call, params: &Json) -> Result<(), RpcError> {
        let force = params.field("force").unwrap_or(false);
        retry(|| async move {
            match self.find_keeper(session, &Introduction::of_host()).await {
                Ok(KeeperSearch::Reached(mut link)) => {
                    call(&mut link, method, &params.with("sessionId", session)).await.map(drop)
                }
                Ok(KeeperSearch::Unresponsive(stored, why)) => {
                    self.end_unresponsive_keeper(&stored, why, force).await?;
                    Err(JournalError::Held.to_rpc(session))
                }
                Ok(KeeperSearch::NoKeeper(stored)) => {
                    self.end_without_keeper(session, Some(stored), method).await
                }
                Err(_) if *method != Call::Stop => {
                    self.end_without_keeper(session, None, method).await
                }
                Err(error) => Err(error),
            }
        })
        .await
    }

    /// Whoever has the session's lock decides, since a prompt may have come since any listing.
    async fn expire(&self, session: &str, expiry: Expiry) -> Result<bool, RpcError> {
        match self.find_keeper(session, &Introduction::of_host()).await {
            Ok(KeeperSearch::Reached(mut link)) => {
                let params = Json::of(&expiry).with("sessionId", session);
                match call(&mut link, &Call::Expire, &params).await {
                    Ok((result, _)) => Ok(result.field("deleted")?),
                    Err(error) if error.code == RpcError::METHOD_NOT_FOUND => {
                        Err(RpcError::internal(
                            "its keeper is of an earlier version; `turnwire stop` ends that",
                        ))
                    }
                    Err(error) => Err(error),
                }
            }
            Ok(KeeperSearch::Unresponsive(_, why)) => Err(why),
            Ok(KeeperSearch::NoKeeper(_)) | Err(_) => {
                let changed_by = journal::now().saturating_sub(expiry.silent_for);
                self.store.expire(session, changed_by).await.map_err(|error| error.to_rpc(session))
            }
        }
    }

    async fn end_without_keeper(
        &self,
        session: &str,
        stored: Option<Stored>,
        method: &Call,
    ) -> Result<(), RpcError> {
        if let Some(stored) = stored.filter(Stored::is_orphaned)
            && self.recover(&stored).await == Err(JournalError::Held)
        {
            return Err(JournalError::Held.to_rpc(session));
        }
        if *method == Call::Stop {
            Ok(())
        } else {
            self.store.remove(session).await.map_err(|error| error.to_rpc(session))
        }
    }

    async fn end_unresponsive_keeper(
        &self,
        stored: &Stored,
        why: RpcError,
        force: bool,
    ) -> Result<(), RpcError> {
        let process =
            stored.summary.keeper.as_ref().and_then(|keeper| keeper.process.as_ref()).ok_or(why)?;
        let sessions = self.store.list().await.map_err(RpcError::internal)?;
        for Stored { summary: other, .. } in &sessions {
            let shares_keeper =
                other.id != stored.summary.id && other.keeper == stored.summary.keeper;
            if shares_keeper && !force && matches!(other.state, State::Running | State::Waiting) {
                return Err(crate::keeper::shares_agent(&other.id));
            }
        }
        process.end().await;
        Ok(())
    }
}

fn is_about_writing(error: &io::Error) -> bool {
    use io::ErrorKind::{PermissionDenied, QuotaExceeded, ReadOnlyFilesystem, StorageFull};
    matches!(error.kind(), PermissionDenied | QuotaExceeded | ReadOnlyFilesystem | StorageFull)
}

/// Tries again while the session passes from one keeper to another.
async fn retry<T, F>(attempt: impl Fn() -> F) -> Result<T, RpcError>
where
    F: Future<Output = Result<T, RpcError>>,
{
    let deadline = Instant::now() + 2 * PATIENCE;
    loop {
        match attempt().await {
            Err(error) if error.code == wire::TRY_AGAIN && Instant::now() < deadline => {
                sleep(PAUSE).await
            }
            outcome => return outcome,
        }
    }
}

/// The sessions that have this name, or else whose ids start with it.
pub(crate) fn loose_matches(sessions: Vec<Stored>, wanted: &str) -> Vec<Stored> {
    let (named, others): (Vec<_>, Vec<_>) =
        sessions.into_iter().partition(|it| it.summary.name.as_deref() == Some(wanted));
    let prefixed = others.into_iter().filter(|it| it.summary.id.starts_with(wanted));
    if named.is_empty() { prefixed.collect() } else { named }
}

async fn introduce(
    mut link: Transport,
    introduction: &Introduction,
) -> Result<Transport, RpcError> {
    let (answer, unread) =
        timeout(PATIENCE, call(&mut link, &Call::Introduce, &Json::of(introduction)))
            .await
            .map_err(|_| RpcError::internal("its keeper does not answer"))??;
    match answer.field::<u64>("version") {
        Ok(wire::VERSION) => Ok(links::put_back(unread, link)),
        _ => Err(RpcError::internal("its keeper is of another version of turnwire")),
    }
}

/// One request on a link that has no other. Gives its result, and the frames read past it.
async fn call(
    link: &mut Transport,
    method: &Call,
    params: &Json,
) -> Result<(Json, Vec<turnwire::transport::Frame>), RpcError> {
    let gone = |reason| RpcError::new(wire::TRY_AGAIN, format!("its keeper ended: {reason}"));
    let (mut request, mut frames) = (Batch::default(), Vec::new());
    request.request(&0.into(), method.method(), params);
    link.writer.write(&request).await.map_err(gone)?;
    loop {
        link.reader.read(&mut frames).await.map_err(gone)?;
        let mut unread = frames.drain(..);
        while let Some(frame) = unread.next() {
            if let Ok(Message::Response { result, .. }) = Message::parse(frame) {
                return Ok((result?.compact(), unread.collect()));
            }
        }
    }
}
