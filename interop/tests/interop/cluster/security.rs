//! Being on the bus grants nothing.

use futures_util::{FutureExt, StreamExt, TryStreamExt};
use turnwire::remote::jetstream::async_nats::jetstream;

use super::{Machine, Small};
use crate::support::{failure_of, host::Host, in_time, output_of, until};

#[tokio::test]
async fn a_sessions_node_refuses_a_token_that_only_the_door_accepts() {
    let Small { door, worker, nats } = &Small::start().await;
    output_of(&mut door.run("kept", &["hello"])).await;
    let stranger = Machine::door(&nats.url(), "stranger", &[]).await;
    let id = door.listed("kept", "sessionId").await;
    let commands: [&[&str]; 5] =
        [&["log", &id], &["cancel", &id], &["stop", &id], &["rm", &id], &["run", "hello"]];
    for arguments in commands {
        let said = failure_of(&mut stranger.client(arguments)).await;
        assert!(said.contains("Node w1 does not accept this token"), "{arguments:?}: {said}");
    }
    assert_eq!(worker.host.session_ids(), [id]);
    door.await_state("kept", "idle").await;
}

#[tokio::test]
async fn a_tokens_limits_hold_across_nodes() {
    let Small { door, .. } = &Small::start().await;
    for session in ["mine", "other"] {
        output_of(&mut door.run(session, &["stream 1 10"])).await;
    }
    let with = |token: &str, arguments: &[&str]| {
        let mut command = door.client(arguments);
        command.env("TURNWIRE_TOKEN", token);
        command
    };
    let view = door.output(&["token", "create", "--scope", "view"]).await;
    assert!(output_of(&mut with(&view, &["log", "mine"])).await.contains("0000000000"));
    failure_of(&mut with(&view, &["run", "--session", "mine", "more"])).await;

    let one = output_of(&mut door.client(&["token", "create", "--session", "mine"])).await;
    output_of(&mut with(&one, &["run", "--session", "mine", "more"])).await;
    assert_eq!(output_of(&mut with(&one, &["ls", "--json"])).await.lines().count(), 1);
    failure_of(&mut with(&one, &["log", "other"])).await;
}

#[tokio::test]
async fn a_listener_on_the_bus_learns_nothing_and_cannot_repeat_or_forge_a_call() {
    let cluster @ Small { door, nats, .. } = &Small::start().await;
    let listener = nats.client().await;
    let mut heard = listener.subscribe(">").await.unwrap();
    listener.flush().await.unwrap();
    output_of(&mut door.run("kept", &["open sesame"])).await;
    output_of(&mut door.client(&["stop", "kept"])).await;
    output_of(&mut door.run("kept", &["again"])).await;

    until(async || cluster.mirrored().await.contains("sesame")).await;
    let (mut calls, mut link_messages) = (Vec::new(), 0);
    while let Some(Some(message)) = tokio::task::unconstrained(heard.next()).now_or_never() {
        let text = String::from_utf8_lossy(&message.payload);
        for secret in [&door.token[10..40], "sesame", "jsonrpc", "\"kept\"", "\"demo\""] {
            assert!(!text.contains(secret), "{} has {secret}", message.subject);
        }
        if message.subject.starts_with("turnwire.link.") {
            link_messages += 1;
        } else if message.subject.starts_with("turnwire.call.") {
            calls.push((message.subject, message.payload));
        }
    }
    assert!(calls.len() >= 3 && link_messages > 0);
    let forged = format!(r#"{{"token":"{}","wish":{{"ask":"list"}}}}"#, door.token);
    calls.push((calls[0].0.clone(), forged.into()));
    for (subject, call) in calls {
        assert_eq!(listener.request(subject, call).await.unwrap().payload, "refused");
    }
    door.await_state("kept", "idle").await;
}

#[tokio::test]
async fn a_revocation_reaches_every_node_and_one_that_was_away() {
    let Small { door, worker, nats } = &Small::start().await;
    let (second, mut away) =
        (door.second_door(&nats.url()).await, door.worker(&nats.url(), "w2", &[]).await);
    output_of(&mut door.run("kept", &["hello"])).await;
    let mut follower = second.client(&["log", "kept", "--follow"]);
    let follower = follower.stdout(std::process::Stdio::null()).stderr(std::process::Stdio::null());
    let mut follower = follower.spawn().unwrap();
    away.kill().await;

    worker.output(&["token", "revoke", &door.token]).await;
    let knows = |machine: &Machine| {
        machine
            .host
            .home()
            .join("tokens/revoked")
            .read_dir()
            .is_ok_and(|mut it| it.next().is_some())
    };
    until(async || knows(door) && knows(&second)).await;
    assert!(!in_time(follower.wait()).await.unwrap().success());
    for machine in [door, &second] {
        assert!(failure_of(&mut machine.client(&["ls"])).await.contains("token"));
    }
    let bucket = jetstream::new(nats.client().await).get_key_value("TURNWIRE").await.unwrap();
    let keys: Vec<_> = bucket.keys().await.unwrap().try_collect().await.unwrap();
    let revocation = keys.iter().find(|key| key.starts_with("revoked.")).unwrap();
    bucket.put(revocation, "written over".into()).await.unwrap();
    away.revive().await;
    assert!(knows(&away));
}

#[tokio::test]
async fn a_machine_without_the_clusters_key_is_told_and_stays_out() {
    let Small { door, nats, .. } = &Small::start().await;
    let (outsider, url) = (Host::new(), nats.url());
    let other = output_of(&mut outsider.turnwire(&["node", "key"])).await;
    for arguments in [&["serve", "--node", "x", "--agent", "demo"][..], &["node", "ls"]] {
        let mut command = outsider.turnwire(arguments);
        command.env("TURNWIRE_NATS", &url);
        let said = failure_of(command.env("TURNWIRE_CLUSTER_KEY", &other)).await;
        assert!(said.contains("another key"), "{said}");
        for key in ["", &other[..20]] {
            let output = in_time(command.env("TURNWIRE_CLUSTER_KEY", key).output()).await.unwrap();
            let said = String::from_utf8_lossy(&output.stderr);
            assert_eq!(output.status.code(), Some(2), "{said}");
            assert!(said.contains("turnwire node key") && !said.contains(&other[..20]), "{said}");
        }
    }
    assert_eq!(door.output(&["node", "ls", "--json", "--nats", &url]).await.lines().count(), 2);
}

#[tokio::test]
async fn a_writer_on_the_bus_can_neither_pose_as_a_node_nor_change_a_history() {
    let cluster @ Small { door, nats, .. } = &Small::start().await;
    output_of(&mut door.run("kept", &["hello"])).await;
    until(async || cluster.mirrored().await.contains("turn_completed")).await;
    let context = jetstream::new(nats.client().await);
    let bucket = context.get_key_value("TURNWIRE").await.unwrap();
    let keys: Vec<_> = bucket.keys().await.unwrap().try_collect().await.unwrap();
    let claim = r#"{"name":"a","agents":["demo"],"capacity":9}"#;
    bucket.put("node.claimed", claim.into()).await.unwrap();
    for key in keys.iter().filter(|key| key.starts_with("node.")) {
        bucket.put(format!("{key}copy"), bucket.get(key).await.unwrap().unwrap()).await.unwrap();
    }
    let session = keys.iter().find_map(|key| key.strip_prefix("session.")).unwrap();
    let forged = context.publish(format!("turnwire.mirror.{session}"), "forged".into());
    forged.await.unwrap().await.unwrap();

    let nodes = door.output(&["node", "ls", "--json", "--nats", &nats.url()]).await;
    assert_eq!(nodes.lines().count(), 2, "{nodes}");
    output_of(&mut door.run("kept", &["again"])).await;
    until(async || {
        let mirrored = cluster.mirrored().await;
        !mirrored.contains("foreign") && mirrored.matches("turn_completed").count() == 2
    })
    .await;
}

#[tokio::test]
async fn a_mirror_that_lacks_a_part_is_read_only_up_to_it() {
    let mut cluster = Small::start().await;
    output_of(&mut cluster.door.run("old", &["stream 1 1600000"])).await;
    until(async || cluster.mirrored().await.contains("turn_completed")).await;
    cluster.worker.kill().await;
    let context = jetstream::new(cluster.nats.client().await);
    let mirror = context.get_stream("TURNWIRE_MIRROR").await.unwrap();
    for sequence in 1.. {
        let message = mirror.get_raw_message(sequence).await.unwrap();
        if message.headers.get("Turnwire-Part").unwrap().as_str().contains(r#""index":1"#) {
            mirror.delete_message(sequence).await.unwrap();
            break;
        }
    }
    cluster.door.await_state("old", "unreachable").await;
    let copy = in_time(cluster.door.client(&["log", "old", "--json"]).output()).await.unwrap();
    assert!(!String::from_utf8_lossy(&copy.stdout).contains("agent_message_chunk"));
    assert!(String::from_utf8_lossy(&copy.stderr).contains("unreachable"));
}
