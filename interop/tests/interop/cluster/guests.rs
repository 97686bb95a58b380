//! Restricted tokens, at a session's own node and at its mirror.

use super::Small;
use crate::support::{failure_of, output_of, until};

#[tokio::test]
async fn a_token_for_one_session_reads_it_without_the_agents_arguments_until_it_is_deleted() {
    let mut cluster = Small::start().await;
    let door = &cluster.door;
    let mut tokens = Vec::new();
    for session in ["kept", "deleted"] {
        output_of(&mut door.run(session, &["hello"])).await;
        let create = ["token", "create", "--scope", "view", "--session", session];
        tokens.push(output_of(&mut door.client(&create)).await);
    }
    let log = |session, token: &str| {
        let mut command = door.client(&["log", "--json", session]);
        command.env("TURNWIRE_TOKEN", token);
        command
    };
    let words_in_command = async |token| {
        let records = output_of(&mut log("kept", token)).await;
        let first: serde_json::Value =
            serde_json::from_str(records.lines().next().unwrap()).unwrap();
        first["payload"]["agent"]["command"].as_array().unwrap().len()
    };
    assert!(words_in_command(&door.token).await > 1);
    assert_eq!(words_in_command(&tokens[0]).await, 1);
    output_of(&mut door.client(&["rm", "deleted"])).await;
    output_of(&mut door.run("deleted", &["again"])).await;
    assert!(failure_of(&mut log("deleted", &tokens[1])).await.contains("no session matches"));

    until(async || cluster.mirrored().await.matches("turn_completed").count() == 2).await;
    cluster.worker.kill().await;
    door.await_state("kept", "unreachable").await;
    assert!(words_in_command(&door.token).await > 1);
    assert_eq!(words_in_command(&tokens[0]).await, 1);
}
