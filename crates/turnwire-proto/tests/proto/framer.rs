//! Splitting bytes into frames, with what real agents write around them.

use bytes::BufMut;
use proptest::{collection::vec, prelude::*, sample::select};
use turnwire_proto::{Frame, FrameTooLarge, Framer, Malformed, Message};

use crate::support::{as_update, cases};

const PING: &str = r#"{"jsonrpc":"2.0","method":"_ping"}"#;
const DECORATIONS: &[&str] = &[
    "",
    " \t",
    "\r",
    "\u{feff}",
    "\x1b[0m",
    "\x1b[1;38;5;196m",
    "\x1b[?25l\x1b[2K",
    "\x1b(B",
    "\x1b7",
    "\x1b]0;a {title}\x07",
    "\x1b]8;;link\x1b\\",
];

type Split = (Vec<String>, Option<FrameTooLarge>);

/// Feeds `input` in chunks of the given sizes, over and over; `true` goes through `room`.
fn split_in(limit: usize, mut input: &[u8], chunks: &[(usize, bool)]) -> Split {
    let (mut framer, mut frames) = (Framer::new(limit), Vec::<Frame>::new());
    let mut chunks = chunks.iter().cycle();
    let (mut error, mut finished) = (None, false);
    while error.is_none() && !finished {
        let &(size, through_room) = chunks.next().unwrap();
        let mut size = size.min(input.len());
        finished = input.is_empty();
        if finished {
            framer.finish();
        } else if through_room {
            let mut room = framer.room();
            size = size.min(room.chunk_mut().len());
            assert!(size > 0, "no room reads as the end of input");
            room.put_slice(&input[..size]);
        } else {
            framer.push(&input[..size]);
        }
        input = &input[size..];
        frames.extend(std::iter::from_fn(|| {
            framer.next_frame().map_err(|cause| error = Some(cause)).ok()?
        }));
    }
    // Read last, so that a buffer reused under a live frame would show.
    (frames.iter().map(|frame| frame.to_string()).collect(), error)
}

/// Splits whole, byte by byte and through `room`, which must all agree.
fn split(limit: usize, input: impl AsRef<[u8]>) -> Split {
    let whole = split_in(limit, input.as_ref(), &[(usize::MAX, false)]);
    assert_eq!(split_in(limit, input.as_ref(), &[(1, false)]), whole);
    assert_eq!(split_in(limit, input.as_ref(), &[(usize::MAX, true)]), whole);
    whole
}

fn clean(frames: &[&str]) -> Split {
    (frames.iter().map(|&frame| frame.to_owned()).collect(), None)
}

fn frame_of(size: usize) -> String {
    format!(r#"{{"a":"{}"}}"#, "x".repeat(size - 8))
}

fn chunks() -> impl Strategy<Value = Vec<(usize, bool)>> {
    vec((prop_oneof![1..8usize, 1..200usize, 1..20_000usize], any::<bool>()), 1..8)
}

fn noise() -> impl Strategy<Value = Vec<u8>> {
    let pieces = &["\n", "\n", "\r\n", "{", "}", PING, "log ", "é😀", "\x1b", "\x1b[", "\x1b]"];
    let piece = prop_oneof![
        16 => select(pieces).prop_map(Vec::from),
        4 => select(DECORATIONS).prop_map(Vec::from),
        2 => vec(any::<u8>(), 1..4),
        1 => (select(b"x "), 4000..4300usize).prop_map(|(byte, count)| vec![byte; count]),
    ];
    vec(piece, 0..40).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(cases(256))]

    #[test]
    fn any_chunking_of_any_bytes_gives_the_same_frames(
        input in noise(),
        limit in prop_oneof![1..200usize, Just(usize::MAX)],
        chunks in chunks(),
    ) {
        let whole = split_in(limit, &input, &[(usize::MAX, false)]);
        prop_assert_eq!(split_in(limit, &input, &chunks), whole);
    }

    /// The framer notes long plain stretches for later passes to skip.
    #[test]
    fn a_message_reads_the_same_however_it_arrived(
        before in select(DECORATIONS),
        pieces in vec(prop_oneof![
            6 => (0..900usize).prop_map(|count| vec![b'x'; count]),
            3 => select(&["\\n", "\\\\", "\\u00e9", "é", "\",\"b\":\""][..]).prop_map(Vec::from),
            1 => select(&b"\"\\\t\xff\xc3"[..]).prop_map(|byte| vec![byte]),
        ], 0..8),
        size in 1..400usize,
    ) {
        let start = br#"{"jsonrpc":"2.0","method":"_m","params":{"a":""#;
        let line = [before.as_bytes(), start, &pieces.concat(), b"\"}}\n"].concat();
        let read = |size| {
            let mut framer = Framer::default();
            let frame = line.chunks(size).find_map(|chunk| {
                framer.push(chunk);
                framer.next_frame().unwrap()
            });
            let message = Message::parse(frame.unwrap());
            let Ok(Message::Notification { params, .. }) = &message else { return (message, None) };
            let members = (params.members(), params.compact().get_text("a"), params.get_text("b"));
            (message, Some(members))
        };
        prop_assert_eq!(read(size), read(usize::MAX));
    }

    #[test]
    fn decoration_never_changes_the_frames(
        lines in vec((
            vec(select(DECORATIONS), 0..4),
            (8..=300usize).prop_map(frame_of),
            vec(select(DECORATIONS), 0..3),
            select(&["\n", "\r\n", "\n\n", "\r\n \r\n\x1b[0m\n"]),
        ), 0..12),
        chunks in chunks(),
    ) {
        let (mut input, mut frames) = (String::new(), Vec::new());
        for (before, frame, after, ending) in lines {
            let after = after.concat().replace('\u{feff}', "");
            input.extend([&before.concat(), &frame, &after, ending]);
            frames.push(frame);
        }
        prop_assert_eq!(split_in(300, input.as_bytes(), &chunks), (frames, None));
    }
}

#[test]
fn line_endings_blank_lines_and_byte_order_marks_leave_no_trace() {
    for form in ["@\n@\n", "@\r\n@\r\n", "\n\n@\n \t\r\n@\n\n", "\u{feff}@\n@\n", "@\n@", "@\n@\r"]
    {
        assert_eq!(split(100, form.replace('@', PING)), clean(&[PING, PING]), "{form:?}");
    }
    assert_eq!(split(100, ""), clean(&[]));
}

#[test]
fn escape_codes_before_a_frame_are_stripped_even_if_cut_short() {
    for code in DECORATIONS.iter().chain(&["\x1b", "\x1b[", "\x1b[1;3"]) {
        assert_eq!(split(100, format!("{code}{PING}\n")), clean(&[PING]), "{code:?}");
    }
}

#[test]
fn a_frame_keeps_its_bytes() {
    let frame = "{ \"a\" :\r\"\u{feff}\u{2028}\\u001b[0m\\n\" ,\t\"b\":1.0 }";
    assert_eq!(split(100, frame), clean(&[frame]));
}

#[test]
fn log_text_comes_out_in_its_place_as_text() {
    let (frames, error) = split(100, format!("starting\r\n{PING}\n{{level: warn}}\n"));
    assert_eq!((frames.clone(), error), clean(&["starting", PING, "{level: warn}"]));
    let is_text = |line| matches!(Message::parse(Frame::new(line)), Err(Malformed::Text(_)));
    assert_eq!(frames.into_iter().map(is_text).collect::<Vec<_>>(), [true, false, true]);
}

#[test]
fn a_message_cut_off_by_the_end_of_input_is_broken() {
    let (mut frames, _) = split(100, &PING[..20]);
    assert_eq!(Message::parse(Frame::new(frames.remove(0))), Err(Malformed::Broken { at: 20 }));
}

#[test]
fn invalid_utf8_and_half_a_surrogate_pair_show_as_replacement_characters() {
    let mut framer = Framer::default();
    framer.push(br#"{"jsonrpc":"2.0","method":"session/update","params":{"sessionId":"s","#);
    framer.push(br#""update":{"sessionUpdate":"agent_message_chunk","content":{"type":"text","#);
    framer.push(b"\"text\":\"a\xffb\\ud83dc\xf0\x9f\"}}}}\n");
    let update = as_update(framer.next_frame().unwrap().unwrap());
    assert_eq!(update.text().unwrap(), "a\u{fffd}b\u{fffd}c\u{fffd}");
    assert!(update.frame().contains(r"b\ud83dc"));
    assert!(update.decode().is_ok());
}

#[test]
fn the_limit_counts_the_frame_and_not_what_surrounds_it() {
    for form in ["@\n", "@\r\n", "@", "\u{feff}\x1b[0m@\x1b[0m\r\n"] {
        let input = |size| form.replace('@', &frame_of(size));
        assert_eq!(split(64, input(63)), clean(&[&frame_of(63)]), "{form:?}");
        assert_eq!(split(64, input(64)), clean(&[&frame_of(64)]), "{form:?}");
        assert_eq!(split(64, input(65)), (vec![], Some(FrameTooLarge { limit: 64 })), "{form:?}");
    }
    assert_eq!(Framer::DEFAULT_MAX_FRAME_BYTES, 64 << 20);
}

#[test]
fn frames_before_an_oversize_one_arrive_and_none_after_it() {
    for size in [65, 10_000] {
        let input = format!("{PING}\n{}\n{PING}\n", frame_of(size));
        assert_eq!(split(64, input), (vec![PING.to_owned()], Some(FrameTooLarge { limit: 64 })));
    }
}

#[test]
fn an_endless_frame_fails_for_good_without_waiting_for_its_end() {
    let mut framer = Framer::new(64);
    framer.push(&frame_of(10_000).as_bytes()[..5000]);
    assert_eq!(framer.next_frame(), Err(FrameTooLarge { limit: 64 }));
    framer.push(format!("\n{PING}\n").as_bytes());
    assert_eq!(framer.next_frame(), Err(FrameTooLarge { limit: 64 }));
}

#[test]
fn a_long_log_line_loses_its_end_and_nothing_else() {
    for size in [65, 4159, 4160, 4161, 20_000] {
        // The end of the line looks like a frame, but is none.
        let input = format!("{}{PING}\r\n{PING}\n", "x".repeat(size));
        assert_eq!(split(64, input), clean(&[&"x".repeat(64), PING]), "{size}");
        assert_eq!(split(64, "x".repeat(size)), clean(&[&"x".repeat(64)]), "{size}");
    }
}

#[test]
fn huge_frames_in_a_row_keep_their_bytes_and_their_neighbours() {
    let huge = |letter| frame_of(2_200_000).replace('x', letter);
    let frames = [&huge("a"), &huge("b"), &frame_of(600_000), PING, &huge("c"), PING, &huge("d")];
    for chunk in [(usize::MAX, false), (usize::MAX, true), (65_536, false)] {
        assert!(split_in(3 << 20, frames.join("\n").as_bytes(), &[chunk]) == clean(&frames));
    }
}

#[test]
fn frames_larger_than_a_read_keep_their_neighbours() {
    let frames = [PING, &frame_of(700_000), PING, &frame_of(300_000), &frame_of(400_000), PING];
    for chunk in [(usize::MAX, false), (usize::MAX, true), (4093, true), (65_536, false)] {
        assert!(split_in(700_000, frames.join("\n").as_bytes(), &[chunk]) == clean(&frames));
    }
}
