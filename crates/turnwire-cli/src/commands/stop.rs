//! `turnwire stop`.

use turnwire::durable::wire::State;

use crate::{
    exit::Status,
    sessions::{self, HostChoice},
};

#[derive(clap::Args)]
pub struct Options {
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
    host: HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let mut host = sessions::connect(&options.host)?;
    let chosen = match &options.session {
        Some(session) => vec![sessions::resolve(&mut host, &options.host, session).await?],
        None => {
            let mut listed = host.list().await.map_err(sessions::explain)?;
            listed.retain(|session| session.state != State::Stopped);
            listed
        }
    };
    let mut status = Status::Success;
    for session in &chosen {
        // With `--all`, the other sessions of its agent are meant too.
        let stopped = host.stop(&session.session_id, options.force || options.all).await;
        sessions::report_failure("stop", session, stopped, &mut status);
    }
    Ok(status)
}
