//! `turnwire serve`: this machine's sessions on the network.

use std::{
    collections::{BTreeMap, BTreeSet},
    io::IsTerminal,
    net::SocketAddr,
    path::PathBuf,
};

use anyhow::{Context, anyhow, bail};
use tokio::net::TcpListener;
use turnwire::remote::ServerLimits;
use turnwire_host::{
    Launch,
    cluster::{Node, NodeOptions},
    server::{Server, Tls, listen, service_that_ends_keepers},
    tokens::{Scope, Tokens},
};

use super::token;
use crate::{
    bus::BusChoice,
    config::{AgentChoice, AgentSpec, Config},
    exit::{Status, Usage},
    home, render,
    sessions::local,
    unix::signals::Signals,
};

#[derive(clap::Args)]
pub struct Options {
    /// The address to listen on [default: 127.0.0.1:7420, and with --nats none]
    #[arg(long, value_name = "ADDR")]
    listen: Option<String>,
    /// A PEM certificate chain, read again when it changes. Off loopback, this or --behind-proxy is needed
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
    #[command(flatten)]
    bus: BusChoice,
    /// Join the cluster under this name, and offer it the agent given here and those of config.toml
    #[arg(long, value_name = "NAME", requires = "nats", value_parser = node_name)]
    node: Option<String>,
    /// Take no new session with this many live ones
    #[arg(long, value_name = "N", default_value_t = 32, requires = "node")]
    capacity: u32,
}

const USUAL_ADDRESS: &str = "127.0.0.1:7420";

pub async fn run(options: Options) -> anyhow::Result<Status> {
    if options.bus.nats.is_some() && options.node.is_none() {
        return Err(Usage("--nats or TURNWIRE_NATS needs --node NAME".into()).into());
    }
    let (default_agent, agents) = offered_agents(&options)?;
    let tls = options.tls_cert.as_ref().zip(options.tls_key.as_ref());
    let tls = tls.map(|(chain, key)| Tls::load(chain, key));
    let tls = tls.transpose().map_err(|error| Usage(error.to_string()))?;
    let listener = bind(&options).await?;

    let (state, host) = (home::state_dir()?, local::host()?);
    let is_first = !Tokens::exist(&state);
    let mut tokens = Tokens::open(&state).context("could not open this host's key")?;
    for key in &options.trust {
        tokens.trust(key).map_err(|error| Usage(format!("--trust: {error}")))?;
    }
    let metrics = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
    let node = match options.node {
        Some(name) => {
            let (host, tokens, capacity) = (host.clone(), tokens.clone(), options.capacity);
            let (default_agent, agents) = (default_agent.clone(), agents.clone());
            let node = NodeOptions { name, state, host, tokens, default_agent, agents, capacity };
            Some(join(&options.bus, node).await?)
        }
        None => None,
    };
    let mut signals = Signals::ctrl_c_and_termination()?;
    if let Some(listener) = &listener {
        announce(listener.local_addr()?, tls.is_some(), is_first.then_some(&tokens))?;
    } else if options.trust.is_empty() {
        render::tell("without --trust KEY, only tokens that were made here reach this node");
    }
    tokio::spawn(warn_if_a_restart_ends_turns());
    if let Some(tls) = &tls {
        tokio::spawn(tls.clone().follow_renewals(tell_of_renewal));
    }
    let max_connections = options.max_connections as usize;
    let server = Server {
        host,
        tokens,
        default_agent,
        agents,
        origins: options.origin,
        limits: ServerLimits { max_connections, ..ServerLimits::default() },
        metrics: Box::new(move || metrics.render()),
    };
    let serving = async {
        match (listener, &node) {
            (Some(listener), None) => listen(listener, tls, server.router()).await,
            (Some(listener), Some(node)) => {
                listen(listener, tls, server.router_in(node.clone())).await
            }
            (None, _) => std::future::pending().await,
        }
    };
    // Leaving ends no turn: the keepers go on, and clients attach again.
    tokio::select! {
        () = serving => {}
        _ = signals.next() => {}
    }
    Ok(Status::Success)
}

async fn warn_if_a_restart_ends_turns() {
    if let Some(service) = service_that_ends_keepers().await {
        render::tell(format_args!(
            "stopping or restarting {service} will end every turn. Give it KillMode=process, or run \
             `loginctl enable-linger` for its user"
        ));
    }
}

fn tell_of_renewal(outcome: std::io::Result<()>) {
    match outcome {
        Ok(()) => render::tell("the renewed certificate is in use"),
        Err(error) => render::tell(format_args!("the earlier certificate stays in use: {error}")),
    }
}

/// The default, and those that a client may name.
fn offered_agents(options: &Options) -> anyhow::Result<(Option<Launch>, BTreeMap<String, Launch>)> {
    let (config, is_node) = (Config::load()?, options.node.is_some());
    // A node that offered an agent which it lacks would stay the least loaded, and fail every session.
    let offer = |agent: &AgentSpec| {
        (!is_node || agent.check_installed().is_ok()).then(|| local::launch(agent)).transpose()
    };
    let default = AgentSpec::resolve_if_any(&options.agent, &config)?;
    // A node offers only what it was told to.
    let told =
        config.agent_names().chain(options.agent.name.as_deref()).chain(config.default_agent());
    let mut named = Vec::new();
    for name in if is_node { told.collect() } else { config.all_agent_names() } {
        let choice = AgentChoice { name: Some(name.into()), command: Vec::new() };
        named.push(AgentSpec::resolve(&choice, &config)?);
    }
    let needed = default.iter().chain(named.iter().filter(|_| is_node));
    let missing = needed.filter_map(|it| Some(it.check_installed().err()?.to_string()));
    for missing in BTreeSet::from_iter(missing) {
        let outcome = if is_node { "an agent is not offered" } else { "new sessions will fail" };
        render::tell(format_args!("{outcome}: {missing}"));
    }
    let mut agents = BTreeMap::new();
    for agent in &named {
        agents.extend(offer(agent)?.map(|launch| (agent.name.clone(), launch)));
    }
    Ok((default.as_ref().map(offer).transpose()?.flatten(), agents))
}

async fn join(bus: &BusChoice, options: NodeOptions) -> anyhow::Result<Node> {
    let name = options.name.clone();
    let joined = Node::join(bus.connect().await?, options).await;
    let node = joined.map_err(|error| anyhow!("could not join the cluster: {error}"))?;
    render::tell(format_args!("joined the cluster as {name}"));
    Ok(node)
}

fn node_name(text: &str) -> Result<String, &'static str> {
    let fits = |it: char| it.is_alphanumeric() || "-_.".contains(it);
    let is_valid = (1..=64).contains(&text.len()) && text.chars().all(fits);
    is_valid.then(|| text.into()).ok_or("a name has 1 to 64 letters, digits, dots, - and _")
}

async fn bind(options: &Options) -> anyhow::Result<Option<TcpListener>> {
    let usual = options.node.is_none().then_some(USUAL_ADDRESS);
    let Some(wanted) = options.listen.as_deref().or(usual) else { return Ok(None) };
    let found = tokio::net::lookup_host(wanted).await.ok().and_then(|mut found| found.next());
    let address = found.ok_or_else(|| {
        Usage(format!("--listen: `{wanted}` is no address; give one like {USUAL_ADDRESS}"))
    })?;
    if !address.ip().is_loopback() && options.tls_cert.is_none() && !options.behind_proxy {
        bail!(Usage(format!(
            "on {address}, tokens and sessions would cross the network in the clear. Give --tls-cert and \
             --tls-key, or --behind-proxy if a proxy or a tunnel encrypts them"
        )));
    }
    let listener = TcpListener::bind(address).await;
    listener
        .map(Some)
        .with_context(|| format!("could not listen on {address} (--listen sets the address)"))
}

/// A token goes only to a terminal, never to a log.
fn announce(address: SocketAddr, has_tls: bool, new_tokens: Option<&Tokens>) -> anyhow::Result<()> {
    let scheme = if has_tls { "wss" } else { "ws" };
    let place = if has_tls {
        format!("NAME-IN-CERTIFICATE:{}", address.port())
    } else if address.ip().is_unspecified() {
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
