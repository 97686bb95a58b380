//! Both roles on the official Rust SDK at its best: `ByteStreams` on tokio's non-blocking pipes, a
//! single-threaded runtime, and an agent that yields every 4 KiB.

use std::{
    collections::HashMap,
    os::fd::AsFd,
    process::Stdio,
    sync::{Arc, Mutex},
    time::Instant,
};

use agent_client_protocol::{
    Agent, ByteStreams, Client, ConnectTo, Error, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{ConnectionTo, schema::*},
};
use agent_client_protocol_http::{AcpHttpServer, HttpClient};
use anyhow::{Context, ensure};
use tokio::{net::unix::pipe, task::JoinSet};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};
use turnwire_bench::workload::{Route, Sample, Tally, Workload};

const YIELD_BYTES: usize = 4096;

pub async fn agent() -> anyhow::Result<()> {
    let input = pipe::Receiver::from_owned_fd(std::io::stdin().as_fd().try_clone_to_owned()?)?;
    let output = pipe::Sender::from_owned_fd(std::io::stdout().as_fd().try_clone_to_owned()?)?;
    Ok(streamer().connect_to(ByteStreams::new(output.compat_write(), input.compat())).await?)
}

fn streamer() -> impl ConnectTo<Client> {
    let mut sessions = 0_u64;
    Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| {
                responder.respond(InitializeResponse::new(ProtocolVersion::V1))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |_: NewSessionRequest, responder, _| {
                sessions += 1;
                // As long as the UUIDs that turnwire's agent gives.
                responder.respond(NewSessionResponse::new(format!("{sessions:036}")))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: PromptRequest, responder, client: ConnectionTo<Client>| {
                client.clone().spawn(async move {
                    stream(request, &client).await.map_err(failure)?;
                    responder.respond(PromptResponse::new(StopReason::EndTurn))
                })
            },
            on_receive_request!(),
        )
}

async fn stream(request: PromptRequest, client: &ConnectionTo<Client>) -> anyhow::Result<()> {
    let Some(ContentBlock::Text(prompt)) = request.prompt.first() else { anyhow::bail!("no text") };
    let Workload { payload, updates, .. } = Workload::from_prompt(&prompt.text)?;
    let (mut texts, mut unyielded) = (payload.texts(), 0);
    for index in 0..updates {
        let update = payload.update(texts.numbered(index));
        client.send_notification(SessionNotification::new(request.session_id.clone(), update))?;
        unyielded += payload.bytes();
        if unyielded >= YIELD_BYTES {
            unyielded = 0;
            tokio::task::yield_now().await;
        }
    }
    Ok(())
}

pub async fn server() -> anyhow::Result<()> {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
    eprintln!("listening on {}", listener.local_addr()?);
    let listener =
        axum::serve::ListenerExt::tap_io(listener, |socket| _ = socket.set_nodelay(true));
    Ok(axum::serve(listener, AcpHttpServer::new(streamer).into_router()).await?)
}

pub async fn client(workload: Workload, route: Route) -> anyhow::Result<Sample> {
    if let Some((url, _)) = route.server {
        return measure(HttpClient::with_endpoint(url)?, workload, std::process::id(), None).await;
    }
    let mut command = tokio::process::Command::from(route.command(&["sdk-agent"])?);
    let mut agent =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
    let (output, input) = agent.stdin.take().zip(agent.stdout.take()).context("no pipes")?;
    let id = agent.id().context("the agent has ended")?;
    let transport = ByteStreams::new(output.compat_write(), input.compat());
    measure(transport, workload, id, route.history).await
}

type Counts = Arc<Mutex<HashMap<SessionId, Tally>>>;

async fn measure(
    transport: impl ConnectTo<Client> + 'static,
    workload: Workload,
    agent_process: u32,
    history: Option<String>,
) -> anyhow::Result<Sample> {
    let counts = Counts::default();
    let counted = counts.clone();
    let client = Client.v1().on_receive_notification(
        async move |notification: SessionNotification, _| {
            let mut counts = counted.lock().expect("no holder panics");
            counts.entry(notification.session_id).or_default().add_update(&notification.update);
            Ok(())
        },
        on_receive_notification!(),
    );
    let run = async |agent: ConnectionTo<Agent>| {
        agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
        if let Some(session) = history {
            return Ok(load(agent, session, counts).await);
        }
        let mut sessions = Vec::new();
        for _ in 0..workload.sessions {
            sessions.push(
                agent.send_request(NewSessionRequest::new("/")).block_task().await?.session_id,
            );
        }
        let (expected, started) = (workload.expected(), Instant::now());
        let drives = sessions
            .into_iter()
            .map(|id| drive(agent.clone(), id, workload, expected, counts.clone()));
        let ended: anyhow::Result<()> =
            JoinSet::from_iter(drives).join_all().await.into_iter().collect();
        Ok(ended.and_then(|()| Sample::take(started.elapsed().as_secs_f64(), agent_process)))
    };
    client.connect_with(transport, run).await?
}

async fn load(agent: ConnectionTo<Agent>, id: String, counts: Counts) -> anyhow::Result<Sample> {
    let (request, started) =
        (LoadSessionRequest::new(id, std::env::current_dir()?), Instant::now());
    agent.send_request(request).block_task().await?;
    ensure!(!counts.lock().expect("no holder panics").is_empty(), "the history is empty");
    Ok(Sample::of(started.elapsed().as_secs_f64()))
}

async fn drive(
    agent: ConnectionTo<Agent>,
    id: SessionId,
    workload: Workload,
    expected: Tally,
    counts: Counts,
) -> anyhow::Result<()> {
    let prompt = workload.prompt();
    for _ in 0..workload.turns {
        let request = PromptRequest::new(id.clone(), vec![prompt.clone().into()]);
        ensure!(agent.send_request(request).block_task().await?.stop_reason == StopReason::EndTurn);
        counts.lock().expect("no holder panics").remove(&id).unwrap_or_default().check(expected)?;
    }
    Ok(())
}

fn failure(error: anyhow::Error) -> Error {
    Error::internal_error().data(error.to_string())
}
