//! NATS servers and workers that die.

use std::time::{Duration, Instant};

use agent_client_protocol::v1::schema::StopReason;
use turnwire::remote::jetstream::async_nats::jetstream;

use super::{Machine, Small};
use crate::{
    sdks::Project,
    support::{editor::edit, failure_of, in_time, nats::Nats, output_of, until},
};

#[tokio::test]
async fn an_editor_does_not_notice_the_only_server_restart() {
    let (project, mut cluster) = (Project::new(), Small::start().await);
    let Small { worker, door, nats } = &mut cluster;
    edit(door.client(&["acp"]), project.0.path(), async |mut editor| {
        let restarts = editor.stream_through(&worker.host, async |editor| {
            door.await_state(&editor.session.0, "running").await;
            // At once; after longer than a node may be silent; and with an empty disk.
            for (seconds, loses_data) in [(0, false), (13, false), (0, true)] {
                nats.kill().await;
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                assert_eq!(door.listed(&editor.session.0, "state").await, "running");
                if loses_data {
                    nats.lose_data();
                }
                nats.revive().await;
                editor.hears_more().await;
            }
        });
        restarts.await;
    })
    .await;
    until(async || {
        let mirrored = cluster.mirrored().await;
        mirrored.contains("session_created") && mirrored.contains("turn_completed")
    })
    .await;
}

#[tokio::test]
async fn an_editor_does_not_notice_one_of_three_servers_die() {
    let (project, mut servers) = (Project::new(), Nats::cluster_of_three().await);
    let urls = servers.each_ref().map(Nats::url).join(",");
    let door = Machine::door(&urls, "door", &[]).await;
    let worker = door.worker(&urls, "w1", &[]).await;
    edit(door.client(&["acp"]), project.0.path(), async |mut editor| {
        let death = editor.stream_through(&worker.host, async |editor| {
            let context = jetstream::new(servers[0].client().await);
            let links = context.get_stream("TURNWIRE_LINKS").await.unwrap();
            let copies = links.cached_info().cluster.clone().unwrap();
            assert_eq!(copies.replicas.len(), 2);
            let leader = servers.iter_mut().find(|it| Some(&it.ip) == copies.leader.as_ref());
            leader.unwrap().kill().await;
            editor.hears_more().await;
        });
        death.await;
        editor.open(project.0.path()).await;
        assert_eq!(editor.prompt("hello").await, StopReason::EndTurn);
    })
    .await;
}

#[tokio::test]
async fn a_new_session_gives_up_on_a_bus_that_stays_down() {
    let Small { door, nats, .. } = &mut Small::start().await;
    nats.kill().await;
    let (started, mut run) = (Instant::now(), door.client(&["run", "--agent", "demo", "hello"]));
    let said = failure_of(&mut run).await;
    assert!(said.contains("NATS servers do not answer"), "{said}");
    assert!(started.elapsed() < Duration::from_secs(30), "{:?}", started.elapsed());
    nats.revive().await;
    output_of(&mut run).await;
}

/// Loads a session as an editor that takes notices, until one has these words.
async fn await_notice(mut acp: tokio::process::Command, session: &str, words: &str) {
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    let piped = std::process::Stdio::piped;
    let mut acp = acp.stdin(piped()).stdout(piped()).kill_on_drop(true).spawn().unwrap();
    let takes_notices = serde_json::json!({ "session": { "notices": {} } });
    let calls = [
        (
            "initialize",
            serde_json::json!({ "protocolVersion": 1, "clientCapabilities": takes_notices }),
        ),
        ("session/load", serde_json::json!({ "sessionId": session, "cwd": "/", "mcpServers": [] })),
    ];
    for (method, params) in calls {
        let call = serde_json::json!({ "jsonrpc": "2.0", "id": method, "method": method, "params": params });
        acp.stdin.as_mut().unwrap().write_all(format!("{call}\n").as_bytes()).await.unwrap();
    }
    let mut lines = BufReader::new(acp.stdout.take().unwrap()).lines();
    while !lines.next_line().await.unwrap().expect("no such notice came").contains(words) {}
}

#[tokio::test]
async fn a_lost_workers_sessions_can_be_read_run_nowhere_else_and_return_with_it() {
    let (project, mut cluster) = (Project::new(), Small::start().await);
    // Several messages of the mirror for each chunk.
    output_of(&mut cluster.door.run("old", &["stream 2 1500000"])).await;
    let history = output_of(&mut cluster.door.client(&["log", "old", "--json"])).await;
    until(async || cluster.mirrored().await.contains("turn_completed")).await;

    edit(cluster.door.client(&["acp"]), project.0.path(), async |mut editor| {
        let (session, turn) = (editor.session.0.clone(), editor.prompt("write a"));
        let dialog = editor.dialogs.recv().await.unwrap();
        until(async || cluster.mirrored().await.contains("request_opened")).await;
        let Small { worker, door, nats } = &mut cluster;
        let spare = door.worker(&nats.url(), "w2", &[]).await;
        let second = door.second_door(&nats.url()).await;

        worker.kill().await;
        let killed = Instant::now();
        second.await_state("old", "unreachable").await;
        door.await_state(&session, "unreachable").await;
        assert!(killed.elapsed() < Duration::from_secs(15), "{:?}", killed.elapsed());

        let copy = in_time(second.client(&["log", "old", "--json"]).output()).await.unwrap();
        assert!(copy.status.success() && copy.stdout == history.as_bytes(), "{:?}", copy.status);
        assert!(String::from_utf8_lossy(&copy.stderr).contains("may be behind"));
        let open = output_of(&mut second.client(&["log", &session, "--json"])).await;
        assert!(open.contains("request_opened") && !open.contains("turn_completed"), "{open}");
        in_time(await_notice(second.client(&["acp"]), &session, "may be behind")).await;
        let commands: [&[&str]; 3] = [&["cancel", &session], &["stop", "old"], &["rm", "old"]];
        for mut command in
            commands.map(|it| second.client(it)).into_iter().chain([second.run("old", &["more"])])
        {
            assert!(failure_of(&mut command).await.contains("unreachable"), "{command:?}");
        }

        // The answer waits for the worker.
        dialog.send(()).unwrap();
        worker.revive().await;
        assert_eq!(turn.await, StopReason::EndTurn);
        assert_eq!(editor.take_chunks().concat().matches("Wrote a").count(), 1);
        second.await_state("old", "idle").await;
        assert_eq!(output_of(&mut second.client(&["log", "old", "--json"])).await, history);
        assert!(spare.host.session_ids().is_empty());
    })
    .await;
}

#[tokio::test]
async fn an_editor_that_is_ahead_of_the_mirror_waits_for_its_worker() {
    let (project, mut cluster) = (Project::new(), Small::start().await);
    let Small { worker, door, .. } = &mut cluster;
    let host = worker.host.clone();
    edit(door.client(&["acp"]), project.0.path(), async |mut editor| {
        let absence = editor.stream_through(&host, async |editor| {
            worker.kill().await;
            door.await_state(&editor.session.0, "unreachable").await;
            worker.revive().await;
            editor.hears_more().await;
        });
        absence.await;
    })
    .await;
}

#[tokio::test]
async fn only_forget_removes_the_history_of_a_machine_that_was_replaced() {
    let mut cluster = Small::start().await;
    output_of(&mut cluster.door.run("old", &["stream 1 10"])).await;
    until(async || cluster.mirrored().await.contains("turn_completed")).await;
    let (door, url) = (&cluster.door, cluster.nats.url());
    let forget = ["node", "forget", "w1", "--nats", &url];
    assert!(failure_of(&mut door.host.turnwire(&forget)).await.contains("no lost node"));
    cluster.worker.kill().await;
    until(async || door.output(&["node", "ls", "--nats", &url]).await.contains("lost")).await;
    door.await_state("old", "unreachable").await;

    let _replacement = door.worker(&url, "w1", &[]).await;
    output_of(&mut door.run("new", &["hello"])).await;
    assert!(output_of(&mut door.client(&["log", "old"])).await.contains("0000000000"));
    door.output(&forget).await;
    assert_eq!(door.listed("old", "state").await, "");
    assert_eq!(door.listed("new", "node").await, "w1");
    assert!(!cluster.mirrored().await.contains("0000000000"));
}

#[tokio::test]
async fn a_bus_that_lost_its_disk_gets_an_idle_session_again_from_a_node_that_joined_late() {
    let mut cluster = Small::start().await;
    let context = jetstream::new(cluster.nats.client().await);
    let bucket = context.get_key_value("TURNWIRE").await.unwrap();
    for _ in 0..1000 {
        bucket.put("age", "".into()).await.unwrap();
    }
    cluster.worker.kill().await;
    cluster.worker.revive().await;
    output_of(&mut cluster.door.run("old", &["hello"])).await;
    output_of(&mut cluster.door.client(&["stop", "old"])).await;
    until(async || cluster.mirrored().await.contains("turn_completed")).await;

    cluster.nats.kill().await;
    cluster.nats.lose_data();
    cluster.nats.revive().await;
    until(async || cluster.mirrored().await.contains("turn_completed")).await;
    cluster.door.second_door(&cluster.nats.url()).await.await_state("old", "stopped").await;
}

#[tokio::test]
async fn a_node_that_is_put_back_from_a_backup_leaves_newer_mirrors_alone() {
    let mut cluster = Small::start().await;
    for session in ["newer", "deleted"] {
        output_of(&mut cluster.door.run(session, &["stream 1 10"])).await;
    }
    until(async || cluster.mirrored().await.matches("turn_completed").count() == 2).await;
    cluster.worker.kill().await;
    let home = cluster.worker.host.home();
    cluster.worker.output(&["stop", "--all"]).await;
    std::fs::remove_dir_all(home.join("cluster/entered")).unwrap();
    cluster.worker.output(&["rm", "newer"]).await;
    cluster.worker.revive().await;
    cluster.door.await_state("newer", "unreachable").await;
    assert!(output_of(&mut cluster.door.client(&["log", "newer"])).await.contains("0000000000"));

    // One that it had, and that was deleted while it was away, goes.
    cluster.door.await_state("deleted", "stopped").await;
    cluster.worker.kill().await;
    cluster.worker.output(&["rm", "deleted"]).await;
    cluster.worker.revive().await;
    cluster.door.await_state("deleted", "").await;
    cluster.door.output(&["node", "forget", "w1", "--nats", &cluster.nats.url()]).await;
    assert_eq!(cluster.mirrored().await, "");
}
