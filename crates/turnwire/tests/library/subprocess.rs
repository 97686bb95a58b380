use std::{
    os::unix::process::ExitStatusExt,
    process::Command,
    sync::{Arc, Mutex},
};

use tempfile::TempDir;
use tokio::{io::AsyncReadExt, net::unix::pipe};
use turnwire::{
    Client, CloseReason, Error, Transport,
    transport::{Exit, Frame, Subprocess},
};

use crate::support::{batch, on_threads};

fn sh(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

async fn read_to_exit(transport: &mut Transport) -> (Vec<Frame>, Exit) {
    let mut frames = Vec::new();
    loop {
        match transport.reader.read(&mut frames).await {
            Ok(()) => {}
            Err(CloseReason::Exited(exit)) => return (frames, *exit),
            Err(other) => panic!("{other}"),
        }
    }
}

/// A named pipe that a script and all its children hold, so that it ends when the last one does.
pub struct Witness {
    pub folder: TempDir,
    pipe: std::fs::File,
}

impl Witness {
    pub fn new() -> Self {
        use rustix::fs::{Mode, OFlags};
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("witness");
        assert!(Command::new("mkfifo").arg(&path).status().unwrap().success());
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        Self { pipe: rustix::fs::open(path, flags, Mode::empty()).unwrap().into(), folder }
    }

    /// Starts `script`, with the pipe as descriptor 3, and waits for its first line.
    async fn start(&self, script: &str) -> Transport {
        let mut command = sh(&format!("exec 3>witness; {script}"));
        command.current_dir(&self.folder);
        let mut transport = Transport::spawn(command).unwrap();
        transport.reader.read(&mut Vec::new()).await.unwrap();
        transport
    }

    /// Waits until they are all gone, and gives what they wrote.
    pub async fn last_words(self) -> String {
        let mut words = String::new();
        pipe::Receiver::from_file(self.pipe).unwrap().read_to_string(&mut words).await.unwrap();
        words
    }
}

/// Neither the shell nor its child heeds TERM or the end of input.
const STUBBORN: &str = "trap '' TERM; sleep 60 & echo ready; wait";

#[test]
fn an_exit_comes_after_the_last_frame_with_its_status_and_last_words() {
    on_threads(async {
        let mut agent = Transport::spawn(sh("printf 'a\\nb'; echo 'no key' >&2; exit 3")).unwrap();
        let (frames, exit) = read_to_exit(&mut agent).await;
        assert_eq!(frames, [Frame::new("a"), Frame::new("b")]);
        assert_eq!(exit.to_string(), "exited with status 3; its last words:\nno key");
    });
}

#[test]
fn the_tail_is_the_last_4_kib_from_the_start_of_a_character_and_a_watcher_sees_all() {
    on_threads(async {
        let script = "i=0; while [ $i -lt 3000 ]; do printf '✓✓✓✓✓✓✓✓✓✓'; i=$((i+1)); done >&2";
        let seen = Arc::new(Mutex::new(Vec::new()));
        let watcher = seen.clone();
        let watch = move |piece: &[u8]| watcher.lock().unwrap().extend_from_slice(piece);
        let (mut agent, _) = Subprocess::new(sh(script)).on_stderr(watch).spawn().unwrap();
        assert_eq!(read_to_exit(&mut agent).await.1.stderr_tail, "✓".repeat(4096 / 3));
        assert_eq!(*seen.lock().unwrap(), "✓".repeat(30_000).into_bytes());
    });
}

#[test]
fn a_missing_program_is_named() {
    let error = on_threads(Client::spawn(Command::new("/no/such/agent"))).unwrap_err();
    let Error::Spawn { program, kind, .. } = error else { panic!("{error}") };
    assert_eq!((&*program, kind), ("/no/such/agent", std::io::ErrorKind::NotFound));
}

#[test]
fn a_call_to_an_agent_that_dies_fails_with_its_exit() {
    let error = on_threads(Client::spawn(sh("read request; kill -9 $$"))).unwrap_err();
    assert_eq!(error.to_string(), "the agent was killed by signal 9");
}

#[test]
fn an_exit_closes_while_a_child_holds_the_pipe_and_the_child_is_ended() {
    on_threads(async {
        let witness = Witness::new();
        let script = "trap '' TERM; sleep 60 & echo ready; read go; echo last; exit 4";
        let mut agent = witness.start(script).await;
        agent.writer.write(&batch("go")).await.unwrap();
        let (frames, exit) = read_to_exit(&mut agent).await;
        assert_eq!((frames, exit.status.code()), (vec![Frame::new("last")], Some(4)));
        assert_eq!(witness.last_words().await, "");
    });
}

#[test]
fn an_agent_that_leaves_at_the_end_of_input_gets_no_signal() {
    on_threads(async {
        let mut agent = Transport::spawn(sh("read line; echo bye")).unwrap();
        agent.writer.close().await;
        let (frames, exit) = read_to_exit(&mut agent).await;
        assert_eq!((frames, exit.status.code()), (vec![Frame::new("bye")], Some(0)));
    });
}

#[test]
fn a_close_sends_term_and_then_kill_to_the_whole_group() {
    on_threads(async {
        let witness = Witness::new();
        let child = "trap 'echo child got TERM >&3' TERM; echo ready; sleep 60 & wait; sleep 60";
        let mut agent = witness.start(&format!("trap '' TERM; ({child}) & wait")).await;
        agent.writer.close().await;
        assert_eq!(read_to_exit(&mut agent).await.1.status.signal(), Some(9));
        assert_eq!(witness.last_words().await, "child got TERM\n");
    });
}

#[test]
fn nothing_is_left_after_a_transport_or_a_client_is_dropped() {
    on_threads(async {
        let witnesses = [Witness::new(), Witness::new()];
        drop(witnesses[0].start(STUBBORN).await);
        drop(Client::builder().open(witnesses[1].start(STUBBORN).await));
        for witness in witnesses {
            assert_eq!(witness.last_words().await, "");
        }
    });
}

#[test]
fn nothing_is_left_after_the_runtime_stops() {
    let witness = Witness::new();
    let _outlives_its_runtime = on_threads(witness.start(STUBBORN));
    assert_eq!(on_threads(witness.last_words()), "");
}
