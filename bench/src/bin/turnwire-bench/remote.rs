//! Turns over the network, on loopback. Every one of ours goes through a journal.

use std::{path::Path, process::Command};

use turnwire_bench::workload::{Route, Sample, Workload, part};

use crate::{
    contenders::{library, sdk},
    home::{Home, Server},
    report::{Contender, Report},
    ssh_config,
    streams::{DEMO, LARGE, SMALL, TURNS},
};

const ROWS: [(&str, Workload); 3] = [
    ("remote: 64 B chunks", SMALL),
    ("remote: 64 KiB chunks", Workload { updates: 1000, ..LARGE }),
    ("remote: one-chunk turns", Workload { turns: 500, ..TURNS }),
];

pub fn compare(report: &Report, turnwire: &Path) -> anyhow::Result<()> {
    for (name, workload) in ROWS {
        let websocket: [Contender; 5] = [
            ("official Rust SDK, no journal", Box::new(|| official("ws", workload))),
            ("`serve` and the library", Box::new(|| served(turnwire, "ws", workload, false))),
            ("`serve` and `acp --host`", Box::new(|| served(turnwire, "ws", workload, true))),
            ("a cluster: door, NATS, worker", Box::new(|| clustered(turnwire, workload))),
            ("`acp --host ssh://` in its place", Box::new(|| over_ssh(turnwire, workload))),
        ];
        report.compare(&format!("{name}, WebSocket"), workload.total(), &websocket)?;
        let http: [Contender; 2] = [
            ("official Rust SDK, no journal", Box::new(|| official("http", workload))),
            ("`serve` and the library", Box::new(|| served(turnwire, "http", workload, false))),
        ];
        report.compare(&format!("{name}, Streamable HTTP"), workload.total(), &http)?;
    }
    Ok(())
}

fn official(scheme: &str, workload: Workload) -> anyhow::Result<Sample> {
    let server = Server::start(part(&["sdk-server"])?, "listening on ")?;
    sdk(workload, &server.route(scheme, "")).map(Sample::time_only)
}

fn served(
    turnwire: &Path,
    scheme: &str,
    workload: Workload,
    by_editor: bool,
) -> anyhow::Result<Sample> {
    let home = Home::new(turnwire)?;
    let (server, token) = (home.serve(&DEMO)?, home.output(&["token", "create"])?);
    let mut editor = home.acp(&["--host", &server.url(scheme)]);
    editor.variables.push(("TURNWIRE_TOKEN".into(), token.clone()));
    library(workload, &if by_editor { editor } else { server.route(scheme, &token) })
        .map(Sample::time_only)
}

fn clustered(turnwire: &Path, workload: Workload) -> anyhow::Result<Sample> {
    let (door, worker, mut nats) =
        (Home::new(turnwire)?, Home::new(turnwire)?, Command::new("nats-server"));
    nats.args(["-js", "-a", "127.0.0.1", "-p", "-1", "-sd"]).arg(door.path());
    let nats = Server::start(nats, "client connections on ")?;
    let (url, key) = (format!("nats://{}", nats.address), door.output(&["token", "key"])?);
    let work = ["serve", "--nats", &url, "--node", "worker", "--agent", "demo", "--trust", &key];
    let listen = ["serve", "--nats", &url, "--node", "door", "--listen", "127.0.0.1:0"];
    let (mut work, mut listen) = (worker.command(&work), door.command(&listen));
    let secret = door.output(&["node", "key"])?;
    for node in [&mut work, &mut listen] {
        node.env("TURNWIRE_CLUSTER_KEY", &secret);
    }
    let _worker = Server::start(work, "joined the cluster as ")?;
    let server = Server::start(listen, "listening on ")?;
    library(workload, &server.route("ws", &door.output(&["token", "create"])?))
}

/// OpenSSH's client starts its server on a pipe, which saves a port.
fn over_ssh(turnwire: &Path, workload: Workload) -> anyhow::Result<Sample> {
    let home = Home::new(turnwire)?;
    ssh_config::write(home.path())?;
    let (here, program) = (home.path().display(), home.program());
    let far = format!("env TURNWIRE_HOME='{here}' '{program}'");
    let mut route: Route =
        home.acp(&["--host", "ssh://far", "--remote-command", &far, DEMO[0], DEMO[1]]);
    let sshd = format!("ProxyCommand=/usr/sbin/sshd -i -f '{here}/sshd_config'");
    route
        .variables
        .push(("TURNWIRE_SSH".into(), format!("ssh -F '{here}/ssh_config' -o \"{sshd}\"")));
    library(workload, &route).map(Sample::time_only)
}
