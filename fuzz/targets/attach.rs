//! Whatever a client asks for, it gets JSON-RPC, and records in order from where it was attached.

#![no_main]

use std::collections::HashMap;

use turnwire::{durable::wire, proto::Message};
use turnwire_fuzz::{HELLO, exchange};

libfuzzer_sys::fuzz_target!(|requests: &str| {
    // These would read this machine's disk.
    let lines = requests.lines().filter(|line| !line.contains("directory")).take(8);
    let mut next = HashMap::<String, u64>::new();
    for frame in exchange(include_str!("../seeds/journal/turns"), [HELLO].into_iter().chain(lines))
    {
        let (params, place) = match Message::parse_with_depth(frame, wire::MAX_DEPTH).unwrap() {
            Message::Update(update) => (update.params(), wire::own(&update.params()).unwrap()),
            Message::Notification { method, params } if method == wire::RECORD => {
                (params.clone(), params)
            }
            Message::Notification { method, params } if method == wire::ATTACHED => {
                next.insert(params.field("sessionId").unwrap(), params.field("from").unwrap());
                continue;
            }
            _ => continue,
        };
        let next = next.get_mut(&wire::session_of(&params).unwrap()).unwrap();
        assert_eq!(place.field::<u64>("offset"), Ok(*next));
        *next += 1;
    }
});
