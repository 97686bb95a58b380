use serde_json::{Value, json};
use turnwire::{CloseReason, Transport, internal::Outbox, transport::Frame};

use crate::{
    peer::RawPeer,
    support::{DAY, on_threads, on_virtual_time, stalls},
};

async fn send(outbox: &Outbox, message: Value) -> Result<(), CloseReason> {
    outbox.send(|batch| batch.push(&Frame::new(message.to_string()))).await
}

/// An outbox that is full, as its peer does not read, and how many frames it took.
async fn full() -> (Outbox, RawPeer, usize) {
    let (peer, Transport { writer, .. }) = RawPeer::new();
    let (outbox, mut sent) = (Outbox::start(writer), 0);
    while !stalls(send(&outbox, json!([sent, "x".repeat(1000)]))).await {
        sent += 1;
    }
    (outbox, peer, sent)
}

#[test]
fn many_waiting_senders_all_get_through_in_their_own_order() {
    on_threads(async {
        let (mut peer, transport) = RawPeer::new();
        let outbox = Outbox::start(transport.writer);
        for sender in 0..50 {
            let outbox = outbox.clone();
            tokio::spawn(async move {
                for number in 0..40 {
                    send(&outbox, json!([sender, number, "x".repeat(2000)])).await.unwrap();
                }
            });
        }
        let mut next = [0; 50];
        while next != [40; 50] {
            let message = peer.next().await;
            let next = &mut next[message[0].as_u64().unwrap() as usize];
            assert_eq!(message[1], *next);
            *next += 1;
        }
    });
}

#[test]
fn a_close_sends_what_is_queued_however_long_that_takes() {
    on_virtual_time(async {
        let (outbox, mut peer, sent) = full().await;
        outbox.close();
        tokio::time::sleep(DAY).await;
        for number in 0..sent {
            assert_eq!(peer.next().await[0], number);
        }
        peer.expect_end().await;
    });
}

#[test]
fn a_hang_up_frees_senders_and_leaves_a_peer_that_does_not_read() {
    on_virtual_time(async {
        let (outbox, _peer, _) = full().await;
        let (sent, ()) = tokio::join!(send(&outbox, json!({})), async { outbox.hang_up() });
        assert_eq!(sent, Err(CloseReason::Closed));
        assert_eq!(outbox.finished().await, CloseReason::Closed);
    });
}

#[test]
fn a_failed_write_reaches_a_waiting_sender() {
    on_virtual_time(async {
        let (outbox, peer, _) = full().await;
        let (sent, ()) = tokio::join!(send(&outbox, json!({})), async { drop(peer) });
        assert!(matches!(sent, Err(CloseReason::Failed(_))), "{sent:?}");
    });
}
