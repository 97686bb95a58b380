//! What the commands that go through a list of sessions share.

use std::time::{Duration, SystemTime};

use turnwire::{Error, RpcError, durable::wire::Listing};

use super::connect::explain;
use crate::{exit::Status, render};

/// The time since its last activity.
pub fn age(session: &Listing) -> Duration {
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    now.saturating_sub(Duration::from_millis(session.updated_at))
}

/// Reports a failure and notes it in `status`, so that the other sessions can still be seen to. A
/// session that has gone is no failure.
pub fn report_failure(
    verb: &str,
    session: &Listing,
    result: Result<(), Error>,
    status: &mut Status,
) {
    match result {
        Ok(()) => {}
        Err(Error::Rpc(refusal)) if refusal.code == RpcError::NOT_FOUND => {}
        Err(error) => {
            let name = session.name.as_ref().unwrap_or(&session.session_id);
            render::report(&explain(error).context(format!("could not {verb} `{name}`")));
            *status = Status::Failure;
        }
    }
}
