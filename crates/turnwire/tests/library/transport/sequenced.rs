use std::{
    num::NonZeroU64,
    sync::atomic::{AtomicBool, AtomicUsize, Ordering},
    time::Duration,
};

use tokio::time::{Instant, sleep};
use turnwire::{
    CloseReason, Transport,
    proto::FrameTooLarge,
    transport::{Batch, Carrier, Frame, FrameReader, Packet, Sequenced, async_trait},
};

use super::{
    links::{Delaying, Ends, lanes, limits, sequenced, tcp, unix, unruly},
    suite::{self, check},
};
use crate::support::{DAY, batch, failures_of, on_threads, on_virtual_time, settle};

async fn read_to_end(reader: &mut dyn FrameReader) -> (Vec<Frame>, CloseReason) {
    let mut frames = Vec::new();
    loop {
        if let Err(reason) = reader.read(&mut frames).await {
            return (frames, reason);
        }
    }
}

fn numbered(number: u64) -> Frame {
    Frame::new(format!(r#"{{"number":{number}}}"#))
}

/// A receiver with room for four frames, after a sender that heeds no window has sent `numbers`.
async fn flooded(numbers: impl IntoIterator<Item = u64>) -> (Vec<Frame>, CloseReason) {
    let (rude, far) = Delaying::pair(|_| vec![0]);
    let mut receiver = Sequenced::new(far).limits(limits(4, 1000)).start();
    for number in numbers {
        let tseq = NonZeroU64::new(number).unwrap();
        rude.send(vec![Packet::Frame { tseq, frame: numbered(number) }]).await.unwrap();
        settle().await;
    }
    let read = read_to_end(&mut *receiver.reader).await;
    assert_eq!(receiver.writer.write(&batch("{}")).await.as_ref(), Err(&read.1));
    read
}

#[test]
fn any_window_keeps_the_rules_over_an_unruly_carrier() {
    for (seed, frames, bytes) in [(2, 1, 1), (3, 2, 1 << 20), (4, 16, 500), (5, 100, 5000)] {
        let verdict = on_virtual_time(async { check(unruly(seed, limits(frames, bytes))).await });
        assert_eq!(verdict, Ok(()), "with room for {frames} frames of {bytes} bytes");
    }
}

#[test]
fn one_slow_lane_never_overflows() {
    let delays = |packet: &Packet| match packet {
        Packet::Frame { tseq, .. } if tseq.get() % 50 == 1 => vec![500],
        _ => vec![0],
    };
    let ends = async { sequenced(Delaying::pair(delays), limits(8, 4096)) };
    assert_eq!(on_virtual_time(async { check(ends.await).await }), Ok(()));
}

#[test]
fn a_frame_larger_than_the_limits_passes() {
    on_virtual_time(async {
        let (mut near, mut far) = unruly(6, limits(4, 64));
        let large = Frame::new(format!(r#"{{"text":"{}"}}"#, "x".repeat(10_000)));
        let sent = vec![numbered(1), large.clone(), large, numbered(2)];
        let send = async {
            near.writer.write(&Batch::from_iter(sent.clone())).await.unwrap();
            near.writer.close().await;
        };
        let ((), read) = tokio::join!(send, read_to_end(&mut *far.reader));
        assert_eq!(read, (sent, CloseReason::PeerClosed));
    });
}

#[test]
fn frames_that_come_close_together_share_a_report_and_a_close_waits_for_none() {
    static REPORTS: AtomicUsize = AtomicUsize::new(0);
    let count = |packet: &Packet| {
        REPORTS.fetch_add(matches!(packet, Packet::Ack { .. }).into(), Ordering::Relaxed);
        vec![0]
    };
    on_virtual_time(async {
        let (mut near, mut far) = sequenced(Delaying::pair(count), Default::default());
        let send = async {
            for number in 0..50 {
                near.writer.write(&[numbered(number)].into_iter().collect()).await.unwrap();
                sleep(Duration::from_millis(10)).await;
            }
            let closing = Instant::now();
            near.writer.close().await;
            assert!(closing.elapsed() < Duration::from_millis(10));
        };
        assert_eq!(tokio::join!(send, read_to_end(&mut *far.reader)).1.0.len(), 50);
    });
    assert!(REPORTS.load(Ordering::Relaxed) < 8);
}

#[test]
fn an_end_that_reads_and_leaves_does_not_keep_the_other_waiting() {
    on_virtual_time(async {
        let (mut near, mut far) = sequenced(Delaying::pair(|_| vec![0]), Default::default());
        settle().await;
        near.writer.write(&batch("{}")).await.unwrap();
        far.reader.read(&mut Vec::new()).await.unwrap();
        far.writer.close().await;
        drop(far);
        let closing = Instant::now();
        near.writer.close().await;
        assert!(closing.elapsed() < Duration::from_millis(10));
    });
}

#[test]
fn a_frame_past_the_frame_limit_closes_after_those_before_it() {
    on_virtual_time(async {
        for (mut near, mut far) in [unruly(7, Default::default()), Transport::pair()] {
            far.reader.limit_frames(numbered(1).len());
            near.writer.write(&[1, 10, 2].map(numbered).into_iter().collect()).await.unwrap();
            let too_large = CloseReason::from(FrameTooLarge { limit: numbered(1).len() });
            assert_eq!(read_to_end(&mut *far.reader).await, (vec![numbered(1)], too_large.clone()));
            assert_eq!(read_to_end(&mut *far.reader).await, (vec![], too_large));
        }
    });
}

#[test]
fn a_sender_that_runs_ahead_of_a_missing_frame_overflows() {
    let failures = failures_of(async {
        let (frames, reason) = flooded([1, 3, 4, 5, 6, 7, 2]).await;
        assert_eq!(frames, [numbered(1)]);
        let CloseReason::ReassemblyOverflow(overflow) = reason else { panic!("{reason}") };
        assert_eq!((overflow.missing.get(), overflow.refused.get()), (2, 7));
    });
    assert!(matches!(&failures[..], [it] if it.contains("cause=reassembly_overflow")));
}

#[test]
fn a_sender_that_runs_ahead_of_a_paused_reader_fails_the_link() {
    let failures = failures_of(async {
        let (frames, reason) = flooded(1..100).await;
        assert_eq!(frames, Vec::from_iter((1..=5).map(numbered)));
        assert!(reason.to_string().contains("more than it was allowed"), "{reason}");
    });
    assert!(matches!(&failures[..], [it] if it.contains("cause=window_exceeded")), "{failures:?}");
}

#[test]
fn a_paused_reader_pauses_its_peer_while_the_other_direction_flows() {
    on_virtual_time(async {
        let (mut near, mut far) = unruly(8, limits(4, 1000));
        let sent = Vec::from_iter((0..100).map(numbered));
        let batch = Batch::from_iter(sent.clone());
        let mut paused = near.writer.write(&batch);
        assert!(tokio::time::timeout(DAY, &mut paused).await.is_err());

        let answer = async {
            far.writer.write(&batch).await.unwrap();
            far.writer.close().await;
        };
        assert_eq!(tokio::join!(answer, read_to_end(&mut *near.reader)).1.0, sent);

        let mut frames = Vec::new();
        far.reader.read(&mut frames).await.unwrap();
        assert_eq!(frames, sent[..4]);
        let resume = async {
            while frames.len() < sent.len() {
                far.reader.read(&mut frames).await.unwrap();
            }
        };
        tokio::join!(paused, resume).0.unwrap();
        assert_eq!(frames, sent);
    });
}

/// Both ends write more than their lanes hold, and one lane leads nowhere.
async fn lose_a_lane(sound: Ends, (near, far): (Ends, Ends)) {
    let (near_end, far_end) = lanes([sound, (near.0, far.0)]);
    let sent = suite::frames();
    let run = async |mut end: Transport| {
        let batch = Batch::from_iter(sent.clone());
        let (written, (frames, reason)) =
            tokio::join!(end.writer.write(&batch), read_to_end(&mut *end.reader));
        assert!(written.is_err());
        assert!(matches!(reason, CloseReason::Failed(_)), "{reason}");
        assert!(frames.len() < sent.len() && sent.starts_with(&frames));
        end
    };
    let cut = async {
        settle().await;
        drop((near.1, far.1));
    };
    tokio::join!(run(near_end), run(far_end), cut);
}

#[test]
fn a_lost_socket_closes_both_ends() {
    on_threads(async { lose_a_lane(unix(), (tcp().await, tcp().await)).await });
}

#[test]
fn a_lane_lost_while_the_others_are_full_closes_both_ends() {
    on_virtual_time(async {
        // This lane takes whatever is written, and ends in both directions when `cut` is dropped.
        let (cut, inputs): (Vec<_>, Vec<_>) = (0..2).map(|_| tokio::io::duplex(1)).unzip();
        let mut lost = inputs.into_iter().map(|input| Transport::stream(input, tokio::io::sink()));
        let (mut near, mut far) =
            lanes([Transport::pair(), (lost.next().unwrap(), lost.next().unwrap())]);
        let large = Frame::new(format!(r#"{{"text":"{}"}}"#, "x".repeat(1 << 20)));
        let batch = Batch::from_iter(vec![large; 8]);
        // Only the first acknowledgement, which uses the sound lane, opens the window.
        settle().await;
        let run = async |end: &mut Transport| {
            tokio::join!(end.writer.write(&batch), read_to_end(&mut *end.reader)).1.1
        };
        let reasons = tokio::join!(run(&mut near), run(&mut far), async { drop(cut) });
        let early = CloseReason::Failed("the carrier ended early".into());
        assert_eq!((reasons.0, reasons.1), (early.clone(), early));
    });
}

/// Fails the first send that has a packet of one kind, and no other.
struct FailsOnce(fn(&Packet) -> bool, AtomicBool);

#[async_trait]
impl Carrier for FailsOnce {
    async fn send(&self, packets: Vec<Packet>) -> Result<(), CloseReason> {
        let fails = packets.iter().any(self.0) && !self.1.swap(true, Ordering::Relaxed);
        if fails { Err(CloseReason::Failed("lost".into())) } else { Ok(()) }
    }

    async fn receive(&self, _: &mut Vec<Packet>) -> Result<(), CloseReason> {
        std::future::pending().await
    }
}

#[test]
fn nothing_is_accepted_after_a_packet_may_have_been_lost() {
    let frame: fn(&Packet) -> bool = |packet| matches!(packet, Packet::Frame { .. });
    for kind in [frame, |packet| matches!(packet, Packet::Ack { .. })] {
        on_virtual_time(async {
            let mut end = Sequenced::new(FailsOnce(kind, false.into())).start();
            settle().await;
            for _ in 0..2 {
                let written = end.writer.write(&batch("{}")).await;
                assert_eq!(written, Err(CloseReason::Failed("lost".into())));
            }
        });
    }
}
