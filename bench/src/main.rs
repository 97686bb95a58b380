//! Times turnwire beside the official Rust SDK and `acpx`. `docs/speed.md` has the method.

#[path = "../../crates/turnwire-cli/src/demo/chunks.rs"]
mod chunks;
mod command;
mod costs;
mod home;
mod ours;
mod reassembly;
mod report;
mod sdk;
mod start;
mod suite;
mod workload;

use clap::{Parser, Subcommand, ValueEnum};

use workload::Workload;

#[derive(Parser)]
struct Arguments {
    /// Only the rows whose names contain one of these
    rows: Vec<String>,
    /// How often each contender runs; the median counts
    #[arg(long, default_value_t = 5)]
    runs: usize,
    #[command(subcommand)]
    part: Option<Part>,
}

/// The processes that the benchmark starts.
#[derive(Subcommand)]
enum Part {
    #[command(hide = true)]
    Client { library: Library, workload: String },
    #[command(hide = true)]
    Agent { library: Library },
    #[command(hide = true)]
    SdkServer,
}

#[derive(Clone, Copy, ValueEnum)]
enum Library {
    Turnwire,
    Sdk,
}

fn main() -> anyhow::Result<()> {
    let arguments = Arguments::parse();
    let Some(part) = arguments.part else { return suite::run(&arguments.rows, arguments.runs) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    // Both libraries run as a task, which wakes more cheaply than a main future.
    runtime.block_on(runtime.spawn(play(part)))?
}

async fn play(part: Part) -> anyhow::Result<()> {
    match part {
        Part::Agent { library: Library::Turnwire } => ours::agent().await,
        Part::Agent { library: Library::Sdk } => sdk::agent().await,
        Part::SdkServer => sdk::server().await,
        Part::Client { library, workload } => {
            let (workload, route): (Workload, _) = serde_json::from_str(&workload)?;
            workload.pin()?;
            let sample = match library {
                Library::Turnwire => ours::client(workload, route).await?,
                Library::Sdk => sdk::client(workload, route).await?,
            };
            println!("{}", serde_json::to_string(&sample)?);
            Ok(())
        }
    }
}
