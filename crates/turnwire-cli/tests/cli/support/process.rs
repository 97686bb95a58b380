//! A command under test. Every wait is bounded, and a failed test leaves no process.

use std::{
    io::{Read, Write},
    os::unix::process::CommandExt,
    process::{Child, Command, Stdio},
    thread::{self, JoinHandle},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::Value;

use super::{json_lines, until};

pub trait Launch {
    fn start(&mut self) -> Running;

    fn finish(&mut self) -> Finished {
        self.start().finish()
    }

    fn finish_with_input(&mut self, input: impl Into<Vec<u8>>) -> Finished;
}

impl Launch for Command {
    fn start(&mut self) -> Running {
        // A suite that runs under `nohup` would pass that on.
        #[allow(unsafe_code)]
        // SAFETY: `signal` may be called between fork and exec.
        unsafe {
            self.pre_exec(|| {
                libc::signal(libc::SIGHUP, libc::SIG_DFL);
                Ok(())
            });
        }
        let mut child = self.spawn().unwrap();
        // The command would keep the child's ends of pipes and terminals open.
        self.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        Running { stderr: child.stderr.take().map(collect), child }
    }

    fn finish_with_input(&mut self, input: impl Into<Vec<u8>>) -> Finished {
        let mut running = self.stdin(Stdio::piped()).start();
        let (mut stdin, input) = (running.child.stdin.take().unwrap(), input.into());
        thread::spawn(move || stdin.write_all(&input));
        running.finish()
    }
}

/// Nothing reads its standard output before [`finish`](Self::finish).
pub struct Running {
    pub child: Child,
    stderr: Option<JoinHandle<String>>,
}

impl Running {
    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    /// Waits for the exit status, leaving standard output unread.
    pub fn wait(&mut self) -> i32 {
        until(|| self.child.try_wait().unwrap().is_some(), || "the command hangs".into());
        let status = self.child.wait().unwrap();
        status.code().unwrap_or_else(|| panic!("the command died: {status}"))
    }

    pub fn finish(mut self) -> Finished {
        let stdout = self.child.stdout.take().map(collect);
        let status = self.wait();
        let text =
            |it: Option<JoinHandle<String>>| it.map(|it| it.join().unwrap()).unwrap_or_default();
        Finished { status, stdout: text(stdout), stderr: text(self.stderr.take()) }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        _ = self.child.kill();
        _ = self.child.wait();
    }
}

fn collect(stream: impl Read + Send + 'static) -> JoinHandle<String> {
    thread::spawn(move || std::io::read_to_string(stream).expect("the output is UTF-8"))
}

pub struct Finished {
    status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    #[track_caller]
    pub fn exits(self, status: i32) -> Self {
        assert_eq!(self.status, status, "standard error:\n{:.4000}", self.stderr);
        self
    }

    pub fn events(&self) -> Vec<Value> {
        json_lines(&self.stdout)
    }

    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events().into_iter().filter(|event| event["type"] == kind).collect()
    }

    /// The turn's message and its one end marker, after checking ordinals against the count.
    #[track_caller]
    pub fn turn(&self) -> (String, Value) {
        let [end]: [Value; 1] = self.events_of("turn_end").try_into().expect("one end marker");
        let mut updates = self.events_of("update");
        updates.retain(|update| update["turn"] == end["turn"]);
        assert_eq!(end["count"], updates.len());
        let mut text = String::new();
        for (ordinal, update) in updates.iter().enumerate() {
            assert_eq!(update["ordinal"], ordinal);
            text += update["update"]["content"]["text"].as_str().unwrap_or_default();
        }
        (text, end)
    }
}
