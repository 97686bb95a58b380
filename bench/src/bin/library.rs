//! A client on the library, or with no argument an agent. It is a program of its own, so that its
//! memory does not include the official SDK, SQLite and TLS.

use turnwire::transport::Subprocess;
use turnwire_bench::{
    ours,
    workload::{Route, Workload},
};

fn main() -> anyhow::Result<()> {
    let Some(task) = std::env::args().nth(1) else { return turnwire_bench::play(ours::agent()) };
    let (workload, route): (Workload, Route) = serde_json::from_str(&task)?;
    turnwire_bench::play(async move {
        workload.pin()?;
        let (transport, agent) = Subprocess::new(route.command(&[])?).spawn()?;
        ours::client(transport, agent, workload, route.history).await?.print()
    })
}
