//! The four rules that every transport keeps: order, no loss, no repeats, and one end.

use std::{collections::BTreeMap, time::Duration};

use futures_util::FutureExt;
use turnwire::{
    Transport,
    transport::{Batch, Frame, FrameReader, FrameWriter},
};

const FRAMES: usize = 1500;
const PATIENCE: Duration = Duration::from_secs(30);

/// The rule that a transport broke, with the first frame concerned.
#[derive(Debug, PartialEq)]
pub enum Complaint {
    OutOfOrder(usize),
    Lost(usize),
    Repeated(usize),
    BadEnd(&'static str),
}

pub type Verdict = Result<(), Complaint>;

/// Checks both directions at once, between two transports that are joined to each other.
pub async fn check((mut near, mut far): (Transport, Transport)) -> Verdict {
    let there = check_direction(&mut *near.writer, &mut *far.reader);
    let back = check_direction(&mut *far.writer, &mut *near.reader);
    tokio::try_join!(there, back).map(drop)
}

/// Checks each direction on a link of its own, for a transport whose close ends both.
#[cfg(all(feature = "remote-client", feature = "remote-server"))]
pub async fn check_each_way(link: impl AsyncFn() -> (Transport, Transport)) -> Verdict {
    let (mut near, mut far) = link().await;
    check_direction(&mut *near.writer, &mut *far.reader).await?;
    let (mut near, mut far) = link().await;
    check_direction(&mut *far.writer, &mut *near.reader).await
}

/// Checks a transport whose peer sends everything back, and then closes.
pub async fn check_echo(mut transport: Transport) -> Verdict {
    check_direction(&mut *transport.writer, &mut *transport.reader).await
}

async fn check_direction(writer: &mut dyn FrameWriter, reader: &mut dyn FrameReader) -> Verdict {
    tokio::try_join!(send(writer), receive(reader)).map(drop)
}

/// Numbered frames, of which a few are larger than a pipe or a read buffer.
pub fn frames() -> Vec<Frame> {
    let frame = |number: usize| {
        let padding = "é✓".repeat(if number % 500 == 250 { 250_000 } else { number % 40 });
        // Notifications of several sessions, since HTTP takes only messages, and routes by session.
        let params =
            format!(r#"{{"number":{number},"sessionId":"s{}","padding":"{padding}"}}"#, number % 3);
        Frame::new(format!(r#"{{"jsonrpc":"2.0","method":"_count","params":{params}}}"#))
    };
    (0..FRAMES).map(frame).collect()
}

async fn send(writer: &mut dyn FrameWriter) -> Verdict {
    let mut frames = frames().into_iter();
    for size in [1, 2, 7, 300].into_iter().cycle() {
        let first = FRAMES - frames.len();
        let batch: Batch = frames.by_ref().take(size).collect();
        if batch.is_empty() {
            break;
        }
        writer.write(&batch).await.map_err(|_| Complaint::Lost(first))?;
    }
    writer.close().await;
    writer.close().await;
    match writer.write(&Batch::from_iter([Frame::new("{}")])).await {
        Ok(()) => Err(Complaint::BadEnd("a frame was accepted after the close")),
        Err(_) => Ok(()),
    }
}

/// Reads to the end, and expects [`frames`].
pub async fn receive(reader: &mut dyn FrameReader) -> Verdict {
    let mut arrived = Vec::new();
    let read_all = async {
        loop {
            // A read that would wait is dropped first, which must lose nothing.
            let read = match reader.read(&mut arrived).now_or_never() {
                Some(read) => read,
                None => reader.read(&mut arrived).await,
            };
            if let Err(reason) = read {
                break reason;
            }
        }
    };
    let reason = tokio::time::timeout(PATIENCE, read_all).await;
    let reason = reason.map_err(|_| Complaint::BadEnd("it never closed"))?;
    for _ in 0..3 {
        let mut late = Vec::new();
        let again = reader.read(&mut late).await;
        if !late.is_empty() {
            return Err(Complaint::BadEnd("a frame came after the close"));
        } else if again != Err(reason.clone()) {
            return Err(Complaint::BadEnd("it closed for a second reason"));
        }
    }
    judge(&arrived)
}

fn judge(arrived: &[Frame]) -> Verdict {
    let (sent, mut copies) = (frames(), BTreeMap::new());
    for frame in arrived {
        *copies.entry(frame.as_str()).or_insert(0) += 1;
    }
    for (number, frame) in sent.iter().enumerate() {
        match copies.get(frame.as_str()) {
            None => return Err(Complaint::Lost(number)),
            Some(1) => {}
            Some(_) => return Err(Complaint::Repeated(number)),
        }
    }
    let misplaced = (0..arrived.len()).find(|&place| arrived.get(place) != sent.get(place));
    misplaced.map_or(Ok(()), |place| Err(Complaint::OutOfOrder(place)))
}
