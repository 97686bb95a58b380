//! A name belongs to one session in its directory, whichever nodes are asked for it.

use std::{fs, process::Stdio, time::Duration};

use futures_util::future::join_all;
use tempfile::TempDir;
use tokio::{
    process::{Child, Command},
    time::sleep,
};

use super::{Machine, Small};
use crate::support::{failure_of, in_time, output_of, turnwire_path, until};

/// The demo agent, which gets `session/new` only once its folder has the file `go`. If that has
/// `fail` too, the agent ends.
const GATED_AGENT: &str = r#"
while read -r line; do
    case $line in *session/new*)
        touch "$1/asked"
        while [ -d "$1" ] && [ ! -e "$1/go" ]; do sleep 0.05; done
        if [ -e "$1/fail" ]; then exit; fi
    esac
    printf '%s\n' "$line"
done | "$0" demo-agent"#;

/// A worker that is in the middle of making the session `shared`, and a second client that has
/// asked another worker for that name.
struct Race {
    first: Child,
    second: Child,
    gated: Machine,
    gate: TempDir,
    cluster: Small,
}

impl Race {
    async fn start() -> Self {
        let (cluster, gate) = (Small::start().await, TempDir::new().unwrap());
        let (key, program) = (cluster.door.key().await, turnwire_path());
        let folder = gate.path().to_str().unwrap();
        let options = ["--trust", &key, "--", "sh", "-c", GATED_AGENT, &program, folder];
        let gated = Machine::start(&cluster.nats.url(), "gated", &options).await;
        let first = run_on(&cluster.door, "gated", "shared").spawn().unwrap();
        until(async || gate.path().join("asked").exists()).await;
        let second = run_on(&cluster.door, "w1", "shared").spawn().unwrap();
        let mut race = Self { first, second, gated, gate, cluster };
        race.assert_that_second_waits(Duration::from_secs(2)).await;
        race
    }

    async fn assert_that_second_waits(&mut self, time: Duration) {
        sleep(time).await;
        assert_eq!(self.second.try_wait().unwrap(), None);
        assert!(self.cluster.worker.host.session_ids().is_empty());
    }

    fn signal_agent(&self, file: &str) {
        fs::write(self.gate.path().join(file), "").unwrap();
    }

    async fn assert_that_first_wins(mut self) {
        self.signal_agent("go");
        assert!(succeeds(&mut self.first).await && succeeds(&mut self.second).await);
        assert_eq!(self.gated.host.session_ids().len(), 1);
        assert!(self.cluster.worker.host.session_ids().is_empty());
        assert_eq!(turns_in(&self.cluster.door, "shared").await, 2);
    }

    async fn assert_that_second_wins(mut self) {
        assert!(succeeds(&mut self.second).await);
        assert_eq!(self.cluster.door.listed("shared", "node").await, "w1");
        assert_eq!(turns_in(&self.cluster.door, "shared").await, 1);
    }
}

fn run_on(door: &Machine, node: &str, session: &str) -> Command {
    let mut run = door.client(&["run", "--node", node, "--session", session, "hello"]);
    run.stdout(Stdio::null());
    run
}

async fn succeeds(run: &mut Child) -> bool {
    in_time(run.wait()).await.unwrap().success()
}

async fn turns_in(door: &Machine, session: &str) -> usize {
    output_of(&mut door.client(&["log", session, "--json"])).await.matches("turn_completed").count()
}

#[tokio::test]
async fn first_uses_of_a_name_at_once_share_one_session() {
    let Small { worker, door, nats } = &Small::start().await;
    let other = door.worker(&nats.url(), "w2", &[]).await;
    let second = door.second_door(&nats.url()).await;
    let names = ["a", "b", "c", "d", "e"];
    for name in names {
        let ways = [(door, "w1"), (&second, "w2"), (door, "w2"), (&second, "w1")];
        let runs = ways.map(async |(door, node)| output_of(&mut run_on(door, node, name)).await);
        join_all(runs).await;
        assert_eq!(turns_in(door, name).await, ways.len());
    }
    assert_eq!(worker.host.session_ids().len() + other.host.session_ids().len(), names.len());
}

#[tokio::test]
async fn a_claim_holds_while_its_agent_is_slow() {
    Race::start().await.assert_that_first_wins().await;
}

#[tokio::test]
async fn a_claim_survives_the_loss_of_the_bucket() {
    let mut race = Race::start().await;
    race.cluster.nats.kill().await;
    race.cluster.nats.lose_data();
    race.cluster.nats.revive().await;
    race.assert_that_second_waits(Duration::from_secs(7)).await;
    race.assert_that_first_wins().await;
}

#[tokio::test]
async fn a_claim_ends_with_a_failed_creation() {
    let mut race = Race::start().await;
    race.signal_agent("fail");
    race.signal_agent("go");
    assert!(!succeeds(&mut race.first).await);
    race.assert_that_second_wins().await;
}

#[tokio::test]
async fn a_claim_ends_with_its_client() {
    let mut race = Race::start().await;
    race.first.kill().await.unwrap();
    race.assert_that_second_wins().await;
}

#[tokio::test]
async fn a_claim_ends_with_its_node() {
    let mut race = Race::start().await;
    race.gated.kill().await;
    race.first.kill().await.unwrap();
    race.assert_that_second_wins().await;
}

#[tokio::test]
async fn a_name_is_free_as_soon_as_its_session_is_deleted() {
    let Small { worker, door, nats } = &Small::start().await;
    let _other = door.worker(&nats.url(), "w2", &[]).await;
    for mut remove in [door.client(&["rm", "again"]), worker.host.turnwire(&["rm", "again"])] {
        output_of(&mut run_on(door, "w1", "again")).await;
        output_of(&mut remove).await;
        output_of(&mut run_on(door, "w2", "again")).await;
        assert_eq!(door.listed("again", "node").await, "w2");
        output_of(&mut door.client(&["rm", "again"])).await;
    }
}

#[tokio::test]
async fn a_name_stays_taken_until_its_node_has_written_a_lost_bucket_again() {
    let Small { worker, door, nats } = &mut Small::start().await;
    let other = door.worker(&nats.url(), "w2", &[]).await;
    output_of(&mut run_on(door, "w1", "kept")).await;
    worker.signal("STOP").await;
    nats.kill().await;
    nats.lose_data();
    nats.revive().await;
    let mut run = run_on(door, "w2", "kept").spawn().unwrap();
    // The other nodes have loaded the new bucket by then, and have not yet found this one lost.
    sleep(Duration::from_secs(9)).await;
    worker.signal("CONT").await;
    assert!(succeeds(&mut run).await);
    assert!(other.host.session_ids().is_empty());
    assert_eq!(turns_in(door, "kept").await, 2);
}

#[tokio::test]
async fn twins_from_local_commands_are_named_with_a_way_out() {
    let Small { worker, door, nats } = &Small::start().await;
    let other = door.worker(&nats.url(), "w2", &[]).await;
    let mut ids = Vec::new();
    for machine in [worker, &other] {
        machine.output(&["run", "--agent", "demo", "--session", "twin", "hello"]).await;
        let id = machine.host.session_ids().remove(0);
        door.await_state(&id, "idle").await;
        ids.push(id);
    }
    for mut command in [door.run("twin", &["hello"]), door.client(&["rm", "twin"])] {
        let said = failure_of(&mut command).await;
        assert!(said.contains(&format!("{} on node w1", ids[0])), "{said}");
        assert!(said.contains(&format!("{} on node w2", ids[1])), "{said}");
        assert!(said.contains("turnwire rm ID"), "{said}");
    }

    let token = output_of(&mut door.client(&["token", "create", "--session", &ids[1]])).await;
    output_of(door.client(&["log", "twin"]).env("TURNWIRE_TOKEN", token.trim())).await;
    output_of(&mut door.run(&ids[1], &["by its id"])).await;
    output_of(&mut door.client(&["rm", &ids[0]])).await;
    output_of(&mut door.run("twin", &["by its name"])).await;
    assert_eq!(turns_in(door, &ids[1]).await, 3);
}
