//! `turnwire export`: one session as one stream.

use std::io::{IsTerminal, Write};

use anyhow::{Context, anyhow};
use turnwire::durable::{Attach, Event, Start};
use turnwire_host::journal::Export;

use crate::{
    exit::{Status, Usage},
    render,
    sessions::{self, Gaps, HostChoice},
};

#[derive(clap::Args)]
pub struct Options {
    /// A name, an id, or the start of an id
    session: String,
    #[command(flatten)]
    host: HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    if std::io::stdout().is_terminal() {
        return Err(Usage("an export is binary. Send it to a file: > NAME.turnwire".into()).into());
    }
    let mut host = sessions::connect(&options.host)?;
    let session = sessions::resolve(&mut host, &options.host, &options.session).await?;
    host.attach(&session, &Attach::reading(Start::Offset(1)));
    let (mut export, mut gaps) = (Export::default(), Gaps::default());
    let snapshot = loop {
        match host.next().await.map_err(sessions::explain)? {
            Event::Record { record, .. } => {
                gaps.note(&record);
                write(&export.push(&record, &session.session_id)?)?;
            }
            Event::CaughtUp(snapshot) => break snapshot,
            Event::Response { result: Err(error), .. } | Event::Detached { error, .. } => {
                return Err(anyhow!(error.message)).context("could not read the session");
            }
            event => sessions::link_news(&event).into_iter().for_each(render::tell),
        }
    };
    write(&export.finish()?)?;
    if snapshot.may_be_behind {
        render::tell(sessions::MAY_BE_BEHIND);
    } else if snapshot.running.is_some() {
        render::tell("a turn is running, and the export has it up to now");
    }
    gaps.check().map(|()| Status::Success)
}

fn write(bytes: &[u8]) -> anyhow::Result<()> {
    if bytes.is_empty() {
        return Ok(());
    }
    let mut output = std::io::stdout().lock();
    output.write_all(bytes).and_then(|()| output.flush()).context("could not write the export")
}
