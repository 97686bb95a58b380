//! Whether a node is live depends on what it does, and not on any machine's date.

use std::{
    process::Stdio,
    time::{Duration, Instant},
};

use serde_json::Value;
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::Command,
    time::sleep,
};

use super::{Machine, Small};
use crate::support::{failure_of, host::Host, in_time, installed, nats::Nats, output_of};

/// A machine outside the cluster, whose clock is wrong.
struct Observer {
    host: Host,
    nats_url: String,
    seconds_ahead: i64,
    shim: TempDir,
}

impl Observer {
    async fn new(nats: &Nats, seconds_ahead: i64) -> Self {
        let shim = TempDir::new().unwrap();
        let source = installed("tests/interop/cluster/wrong_clock.c");
        let mut compile = Command::new("cc");
        compile.args(["-shared", "-fPIC", &source, "-o", "clock.so", "-ldl"]).current_dir(&shim);
        output_of(&mut compile).await;
        let observer = Self { host: Host::new(), nats_url: nats.url(), seconds_ahead, shim };

        let true_time = seconds_now(&mut Command::new("date")).await;
        let its_time = seconds_now(observer.set_clock(&mut Command::new("date"))).await;
        assert!((its_time - true_time - seconds_ahead).abs() < 5, "the clock was not shifted");
        observer
    }

    fn set_clock<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.env("LD_PRELOAD", self.shim.path().join("clock.so"));
        command.env("CLOCK_ERROR_SECONDS", self.seconds_ahead.to_string())
    }

    fn turnwire(&self, arguments: &[&str]) -> Command {
        let mut command = self.host.turnwire(arguments);
        self.set_clock(&mut command).env("TURNWIRE_NATS", &self.nats_url);
        command
    }

    /// A node's state in `node ls`, or nothing if it is not listed.
    async fn state_of(&self, name: &str) -> String {
        for line in output_of(&mut self.turnwire(&["node", "ls", "--json"])).await.lines() {
            let node: Value = serde_json::from_str(line).unwrap();
            if node["name"] == name {
                return node["state"].as_str().unwrap().into();
            }
        }
        String::new()
    }

    async fn cannot_forget(&self, name: &str) {
        let said = failure_of(&mut self.turnwire(&["node", "forget", name])).await;
        assert!(said.contains("no lost node"), "{said}");
    }

    async fn cannot_join_as(&self, name: &str) {
        let said = failure_of(&mut self.turnwire(&["serve", "--node", name])).await;
        assert!(said.contains("already has a node named"), "{said}");
    }
}

async fn seconds_now(date: &mut Command) -> i64 {
    output_of(date.arg("+%s")).await.trim().parse().unwrap()
}

#[tokio::test]
async fn a_clock_that_is_ahead_loses_no_node() {
    let Small { door, nats, .. } = &Small::start().await;
    output_of(&mut door.run("kept", &["hello"])).await;
    for seconds_ahead in [15, 3600] {
        let observer = Observer::new(nats, seconds_ahead).await;
        observer.cannot_forget("w1").await;
        assert_eq!(observer.state_of("w1").await, "live");
        observer.cannot_join_as("w1").await;
    }
    assert_eq!(door.listed("kept", "state").await, "idle");
}

#[tokio::test]
async fn a_clock_that_is_behind_keeps_no_node_alive() {
    let Small { worker, door, nats } = &mut Small::start().await;
    let observer = Observer::new(nats, -3600).await;
    worker.kill().await;
    assert_eq!(observer.state_of("w1").await, "lost");
    output_of(&mut observer.turnwire(&["node", "forget", "w1"])).await;
    assert_eq!(observer.state_of("w1").await, "");

    // Now no node is left to find another lost.
    door.kill().await;
    let killed = Instant::now();
    output_of(&mut observer.turnwire(&["node", "forget", "door"])).await;
    assert!(killed.elapsed() >= Duration::from_secs(10), "{:?}", killed.elapsed());
}

#[tokio::test]
async fn a_node_that_is_slow_to_return_after_an_outage_is_not_lost() {
    let Small { worker, nats, .. } = &mut Small::start().await;
    let observer = Observer::new(nats, 0).await;
    worker.signal("STOP").await;
    nats.kill().await;
    sleep(Duration::from_secs(13)).await;
    nats.revive().await;
    let late_return = async {
        sleep(Duration::from_secs(2)).await;
        worker.signal("CONT").await;
    };
    tokio::join!(late_return, observer.cannot_join_as("w1"), observer.cannot_forget("w1"));
}

#[tokio::test]
async fn a_node_that_starts_knows_at_once_which_nodes_were_lost_before() {
    let Small { worker, door, nats } = &mut Small::start().await;
    output_of(&mut door.run("old", &["hello"])).await;
    worker.kill().await;
    door.await_state("old", "unreachable").await;
    // The door says so with its next announcement.
    sleep(Duration::from_secs(3)).await;
    door.kill().await;
    door.revive().await;
    assert_eq!(door.listed("old", "state").await, "unreachable");
    let second = door.second_door(&nats.url()).await;
    assert_eq!(second.listed("old", "state").await, "unreachable");
}

#[tokio::test]
async fn nodes_that_return_together_with_a_new_key_all_join() {
    let Small { worker, door, nats } = &mut Small::start().await;
    worker.kill().await;
    door.kill().await;
    let key = door.output(&["node", "key"]).await;
    let start = |machine: &Machine, name: &str| {
        let mut serve = machine.host.turnwire(&["serve", "--nats", &nats.url(), "--node", name]);
        serve.env("TURNWIRE_CLUSTER_KEY", &key).stderr(Stdio::piped()).spawn().unwrap()
    };
    let first = start(door, "door");
    // The first is still listening for nodes with the old key when the second starts.
    sleep(Duration::from_secs(3)).await;
    for serve in &mut [first, start(worker, "w1")] {
        let mut lines = BufReader::new(serve.stderr.as_mut().unwrap()).lines();
        let line = in_time(lines.next_line()).await.unwrap().unwrap();
        assert!(line.contains("joined the cluster"), "{line}");
    }
}
