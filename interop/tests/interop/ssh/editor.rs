//! An editor whose ssh connection breaks.

use agent_client_protocol::v1::schema::StopReason;

use crate::{
    sdks::Project,
    support::{editor::edit, sshd::Sshd},
};

const ACP: [&str; 3] = ["acp", "--agent", "demo"];

#[tokio::test]
async fn each_chunk_arrives_once_through_cuts() {
    let (project, sshd) = (Project::new(), Sshd::start().await);
    edit(sshd.turnwire(&ACP), project.0.path(), async |mut editor| {
        let cuts = editor.stream_through(&sshd.host, async |editor| {
            for _ in 0..5 {
                editor.hears_more().await;
                sshd.cut();
                editor.round_trip().await;
            }
        });
        cuts.await;
    })
    .await;
}

#[tokio::test]
async fn an_open_permission_dialog_stays_valid_through_cuts() {
    let (project, sshd) = (Project::new(), Sshd::start().await);
    edit(sshd.turnwire(&ACP), project.0.path(), async |mut editor| {
        for (file, is_link_down) in [("up.txt", false), ("down.txt", true)] {
            let turn = editor.prompt(&format!("write {file}"));
            let dialog = editor.dialogs.recv().await.unwrap();
            for _ in 0..2 {
                sshd.cut();
                editor.round_trip().await;
            }
            assert_eq!(project.read(file), None);
            if is_link_down {
                sshd.cut();
            }
            dialog.send(()).unwrap();
            assert_eq!(turn.await, StopReason::EndTurn);
            assert!(project.read(file).is_some());
            assert_eq!(editor.take_chunks().concat().matches(&format!("Wrote {file}")).count(), 1);
            assert!(editor.dialogs.is_empty(), "the editor was asked twice");
        }
    })
    .await;
}
