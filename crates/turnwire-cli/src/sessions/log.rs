//! `turnwire log`: a session's transcript.

use std::path::Path;

use anyhow::Context;
use turnwire::{
    Json,
    durable::{self, Entry, Event, wire},
    proto::object,
};

use super::{
    link::{Link, MAY_BE_BEHIND},
    permission::Permission,
    quoted,
    transcript::Transcript,
};
use crate::{
    exit::Status,
    render::{Ending, Screen},
};

/// How many records are searched at a time for an ending before `--from`.
const SEARCH_STEP: u64 = 256;

#[derive(clap::Args)]
pub struct Options {
    /// A name, an id, or the start of an id
    session: String,
    /// Start at this record. The first is 1
    #[arg(long, value_name = "OFFSET", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    from: u64,
    /// Go on printing as things happen
    #[arg(long, short)]
    follow: bool,
    /// Go on until the last queued turn has ended, and exit as `run` would for it
    #[arg(long)]
    wait: bool,
    /// Print each record as a line of JSON
    #[arg(long)]
    json: bool,
    /// Also show the agent's thoughts
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    host: crate::remote::HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let mut link = Link::open(&options.host)?;
    let session = link.resolve(&options.session).await?;
    let mut screen = Screen::for_transcript(options.verbose)?;
    screen.begin(&session.session_id, Path::new(&session.cwd));
    link.load(&session, options.from, &[], &wire::Attendance::READER);
    let status = print(&options, &session.session_id, &mut link, &mut screen).await;
    screen.finish().await?;
    status
}

async fn print(
    options: &Options,
    session: &str,
    link: &mut Link,
    screen: &mut Screen,
) -> anyhow::Result<Status> {
    let mut transcript = Transcript::default();
    // The keys that had not ended when the history did, in the order in which they run.
    let mut awaited: Option<Vec<String>> = None;
    let (mut last_key, mut last_ending) = (None, None);
    let name = quoted(&options.session) + &options.host.suffix();
    let waits = || format!("waiting for an answer: turnwire attach {name}");
    while !(options.wait && awaited.as_ref().is_some_and(Vec::is_empty)) {
        let event = match link.try_next() {
            Some(event) => event?,
            None => {
                screen.flush().await?;
                tokio::select! {
                    biased;
                    event = link.next() => event?,
                    Err(error) = screen.tick() => return Err(error.into()),
                }
            }
        };
        match event {
            Event::Record { record, .. } => {
                if options.json {
                    screen.record_as_json(&record);
                } else {
                    transcript.show(session, &record.entry, screen);
                }
                if let Entry::TurnCompleted(ending) | Entry::PromptDropped(ending) = record.entry {
                    awaited.iter_mut().for_each(|keys| keys.retain(|key| *key != ending.key));
                    if last_key.as_ref().is_none_or(|key| *key == ending.key) {
                        last_ending = Some(ending);
                    }
                }
            }
            Event::CaughtUp(snapshot) if awaited.is_none() => {
                if snapshot.may_be_behind {
                    screen.warn(MAY_BE_BEHIND);
                } else if snapshot.requests.iter().any(|it| Permission::read(it).is_some()) {
                    screen.warn(waits());
                }
                if !options.follow && !options.wait {
                    return Ok(Status::Success);
                }
                let keys =
                    awaited.insert(snapshot.running.into_iter().chain(snapshot.queued).collect());
                last_key = keys.last().cloned();
            }
            Event::Response { result, .. } => {
                result.map_err(turnwire::Error::Rpc).context("could not read the session")?;
            }
            event => link.news(&event).into_iter().for_each(|news| screen.warn(news)),
        }
        if screen.is_full() {
            screen.flush().await?;
        }
    }
    if last_ending.is_none() {
        last_ending = ending_before(options.from, session, link).await?;
    }
    Ok(last_ending.map_or(Status::Success, |ending| Ending::recorded(session, &ending).status()))
}

async fn ending_before(
    mut to: u64,
    session: &str,
    link: &mut Link,
) -> anyhow::Result<Option<durable::Ending>> {
    let mut found = None;
    while found.is_none() && to > 1 {
        let start = to.saturating_sub(SEARCH_STEP).max(1);
        let mut from = start;
        while from < to {
            let range = object! { "sessionId": session, "from": from, "to": to };
            let page = link.call(wire::READ, range).await.context("could not read the session")?;
            for record in page.field::<Vec<Json>>("records")? {
                let entry =
                    Entry::read(&record.field::<String>("kind")?, record.field("payload")?)?;
                if let Entry::TurnCompleted(ending) | Entry::PromptDropped(ending) = entry {
                    found = Some(ending);
                }
            }
            from = page.field::<u64>("next")?.max(from + 1);
        }
        to = start;
    }
    Ok(found)
}
