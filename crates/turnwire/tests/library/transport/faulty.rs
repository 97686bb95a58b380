//! The suite notices each kind of fault, and names it.

use turnwire::{
    CloseReason, Transport,
    transport::{Frame, FrameReader, async_trait},
};

use super::suite::{Complaint, Verdict, check};
use crate::support::on_virtual_time;

/// What a read gives: a frame, or a close.
type Reads = Vec<Result<Frame, CloseReason>>;

/// Takes in a whole stream, spoils it, and plays it back. It repeats a last close, and hangs if
/// there is none.
struct Faulty {
    sound: Box<dyn FrameReader>,
    arrived: Vec<Frame>,
    spoil: Option<fn(&mut Reads)>,
    reads: Reads,
}

#[async_trait]
impl FrameReader for Faulty {
    async fn read(&mut self, frames: &mut Vec<Frame>) -> Result<(), CloseReason> {
        while let Some(spoil) = self.spoil {
            if let Err(reason) = self.sound.read(&mut self.arrived).await {
                self.reads = self.arrived.drain(..).map(Ok).chain([Err(reason)]).collect();
                spoil(&mut self.reads);
                self.spoil = None;
            }
        }
        match &self.reads[..] {
            [] => std::future::pending().await,
            [Err(reason)] => Err(reason.clone()),
            _ => self.reads.remove(0).map(|frame| frames.push(frame)),
        }
    }

    fn limit_frames(&mut self, max_frame_bytes: usize) {
        self.sound.limit_frames(max_frame_bytes);
    }
}

fn verdict_on(spoil: fn(&mut Reads)) -> Verdict {
    on_virtual_time(async {
        let (near, Transport { reader, writer }) = Transport::pair();
        let faulty = Faulty { sound: reader, arrived: vec![], spoil: Some(spoil), reads: vec![] };
        check((near, Transport { reader: Box::new(faulty), writer })).await
    })
}

#[test]
fn the_wrapper_alone_passes() {
    assert_eq!(verdict_on(|_| {}), Ok(()));
}

#[test]
fn swapped_frames_are_out_of_order() {
    assert_eq!(verdict_on(|reads| reads.swap(7, 8)), Err(Complaint::OutOfOrder(7)));
}

#[test]
fn a_skipped_frame_or_a_cut_tail_is_lost() {
    assert_eq!(verdict_on(|reads| _ = reads.remove(7)), Err(Complaint::Lost(7)));
    assert_eq!(verdict_on(|reads| _ = reads.remove(1499)), Err(Complaint::Lost(1499)));
}

#[test]
fn a_second_copy_is_repeated() {
    assert_eq!(verdict_on(|reads| reads.insert(90, reads[7].clone())), Err(Complaint::Repeated(7)));
}

#[test]
fn no_close_two_closes_or_a_late_frame_is_a_bad_end() {
    let bad_end = |how| Err(Complaint::BadEnd(how));
    assert_eq!(verdict_on(|reads| _ = reads.pop()), bad_end("it never closed"));
    let twice = verdict_on(|reads| reads.push(Err(CloseReason::Closed)));
    assert_eq!(twice, bad_end("it closed for a second reason"));
    let late = verdict_on(|reads| reads.swap(1499, 1500));
    assert_eq!(late, bad_end("a frame came after the close"));
}
