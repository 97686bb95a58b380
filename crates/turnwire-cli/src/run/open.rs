//! From a new connection to a session that is ready for its prompt.

use anyhow::Context;
use turnwire::{
    Client, Session,
    proto::{Settings, internal::Adjustment, object},
    schema::{McpServer, NewSessionRequest},
};

use crate::{args::RunOptions, settings};

pub async fn session(
    client: &Client,
    options: &RunOptions,
    mcp_servers: Vec<McpServer>,
) -> anyhow::Result<Session> {
    let request = NewSessionRequest::new(&options.cwd).mcp_servers(mcp_servers);
    let session = client.new_session_with(request).await.context("could not open a session")?;
    let offered = object! { "modes": session.modes(), "configOptions": session.config_options() };
    let mut adjustment = Adjustment::new(Settings::read(&offered), &settings::wanted(options));
    while let Some(request) = adjustment.next_request().map_err(settings::explain)? {
        let response = client.call_raw(request.0, &request.1.with("sessionId", session.id())).await;
        adjustment
            .handle_response(&request, response.map_err(Into::into))
            .map_err(settings::explain)?;
    }
    Ok(session)
}
