//! Whatever lines a journal has, each request about it is answered.

#![no_main]

use turnwire_fuzz::{HELLO, exchange};

const REQUESTS: [&str; 4] = [
    HELLO,
    r#"{"jsonrpc":"2.0","id":"load","method":"session/load","params":{"sessionId":"s","cwd":"/"}}"#,
    r#"{"jsonrpc":"2.0","id":"read","method":"_turnwire/read","params":{"sessionId":"s","from":2}}"#,
    r#"{"jsonrpc":"2.0","id":"prompt","method":"_turnwire/prompt","params":{"sessionId":"s","key":"new","prompt":[]}}"#,
];

libfuzzer_sys::fuzz_target!(|journal: &str| {
    let frames = exchange(journal, REQUESTS);
    for id in ["load", "read", "prompt"] {
        let response = format!(r#"{{"jsonrpc":"2.0","id":"{id}""#);
        assert_eq!(frames.iter().filter(|frame| frame.starts_with(&response)).count(), 1, "{id}");
    }
});
