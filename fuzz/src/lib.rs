//! A whole host in memory and on virtual time, for the targets that need one.

use std::{sync::Arc, time::Duration};

use turnwire::{
    Agent, StopReason, Transport,
    agent::{Result, Turn},
    transport::{Batch, Frame},
};
use turnwire_host::{
    Host, KeeperOptions, Launch, Visitor,
    journal::{Memory, Segment, Store, Summary},
};

pub const HELLO: &str = r#"{"jsonrpc":"2.0","id":"hello","method":"initialize","params":{"protocolVersion":1,"_meta":{"turnwire":{"version":1}}}}"#;

struct Echo;

impl Agent for Echo {
    async fn prompt(&self, turn: Turn) -> Result<StopReason> {
        turn.say(turn.text()).await?;
        Ok(StopReason::EndTurn)
    }
}

/// Sends each line to a host whose session `s` has this journal, and gives all that comes back.
pub fn exchange<'a>(journal: &str, lines: impl IntoIterator<Item = &'a str>) -> Vec<Frame> {
    let mut runtime = tokio::runtime::Builder::new_current_thread();
    runtime.enable_time().start_paused(true).build().unwrap().block_on(async {
        let store = Memory::default();
        let made = store.create(Summary { id: "s".into(), ..Summary::default() }).await.unwrap();
        made.append(segments(journal), None).await.unwrap();
        drop(made);
        let (store, launcher) = (Arc::new(store), Arc::new(|| Echo));
        let host = Host::in_process(KeeperOptions { store, launcher, idle: Duration::ZERO });
        let (mut client, far) = Transport::pair();
        let visitor =
            Visitor { environment: Arc::default(), ..Visitor::local(Some(Launch::default())) };
        tokio::spawn(async move { host.serve(far, visitor).await });
        let mut frames = Vec::new();
        for line in lines {
            _ = client.writer.write(&Batch::from_iter([Frame::new(line.to_owned())])).await;
            while let Ok(Ok(())) =
                tokio::time::timeout(Duration::from_secs(1), client.reader.read(&mut frames)).await
            {
                assert!(frames.len() < 100_000, "the host never falls silent");
            }
        }
        frames
    })
}

/// A segment for each line, which is a landmark unless it is a chunk.
fn segments(journal: &str) -> Vec<Segment> {
    let segment = |(line, offset): (&str, u64)| Segment {
        first: offset,
        last: offset,
        is_landmark: !line.contains("_chunk"),
        text: Arc::new(format!("{line}\n")),
    };
    journal.split_terminator('\n').zip(1..).map(segment).collect()
}
