//! How far two texts are the same.

/// Slices are compared far faster than their bytes one by one.
const STRIDE: usize = 256;

pub fn common_start(one: &[u8], other: &[u8]) -> usize {
    let passed = STRIDE
        * equal_run(one.as_chunks::<STRIDE>().0.iter(), other.as_chunks::<STRIDE>().0.iter());
    passed + equal_run(one[passed..].iter(), other[passed..].iter())
}

pub fn common_end(one: &[u8], other: &[u8]) -> usize {
    let passed = STRIDE * equal_run(one.rchunks_exact(STRIDE), other.rchunks_exact(STRIDE));
    passed + equal_run(one.iter().rev().skip(passed), other.iter().rev().skip(passed))
}

fn equal_run<I: Iterator<Item: PartialEq>>(one: I, other: I) -> usize {
    one.zip(other).take_while(|(one, other)| one == other).count()
}
