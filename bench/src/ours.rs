//! Both roles on turnwire, with its defaults.

use std::time::Instant;

use anyhow::ensure;
use tokio::task::JoinSet;
use turnwire::{
    Agent, Client, RpcError, Session, StopReason, Transport, TurnEvent, agent,
    schema::LoadSessionRequest,
};

use crate::workload::{Payload, Sample, Tally, Workload};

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

pub async fn client(
    transport: Transport,
    agent: u32,
    workload: Workload,
    history: Option<String>,
) -> anyhow::Result<Sample> {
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
    let (mut text, started) = (String::new(), Instant::now());
    let mut history = client.load_session(LoadSessionRequest::new(session, "/")).await?;
    while let Some(TurnEvent::Update(update)) = history.next().await {
        text.extend(update.text());
    }
    history.outcome().await?;
    let (seconds, mut tally) = (started.elapsed().as_secs_f64(), Tally::default());
    // A load joins the chunks, so they are cut apart again.
    text.as_bytes().chunks(workload.payload.bytes()).for_each(|chunk| tally.add(chunk));
    tally.check(workload.expected()).map(|()| seconds)
}

async fn time(client: &Client, workload: Workload) -> anyhow::Result<f64> {
    let mut sessions = Vec::new();
    for _ in 0..workload.sessions {
        sessions.push(client.new_session("/").await?);
    }
    let (expected, started) = (workload.expected(), Instant::now());
    let running: JoinSet<_> =
        sessions.into_iter().map(|session| drive(session, workload, expected)).collect();
    running.join_all().await.into_iter().collect::<anyhow::Result<()>>()?;
    Ok(started.elapsed().as_secs_f64())
}

async fn drive(session: Session, workload: Workload, expected: Tally) -> anyhow::Result<()> {
    let prompt = workload.prompt();
    for _ in 0..workload.turns {
        let (mut turn, mut tally) = (session.prompt(&prompt).await?, Tally::default());
        while let Some(TurnEvent::Update(update)) = turn.next().await {
            match update.text() {
                Some(text) => tally.add(text.as_bytes()),
                None => tally.add_update(&update.decode()?),
            }
            if tally.count == 1 && !workload.pause.is_zero() {
                tokio::time::sleep(workload.pause).await;
            }
        }
        ensure!(turn.outcome().await?.stop_reason == StopReason::EndTurn);
        tally.check(expected)?;
    }
    Ok(())
}
