//! The sender's window, against a real receiver behind an unruly carrier.

use proptest::{collection::vec, prelude::*, sample::Index};
use turnwire_proto::{Reassembly, ReassemblyLimits, SendWindow};

use crate::support::{cases, reassembly_limits as limits, tseq};

#[derive(Clone, Copy)]
enum InFlight {
    Frame(usize),
    Ack(u64),
}

struct Link {
    sizes: Vec<usize>,
    limits: ReassemblyLimits,
    sent: usize,
    window: SendWindow,
    carrier: Vec<InFlight>,
    receiver: Reassembly<usize>,
    received: Vec<usize>,
}

impl Link {
    fn send_what_fits(&mut self) {
        while self.sizes.get(self.sent).is_some_and(|&size| self.window.try_send(size)) {
            self.carrier.push(InFlight::Frame(self.sent));
            self.sent += 1;
        }
    }

    fn deliver(&mut self, at: usize, repeat: bool) {
        match if repeat { self.carrier[at] } else { self.carrier.remove(at) } {
            InFlight::Frame(index) => {
                let released = self.receiver.push(tseq(index as u64 + 1), index, self.sizes[index]);
                self.received.extend(released.expect("the window keeps within the limits"));
                self.carrier.push(InFlight::Ack(self.receiver.next_expected().unwrap().get()));
            }
            InFlight::Ack(next) => self.window.acknowledge(tseq(next), self.limits),
        }
        self.send_what_fits();
    }
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn no_delay_reordering_or_repeat_overflows_or_stalls_the_receiver(
        (frames, bytes) in (1..8usize, 1..60usize),
        sizes in vec(prop_oneof![8 => 0..16usize, 1 => 60..500usize], 1..60),
        schedule in vec((any::<Index>(), prop::bool::weighted(0.2)), 0..150),
    ) {
        let (limits, count) = (limits(frames, bytes), sizes.len());
        let (sent, window, carrier, received) = Default::default();
        let receiver = Reassembly::new(limits);
        let mut link = Link { sizes, limits, sent, window, carrier, receiver, received };
        link.send_what_fits();
        let mut schedule = schedule.into_iter();
        while let length @ 1.. = link.carrier.len() {
            // Past the schedule the newest packet always overtakes, which is the worst case.
            let pick = schedule.next().map(|(pick, repeat)| (pick.index(length), repeat));
            let (at, repeat) = pick.unwrap_or((length - 1, false));
            link.deliver(at, repeat);
        }
        prop_assert_eq!(link.received, (0..count).collect::<Vec<_>>());
        prop_assert!(link.window.is_idle());
    }
}

fn window(frames: usize, bytes: usize) -> SendWindow {
    let mut window = SendWindow::default();
    window.acknowledge(tseq(1), limits(frames, bytes));
    window
}

#[test]
fn one_frame_goes_before_the_limits_are_known() {
    let mut window = SendWindow::default();
    assert_eq!([1, 1].map(|size| window.try_send(size)), [true, false]);
    window.acknowledge(tseq(1), limits(9, 9));
    assert!(window.try_send(1));
}

#[test]
fn the_window_fills_up_to_either_limit() {
    let (mut few, mut small) = (window(3, 100), window(100, 10));
    assert_eq!([1; 4].map(|size| few.try_send(size)), [true, true, true, false]);
    assert_eq!([6, 5, 4, 1].map(|size| small.try_send(size)), [true, false, true, false]);
}

#[test]
fn an_oversize_frame_goes_alone() {
    let mut window = window(9, 10);
    assert_eq!([1, 11].map(|size| window.try_send(size)), [true, false]);
    window.acknowledge(tseq(2), limits(9, 10));
    assert_eq!([11, 0].map(|size| window.try_send(size)), [true, false]);
    window.acknowledge(tseq(3), limits(9, 10));
    assert_eq!([5, 5].map(|size| window.try_send(size)), [true, true]);
}

#[test]
fn old_and_repeated_reports_free_no_room() {
    let mut window = window(2, 100);
    assert_eq!([1, 1].map(|size| window.try_send(size)), [true, true]);
    for next in [2, 2, 1] {
        window.acknowledge(tseq(next), limits(2, 100));
    }
    assert_eq!([1, 1].map(|size| window.try_send(size)), [true, false]);
}

#[test]
fn a_report_from_the_future_does_not_cover_later_frames() {
    let mut window = window(1, 100);
    window.acknowledge(tseq(u64::MAX), limits(1, 100));
    assert_eq!([1, 1].map(|size| window.try_send(size)), [true, false]);
}
