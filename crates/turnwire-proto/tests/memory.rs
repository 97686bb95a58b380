//! What the crate allocates. A binary of its own, because it replaces the allocator.

use std::{
    alloc::{GlobalAlloc, Layout, System},
    cell::Cell,
    num::NonZeroU64,
};

use bytes::BufMut;
use turnwire_proto::{
    Batch, Delivery, DeliveryLimits, Framer, Message, Reassembly, Scope, UpdateKind,
};

/// In bytes, on one thread.
#[derive(Clone, Copy, Debug, Default)]
struct Usage {
    total: usize,
    live: isize,
    peak: isize,
}

thread_local! {
    static USAGE: Cell<Usage> = const { Cell::new(Usage { total: 0, live: 0, peak: 0 }) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

#[allow(unsafe_code)]
// SAFETY: the system allocator does the work, and counting neither allocates nor unwinds.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let Usage { total, live, peak } = USAGE.get();
        let live = live + layout.size() as isize;
        USAGE.set(Usage { total: total + layout.size(), live, peak: peak.max(live) });
        // SAFETY: the caller's promises are passed on.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        let usage = USAGE.get();
        USAGE.set(Usage { live: usage.live - layout.size() as isize, ..usage });
        // SAFETY: the caller's promises are passed on.
        unsafe { System.dealloc(pointer, layout) }
    }
}

fn measure(run: impl FnOnce()) -> Usage {
    USAGE.take();
    run();
    USAGE.take()
}

fn arrive(buffer: &mut Reassembly<u64>, number: u64) -> usize {
    buffer.push(NonZeroU64::new(number).unwrap(), number, 1).unwrap().count()
}

#[test]
fn frames_in_order_cost_no_allocation() {
    let mut buffer = Reassembly::default();
    let usage = measure(|| (1..1000).for_each(|number| assert_eq!(arrive(&mut buffer, number), 1)));
    assert_eq!(usage.total, 0);

    arrive(&mut buffer, u64::MAX);
    let usage = measure(|| {
        for number in 1000..2000 {
            assert_eq!([number; 2].map(|number| arrive(&mut buffer, number)), [1, 0]);
        }
    });
    assert_eq!(usage.total, 0);
}

#[test]
fn distant_frames_cost_no_more_than_near_ones() {
    let [near, distant] = [2, u64::MAX / 100].map(|step| {
        let mut buffer = Reassembly::default();
        measure(|| (1..=100).for_each(|number| _ = arrive(&mut buffer, number * step))).total
    });
    assert!(near > 0 && distant == near, "{near} {distant}");
}

#[test]
fn an_endless_line_is_not_buffered_far_past_the_limit() {
    let filler = [b'x'; 2048];
    for (start, is_fatal) in [("{", true), ("log", false)] {
        for through_room in [false, true] {
            let mut framer = Framer::new(100_000);
            let usage = measure(|| {
                framer.push(start.as_bytes());
                for _ in 0..4000 {
                    if through_room {
                        framer.room().put_slice(&filler);
                    } else {
                        framer.push(&filler);
                    }
                    while let Ok(Some(_)) = framer.next_frame() {}
                }
            });
            assert_eq!(framer.next_frame().is_err(), is_fatal);
            assert!(usage.peak < 1 << 20, "{start} {through_room} {usage:?}");
        }
    }
}

#[test]
fn many_large_frames_in_one_chunk_are_not_copied_over_and_over() {
    let input = format!("{{\"a\":\"{}\"}}\n", "x".repeat(270_000)).repeat(24);
    let usage = measure(|| {
        let mut framer = Framer::default();
        framer.push(input.as_bytes());
        assert_eq!(std::iter::from_fn(|| framer.next_frame().unwrap()).count(), 24);
    });
    assert!(usage.total < 3 * input.len(), "{usage:?}");
}

#[test]
fn a_large_frame_takes_its_memory_with_it() {
    let input = format!("{{\"a\":\"{}\"}}\n{{\"next\"", "x".repeat(2 << 20));
    let mut framer = Framer::default();
    let usage = measure(|| {
        framer.push(input.as_bytes());
        assert!(framer.next_frame().unwrap().is_some());
    });
    assert!(usage.live < 64 << 10, "{usage:?}");
}

#[test]
fn huge_frames_in_a_row_share_a_buffer_until_the_last() {
    let frame = format!("{{\"a\":\"{}\"}}\n", "x".repeat(3 << 20));
    for ending in ["", "{}\n{\"next\""] {
        let (input, mut framer) = (frame.repeat(8) + ending, Framer::default());
        let usage = measure(|| {
            for piece in input.as_bytes().chunks(50_000) {
                let mut room = framer.room();
                let (fitting, rest) = piece.split_at(piece.len().min(room.remaining_mut()));
                room.put_slice(fitting);
                drop(room);
                framer.push(rest);
                while framer.next_frame().unwrap().is_some() {}
            }
        });
        assert!(usage.total < input.len() && usage.live < 64 << 10, "{usage:?}");
    }
}

/// Sends one chunk for each pair of session and text, all in one read buffer.
fn receive(delivery: &mut Delivery<(), ()>, chunks: &[(&str, &str)]) {
    let mut batch = Batch::default();
    for &(session, text) in chunks {
        batch.text_chunk(&session.into(), UpdateKind::AgentMessageChunk, text);
    }
    for frame in batch.frames() {
        let Ok(Message::Update(update)) = Message::parse(frame) else { panic!("not an update") };
        delivery.handle_update(update);
    }
}

#[test]
fn strangers_leave_bounded_state() {
    for is_expecting in [false, true] {
        let limits = DeliveryLimits { max_held_updates: 16, ..DeliveryLimits::default() };
        let mut delivery = Delivery::new(limits);
        if is_expecting {
            delivery.expect_session();
        }
        let usage = measure(|| {
            (0..1500).for_each(|number| receive(&mut delivery, &[(&format!("{number:4000}"), "")]));
        });
        assert!(usage.peak < 3 << 20, "{usage:?}");
    }
}

#[test]
fn small_updates_left_waiting_do_not_keep_their_read_buffers() {
    let (mut delivery, large) = (Delivery::default(), "x".repeat(50_000));
    let _unread = (delivery.open_turn("slow").unwrap(), delivery.subscribe(Scope::Session("slow")));
    let usage = measure(|| {
        (0..60).for_each(|_| receive(&mut delivery, &[("slow", "a"), ("other", &large)]));
    });
    assert!(usage.live < 1 << 20, "{usage:?}");
}
