//! Reaching a cluster's NATS servers.

use std::{path::PathBuf, time::Duration};

use anyhow::{Context, anyhow};
use percent_encoding::percent_decode_str;
use turnwire::remote::jetstream::async_nats::{ConnectOptions, Event, ServerAddr};
use turnwire_host::cluster::{Bus, ClusterKey};

use crate::{exit::Usage, render};

/// Short, since links and liveness count the seconds without a server.
const RECONNECT_DELAY: Duration = Duration::from_millis(250);
const PING_INTERVAL: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
#[command(next_help_heading = "Cluster")]
pub struct BusChoice {
    /// NATS servers with JetStream, such as tls://user:password@bus. Put commas between several. Needs TURNWIRE_CLUSTER_KEY
    #[arg(long, value_name = "URL", env = "TURNWIRE_NATS", hide_env_values = true)]
    pub nats: Option<String>,
    /// A NATS credentials file, or a file with an NKey seed
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_creds: Option<PathBuf>,
    /// Trust the certificates in this PEM file for NATS, in place of the system's
    #[arg(long, value_name = "FILE", requires = "nats")]
    nats_ca: Option<PathBuf>,
    /// A PEM certificate to show to NATS
    #[arg(long, value_name = "FILE", requires_all = ["nats", "nats_key"])]
    nats_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "nats_cert")]
    nats_key: Option<PathBuf>,
    /// A tunnel or a private network protects the traffic, so reach NATS off loopback without TLS
    #[arg(long, requires = "nats", conflicts_with_all = ["nats_ca", "nats_cert"])]
    nats_plain: bool,
    /// How many servers keep each stream, when it is first made [default: 3 in a NATS cluster, else 1]
    #[arg(long, value_name = "N", requires = "nats", value_parser = clap::value_parser!(u8).range(1..=5))]
    nats_replicas: Option<u8>,
}

impl BusChoice {
    pub async fn connect(&self) -> anyhow::Result<Bus> {
        let missing = || Usage("name the cluster with --nats URL, or set TURNWIRE_NATS".into());
        let servers = self.nats.as_deref().ok_or_else(missing)?.split(',');
        let servers = servers.map(|url| url.trim().parse()).collect::<Result<Vec<ServerAddr>, _>>();
        let servers =
            servers.map_err(|_| Usage("--nats: give a URL like nats://127.0.0.1".into()))?;
        let key = cluster_key()?;
        let must_encrypt = !self.nats_plain
            && !servers.iter().all(|it| turnwire::internal::is_loopback(it.host()));
        let mut options = self.with_login(ConnectOptions::new(), &servers)?;
        if let Some(certificates) = &self.nats_ca {
            options = options.add_root_certificates(certificates.clone());
        }
        if let Some((certificate, key)) = self.nats_cert.clone().zip(self.nats_key.clone()) {
            options = options.add_client_certificate(certificate, key);
        }
        let has_tls = must_encrypt
            || self.nats_ca.is_some()
            || self.nats_cert.is_some()
            || servers.iter().any(ServerAddr::tls_required);
        if !has_tls && !self.nats_plain {
            // The others that a server on loopback names may be anywhere.
            options = options.ignore_discovered_servers();
        }
        let options = options
            .name("turnwire")
            .require_tls(has_tls)
            .ping_interval(PING_INTERVAL)
            .reconnect_delay_callback(|attempts| RECONNECT_DELAY * u32::from(attempts > 1))
            .event_callback(news());
        let advice = if must_encrypt { " with TLS, which --nats-plain would waive" } else { "" };
        let place = format!("{}:{}", servers[0].host(), servers[0].port());
        let client = options.connect(servers).await.map_err(|error| anyhow!("{error}"));
        let client =
            client.with_context(|| format!("could not connect to NATS at {place}{advice}"))?;
        let usual = if client.server_info().cluster.is_some() { 3 } else { 1 };
        let bus = Bus::open(client, key, self.nats_replicas.unwrap_or(usual).into()).await;
        bus.map_err(|error| anyhow!("{error}")).context(
            "could not make the cluster's streams; NATS needs JetStream (`nats-server -js`), and \
             as many servers as --nats-replicas",
        )
    }

    fn with_login(
        &self,
        options: ConnectOptions,
        servers: &[ServerAddr],
    ) -> Result<ConnectOptions, Usage> {
        if let Some(path) = &self.nats_creds {
            let unreadable = |error| Usage(format!("--nats-creds: {}: {error}", path.display()));
            let text = std::fs::read_to_string(path).map_err(unreadable)?;
            if text.trim().starts_with("SU") {
                return Ok(options.nkey(text.trim().into()));
            }
            return options.credentials(&text).map_err(unreadable);
        }
        let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
        let login = servers.iter().find_map(|it| Some((decode(it.username()?), it.password())));
        Ok(match login {
            Some((user, Some(password))) => options.user_and_password(user, decode(password)),
            Some((token, None)) => options.token(token),
            None => options,
        })
    }
}

/// From the environment alone, since anybody on the machine can read a command line.
fn cluster_key() -> Result<ClusterKey, Usage> {
    let key = std::env::var("TURNWIRE_CLUSTER_KEY").map_err(|_| {
        Usage("set TURNWIRE_CLUSTER_KEY to the cluster's secret. For a new cluster, `turnwire node key` makes one".into())
    })?;
    key.parse().map_err(|why| Usage(format!("TURNWIRE_CLUSTER_KEY: {why}")))
}

/// Says when the connection is lost, and when it is back.
fn news() -> impl Fn(Event) -> std::future::Ready<()> + Send + Sync {
    let is_lost = parking_lot::Mutex::new(false);
    move |event| {
        let mut is_lost = is_lost.lock();
        match event {
            Event::Disconnected if !*is_lost => render::tell("lost NATS; trying again"),
            Event::Connected if *is_lost => render::tell("NATS is back"),
            Event::ServerError(error) => {
                render::tell(error);
                return std::future::ready(());
            }
            _ => return std::future::ready(()),
        }
        *is_lost = !*is_lost;
        std::future::ready(())
    }
}
