//! From a new connection to a session that is ready for its prompt.

use anyhow::Context;
use turnwire::{
    Client, Session,
    schema::{McpServer, NewSessionRequest, SessionConfigOption},
};

use crate::{
    args::RunOptions,
    settings::{self, Adjustable, Change},
};

pub async fn session(
    client: &Client,
    options: &RunOptions,
    mcp_servers: Vec<McpServer>,
) -> anyhow::Result<Session> {
    let request = NewSessionRequest::new(&options.cwd).mcp_servers(mcp_servers);
    let mut session = client.new_session_with(request).await.context("could not open a session")?;
    settings::apply(options, session.modes(), session.config_options(), false, &mut session)
        .await?;
    Ok(session)
}

impl Adjustable for Session {
    async fn change(&mut self, change: Change) -> anyhow::Result<Option<Vec<SessionConfigOption>>> {
        Ok(match change {
            Change::Mode(mode) => self.set_mode(mode).await.map(|()| None)?,
            Change::Option(id, value) => Some(self.set_config_option(id, value).await?),
        })
    }
}
