//! Any chunking gives the same frames, and each is a line of UTF-8.

#![no_main]

use turnwire::proto::{Frame, Framer};

fn frames<'a>(limit: usize, chunks: impl Iterator<Item = &'a [u8]>) -> (Vec<Frame>, bool) {
    let (mut framer, mut frames) = (Framer::new(limit), Vec::new());
    for chunk in chunks.chain([&b"\n"[..]]) {
        framer.push(chunk);
        loop {
            match framer.next_frame() {
                Ok(Some(frame)) => frames.push(frame),
                Ok(None) => break,
                Err(_) => return (frames, false),
            }
        }
    }
    (frames, true)
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let [limit, step, bytes @ ..] = data else { return };
    let limit = usize::from(*limit).pow(2) / 8 + 1;
    let whole = frames(limit, [bytes].into_iter());
    assert_eq!(whole, frames(limit, bytes.chunks(usize::from(*step) + 1)));
    for frame in whole.0 {
        assert!(str::from_utf8(frame.as_bytes()).is_ok() && !frame.contains('\n'));
        assert!(frame.len() <= limit || !frame.starts_with('{'));
    }
});
