//! `turnwire cancel`.

use anyhow::{Context, anyhow, bail};
use turnwire::durable::{Event, HostClient};

use crate::{
    exit::Status,
    render,
    sessions::{self, CANCEL_PATIENCE, HostChoice},
};

#[derive(clap::Args)]
pub struct Options {
    /// A name, an id, or the start of an id
    session: String,
    /// Also drop the prompts that wait
    #[arg(long)]
    queued: bool,
    #[command(flatten)]
    host: HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let mut host = sessions::connect(&options.host)?;
    let session = sessions::resolve(&mut host, &options.host, &options.session).await?;
    let snapshot = sessions::attach_at_end(&mut host, &session).await?;
    if snapshot.may_be_behind {
        let node = session.node.unwrap_or_default();
        bail!("this session is on node {node}, which is unreachable");
    }
    let mut keys: Vec<_> = snapshot.running.into_iter().chain(snapshot.queued).collect();
    if keys.is_empty() {
        // The agent may be working without a sign of it.
        let call = host.cancel_work(&session.session_id);
        let confirmed = host.confirm(call).await.map_err(sessions::explain);
        if snapshot.is_working || !snapshot.requests.is_empty() {
            confirmed.context("could not cancel")?;
            let name = options.host.address(&options.session);
            render::tell(format_args!(
                "no turn is running, so the cancel went to the agent's other work. Background commands may go on until `turnwire stop {name}`"
            ));
        } else {
            render::tell("no turn is running");
        }
        return Ok(Status::Success);
    }
    if !options.queued {
        keys.truncate(1);
    }
    host.cancel(&session.session_id, &keys);
    let ended = await_endings(&mut host, &session.session_id, &keys);
    let Ok(ended) = tokio::time::timeout(CANCEL_PATIENCE, ended).await else {
        let name = options.host.address(&options.session);
        bail!("the agent has not answered the cancel yet. To end it: turnwire stop {name}");
    };
    ended.map(|()| Status::Success)
}

async fn await_endings(
    host: &mut HostClient,
    session: &str,
    keys: &[String],
) -> anyhow::Result<()> {
    while host.state(session).is_some_and(|state| state.is_any_open(keys)) {
        match host.next().await.map_err(sessions::explain)? {
            Event::Response { result, .. } => {
                result.map_err(turnwire::Error::Rpc).context("could not cancel")?;
            }
            Event::Detached { error, .. } => return Err(anyhow!(error.message)),
            event => {
                if let Some(news) = sessions::link_news(&event) {
                    render::tell(news);
                }
            }
        }
    }
    Ok(())
}
