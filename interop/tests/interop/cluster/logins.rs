//! NATS may ask for credentials itself.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, IsCa, KeyPair};
use serde_json::{Value, json};

use super::Machine;
use crate::support::{failure_of, host::Host, nats::Nats, output_of};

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
    let agent = r#"test -z "$TURNWIRE_NATS$TURNWIRE_CLUSTER_KEY" && exec "$0" demo-agent"#;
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

fn jwt(issuer: &nkeys::KeyPair, subject: &nkeys::KeyPair, mut claims: Value) -> String {
    claims["version"] = 2.into();
    let header = json!({ "typ": "JWT", "alg": "ed25519-nkey" });
    let body = json!({ "iss": issuer.public_key(), "sub": subject.public_key(), "nats": claims });
    let signed = [header, body].map(|it| BASE64_URL_SAFE_NO_PAD.encode(it.to_string())).join(".");
    format!("{signed}.{}", BASE64_URL_SAFE_NO_PAD.encode(issuer.sign(signed.as_bytes()).unwrap()))
}

#[tokio::test]
async fn nats_takes_a_credentials_file() {
    use nkeys::KeyPair;
    let (operator, user) = (KeyPair::new_operator(), KeyPair::new_user());
    let [system, account] = [(); 2].map(|()| KeyPair::new_account());
    let limits = json!({
        "subs": -1, "conn": -1, "data": -1, "payload": -1,
        "mem_storage": -1, "disk_storage": -1, "streams": -1, "consumer": -1,
    });
    let configuration = format!(
        "operator: {}\nsystem_account: {1}\nresolver: MEMORY\nresolver_preload {{ {1}: {2}, {3}: {4} }}",
        jwt(&operator, &operator, json!({ "type": "operator" })),
        system.public_key(),
        jwt(&operator, &system, json!({ "type": "account" })),
        account.public_key(),
        jwt(&operator, &account, json!({ "type": "account", "limits": limits })),
    );
    let nats = Nats::start_with(|_| configuration).await;
    let claims = json!({ "type": "user", "subs": -1, "data": -1, "payload": -1 });
    let blocks =
        [("NATS USER JWT", jwt(&account, &user, claims)), ("USER NKEY SEED", user.seed().unwrap())];
    let text =
        blocks.map(|(name, it)| format!("-----BEGIN {name}-----\n{it}\n------END {name}------\n"));
    runs_a_turn(&nats.url(), &["--nats-creds", &nats.file("user.creds", &text.join("\n"))]).await;
    assert!(refusal(&nats.url(), &[]).await.contains("authorization"));
}
