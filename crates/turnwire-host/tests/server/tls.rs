//! `wss://` and `https://`.

use std::fs;

use tokio::{sync::mpsc, time};
use turnwire::Client;
use turnwire_host::server::{Tls, listen};

use crate::support::*;

/// A server with a self-signed certificate for this name, and that certificate.
async fn site_named(name: &str) -> (Site, String) {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let folder = tempfile::tempdir().unwrap();
    let (chain, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
    fs::write(&chain, made.cert.pem()).unwrap();
    fs::write(&key, made.signing_key.serialize_pem()).unwrap();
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

#[test]
fn a_renewed_certificate_is_served_once_its_pair_is_whole() {
    run(async {
        let [old, new] = [(); 2].map(|()| {
            let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
            (made.cert.pem(), made.signing_key.serialize_pem())
        });
        let folder = tempfile::tempdir().unwrap();
        let (chain, key) = (folder.path().join("cert.pem"), folder.path().join("key.pem"));
        fs::write(&chain, &old.0).unwrap();
        fs::write(&key, &old.1).unwrap();
        let (tls, (report, mut reports)) = (Tls::load(&chain, &key).unwrap(), mpsc::channel(1));
        let (site, listener, server) = Site::prepare().await;
        tokio::spawn(listen(listener, Some(tls.clone()), server.router()));
        tokio::spawn(tls.follow_renewals(move |outcome| report.try_send(outcome).unwrap()));
        let open = async |trusted: &str| {
            site.endpoint("wss").token(&site.drive).trust(trusted.as_bytes()).unwrap().open().await
        };
        let mut next_report = async || {
            time::pause();
            let outcome = reports.recv().await.unwrap();
            time::resume();
            outcome.map_err(|error| error.to_string())
        };
        let mut earlier_client = greet(open(&old.0).await.unwrap(), Speaks::Stock).await;

        let half = &new.0[..new.0.len() / 2];
        for (text, fault) in [("", "no PEM"), (half, "cut short"), (&new.0, "KeyMismatch")] {
            fs::write(&chain, text).unwrap();
            let error = next_report().await.unwrap_err();
            assert!(error.contains("cert.pem") && error.contains(fault), "{error}");
            open(&old.0).await.unwrap();
        }
        fs::remove_file(&key).unwrap();
        assert!(next_report().await.unwrap_err().contains("key.pem"));
        open(&old.0).await.unwrap();

        fs::write(&key, &new.1).unwrap();
        next_report().await.unwrap();
        open(&new.0).await.unwrap();
        assert!(open(&old.0).await.is_err());
        earlier_client.call("session/new", new_session()).await;
    });
}
