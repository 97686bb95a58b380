//! Times turnwire beside the official SDKs and `acpx`. `docs/speed.md` has the method.

mod chart;
mod command;
mod contenders;
mod costs;
mod fresh_inputs;
mod growth;
mod home;
mod inputs;
mod journal;
mod player;
mod reassembly;
mod remote;
mod report;
mod sdk;
#[path = "../../../../interop/tests/interop/support/ssh_config.rs"]
mod ssh_config;
mod start;
mod streams;
mod trip;
mod untuned;

use std::path::PathBuf;

use clap::{Parser, Subcommand};
use turnwire::{Transport, remote::Endpoint};
use turnwire_bench::{
    ours,
    workload::{Route, Workload},
};

use report::Report;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

#[derive(Parser)]
struct Arguments {
    /// Only the rows whose names contain one of these
    rows: Vec<String>,
    /// How often each contender runs; the median counts
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// Also replay this copy of an agent's standard output. May be repeated
    #[arg(long, value_name = "FILE")]
    recording: Vec<PathBuf>,
    /// Time this command, in place of building one
    #[arg(long, value_name = "FILE")]
    turnwire: Option<PathBuf>,
    /// Write the tables and the chart into docs/
    #[arg(long, conflicts_with = "rows")]
    write: bool,
    #[command(subcommand)]
    part: Option<Part>,
}

/// The processes that the benchmark starts. A task is a workload and a route, as JSON.
#[derive(Subcommand)]
enum Part {
    #[command(hide = true)]
    RemoteClient { task: String },
    #[command(hide = true)]
    SdkClient { task: String },
    #[command(hide = true)]
    SdkAgent,
    #[command(hide = true)]
    SdkServer,
    #[command(hide = true)]
    Player { script: PathBuf },
    #[command(hide = true)]
    Relay { script: PathBuf },
    #[command(hide = true)]
    Clock,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    if let Some(part) = arguments.part {
        return turnwire_bench::play(play(part));
    }
    command::build("bench/Cargo.toml", "library")?;
    let turnwire = match arguments.turnwire {
        Some(given) => given.canonicalize()?,
        None => command::build("Cargo.toml", "turnwire")?,
    };
    let report = Report::new(arguments.rows, arguments.runs);
    report.heading(
        "Beside the peers",
        &["Workload", "Through", "Per second", "Ratio", "Peak PSS in MiB, client / agent"],
    );
    streams::compare(&report, &turnwire)?;
    remote::compare(&report, &turnwire)?;
    start::compare(&report, &turnwire)?;
    reassembly::compare(&report)?;
    untuned::compare(&report, &turnwire, &arguments.recording)?;
    journal::compare(&report, &turnwire)?;
    growth::measure(&report, &turnwire)?;
    costs::measure(&report, &turnwire)?;
    if arguments.write { report.write() } else { Ok(()) }
}

async fn play(part: Part) -> anyhow::Result<()> {
    let read = |task: String| serde_json::from_str::<(Workload, Route)>(&task);
    match part {
        Part::SdkAgent => sdk::agent().await,
        Part::SdkServer => sdk::server().await,
        Part::Player { script } => player::play(&script),
        Part::Relay { script } => player::relay(&script),
        Part::Clock => Ok(turnwire::agent::serve_stdio(trip::Clock).await?),
        Part::SdkClient { task } => {
            let (workload, route) = read(task)?;
            workload.pin()?;
            sdk::client(workload, route).await?.print()
        }
        Part::RemoteClient { task } => {
            let (workload, route) = read(task)?;
            let (url, token) = route.server.unwrap_or_default();
            let transport = Transport::durable(Endpoint::new(&url)?.token(token));
            ours::client(transport, std::process::id(), workload, None).await?.print()
        }
    }
}
