//! The library's JetStream transport, on a bus that is made to redeliver.

#[allow(dead_code, unexpected_cfgs)]
#[path = "../../../../crates/turnwire/tests/library/transport/suite.rs"]
mod suite;

use std::{
    sync::atomic::{AtomicUsize, Ordering},
    time::Instant,
};

use futures_util::{TryStreamExt, future::try_join_all};
use metrics_exporter_prometheus::PrometheusBuilder;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use turnwire::{
    CloseReason, Transport,
    remote::jetstream::{JetStream, Secret, async_nats},
    transport::{Batch, Frame},
};

use crate::support::{in_time, nats::Nats};

/// How often the proxy passes on the delivery with this number.
type Fate = fn(usize) -> usize;

/// A connection through a proxy that drops and repeats what consumers deliver.
async fn through_proxy(nats: &Nats, fate: Fate) -> JetStream {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let (server, mut to_server) = TcpStream::connect((&*nats.ip, 4222)).await.unwrap().into_split();
    tokio::spawn(async move {
        let (mut client, mut to_client) = listener.accept().await?.0.into_split();
        tokio::spawn(async move { tokio::io::copy(&mut client, &mut to_server).await });
        let (mut server, mut line, mut deliveries) = (BufReader::new(server), String::new(), 0..);
        while server.read_line(&mut line).await? > 0 {
            let mut body = Vec::new();
            if line.starts_with("MSG ") || line.starts_with("HMSG ") {
                let size: usize = line.split_whitespace().last().unwrap().parse().unwrap();
                body.resize(size + 2, 0);
                server.read_exact(&mut body).await?;
            }
            let times = if line.contains("$JS.ACK") { fate(deliveries.next().unwrap()) } else { 1 };
            to_client.write_all(&[line.as_bytes(), &body].concat().repeat(times)).await?;
            line.clear();
        }
        std::io::Result::Ok(())
    });
    JetStream::open(async_nats::connect(address).await.unwrap(), 1).await.unwrap()
}

fn join(one: &JetStream, other: &JetStream) -> (Transport, Transport) {
    let (near, far, secret) =
        (one.new_end(), other.new_end(), || Secret::new(b"only for this test"));
    let to_near = near.address();
    (near.connect(secret(), far.address()), far.connect(secret(), to_near))
}

async fn link(nats: &Nats, fate: Fate) -> (Transport, Transport) {
    join(&through_proxy(nats, fate).await, &through_proxy(nats, fate).await)
}

async fn links_stream(nats: &Nats) -> async_nats::jetstream::stream::Stream {
    async_nats::jetstream::new(nats.client().await).get_stream("TURNWIRE_LINKS").await.unwrap()
}

fn unreliable(number: usize) -> usize {
    [1, 1, 1, 1, 0, 1, 2, 1, 1, 2, 1][number % 11]
}

#[tokio::test]
async fn the_transport_keeps_the_rules_while_the_bus_redelivers() {
    let metrics = PrometheusBuilder::new().install_recorder().unwrap();
    let nats = Nats::start().await;
    assert_eq!(suite::check(link(&nats, unreliable).await).await, Ok(()));
    let page = metrics.render();
    let buffered = page.lines().find(|line| line.contains(r#"decision="buffer""#)).unwrap();
    assert!(!buffered.ends_with(" 0"), "{page}");
}

#[tokio::test]
async fn a_frame_of_20_mib_passes_the_payload_limit() {
    for (limit, size) in [("1MB", 20 << 20), ("4KB", 100 << 10)] {
        let nats = Nats::start_with(|_| format!("max_payload: {limit}")).await;
        let (mut near, mut far) = link(&nats, unreliable).await;
        let numbers: String = (0..size / 8).map(|number| format!("{number:08}")).collect();
        let sent =
            ["{}".into(), format!(r#"{{"text":"{numbers}"}}"#), "{ }".into()].map(Frame::new);
        let (batch, mut received) = (Batch::from_iter(sent.clone()), Vec::new());
        let receive = async {
            while received.len() < sent.len() {
                far.reader.read(&mut received).await?;
            }
            Ok(())
        };
        in_time(async { tokio::try_join!(near.writer.write(&batch), receive) }).await.unwrap();
        assert!(received == sent);
    }
}

#[tokio::test]
async fn a_gap_that_the_bus_cannot_fill_closes_the_link() {
    static TIMES: AtomicUsize = AtomicUsize::new(0);
    let nats = Nats::start().await;
    let deaf = through_proxy(&nats, |_| TIMES.load(Ordering::Relaxed)).await;
    let ((mut near, mut far), started) =
        (join(&through_proxy(&nats, |_| 1).await, &deaf), Instant::now());
    near.writer.write(&Batch::from_iter([Frame::new("{}")])).await.unwrap();
    let links = links_stream(&nats).await;
    crate::support::until(async || links.get_info().await.unwrap().state.messages >= 3).await;
    links.purge().await.unwrap();
    TIMES.store(1, Ordering::Relaxed);

    let mut frames = Vec::new();
    let read = in_time(far.reader.read(&mut frames)).await;
    assert!(matches!(read, Err(CloseReason::Failed(_))) && frames.is_empty(), "{read:?}");
    assert!(started.elapsed().as_secs() < 15);
}

#[tokio::test]
async fn a_peers_links_share_one_consumer_and_outlive_it() {
    let nats = Nats::start().await;
    let (one, other) = (through_proxy(&nats, |_| 1).await, through_proxy(&nats, |_| 1).await);
    let mut links: Vec<_> = (0..200).map(|_| join(&one, &other)).collect();
    for round in 0..2 {
        let exchanges = links.iter_mut().enumerate().map(async |(index, (near, far))| {
            let (sent, mut received) =
                (Frame::new(format!(r#"{{"{round}":{index}}}"#)), Vec::new());
            near.writer.write(&Batch::from_iter([sent.clone()])).await?;
            far.reader.read(&mut received).await.map(|()| assert_eq!(received, [sent]))
        });
        in_time(try_join_all(exchanges)).await.unwrap();
        let stream = links_stream(&nats).await;
        let consumers: Vec<_> = stream.consumer_names().try_collect().await.unwrap();
        assert!((1..=4).contains(&consumers.len()), "{consumers:?}");
        for consumer in consumers {
            stream.delete_consumer(&consumer).await.unwrap();
        }
    }
}
