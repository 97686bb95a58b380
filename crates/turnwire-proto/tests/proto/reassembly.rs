//! The reorder buffer.

use std::{collections::BTreeMap, rc::Rc};

use proptest::{collection::vec, prelude::*};
use turnwire_proto::{Reassembly, ReassemblyLimits, ReassemblyOverflow};

use crate::support::{cases, reassembly_limits as limits, tseq};

/// Pushes a frame whose content is its own number.
fn push(buffer: &mut Reassembly<u64>, number: u64, size: usize) -> Option<Vec<u64>> {
    buffer.push(tseq(number), number, size).map(Iterator::collect).ok()
}

fn held<T>(buffer: &Reassembly<T>) -> (usize, usize) {
    (buffer.buffered_frames(), buffer.buffered_bytes())
}

/// Each of some frames at least once, in any order.
fn arrivals() -> impl Strategy<Value = (u64, Vec<u64>)> {
    (1..60u64).prop_flat_map(|count| {
        let with_all = move |again| (1..=count).chain(again).collect::<Vec<_>>();
        (Just(count), vec(1..=count, 0..60).prop_map(with_all).prop_shuffle())
    })
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn first_copies_come_out_in_send_order_however_they_arrive((count, arrivals) in arrivals()) {
        let (mut buffer, mut released) = (Reassembly::default(), Vec::new());
        for (copy, &number) in arrivals.iter().enumerate() {
            released.extend(buffer.push(tseq(number), copy, 1).unwrap());
        }
        let first_copy = |number| arrivals.iter().position(|&other| other == number).unwrap();
        prop_assert_eq!(released, (1..=count).map(first_copy).collect::<Vec<_>>());
        prop_assert_eq!(held(&buffer), (0, 0));
    }

    #[test]
    fn every_step_agrees_with_a_sorted_map(
        start in prop_oneof![Just(1), 1..1000u64, Just(u64::MAX - 1000)],
        (max_frames, max_bytes) in (1..10usize, 1..60usize),
        steps in vec((-3..7i64, 0..12usize), 0..60),
    ) {
        let mut buffer = Reassembly::starting_at(tseq(start), limits(max_frames, max_bytes));
        let (mut next, mut waiting, mut failed) = (start, BTreeMap::new(), false);
        for (distance, size) in steps {
            let number = next.saturating_add_signed(distance).max(1);
            let mut released = Vec::new();
            if number >= next {
                waiting.entry(number).or_insert(size);
            }
            while waiting.remove(&next).is_some() {
                released.push(next);
                next += 1;
            }
            failed |= waiting.len() > max_frames || waiting.values().sum::<usize>() > max_bytes;
            if failed {
                waiting.clear();
            }
            prop_assert_eq!(push(&mut buffer, number, size), (!failed).then_some(released));
            prop_assert_eq!(held(&buffer), (waiting.len(), waiting.values().sum()));
            prop_assert_eq!(buffer.next_expected(), (!failed).then(|| tseq(next)));
        }
    }
}

#[test]
fn the_default_limits_are_1024_frames_and_16_mib() {
    assert_eq!(ReassemblyLimits::default(), limits(1024, 16 << 20));
}

#[test]
fn the_frame_limit_may_be_reached_but_not_passed() {
    for (count, fits) in [(1023, true), (1024, true), (1025, false)] {
        let mut buffer = Reassembly::default();
        let taken = (2..count + 2).filter(|&number| push(&mut buffer, number, 1).is_some());
        assert_eq!(taken.count() as u64, count.min(1024));
        assert_eq!(push(&mut buffer, 1, 1), fits.then(|| (1..count + 2).collect()));
    }
}

#[test]
fn the_byte_limit_may_be_reached_but_not_passed() {
    const LIMIT: usize = 16 << 20;
    for (total, fits) in [(LIMIT - 1, true), (LIMIT, true), (LIMIT + 1, false), (usize::MAX, false)]
    {
        let mut buffer = Reassembly::default();
        assert_eq!(push(&mut buffer, 2, 10), Some(vec![]));
        assert_eq!(push(&mut buffer, 3, total - 10).is_some(), fits, "{total}");
    }
}

#[test]
fn sizes_whose_sum_wraps_around_overflow() {
    let mut buffer = Reassembly::new(limits(9, usize::MAX));
    assert_eq!(push(&mut buffer, 2, usize::MAX), Some(vec![]));
    assert_eq!(push(&mut buffer, 3, 1), None);
}

#[test]
fn a_full_buffer_takes_duplicates_and_the_expected_frame_of_any_size() {
    let mut buffer = Reassembly::new(limits(2, 10));
    for number in [1, 3, 4] {
        push(&mut buffer, number, 5).unwrap();
    }
    for duplicate in [1, 3, 4] {
        assert_eq!(push(&mut buffer, duplicate, usize::MAX), Some(vec![]));
        assert_eq!(held(&buffer), (2, 10));
    }
    assert_eq!(push(&mut buffer, 2, usize::MAX), Some(vec![2, 3, 4]));
}

#[test]
fn overflow_is_final_and_frees_the_frames() {
    let (mut buffer, frame) = (Reassembly::new(limits(2, 100)), Rc::new(()));
    let mut arrive = |number| buffer.push(tseq(number), frame.clone(), 7).map(Iterator::count);
    assert_eq!([1, 3, 4].map(&mut arrive), [Ok(1), Ok(0), Ok(0)]);
    assert_eq!(Rc::strong_count(&frame), 3);

    let overflow = ReassemblyOverflow { missing: tseq(2), refused: tseq(9), frames: 2, bytes: 14 };
    assert_eq!([9, 2, 1, 3, 10].map(&mut arrive), [Err(overflow); 5]);
    assert_eq!(Rc::strong_count(&frame), 1);
    assert_eq!((held(&buffer), buffer.next_expected()), ((0, 0), None));
    assert!(overflow.to_string().starts_with("reassembly_overflow"));
}

#[test]
fn frames_before_the_start_are_dropped() {
    let mut buffer = Reassembly::starting_at(tseq(50), ReassemblyLimits::default());
    assert_eq!(buffer.next_expected(), Some(tseq(50)));
    for number in [1, 49, 51] {
        assert_eq!(push(&mut buffer, number, 1), Some(vec![]));
    }
    assert_eq!(held(&buffer), (1, 1));
    assert_eq!(push(&mut buffer, 50, 1), Some(vec![50, 51]));
}

#[test]
fn the_largest_number_is_released_once_and_nothing_wraps() {
    const MAX: u64 = u64::MAX;
    for order in [[MAX - 1, MAX], [MAX, MAX - 1]] {
        let mut buffer = Reassembly::starting_at(tseq(MAX - 1), ReassemblyLimits::default());
        assert_eq!(
            order.map(|number| push(&mut buffer, number, 1).unwrap()).concat(),
            [MAX - 1, MAX]
        );
        for number in [MAX, 1, 2] {
            assert_eq!(push(&mut buffer, number, 1), Some(vec![]));
        }
        assert_eq!((held(&buffer), buffer.next_expected()), ((0, 0), None));
    }
}

#[test]
fn a_distant_frame_waits_like_any_other() {
    let mut buffer = Reassembly::new(limits(3, 3));
    for number in [u64::MAX, 1 << 32 | 1, 1 << 63] {
        assert_eq!(push(&mut buffer, number, 1), Some(vec![]));
    }
    for number in 1..5000 {
        assert_eq!(push(&mut buffer, number, 1), Some(vec![number]));
    }
    assert_eq!(held(&buffer), (3, 3));
}

#[test]
fn a_run_knows_its_length_and_is_not_released_again_if_dropped() {
    let mut buffer = Reassembly::default();
    for number in [2, 3, 5] {
        push(&mut buffer, number, 1).unwrap();
    }
    let mut run = buffer.push(tseq(1), 1, 1).unwrap();
    assert_eq!((run.len(), run.next(), run.len()), (3, Some(1), 2));
    drop(run);
    assert_eq!(push(&mut buffer, 4, 1), Some(vec![4, 5]));
}
