//! `turnwire log`: a session's transcript.

use std::path::Path;

use anyhow::{Context, anyhow};
use turnwire::durable::{self, Attach, Event, HostClient, Snapshot, Start};

use crate::{
    exit::Status,
    render::{Ending, Screen},
    sessions::{self, Gaps, HostChoice},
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
    /// Print the log of its keeper instead, with the agent's standard error
    #[arg(long, conflicts_with_all = ["from", "follow", "wait", "json"])]
    keeper: bool,
    /// Also show the agent's thoughts
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    host: HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let mut host = sessions::connect(&options.host)?;
    let session = sessions::resolve(&mut host, &options.host, &options.session).await?;
    let mut screen = Screen::for_transcript(options.verbose)?;
    if options.keeper {
        let log = host.keeper_log(&session.session_id).await.map_err(sessions::explain);
        screen.plain_text(&log.context("could not read the keeper's log")?);
        screen.finish().await?;
        return Ok(Status::Success);
    }
    screen.begin(&session.session_id, Path::new(&session.cwd));
    host.attach(&session, &Attach::reading(Start::Offset(options.from)));
    let mut log = Log { options, host, session: session.session_id, screen, gaps: Gaps::default() };
    let status = log.print().await;
    log.screen.finish().await?;
    log.gaps.check().and(status)
}

struct Log {
    options: Options,
    host: HostClient,
    session: String,
    screen: Screen,
    gaps: Gaps,
}

impl Log {
    async fn print(&mut self) -> anyhow::Result<Status> {
        let snapshot = self.print_history().await?;
        if snapshot.may_be_behind {
            self.screen.warn(sessions::MAY_BE_BEHIND);
        } else if snapshot.requests.iter().any(|request| request.is_permission()) {
            let address = self.options.host.address(&self.options.session);
            self.screen.warn(sessions::awaits_answer(&address));
        }
        if let (true, Err(damage)) = (self.options.follow, self.gaps.check()) {
            self.screen.warn(damage);
        }
        if self.options.wait {
            let open: Vec<_> = snapshot.running.into_iter().chain(snapshot.queued).collect();
            let ending = self.print_until_ended(&open).await?;
            return Ok(ending.map_or(Status::Success, |ending| {
                Ending::recorded(&self.session, &ending).status()
            }));
        }
        while self.options.follow {
            self.print_next().await?;
        }
        Ok(Status::Success)
    }

    async fn print_history(&mut self) -> anyhow::Result<Snapshot> {
        loop {
            if let Event::CaughtUp(snapshot) = self.print_next().await? {
                return Ok(snapshot);
            }
        }
    }

    /// Gives the ending of the last of these prompts. Without any, it gives the session's latest.
    async fn print_until_ended(
        &mut self,
        keys: &[String],
    ) -> anyhow::Result<Option<durable::Ending>> {
        let Some(last_key) = keys.last() else { return self.latest_ending().await };
        let mut last_ending = None;
        while self.host.state(&self.session).is_some_and(|state| state.is_any_open(keys)) {
            if let Event::Record { record, .. } = self.print_next().await?
                && let Some(ending) = record.entry.ending().filter(|it| it.key == *last_key)
            {
                last_ending = Some(ending.clone());
            }
        }
        Ok(last_ending)
    }

    #[inline]
    async fn print_next(&mut self) -> anyhow::Result<Event> {
        if self.screen.is_full() {
            self.screen.flush().await?;
        }
        let event = match self.host.try_next() {
            Some(event) => event,
            None => {
                self.screen.flush().await?;
                tokio::select! {
                    biased;
                    event = self.host.next() => event.map_err(sessions::explain)?,
                    Err(error) = self.screen.tick() => return Err(error.into()),
                }
            }
        };
        let is_missing = matches!(&event, Event::Record { record, .. } if self.gaps.note(record));
        match &event {
            _ if is_missing && self.options.json => {}
            Event::Record { record, .. } if self.options.json => self.screen.record_as_json(record),
            Event::Record { record, settled, session } => {
                if let Some(state) = self.host.state(session) {
                    sessions::show_record(
                        &record.entry,
                        settled.as_deref(),
                        state,
                        &mut self.screen,
                    );
                }
            }
            Event::Response { result: Err(error), .. } => {
                return Err(turnwire::Error::Rpc(error.clone()))
                    .context("could not read the session");
            }
            Event::Detached { error, .. } => return Err(anyhow!(error.message.clone())),
            event => {
                if let Some(news) = sessions::link_news(event) {
                    self.screen.warn(news);
                }
            }
        }
        Ok(event)
    }

    /// It may lie before `--from`, and is then searched for backwards.
    async fn latest_ending(&mut self) -> anyhow::Result<Option<durable::Ending>> {
        let mut found =
            self.host.state(&self.session).and_then(|state| state.last_ending().cloned());
        let mut end = self.options.from;
        while found.is_none() && end > 1 {
            let start = end.saturating_sub(SEARCH_STEP).max(1);
            let mut next = start;
            while next < end {
                let page = self.host.read(&self.session, next..end).await;
                let page = page.map_err(sessions::explain).context("could not read the session")?;
                let latest = page.records.iter().rev().find_map(|record| record.entry.ending());
                found = latest.cloned().or(found);
                next = page.next.max(next + 1);
            }
            end = start;
        }
        Ok(found)
    }
}
