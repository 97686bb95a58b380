//! Both roles on turnwire, with its defaults.

use std::time::Instant;

use anyhow::{Context, ensure};
use tokio::task::JoinSet;
use turnwire::{
    Agent, Client, RpcError, Session, StopReason, Transport, TurnEvent, agent, remote::Endpoint,
    schema::LoadSessionRequest, transport::Subprocess,
};

use crate::workload::{Payload, Route, Sample, Workload, part};

struct Streamer;

impl Agent for Streamer {
    async fn prompt(&self, turn: agent::Turn) -> agent::Result<StopReason> {
        let Workload { payload, updates, .. } =
            Workload::from_prompt(&turn.text()).map_err(RpcError::invalid_params)?;
        let mut texts = payload.texts();
        for index in 0..updates {
            match payload {
                Payload::Text(_) => turn.say(texts.numbered(index)).await?,
                _ => turn.update(payload.update(texts.numbered(index))).await?,
            }
        }
        Ok(StopReason::EndTurn)
    }
}

pub async fn agent() -> anyhow::Result<()> {
    Ok(agent::serve_stdio(Streamer).await?)
}

pub async fn client(workload: Workload, route: Route) -> anyhow::Result<Sample> {
    let (route, history) = match route {
        Route::History { of, through } => (*through, Some(of)),
        route => (route, None),
    };
    let (transport, agent) = match route {
        Route::Server { url, token } => {
            (Transport::durable(Endpoint::new(&url)?.token(token)), std::process::id())
        }
        Route::Command { words, variables } => {
            let mut command = std::process::Command::new(&words[0]);
            command.args(&words[1..]).envs(variables);
            Subprocess::new(command).spawn()?
        }
        _ => Subprocess::new(part(&["agent", "turnwire"])?).spawn()?,
    };
    let client = Client::connect(transport).await?;
    let seconds = match history {
        Some(session) => time_history(&client, session, workload).await?,
        None => time(&client, workload).await?,
    };
    let sample = Sample::take(seconds, agent);
    client.close().await;
    sample
}

async fn time_history(client: &Client, session: String, workload: Workload) -> anyhow::Result<f64> {
    let (started, mut index) = (Instant::now(), 0);
    let mut history = client.load_session(LoadSessionRequest::new(session, "/")).await?;
    while let Some(TurnEvent::Update(update)) = history.next().await {
        if let Some(text) = update.text() {
            workload.payload.check_text(text.as_bytes(), index)?;
            index += 1;
        }
    }
    history.outcome().await?;
    ensure!(index == workload.updates, "{index} updates arrived");
    Ok(started.elapsed().as_secs_f64())
}

async fn time(client: &Client, workload: Workload) -> anyhow::Result<f64> {
    let mut sessions = Vec::new();
    for _ in 0..workload.sessions {
        sessions.push(client.new_session("/").await?);
    }
    let started = Instant::now();
    let running: JoinSet<_> =
        sessions.into_iter().map(|session| drive(session, workload)).collect();
    running.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
    Ok(started.elapsed().as_secs_f64())
}

async fn drive(session: Session, workload: Workload) -> anyhow::Result<()> {
    let (prompt, payload) = (workload.prompt(), workload.payload);
    for _ in 0..workload.turns {
        let (mut turn, mut index) = (session.prompt(&prompt).await?, 0);
        while let Some(TurnEvent::Update(update)) = turn.next().await {
            match payload {
                Payload::Text(_) => {
                    payload.check_text(update.text().context("no text")?.as_bytes(), index)?
                }
                _ => payload.check_update(&update.decode()?, index)?,
            }
            if index == 0 && !workload.pause.is_zero() {
                tokio::time::sleep(workload.pause).await;
            }
            index += 1;
        }
        ensure!(turn.outcome().await?.stop_reason == StopReason::EndTurn);
        ensure!(index == workload.updates, "{index} updates arrived");
    }
    Ok(())
}
