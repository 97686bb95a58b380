//! `session/list`: the journals' sessions, and the agent's own older ones.

use std::collections::HashSet;

use turnwire::{Json, proto::object};

use super::{Query, Visitor};
use crate::{Launch, host::real_spelling, journal::Stored};

/// Our sessions come whole on the first page, and the agent's cursor pages through the rest.
pub(super) fn merge(stored: Vec<Stored>, query: &Query, visitor: &Visitor) -> Json {
    let (cwd, is_first_page) =
        (query.listed_directory(), query.request.params.given("cursor").is_none());
    let is_in_directory =
        |own: &String| cwd.as_ref().is_none_or(|cwd| cwd == own || query.spellings.contains(own));
    let stored: Vec<_> = stored.into_iter().filter(|it| is_visitors(it, visitor)).collect();
    let known: HashSet<_> =
        stored.iter().flat_map(|it| [&it.summary.id, &it.summary.agent_session_id]).collect();
    let ours = stored
        .iter()
        .filter(|it| is_first_page && !it.summary.is_blank && is_in_directory(&it.summary.cwd));
    let ours = ours.map(|stored| describe(stored, cwd.as_deref()));
    let agents = query.agents_list.clone().unwrap_or_else(Json::null);
    let older = agents.get("sessions").map(|sessions| sessions.elements()).unwrap_or_default();
    let older = older
        .into_iter()
        .filter(|it| it.get_text("sessionId").is_some_and(|id| !known.contains(&id)));
    object! { "sessions": ours.chain(older).collect::<Vec<_>>(), "nextCursor": agents.get("nextCursor") }
}

/// Whether the session is of the visitor's agent, or the visitor has none.
pub(super) fn is_visitors(stored: &Stored, visitor: &Visitor) -> bool {
    let agent = &stored.summary.agent;
    visitor.launch.as_ref().filter(|_| visitor.may_create()).is_none_or(|own| {
        // A cluster's nodes each have their own default agent.
        *own == Launch::default()
 // An imported session has no agent yet.
 || *agent == Launch::default()
            || own.command == agent.command
            || (own.name.is_some() && own.name == agent.name)
    })
}

/// The sessions' spellings of a directory. This asks the file system.
pub(super) fn spellings(directory: &str, mut of_sessions: Vec<String>) -> Vec<String> {
    let real = real_spelling(directory);
    of_sessions.sort_unstable();
    of_sessions.dedup();
    of_sessions.retain(|cwd| real_spelling(cwd) == real);
    of_sessions
}

/// An editor gets a directory as it has spelled it, since it may compare the two as text.
fn describe(stored: &Stored, asked_cwd: Option<&str>) -> Json {
    let directories = Some(&stored.summary.additional_directories).filter(|it| !it.is_empty());
    let updated = jiff::Timestamp::from_millisecond(stored.updated_at as i64).ok();
    object! {
        "sessionId": stored.summary.id,
        "cwd": asked_cwd.unwrap_or(&stored.summary.cwd),
        "additionalDirectories": directories,
        "title": stored.summary.title,
        "updatedAt": updated.map(|time| time.to_string()),
    }
}
