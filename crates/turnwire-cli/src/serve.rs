//! `turnwire serve`: this machine's sessions on the network.

use std::{io::IsTerminal, net::SocketAddr, path::PathBuf};

use anyhow::Context;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};
use turnwire::remote::ServerLimits;
use turnwire_host::{
    server::{Server, Tls, listen},
    tokens::{Scope, Tokens},
};

use crate::{
    agents::{self, AgentSpec},
    args::AgentChoice,
    config::Config,
    exit::{Status, Usage},
    home, host, token,
};

#[derive(clap::Args)]
pub struct Options {
    /// The address to listen on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7420")]
    listen: String,
    /// A PEM certificate chain. Off loopback, this or --behind-proxy is needed
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// Its PEM private key
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// A proxy or a tunnel encrypts the traffic, so listen off loopback without TLS
    #[arg(long)]
    behind_proxy: bool,
    /// Also accept browsers from this origin, such as https://dev.example.com. May be repeated
    #[arg(long, value_name = "ORIGIN")]
    origin: Vec<String>,
    /// Also accept the tokens of another machine, whose `turnwire token key` this is. May be repeated
    #[arg(long, value_name = "KEY")]
    trust: Vec<String>,
    /// Refuse connections past this many
    #[arg(long, value_name = "N", default_value_t = ServerLimits::default().max_connections as u32)]
    max_connections: u32,
    #[command(flatten)]
    agent: AgentChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let config = Config::load()?;
    let default_agent = AgentSpec::resolve_if_any(&options.agent, &config)?;
    let named = agents::names(&config).into_iter().map(|name| {
        let agent = AgentSpec::resolve(
            &AgentChoice { name: Some(name.into()), command: Vec::new() },
            &config,
        )?;
        anyhow::Ok((name.to_owned(), host::launch(&agent)?))
    });
    let agents = named.collect::<Result<_, _>>()?;
    let tls = options
        .tls_cert
        .as_ref()
        .zip(options.tls_key.as_ref())
        .map(|(chain, key)| Tls::load(chain, key));
    let tls = tls.transpose().map_err(|error| Usage(error.to_string()))?;
    let address = address(&options).await?;

    let state = home::state_dir()?;
    let is_first = !Tokens::exist(&state);
    let mut tokens = Tokens::open(&state).context("could not open this host's key")?;
    for key in &options.trust {
        tokens.trust(key).map_err(|error| Usage(format!("--trust: {error}")))?;
    }
    let (mut interrupt, mut terminate) =
        (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let listener = TcpListener::bind(address)
        .await
        .with_context(|| format!("could not listen on {address}"))?;
    announce(listener.local_addr()?, tls.is_some(), is_first.then_some(&tokens))?;

    let metrics = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
    let server = Server {
        host: host::local()?,
        tokens,
        default_agent: default_agent.as_ref().map(host::launch).transpose()?,
        agents,
        origins: options.origin,
        limits: ServerLimits {
            max_connections: options.max_connections as usize,
            ..ServerLimits::default()
        },
        metrics: Box::new(move || metrics.render()),
    };
    // Leaving ends no turn: the keepers go on, and clients attach again.
    tokio::select! {
        () = listen(listener, tls, server.router()) => {}
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
    }
    Ok(Status::Success)
}

async fn address(options: &Options) -> Result<SocketAddr, Usage> {
    let found =
        tokio::net::lookup_host(&options.listen).await.ok().and_then(|mut found| found.next());
    let address = found.ok_or_else(|| {
        Usage(format!("--listen: `{}` is no address; give one like 127.0.0.1:7420", options.listen))
    })?;
    if !address.ip().is_loopback() && options.tls_cert.is_none() && !options.behind_proxy {
        return Err(Usage(format!(
            "on {address}, tokens and sessions would cross the network in the clear. Give --tls-cert and \
             --tls-key, or --behind-proxy if a proxy or a tunnel encrypts them"
        )));
    }
    Ok(address)
}

/// A token goes only to a terminal, never to a log.
fn announce(address: SocketAddr, has_tls: bool, new_tokens: Option<&Tokens>) -> anyhow::Result<()> {
    let scheme = if has_tls { "wss" } else { "ws" };
    let place = if address.ip().is_unspecified() {
        format!("THIS-HOST:{}", address.port())
    } else {
        address.to_string()
    };
    let token = match new_tokens.filter(|_| std::io::stderr().is_terminal()) {
        Some(tokens) => tokens.create(Scope::Drive, None, token::DEFAULT_LIFETIME)?.0,
        None => "<what `turnwire token create` prints here>".into(),
    };
    let text = format!(
        "turnwire: listening on {address}. To connect:\n  export TURNWIRE_HOST={scheme}://{place}\n  \
         export TURNWIRE_TOKEN={token}\n  turnwire ls\nA token that may drive is as strong as a shell on this machine.\n"
    );
    _ = std::io::Write::write_all(&mut std::io::stderr(), text.as_bytes());
    Ok(())
}
