//! Restricted tokens at a session's own node and at its mirror, and links at a door.

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
};

use super::{Machine, Small};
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

/// The token that a door gives for a link's code, if it gives one.
async fn redeem(door: &Machine, code: &str) -> Option<String> {
    let client = door.client(&[]);
    let (_, url) = client.as_std().get_envs().find(|(name, _)| *name == "TURNWIRE_HOST").unwrap();
    let address = url.unwrap().to_str().unwrap().trim_start_matches("ws://");
    let mut socket = TcpStream::connect(address).await.unwrap();
    let request = format!("POST /sign-in HTTP/1.0\r\nAuthorization: Bearer {code}\r\n\r\n");
    socket.write_all(request.as_bytes()).await.unwrap();
    let mut reply = String::new();
    socket.read_to_string(&mut reply).await.unwrap();
    if reply.starts_with("HTTP/1.0 401") {
        return None;
    }
    assert!(reply.starts_with("HTTP/1.0 200"), "{reply}");
    reply.lines().last().map(String::from)
}

#[tokio::test]
async fn a_links_code_works_at_one_door_even_if_no_worker_trusts_that_door() {
    let Small { door, nats, .. } = &Small::start().await;
    let second = door.second_door(&nats.url()).await;
    output_of(&mut door.run("kept", &["hello"])).await;
    let new_code = async || {
        let link = door.output(&["token", "create", "--link", "http://127.0.0.1"]).await;
        link.split_once("#code=").unwrap().1.to_owned()
    };
    let code = new_code().await;
    let (one, other) = tokio::join!(redeem(door, &code), redeem(&second, &code));
    assert_ne!(one.is_some(), other.is_some());

    let token = redeem(&second, &new_code().await).await.unwrap();
    output_of(second.run("kept", &["again"]).env("TURNWIRE_TOKEN", token)).await;
    let said = failure_of(second.client(&["ls"]).env("TURNWIRE_TOKEN", code)).await;
    assert!(said.contains("refused the token"), "{said}");
}
