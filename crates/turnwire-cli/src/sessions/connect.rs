//! A command's connection to its host.

use anyhow::{Context, anyhow};
use turnwire::{
    CloseReason,
    durable::{Attach, Event, HostClient, HostOptions, Snapshot, Start, wire::Listing},
    proto::object,
};
use turnwire_host::Visitor;

use super::{host_choice::HostChoice, local};
use crate::{
    config::{AgentChoice, AgentSpec, Config},
    render,
};

/// What a command has to do with an agent of its own choice.
#[derive(Clone, Copy)]
pub enum AgentUse<'a> {
    None,
    /// It is for an imported session, which has none.
    Offer(&'a AgentChoice),
    /// It is started at once, for a new session.
    Start(&'a AgentChoice),
}

/// A connection that starts no agent, and tells of a broken link on standard error.
pub fn connect(choice: &HostChoice) -> anyhow::Result<HostClient> {
    connect_with(choice, AgentUse::None, false, render::tell)
}

pub fn connect_with(
    choice: &HostChoice,
    agent_use: AgentUse,
    wants_stderr: bool,
    mut tell: impl FnMut(String) + Send + Sync + 'static,
) -> anyhow::Result<HostClient> {
    let agent = match agent_use {
        AgentUse::None => None,
        AgentUse::Offer(agent) | AgentUse::Start(agent) => Some(agent),
    };
    let about = object! { "name": "turnwire", "version": env!("CARGO_PKG_VERSION") };
    let options = HostOptions {
        initialize: object! { "clientCapabilities": render::capabilities(), "clientInfo": about },
        starts_agent: matches!(agent_use, AgentUse::Start(_)),
        wants_stderr,
        on_link: Box::new(move |outage| tell(describe_link(outage))),
    };
    if let Some(remote) = choice.remote(agent, &[])? {
        return Ok(HostClient::with_options(remote, options));
    }
    let launch = match agent {
        Some(agent) => Some(local::launch(&AgentSpec::resolve(agent, &Config::load()?)?)?),
        None => None,
    };
    Ok(HostClient::with_options(local::host()?.connector(Visitor::local(launch)), options))
}

/// Attaches as a reader, and gives what is open in the session.
pub async fn attach_at_end(host: &mut HostClient, session: &Listing) -> anyhow::Result<Snapshot> {
    host.attach(session, &Attach::reading(Start::End));
    host.caught_up().await.map_err(explain).context("could not open the session")
}

/// What to tell the user if the event is about the link.
pub fn link_news(event: &Event) -> Option<String> {
    match event {
        Event::Offline(why) => Some(describe_link(Some(why))),
        Event::Online => Some(describe_link(None)),
        _ => None,
    }
}

fn describe_link(outage: Option<&str>) -> String {
    match outage {
        Some(why) => format!("lost the host ({why}); trying again"),
        None => "the host is back".into(),
    }
}

/// An error of a [`HostClient`], as the command reports it.
pub fn explain(error: turnwire::Error) -> anyhow::Error {
    match error {
        turnwire::Error::Closed(CloseReason::Refused(why)) => anyhow!(why),
        turnwire::Error::Closed(reason) => anyhow!(reason).context("could not reach the host"),
        error => error.into(),
    }
}
