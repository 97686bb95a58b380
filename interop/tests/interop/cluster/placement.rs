//! Which node gets a session, and reaching it from any other.

use std::process::Stdio;

use agent_client_protocol::v1::schema::StopReason;
use tokio::io::AsyncWriteExt;

use super::{Machine, Small};
use crate::{
    sdks::Project,
    support::{editor::edit, failure_of, in_time, output_of, turnwire_path, until},
};

fn listens(pid: u32) -> bool {
    let descriptors = std::fs::read_dir(format!("/proc/{pid}/fd")).unwrap().flatten();
    let open: Vec<_> = descriptors.flat_map(|it| it.path().read_link()).collect();
    let sockets = std::fs::read_to_string("/proc/net/tcp").unwrap();
    sockets
        .lines()
        .map(|line| line.split_whitespace().collect::<Vec<_>>())
        .any(|fields| fields[3] == "0A" && open.contains(&format!("socket:[{}]", fields[9]).into()))
}

#[tokio::test]
async fn an_editors_sessions_go_to_two_workers_and_another_door_joins_them_mid_turn() {
    let (project, Small { worker, door, nats }) = (Project::new(), &Small::start().await);
    let workers = [worker, &door.worker(&nats.url(), "w2", &[]).await];
    let second = door.second_door(&nats.url()).await;
    assert!(listens(door.pid()) && !workers.iter().any(|it| listens(it.pid())));

    let mut dialogs = Vec::new();
    edit(door.client(&["acp"]), project.0.path(), async |mut editor| {
        for (node, file) in [("w1", "a"), ("w2", "b"), ("w1", "c"), ("w2", "d")] {
            if file != "a" {
                editor.open(project.0.path()).await;
            }
            let (session, turn) =
                (editor.session.0.clone(), editor.prompt(&format!("write {file}")));
            dialogs.push(editor.dialogs.recv().await.unwrap());
            assert_eq!(second.listed(&session, "node").await, node);

            let mut attach = second.client(&["attach", &session]);
            let attach = attach.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            let mut attach = attach.spawn().unwrap();
            attach.stdin.as_mut().unwrap().write_all(b"1\n").await.unwrap();
            assert_eq!(turn.await, StopReason::EndTurn);
            assert!(project.read(file).is_some());
            assert_eq!(editor.take_chunks().concat().matches("Wrote").count(), 1);
        }
    })
    .await;
    assert_eq!(workers.map(|it| it.host.session_ids().len()), [2, 2]);
    assert!(door.host.session_ids().is_empty());
    let table = output_of(&mut door.client(&["ls"])).await;
    assert!(table.contains(" NODE ") && table.contains(" w2 "), "{table}");
}

#[tokio::test]
async fn a_client_names_its_agent_or_its_node_and_a_full_node_takes_no_more() {
    let Small { door, nats, .. } = &Small::start().await;
    let _small = door.worker(&nats.url(), "w2", &["--capacity", "1"]).await;
    let (key, program) = (door.key().await, turnwire_path());
    let _unnamed =
        Machine::start(&nats.url(), "a", &["--trust", &key, "--", &program, "demo-agent"]).await;

    output_of(&mut door.run("one", &["--node", "w2", "hello"])).await;
    let said = failure_of(&mut door.run("two", &["--node", "w2", "hello"])).await;
    assert!(said.contains("w2 is full"), "{said}");
    output_of(&mut door.run("two", &["hello"])).await;
    output_of(&mut door.client(&["run", "--session", "three", "hello"])).await;
    output_of(&mut door.run("one", &["again"])).await;
    for (session, node) in [("one", "w2"), ("two", "w1"), ("three", "a")] {
        assert_eq!(door.listed(session, "node").await, node);
    }
    let said = failure_of(&mut door.client(&["run", "--agent", "codex", "hello"])).await;
    assert!(said.contains("`codex`") && said.contains("w1 (demo)"), "{said}");

    output_of(&mut door.client(&["stop", "one"])).await;
    assert_eq!(door.listed("one", "state").await, "stopped");
    output_of(&mut door.run("four", &["--node", "w2", "hello"])).await;
}

#[tokio::test]
async fn a_node_that_listens_may_also_work_and_no_two_have_one_name() {
    let Small { door, nats, .. } = &Small::start().await;
    let more = ["--agent", "demo", "--trust", &door.key().await];
    let both = Machine::door(&nats.url(), "both", &more).await;
    output_of(&mut both.run("own", &["--node", "both", "stream 1 10"])).await;
    assert!(output_of(&mut door.client(&["log", "own"])).await.contains("0000000000"));
    assert_eq!(both.listed("own", "node").await, "both");

    let again = ["serve", "--nats", &nats.url(), "--node", "w1"];
    let said = failure_of(&mut crate::support::host::Host::new().turnwire(&again)).await;
    assert!(said.contains("already has a node named `w1`"), "{said}");
    assert!(failure_of(&mut both.host.turnwire(&again)).await.contains("own TURNWIRE_HOME"));
}

#[tokio::test]
async fn a_draining_node_finishes_its_turn_and_takes_no_new_session() {
    let (project, Small { worker, door, nats }) = (Project::new(), &Small::start().await);
    let _other = door.worker(&nats.url(), "w2", &["--capacity", "2"]).await;
    edit(door.client(&["acp"]), project.0.path(), async |mut editor| {
        let turn = editor.prompt("write a");
        let dialog = editor.dialogs.recv().await.unwrap();
        let mut drain =
            worker.host.turnwire(&["node", "drain"]).stderr(Stdio::null()).spawn().unwrap();
        let nodes = ["node", "ls", "--nats", &nats.url()];
        until(async || door.output(&nodes).await.contains("draining")).await;

        for session in ["one", "two"] {
            output_of(&mut door.run(session, &["hello"])).await;
            assert_eq!(door.listed(session, "node").await, "w2");
        }
        let said = failure_of(&mut door.run("three", &["hello"])).await;
        assert!(said.contains("w1 is draining") && said.contains("w2 is full"), "{said}");
        assert!(drain.try_wait().unwrap().is_none());
        dialog.send(()).unwrap();
        assert_eq!(turn.await, StopReason::EndTurn);
        assert!(in_time(drain.wait()).await.unwrap().success());
    })
    .await;
    let no_node = crate::support::host::Host::new();
    assert!(
        failure_of(&mut no_node.turnwire(&["node", "drain"])).await.contains("never been a node")
    );
    worker.output(&["node", "drain", "--undo"]).await;
    output_of(&mut door.run("three", &["hello"])).await;
}

#[tokio::test]
async fn deleting_a_session_anywhere_deletes_its_mirror() {
    let cluster @ Small { worker, door, .. } = &Small::start().await;
    for (session, mut remove) in
        [("far", door.client(&["rm", "far"])), ("near", worker.host.turnwire(&["rm", "near"]))]
    {
        output_of(&mut door.run(session, &["a secret"])).await;
        until(async || cluster.mirrored().await.contains("turn_completed")).await;
        output_of(&mut remove).await;
        door.await_state(session, "").await;
        assert_eq!(cluster.mirrored().await, "");
    }
}

#[tokio::test]
async fn a_node_offers_no_agent_that_it_lacks() {
    let Small { door, nats, .. } = &Small::start().await;
    let (broken, url) = (crate::support::host::Host::new(), nats.url());
    std::fs::write(broken.home().join("config.toml"), "[agents.demo]\ncommand = '/nowhere'")
        .unwrap();
    let serve =
        ["serve", "--nats", &url, "--node", "a", "--agent", "demo", "--trust", &door.key().await];
    let _broken = broken.turnwire(&serve).stderr(Stdio::null()).spawn().unwrap();
    until(async || door.output(&["node", "ls", "--nats", &url]).await.contains("\na ")).await;
    for (session, agent) in [("named", &["--agent", "demo"][..]), ("default", &[])] {
        output_of(&mut door.client(&[&["run", "--session", session, "hello"], agent].concat()))
            .await;
        assert_eq!(door.listed(session, "node").await, "w1");
    }
    for (node, words) in [("a", "Node a lacks"), ("b", "No node is named `b`")] {
        let said = failure_of(&mut door.run("other", &["--node", node, "hello"])).await;
        assert!(said.contains(words), "{said}");
    }
}
