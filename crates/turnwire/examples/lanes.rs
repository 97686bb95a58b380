//! One turn, dealt out over three sockets with different delays, arrives in order.

use std::{error::Error, time::Duration};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use turnwire::transport::{Lanes, Sequenced};
use turnwire::{Agent, Client, StopReason, Transport, agent};

struct Counter;

impl Agent for Counter {
    async fn prompt(&self, turn: agent::Turn) -> agent::Result<StopReason> {
        for number in 1..=20 {
            turn.say(format!("{number} ")).await?;
        }
        Ok(StopReason::EndTurn)
    }
}

/// Both ends of a TCP connection, on which the client's end hears everything late.
async fn lane(delay: Duration) -> Result<(Transport, Transport), Box<dyn Error>> {
    let listener = TcpListener::bind("127.0.0.1:0").await?;
    let (mut input, output) = TcpStream::connect(listener.local_addr()?).await?.into_split();
    let (far_input, far_output) = listener.accept().await?.0.into_split();
    let (late_input, mut relay) = tokio::io::duplex(4096);
    tokio::spawn(async move {
        let mut bytes = Vec::new();
        while input.read_buf(&mut bytes).await? > 0 {
            tokio::time::sleep(delay).await;
            relay.write_all(&std::mem::take(&mut bytes)).await?;
        }
        std::io::Result::Ok(())
    });
    Ok((Transport::stream(late_input, output), Transport::stream(far_input, far_output)))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Box<dyn Error>> {
    let mut lanes = (Vec::new(), Vec::new());
    for milliseconds in [90, 0, 40] {
        lanes.extend([lane(Duration::from_millis(milliseconds)).await?]);
    }
    tokio::spawn(agent::serve(Counter, Sequenced::new(Lanes::new(lanes.1)).start()));
    let client = Client::connect(Sequenced::new(Lanes::new(lanes.0)).start()).await?;
    let (text, _) = client.new_session(".").await?.prompt("Count").await?.text().await?;
    println!("{text}");
    Ok(())
}
