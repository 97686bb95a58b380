//! Whatever an export has, it is refused, or becomes a session of which every record can be read.

#![no_main]

use std::{io::Write, path::Path};

use turnwire_host::journal::{self, Memory, Store};

const OUTLINED_BLOCK: u8 = 2;
const OUTLINE: u8 = 3;
const MARK: u8 = 5;

/// A frame as `docs/journal.md` has it, since a fuzzer would never guess its checksums.
fn frame(kind: u8, first: u64, last: u64, text: &[u8]) -> Vec<u8> {
    let stored = if kind == MARK { Vec::new() } else { zstd::bulk::compress(text, 1).unwrap() };
    let mut frame = vec![0xff, b'T', b'W', 2, kind];
    frame.extend([first, last].map(u64::to_le_bytes).as_flattened());
    let sizes = [stored.len() as u32, text.len() as u32, crc32fast::hash(&stored)];
    frame.extend(sizes.map(u32::to_le_bytes).as_flattened());
    frame.extend(crc32fast::hash(&frame).to_le_bytes());
    [frame, stored].concat()
}

// A tilde divides a block's text from its outline, and a second one that from bytes outside any frame.
libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let mut parts = input.splitn(3, |byte| *byte == b'~');
    let [text, outline, stray] = std::array::from_fn(|_| parts.next().unwrap_or_default());
    let last = text.iter().filter(|byte| **byte == b'\n').count().max(1) as u64;
    let frames = [
        frame(OUTLINE, 1, last, outline),
        frame(OUTLINED_BLOCK, 1, last, text),
        stray.into(),
        frame(MARK, last, last, &[]),
    ];
    let mut file = tempfile::tempfile().unwrap();
    file.write_all(&frames.concat()).unwrap();

    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(async {
        let store = Memory::default();
        match journal::import(&store, (file, Path::new("export")), |_| "/".into()).await {
            Ok(imported) => {
                let claimed = store.claim(&imported.original.session_id).await.unwrap();
                assert!(claimed.state.last_offset() > last && claimed.state.is_imported());
                assert!(claimed.state.created().agent.command.is_empty());
            }
            Err(_) => assert!(store.list().await.unwrap().is_empty()),
        }
    });
});
