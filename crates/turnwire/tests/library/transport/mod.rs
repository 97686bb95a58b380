mod faulty;
mod links;
mod outbox;
mod panics;
mod sequenced;
mod stdio;
mod suite;

use std::process::Command;

use turnwire::Transport;

use crate::support::{on_threads, on_virtual_time};
use suite::{check, check_echo};

/// One test for each line. Those for standard input and output are in [`stdio`].
macro_rules! keep_the_rules {
    ($($name:ident: $runtime:ident, $verdict:expr;)*) => {$(
        #[test]
        fn $name() {
            assert_eq!($runtime(async { $verdict.await }), Ok(()));
        }
    )*};
}

keep_the_rules! {
    a_pair_keeps_the_rules: on_threads, check(Transport::pair());
    tcp_keeps_the_rules: on_threads, check(links::tcp().await);
    a_unix_socket_keeps_the_rules: on_threads, check(links::unix());
    a_child_keeps_the_rules: on_threads, check_echo(Transport::spawn(Command::new("cat")).unwrap());
    an_unruly_carrier_keeps_the_rules: on_virtual_time, check(links::unruly(1, Default::default()));
    lanes_of_sockets_keep_the_rules: on_threads, check(links::socket_lanes().await);
}

#[test]
fn a_pair_closes_at_a_frame_past_its_limit() {
    on_virtual_time(async {
        let ((mut near, mut far), mut frames) = (Transport::pair(), Vec::new());
        far.reader.limit_frames(2);
        for line in ["{}", "{ }", "{}"] {
            near.writer.write(&crate::support::batch(line)).await.unwrap();
        }
        assert_eq!(far.reader.read(&mut frames).await, Ok(()));
        let too_large = turnwire::proto::FrameTooLarge { limit: 2 };
        assert_eq!((far.reader.read(&mut frames).await, frames.len()), (Err(too_large.into()), 1));
    });
}

/// On one thread, since another could give a reader its turn before that is first polled.
#[tokio::test]
async fn a_crowd_of_lean_streams_gets_everything_though_some_readers_are_left_waiting() {
    use futures_util::{FutureExt, future::join_all};
    const LINES: usize = 2000;
    let open = |_| {
        let input = std::io::Cursor::new(format!("\"{}\"\n", "x".repeat(99)).repeat(LINES));
        (turnwire::internal::lean_stream(input, tokio::io::sink()).reader, Vec::new())
    };
    let mut streams: Vec<_> = (0..60).map(open).collect();
    for (reader, frames) in &mut streams {
        reader.read(frames).await.unwrap();
    }
    let (idle, eager) = streams.split_at_mut(30);
    let mut left: Vec<_> = idle.iter_mut().map(|(it, frames)| it.read(frames)).collect();
    assert!(left.iter_mut().filter_map(|read| read.now_or_never()).count() < 30);
    let read_all = eager.iter_mut().map(async |(reader, frames)| {
        while reader.read(frames).await.is_ok() {}
        frames.len()
    });
    assert_eq!(join_all(read_all).await, [LINES; 30]);
}

#[cfg(all(feature = "remote-client", feature = "remote-server"))]
mod remote {
    use super::{suite::check_each_way, *};
    use crate::remote::{Kind, link};

    keep_the_rules! {
        a_websocket_keeps_the_rules: on_threads, check_each_way(|| link(Kind::WebSocket));
        sequenced_http_keeps_the_rules: on_threads, check(link(Kind::Sequenced).await);
        plain_http_keeps_the_rules: on_threads, check_each_way(|| link(Kind::Plain));
    }
}
