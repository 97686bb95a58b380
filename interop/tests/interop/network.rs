//! The scenario over WebSocket and Streamable HTTP, between turnwire and the official SDKs.

use std::path::Path;

use agent_client_protocol_http::{AcpHttpServer, HttpClient};
use reqwest::header::{AUTHORIZATION, HeaderMap};
use tokio::net::TcpListener;
use turnwire::remote::Endpoint;
use turnwire_interop::{CHUNKS, PROMPTS, chunk, ours, sdk};

use crate::{
    sdks::Project,
    support::{command, host::Host, in_time, installed, output_of, rust},
};

async fn rust_client(url: &str, token: &str, cwd: &Path, earlier: Option<&str>) -> Vec<String> {
    let bearer = format!("Bearer {token}").parse().unwrap();
    let headers = HeaderMap::from_iter([(AUTHORIZATION, bearer)]);
    let builder = HttpClient::builder(url);
    let transport = builder.configure_http(|http| http.default_headers(headers).no_proxy());
    in_time(sdk::client(transport.build().unwrap(), cwd, earlier)).await.unwrap()
}

async fn typescript_client(
    url: &str,
    token: &str,
    cwd: &Path,
    earlier: Option<&str>,
) -> Vec<String> {
    let mut node = command(&["node".into(), installed("typescript/src/network.ts")]);
    node.arg(url).arg(cwd).args(earlier).env("TURNWIRE_TOKEN", token);
    serde_json::from_str(&output_of(&mut node).await).unwrap()
}

/// The client plays the scenario and disconnects. On a new connection it finds the history.
async fn serve_hosts(
    scheme: &str,
    client: impl AsyncFn(&str, &str, &Path, Option<&str>) -> Vec<String>,
) {
    let (project, host) = (Project::new(), Host::new());
    let server = host.serve(rust("our-agent")).await;
    let url = format!("{scheme}://{}/acp", server.address);
    let played = client(&url, &server.token, project.0.path(), None).await;

    let [session] = &host.session_ids()[..] else { panic!("there must be one session") };
    // A host joins each message's chunks, and gives each tool call once.
    let message = format!("agent_message_chunk {}", String::from_iter((0..CHUNKS).map(chunk)));
    let turn =
        |it| [format!("user_message_chunk {it}"), message.clone(), format!("tool_call {it}")];
    let history = Vec::from_iter(PROMPTS.into_iter().flat_map(turn).chain(["loaded".into()]));
    project.assert_played_and_loaded(&played, &history);
    assert_eq!(client(&url, &server.token, project.0.path(), Some(session)).await, history);
}

async fn our_client_drives_the_rust_server(scheme: &str) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("{scheme}://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, AcpHttpServer::new(sdk::agent).into_router()).into_future());
    let project = Project::new();
    let transport = Endpoint::new(&url).unwrap().open().await.unwrap();
    project.assert_played(&in_time(ours::client(transport, project.0.path())).await.unwrap());
}

#[tokio::test]
async fn serve_hosts_the_rust_client_on_websocket() {
    serve_hosts("ws", rust_client).await;
}

#[tokio::test]
async fn serve_hosts_the_rust_client_on_http() {
    serve_hosts("http", rust_client).await;
}

#[tokio::test]
async fn serve_hosts_the_typescript_client_on_websocket() {
    serve_hosts("ws", typescript_client).await;
}

#[tokio::test]
async fn serve_hosts_the_typescript_client_on_http() {
    serve_hosts("http", typescript_client).await;
}

#[tokio::test]
async fn our_client_drives_the_rust_server_on_websocket() {
    our_client_drives_the_rust_server("ws").await;
}

#[tokio::test]
async fn our_client_drives_the_rust_server_on_http() {
    our_client_drives_the_rust_server("http").await;
}
