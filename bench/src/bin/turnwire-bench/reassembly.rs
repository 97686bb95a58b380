//! Reassembly beside the plain reorder buffer that one would write on a `BTreeMap`.

use std::{collections::BTreeMap, hint::black_box, num::NonZeroU64, time::Instant};

use anyhow::ensure;
use turnwire::proto::Reassembly;
use turnwire_bench::workload::Sample;

use crate::report::{Contender, Report};

const FRAMES: u64 = 4 << 20;

pub fn compare(report: &Report) -> anyhow::Result<()> {
    for (name, distance) in [("reorder, in order", 1), ("reorder, shuffled within 1,024", 1024)] {
        let arrivals = std::cell::LazyCell::new(|| arrivals(distance));
        let contenders: [Contender; 2] = [
            ("`BTreeMap`", Box::new(|| plain(&arrivals))),
            ("`Reassembly`", Box::new(|| ours(&arrivals))),
        ];
        report.compare(name, FRAMES, &contenders)?;
    }
    Ok(())
}

/// The numbers from 1, shuffled within each block of `distance`.
pub fn arrivals(distance: usize) -> Vec<NonZeroU64> {
    let mut numbers: Vec<_> = (1..=FRAMES).filter_map(NonZeroU64::new).collect();
    for block in numbers.chunks_mut(distance) {
        block.sort_by_key(|number| {
            number
                .get()
                .wrapping_mul(0x9e37_79b9_7f4a_7c15)
                .rotate_left(29)
                .wrapping_mul(0x2545_f491_4f6c_dd1d)
        });
    }
    numbers
}

pub fn ours(arrivals: &[NonZeroU64]) -> anyhow::Result<Sample> {
    let mut reassembly = Reassembly::default();
    time(arrivals, |tseq, check| {
        reassembly.push(tseq, tseq.get(), 100)?.for_each(|frame| check.see(frame));
        Ok(())
    })
}

fn plain(arrivals: &[NonZeroU64]) -> anyhow::Result<Sample> {
    let (mut held, mut next) = (BTreeMap::new(), 1);
    time(arrivals, |tseq, check| {
        if tseq.get() >= next {
            held.entry(tseq.get()).or_insert(tseq.get());
        }
        while let Some(frame) = held.remove(&next) {
            check.see(frame);
            next += 1;
        }
        Ok(())
    })
}

#[derive(Default)]
struct Check {
    in_order: u64,
}

impl Check {
    fn see(&mut self, frame: u64) {
        self.in_order += u64::from(frame == self.in_order + 1);
    }
}

fn time(
    arrivals: &[NonZeroU64],
    mut push: impl FnMut(NonZeroU64, &mut Check) -> anyhow::Result<()>,
) -> anyhow::Result<Sample> {
    let (started, mut check) = (Instant::now(), Check::default());
    arrivals.iter().try_for_each(|tseq| push(black_box(*tseq), &mut check))?;
    let seconds = started.elapsed().as_secs_f64();
    ensure!(check.in_order == FRAMES, "{} frames came in order", check.in_order);
    Ok(Sample::of(seconds))
}
