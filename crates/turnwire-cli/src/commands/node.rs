//! `turnwire node`: the machines of a cluster.

use std::{io::Write, time::Duration};

use anyhow::anyhow;
use turnwire::{Json, proto::object};
use turnwire_host::cluster::{ClusterKey, Member, set_draining};

use crate::{
    bus::BusChoice,
    exit::Status,
    home,
    render::{self, counted, table},
    sessions::{self, HostChoice},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Print a secret for a new cluster, which each of its nodes needs as TURNWIRE_CLUSTER_KEY
    Key,
    /// List the cluster's nodes, with their load and agents
    Ls {
        /// Print each node as a line of JSON
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        bus: BusChoice,
    },
    /// Give this machine no new sessions, and wait until its turns have ended
    Drain {
        /// Take new sessions again
        #[arg(long)]
        undo: bool,
    },
    /// Remove a lost node from the cluster, and delete the copies of its sessions' histories
    Forget {
        /// Its name
        name: String,
        #[command(flatten)]
        bus: BusChoice,
    },
}

pub async fn run(command: Command) -> anyhow::Result<Status> {
    match command {
        Command::Key => writeln!(std::io::stdout(), "{}", ClusterKey::generate())?,
        Command::Ls { json, bus } => {
            let nodes = bus.connect().await?.nodes().await.map_err(|error| anyhow!(error))?;
            std::io::stdout().write_all(listing(&nodes, json).as_bytes())?;
        }
        Command::Drain { undo } => {
            set_draining(&home::state_dir()?, !undo)?;
            if !undo {
                await_turns().await?;
                render::tell("drained. To take new sessions again: turnwire node drain --undo");
            }
        }
        Command::Forget { name, bus } => {
            let sessions = bus.connect().await?.forget(&name).await.map_err(|it| anyhow!(it))?;
            render::tell(format_args!("forgot {name} and {}", counted(sessions, "session")));
        }
    }
    Ok(Status::Success)
}

/// Waits until no session of this machine has an open turn.
async fn await_turns() -> anyhow::Result<()> {
    let mut host = sessions::connect(&HostChoice::default())?;
    let mut last_said = 0;
    loop {
        let listed = host.list().await.map_err(sessions::explain)?;
        let open = listed.iter().filter(|session| session.has_open_turn()).count();
        if open == 0 {
            return Ok(());
        }
        if open != last_said {
            render::tell(format_args!("waiting for {}; see `turnwire ls`", counted(open, "turn")));
            last_said = open;
        }
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}

fn listing(nodes: &[Member], as_json: bool) -> String {
    let state = |member: &Member| match (member.is_lost(), member.node.is_draining) {
        (true, _) => "lost",
        (false, true) => "draining",
        (false, false) => "live",
    };
    if as_json {
        let line = |member @ Member { node, .. }: &Member| -> Json {
            object! {
                "name": node.name, "state": state(member), "load": node.load,
                "capacity": node.capacity, "agents": node.agents, "defaultAgent": node.default_agent,
            }
        };
        return nodes.iter().map(|member| format!("{}\n", line(member))).collect();
    }
    let row = |member @ Member { node, .. }: &Member| {
        let load = format!("{}/{}", node.load, node.capacity);
        let others = node.agents.iter().filter(|it| Some(*it) != node.default_agent.as_ref());
        let default = node.default_agent.iter().map(|agent| format!("{agent} (default)"));
        let agents: Vec<_> = default.chain(others.cloned()).collect();
        vec![node.name.clone(), state(member).into(), load, agents.join(", ")]
    };
    table(&["NAME", "STATE", "LOAD", "AGENTS"], nodes.iter().map(row))
}
