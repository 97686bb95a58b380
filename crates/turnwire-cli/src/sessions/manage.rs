//! `turnwire cancel`, `stop` and `rm`.

use std::time::Duration;

use anyhow::Context;
use turnwire::{
    Json,
    durable::{
        Entry, Event,
        wire::{self, Expiry, Listing, State},
    },
    proto::object,
};

use super::{
    link::{Link, cancellation, is_not_found},
    list::age,
    quoted,
};
use crate::{
    exit::Status,
    interrupt::PATIENCE,
    render::{self, counted},
};

#[derive(clap::Args)]
pub struct Cancel {
    /// A name, an id, or the start of an id
    session: String,
    /// Also drop the prompts that wait
    #[arg(long)]
    queued: bool,
    #[command(flatten)]
    host: crate::remote::HostChoice,
}

#[derive(clap::Args)]
pub struct Stop {
    /// A name, an id, or the start of an id
    #[arg(required_unless_present = "all")]
    session: Option<String>,
    /// Stop every session, whatever it is doing
    #[arg(long, conflicts_with = "session")]
    all: bool,
    /// Even if that ends another session's turn in the same agent
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    host: crate::remote::HostChoice,
}

#[derive(clap::Args)]
pub struct Remove {
    /// Names, ids, or starts of ids
    #[arg(value_name = "SESSION", required_unless_present = "older_than")]
    sessions: Vec<String>,
    /// Delete all that have no open turn and have been silent this long, such as 12h or 30d
    #[arg(long, value_name = "AGE", conflicts_with = "sessions", value_parser = an_age)]
    older_than: Option<Duration>,
    /// End the agent of a session with an open turn, even if other sessions have turns in it
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    host: crate::remote::HostChoice,
}

/// The library's own advice for a bare number is seconds, which would delete nearly all.
fn an_age(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "give an age with its unit, such as 30d or 12h")
}

pub async fn cancel(options: Cancel) -> anyhow::Result<Status> {
    let mut link = Link::open(&options.host)?;
    let session = link.resolve(&options.session).await?;
    let snapshot = link.snapshot(&session).await?;
    anyhow::ensure!(
        !snapshot.may_be_behind,
        "this session is on node {}, which is unreachable",
        session.node.as_deref().unwrap_or_default()
    );
    let keys = snapshot.running.into_iter().chain(snapshot.queued);
    let mut keys: Vec<_> = keys.take(if options.queued { usize::MAX } else { 1 }).collect();
    if keys.is_empty() {
        render::tell("no turn is running");
        return Ok(Status::Success);
    }
    link.send(wire::CANCEL, cancellation(&session.session_id, &keys));
    let ended = async {
        while !keys.is_empty() {
            match link.next_aloud().await? {
                Event::Record { record, .. } => {
                    if let Entry::TurnCompleted(end) | Entry::PromptDropped(end) = record.entry {
                        keys.retain(|key| *key != end.key);
                    }
                }
                Event::Response { result, .. } => {
                    result.map_err(turnwire::Error::Rpc).context("could not cancel")?;
                }
                _ => {}
            }
        }
        Ok(Status::Success)
    };
    tokio::time::timeout(PATIENCE, ended).await.ok().with_context(|| {
        let name = quoted(&options.session) + &options.host.suffix();
        format!("the agent has not answered the cancel yet. To end it: turnwire stop {name}")
    })?
}

pub async fn stop(options: Stop) -> anyhow::Result<Status> {
    let mut link = Link::open(&options.host)?;
    let sessions = match &options.session {
        Some(session) => vec![link.resolve(session).await?],
        None => link.list().await?.into_iter().filter(|it| it.state != State::Stopped).collect(),
    };
    let mut failures = 0;
    for session in &sessions {
        // With `--all`, the other sessions of its agent are meant too.
        let stopped = link.stop(&session.session_id, options.force || options.all).await;
        failures += usize::from(!succeeded("stop", session, stopped));
    }
    Ok(if failures == 0 { Status::Success } else { Status::Failure })
}

pub async fn remove(options: Remove) -> anyhow::Result<Status> {
    let mut link = Link::open(&options.host)?;
    if let Some(limit) = options.older_than {
        return remove_old(&mut link, limit, options.force).await;
    }
    let mut sessions = Vec::new();
    // All are found first, so that a slip in one name deletes nothing.
    for session in &options.sessions {
        sessions.push(link.resolve(session).await?);
    }
    let mut status = Status::Success;
    for session in &sessions {
        let removal = async {
            if options.force && has_open_turn(session) {
                link.stop(&session.session_id, true).await?;
            }
            link.call("session/delete", object! { "sessionId": session.session_id }).await.map(drop)
        };
        if !succeeded("delete", session, removal.await) {
            status = Status::Failure;
        }
    }
    Ok(status)
}

/// The listing only picks candidates. The host checks each again as it deletes it.
async fn remove_old(link: &mut Link, limit: Duration, force: bool) -> anyhow::Result<Status> {
    let expiry = Expiry { silent_for: limit.as_millis().try_into().unwrap_or(u64::MAX), force };
    let (mut deleted, mut status) = (0, Status::Success);
    for session in link.list().await? {
        if age(&session) < limit || (has_open_turn(&session) && !force) {
            continue;
        }
        let params = Json::of(&expiry).with("sessionId", &session.session_id);
        let removal = link.call(wire::EXPIRE, params).await;
        if let Ok(result) = &removal {
            deleted += usize::from(result.field::<bool>("deleted")?);
        }
        if !succeeded("delete", &session, removal.map(drop)) {
            status = Status::Failure;
        }
    }
    render::tell(format_args!("deleted {}", counted(deleted, "session")));
    Ok(status)
}

/// Waits until no session of this machine has an open turn.
pub async fn await_turns() -> anyhow::Result<()> {
    let (mut link, mut last_said) = (Link::open(&Default::default())?, 0);
    loop {
        let open = link.list().await?.iter().filter(|it| has_open_turn(it)).count();
        if open == 0 {
            return Ok(());
        } else if std::mem::replace(&mut last_said, open) != open {
            render::tell(format_args!("waiting for {}; see `turnwire ls`", counted(open, "turn")));
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn has_open_turn(session: &Listing) -> bool {
    matches!(session.state, State::Running | State::Waiting)
}

/// Reports a failure, so that the other sessions can still be seen to. One that has gone is fine.
fn succeeded(verb: &str, session: &Listing, result: anyhow::Result<()>) -> bool {
    let Some(error) = result.err().filter(|error| !is_not_found(error)) else { return true };
    let name = session.name.as_ref().unwrap_or(&session.session_id);
    render::report(&error.context(format!("could not {verb} `{name}`")));
    false
}
