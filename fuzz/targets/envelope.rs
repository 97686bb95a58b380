//! Packets survive being written again, and whatever their numbers, come out in order or not at all.

#![no_main]

use turnwire::proto::{Frame, Packet, Reassembly, SendWindow};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let (mut reassembly, mut window, mut expected) =
        (Reassembly::default(), SendWindow::default(), 1..);
    for line in data.split(|byte| *byte == b'\n') {
        let Some(packet) = Packet::from_json(&Frame::new(line.to_vec())) else { continue };
        assert_eq!(Packet::from_json(&packet.to_json()).as_ref(), Some(&packet));
        window.try_send(line.len());
        match packet {
            Packet::Frame { tseq, frame } => {
                let Ok(released) = reassembly.push(tseq, tseq.get(), frame.len()) else { return };
                released.for_each(|number| assert_eq!(Some(number), expected.next()));
            }
            Packet::Ack { next, limits } => window.acknowledge(next, limits),
            Packet::End { .. } => {}
        }
    }
});
