//! A session's mirror goes with it, even if NATS cannot be told at the time.

use futures_util::TryStreamExt;
use turnwire::remote::jetstream::async_nats::jetstream;

use super::{Machine, Small};
use crate::support::{output_of, until};

/// An agent that gives every session one id, and ends each turn at once.
const AGENT_WITH_ONE_ID: &str = r#"
while read -r line; do
    id=$(printf '%s' "$line" | sed -n 's/.*"id":\([^,}]*\).*/\1/p')
    result='{"protocolVersion":1,"sessionId":"only","stopReason":"end_turn"}'
    if [ -n "$id" ]; then printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$result"; fi
done"#;

/// A cluster whose worker has the mirrored sessions `kept` and `doomed`.
async fn cluster_with_two_mirrors() -> Small {
    let cluster = Small::start().await;
    output_of(&mut cluster.door.run("kept", &["hello"])).await;
    output_of(&mut cluster.door.run("doomed", &["a secret"])).await;
    until(async || cluster.mirrored().await.matches("turn_completed").count() == 2).await;
    cluster
}

async fn await_only_the_kept_mirror(cluster: &Small) {
    until(async || {
        let mirrored = cluster.mirrored().await;
        mirrored.contains("turn_completed") && !mirrored.contains("a secret")
    })
    .await;
    cluster.door.await_state("doomed", "").await;
    let receipts = cluster.worker.host.home().join("cluster/entered");
    until(async || receipts.read_dir().unwrap().count() == 1).await;
}

#[tokio::test]
async fn a_deletion_while_nats_is_away_is_finished_later() {
    for restarts_serve in [false, true] {
        let mut cluster = cluster_with_two_mirrors().await;
        cluster.nats.kill().await;
        cluster.worker.output(&["rm", "doomed"]).await;
        if restarts_serve {
            cluster.worker.kill().await;
        }
        cluster.nats.revive().await;
        if restarts_serve {
            cluster.worker.revive().await;
        }
        await_only_the_kept_mirror(&cluster).await;
    }
}

#[tokio::test]
async fn a_mirror_goes_even_if_nats_has_lost_its_entry() {
    let mut cluster = cluster_with_two_mirrors().await;
    cluster.worker.kill().await;
    cluster.worker.output(&["rm", "doomed"]).await;
    let context = jetstream::new(cluster.nats.client().await);
    let bucket = context.get_key_value("TURNWIRE").await.unwrap();
    let keys: Vec<_> = bucket.keys().await.unwrap().try_collect().await.unwrap();
    for key in keys.iter().filter(|key| key.starts_with("session.")) {
        bucket.delete(key).await.unwrap();
    }
    cluster.worker.revive().await;
    await_only_the_kept_mirror(&cluster).await;
}

#[tokio::test]
async fn a_deletion_during_a_change_of_key_leaves_no_mirror_under_the_old_one() {
    let mut cluster = cluster_with_two_mirrors().await;
    cluster.door.kill().await;
    cluster.worker.kill().await;
    cluster.worker.output(&["rm", "doomed"]).await;
    let key = cluster.worker.output(&["node", "key"]).await;
    let serve = ["serve", "--nats", &cluster.nats.url(), "--node", "w1"];
    let mut serve = cluster.worker.host.turnwire(&serve);
    let _serve = serve.env("TURNWIRE_CLUSTER_KEY", key).spawn().unwrap();
    // What the new key has sealed reads as foreign.
    until(async || {
        let mirrored = cluster.mirrored().await;
        mirrored.contains("foreign") && !mirrored.contains("session_created")
    })
    .await;
}

#[tokio::test]
async fn a_later_session_with_the_same_id_and_length_replaces_the_mirror() {
    let mut cluster = Small::start().await;
    let make = async |worker: &Machine, prompt: &str| {
        worker
            .output(&["run", "--session", "s", prompt, "--", "sh", "-c", AGENT_WITH_ONE_ID])
            .await;
        worker.output(&["stop", "s"]).await;
    };
    make(&cluster.worker, "a secret").await;
    let history = cluster.worker.output(&["log", "s", "--json"]).await;
    until(async || cluster.mirrored().await.contains("turn_completed")).await;

    cluster.worker.kill().await;
    cluster.worker.output(&["rm", "s"]).await;
    make(&cluster.worker, "a successor").await;
    let new_history = cluster.worker.output(&["log", "s", "--json"]).await;
    assert_eq!(new_history.lines().count(), history.lines().count());
    cluster.worker.revive().await;
    until(async || cluster.mirrored().await.contains("a successor")).await;
    assert!(!cluster.mirrored().await.contains("a secret"));
}
