//! `wss://` and `https://`.

use turnwire::Client;
use turnwire_host::server::{Tls, listen};

use crate::support::*;

/// A server with a self-signed certificate for this name, and that certificate.
async fn site_named(name: &str) -> (Site, String) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (chain, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
    std::fs::write(&chain, made.cert.pem()).unwrap();
    std::fs::write(&key, made.signing_key.serialize_pem()).unwrap();
    let (site, listener, server) = Site::prepare().await;
    tokio::spawn(listen(listener, Some(Tls::load(&chain, &key).unwrap()), server.router()));
    (site, made.cert.pem())
}

pub async fn site() -> (Site, String) {
    site_named("127.0.0.1").await
}

#[test]
fn a_trusted_certificate_carries_a_turn() {
    run(async {
        for scheme in ["wss", "https"] {
            let (site, certificate) = site().await;
            let endpoint = site.endpoint(scheme).token(&site.drive).trust(certificate.as_bytes());
            let mut client = greet(endpoint.unwrap().open().await.unwrap(), Speaks::Stock).await;
            client.call("session/new", new_session()).await;
            assert_eq!(
                client.call("session/prompt", prompt("s1", "hi")).await["stopReason"],
                "end_turn"
            );
        }
    });
}

#[test]
fn an_untrusted_certificate_and_one_for_another_name_are_refused() {
    run(async {
        let ((untrusted, _), (misnamed, certificate)) =
            (site().await, site_named("other.test").await);
        for site in [untrusted, misnamed] {
            for scheme in ["wss", "https"] {
                let endpoint =
                    site.endpoint(scheme).token(&site.drive).trust(certificate.as_bytes());
                let connected =
                    Client::connect(turnwire::Transport::durable(endpoint.unwrap())).await;
                let error = connected.err().unwrap().to_string();
                assert!(error.contains("certificate"), "{error}");
            }
            assert!(site.agents.heard.lock().is_empty());
        }
    });
}
