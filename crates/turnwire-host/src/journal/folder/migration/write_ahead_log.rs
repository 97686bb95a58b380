//! SQLite takes damage in its write-ahead log for the log's end, and says nothing.

const HEADER_BYTES: usize = 32;
const FRAME_HEADER_BYTES: usize = 24;

/// Whether the log has a commit that SQLite would pass over.
pub fn hides_commits(log: &[u8]) -> bool {
    let Some((header, frames)) = log.split_at_checked(HEADER_BYTES) else { return false };
    let is_big_endian = header[3] & 1 == 1;
    let mut sum = add([0, 0], &header[..24], is_big_endian);
    if sum != numbers(&header[24..]) {
        return !frames.is_empty();
    }
    let ([page_bytes, _], salts) = (numbers(&header[8..]), numbers(&header[16..]));
    let mut is_readable = true;
    for frame in frames.chunks_exact(FRAME_HEADER_BYTES + page_bytes as usize) {
        sum = add(sum, &frame[..8], is_big_endian);
        sum = add(sum, &frame[FRAME_HEADER_BYTES..], is_big_endian);
        let ([_, size_after_commit], own_salts) = (numbers(frame), numbers(&frame[8..]));
        is_readable &= own_salts == salts && sum == numbers(&frame[16..]);
        // Frames from before the log last started again have other salts.
        let is_current = own_salts[0] == salts[0] || own_salts[1] == salts[1];
        if !is_readable && is_current && size_after_commit != 0 {
            return true;
        }
    }
    false
}

/// The first two big-endian numbers.
fn numbers(bytes: &[u8]) -> [u32; 2] {
    let (words, _) = bytes.as_chunks();
    [words[0], words[1]].map(u32::from_be_bytes)
}

/// SQLite's running checksum.
fn add([mut first, mut second]: [u32; 2], bytes: &[u8], is_big_endian: bool) -> [u32; 2] {
    for pair in bytes.as_chunks::<8>().0 {
        let [left, right] =
            numbers(pair).map(|it| if is_big_endian { it } else { it.swap_bytes() });
        first = first.wrapping_add(left).wrapping_add(second);
        second = second.wrapping_add(right).wrapping_add(first);
    }
    [first, second]
}
