//! Each test runs itself again as a child, which echoes its standard input.

use std::{
    fs::File,
    io::Cursor,
    os::{fd::OwnedFd, unix::net::UnixStream},
    process::Stdio,
};

use rustix::fs::{OFlags, fcntl_getfl};
use tokio::process::Command;
use turnwire::{
    Transport,
    transport::{Batch, Frame},
};

use super::{
    links::on_socket,
    suite::{self, check_echo},
};
use crate::support::{SECOND, batch, on_threads, settle};

const IS_CHILD: &str = "TURNWIRE_TEST_ECHO";
/// Marks the end of the test harness's own output.
const READY: &str = "{}";

/// Runs `parent` with the command for the child, or else is that child. A child that `lingers`
/// stays alive after its close, so that its exit cannot stand in for it.
fn with_child(lingers: bool, parent: impl AsyncFnOnce(Command)) {
    if std::env::var_os(IS_CHILD).is_some() {
        on_threads(echo());
        if lingers {
            std::thread::sleep(60 * SECOND);
        }
        std::process::exit(0);
    }
    let mut child = Command::new(std::env::current_exe().unwrap());
    child.args(["--quiet", "--exact", std::thread::current().name().unwrap()]);
    child.env(IS_CHILD, "1").kill_on_drop(true);
    on_threads(parent(child));
}

async fn echo() {
    let (mut stdio, mut frames) = (Transport::stdio().unwrap(), Vec::new());
    stdio.writer.write(&batch(READY)).await.unwrap();
    while stdio.reader.read(&mut frames).await.is_ok() {
        stdio.writer.write(&frames.drain(..).collect()).await.unwrap();
    }
    stdio.writer.close().await;
}

async fn once_ready(mut transport: Transport) -> Transport {
    let mut frames = Vec::new();
    while frames.last().is_none_or(|frame: &Frame| frame.as_str() != READY) {
        transport.reader.read(&mut frames).await.unwrap();
    }
    transport
}

#[test]
fn pipes_keep_the_rules() {
    with_child(true, async |mut command| {
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let pipes = Transport::stream(child.stdout.take().unwrap(), child.stdin.take().unwrap());
        assert_eq!(check_echo(once_ready(pipes).await).await, Ok(()));
    });
}

#[test]
fn one_socket_for_both_keeps_the_rules_and_gets_its_mode_back() {
    with_child(true, async |mut command| {
        let (ours, theirs) = UnixStream::pair().unwrap();
        let copy = || OwnedFd::from(theirs.try_clone().unwrap());
        let _child = command.stdin(copy()).stdout(copy()).spawn().unwrap();
        ours.set_nonblocking(true).unwrap();
        let socket = once_ready(on_socket(ours.try_into().unwrap())).await;
        let is_non_blocking = || fcntl_getfl(&theirs).unwrap().contains(OFlags::NONBLOCK);
        assert!(is_non_blocking());
        assert_eq!(check_echo(socket).await, Ok(()));
        while is_non_blocking() {
            settle().await;
        }
    });
}

#[test]
fn files_keep_the_rules() {
    with_child(false, async |mut command| {
        let folder = tempfile::tempdir().unwrap();
        let (input, output) = (folder.path().join("input"), folder.path().join("output"));
        std::fs::write(&input, Batch::from_iter(suite::frames()).as_bytes()).unwrap();
        command.stdin(File::open(input).unwrap()).stdout(File::create(&output).unwrap());
        assert!(command.status().await.unwrap().success());
        let output = std::fs::read_to_string(output).unwrap();
        let echoed = Cursor::new(output.split_once(READY).unwrap().1.to_owned());
        let mut file = Transport::stream(echoed, tokio::io::sink());
        assert_eq!(suite::receive(&mut *file.reader).await, Ok(()));
    });
}
