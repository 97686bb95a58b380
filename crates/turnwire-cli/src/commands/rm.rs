//! `turnwire rm`.

use std::time::Duration;

use turnwire::durable::{
    HostClient,
    wire::{Expiry, Listing},
};

use crate::{
    exit::Status,
    render::{self, counted},
    sessions::{self, HostChoice},
};

#[derive(clap::Args)]
pub struct Options {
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
    host: HostChoice,
}

/// The library's own advice for a bare number is seconds, which would delete nearly all.
fn an_age(text: &str) -> Result<Duration, &'static str> {
    humantime::parse_duration(text).map_err(|_| "give an age with its unit, such as 30d or 12h")
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let mut host = sessions::connect(&options.host)?;
    if let Some(limit) = options.older_than {
        return remove_old(&mut host, limit, options.force).await;
    }
    let mut chosen = Vec::new();
    // All are found first, so that a slip in one name deletes nothing.
    for session in &options.sessions {
        chosen.push(sessions::resolve(&mut host, &options.host, session).await?);
    }
    let mut status = Status::Success;
    for session in &chosen {
        let removed = remove(&mut host, session, options.force).await;
        sessions::report_failure("delete", session, removed, &mut status);
    }
    Ok(status)
}

async fn remove(
    host: &mut HostClient,
    session: &Listing,
    force: bool,
) -> Result<(), turnwire::Error> {
    if force && session.has_open_turn() {
        host.stop(&session.session_id, true).await?;
    }
    host.delete(&session.session_id).await
}

/// The listing only picks candidates. The host checks each again as it deletes it.
async fn remove_old(host: &mut HostClient, limit: Duration, force: bool) -> anyhow::Result<Status> {
    let expiry = Expiry { silent_for: limit.as_millis().try_into().unwrap_or(u64::MAX), force };
    let (mut deleted, mut status) = (0, Status::Success);
    for session in host.list().await.map_err(sessions::explain)? {
        if sessions::age(&session) < limit || (session.has_open_turn() && !force) {
            continue;
        }
        let expired = host.expire(&session.session_id, expiry).await;
        deleted += usize::from(expired == Ok(true));
        sessions::report_failure("delete", &session, expired.map(drop), &mut status);
    }
    render::tell(format_args!("deleted {}", counted(deleted, "session")));
    Ok(status)
}
