//! `session/list`: the journals' sessions, and the agent's own older ones.

use std::collections::HashSet;

use turnwire::{Json, proto::object};

use super::Visitor;
use crate::{Launch, journal::Stored};

/// Our sessions come whole on the first page, and the agent's cursor pages through the rest.
pub(super) fn merge(
    stored: Vec<Stored>,
    agents: Option<Json>,
    params: &Json,
    visitor: &Visitor,
) -> Json {
    let (cwd, is_first_page) = (params.get_text("cwd"), params.given("cursor").is_none());
    let stored: Vec<_> = stored.into_iter().filter(|it| is_visitors(it, visitor)).collect();
    let known: HashSet<_> =
        stored.iter().flat_map(|it| [&it.summary.id, &it.summary.agent_session_id]).collect();
    let ours = stored
        .iter()
        .filter(|it| is_first_page && cwd.as_ref().is_none_or(|cwd| *cwd == it.summary.cwd));
    let agents = agents.unwrap_or_else(Json::null);
    let older = agents.get("sessions").map(|sessions| sessions.elements()).unwrap_or_default();
    let older = older
        .into_iter()
        .filter(|it| it.get_text("sessionId").is_some_and(|id| !known.contains(&id)));
    object! { "sessions": ours.map(describe).chain(older).collect::<Vec<_>>(), "nextCursor": agents.get("nextCursor") }
}

/// Whether the session is of the visitor's agent, or the visitor has none.
pub(super) fn is_visitors(stored: &Stored, visitor: &Visitor) -> bool {
    let agent = &stored.summary.agent;
    visitor.launch.as_ref().filter(|_| visitor.may_create()).is_none_or(|own| {
        // A cluster's nodes each have their own default agent.
        *own == Launch::default()
            || own.command == agent.command
            || (own.name.is_some() && own.name == agent.name)
    })
}

fn describe(stored: &Stored) -> Json {
    let updated = jiff::Timestamp::from_millisecond(stored.updated_at as i64).ok();
    object! {
        "sessionId": stored.summary.id,
        "cwd": stored.summary.cwd,
        "title": stored.summary.title,
        "updatedAt": updated.map(|time| time.to_string()),
    }
}
