//! Being on the bus grants nothing, and the bus may ask for credentials itself.

use futures_util::{FutureExt, StreamExt};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};

use super::{Machine, Small};
use crate::support::{failure_of, host::Host, in_time, nats::Nats, output_of, until};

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
async fn a_listener_on_the_bus_gets_no_token_and_cannot_repeat_or_forge_a_call() {
    let Small { door, nats, .. } = &Small::start().await;
    let listener = nats.client().await;
    let mut heard = listener.subscribe(">").await.unwrap();
    listener.flush().await.unwrap();
    output_of(&mut door.run("kept", &["open sesame"])).await;
    output_of(&mut door.client(&["stop", "kept"])).await;
    output_of(&mut door.run("kept", &["again"])).await;

    let (mut calls, mut link_messages) = (Vec::new(), 0);
    while let Some(Some(message)) = tokio::task::unconstrained(heard.next()).now_or_never() {
        let text = String::from_utf8_lossy(&message.payload);
        assert!(!text.contains(&door.token[10..40]), "{}", message.subject);
        if message.subject.starts_with("turnwire.link.") {
            assert!(!text.contains("sesame") && !text.contains("jsonrpc"));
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
    away.revive().await;
    assert!(knows(&away));
}

async fn runs_a_turn(url: &str, options: &[&str]) {
    let both = Machine::door(url, "both", &[options, &["--agent", "demo"]].concat()).await;
    assert_eq!(output_of(&mut both.run("a", &["stream 1 10"])).await.trim(), "0000000000");
}

async fn refusal(url: &str, options: &[&str]) -> String {
    let serve = [&["serve", "--nats", url, "--node", "a"], options].concat();
    failure_of(&mut Host::new().turnwire(&serve)).await
}

#[tokio::test]
async fn nats_takes_a_password_a_token_or_an_nkey_and_no_agent_sees_them() {
    let key = nkeys::KeyPair::new_user();
    let users =
        format!(r#"{{ user: me, password: "p@ss word" }}, {{ nkey: {} }}"#, key.public_key());
    let nats = Nats::start_with(|_| format!("authorization {{ users: [{users}] }}")).await;
    runs_a_turn(&format!("nats://me:p%40ss%20word@{}", nats.ip), &[]).await;
    let seed = nats.file("seed", &(key.seed().unwrap() + "\n"));
    let nodes = ["node", "ls", "--nats", &nats.url(), "--nats-creds", &seed];
    assert!(output_of(&mut Host::new().turnwire(&nodes)).await.contains("both"));
    let said = refusal(&format!("nats://me:guess@{}", nats.ip), &[]).await;
    assert!(said.contains("authorization") && !said.contains("guess"), "{said}");

    let nats = Nats::start_with(|_| "authorization { token: sesame }".into()).await;
    let url = format!("nats://sesame@{}", nats.ip);
    runs_a_turn(&url, &[]).await;
    let agent = r#"test -z "$TURNWIRE_NATS" && exec "$0" demo-agent"#;
    let (host, program) = (Host::new(), crate::support::turnwire_path());
    let mut run =
        host.turnwire(&["run", "--session", "a", "hello", "--", "sh", "-c", agent, &program]);
    output_of(run.env("TURNWIRE_NATS", url)).await;
}

#[tokio::test]
async fn nats_takes_tls_with_a_client_certificate() {
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    authority.distinguished_name.push(rcgen::DnType::CommonName, "authority");
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate().unwrap()).unwrap();
    let mut files = Vec::new();
    let nats = Nats::start_with(|nats| {
        let key = KeyPair::generate().unwrap();
        let signed = CertificateParams::new([nats.ip.clone()]).unwrap().signed_by(&key, &authority);
        let texts = [
            ("ca", authority.pem()),
            ("cert", signed.unwrap().pem()),
            ("key", key.serialize_pem()),
        ];
        files.extend(texts.map(|(name, text)| nats.file(name, &text)));
        "tls { ca_file: ca, cert_file: cert, key_file: key, verify: true }".into()
    })
    .await;
    let options = ["--nats-ca", &files[0], "--nats-cert", &files[1], "--nats-key", &files[2]];
    runs_a_turn(&nats.url(), &options).await;
    assert!(refusal(&nats.url(), &options[2..]).await.contains("certificate"));
    assert!(refusal(&nats.url(), &options[..2]).await.contains("could not connect"));
    // A server that offers no TLS gets nothing in the clear.
    assert!(refusal(&Nats::start().await.url(), &options).await.contains("could not connect"));
}
