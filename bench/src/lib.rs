//! What the benchmark's two programs share: the workloads, and both roles on turnwire.

#[path = "../../crates/turnwire-cli/src/demo/chunks.rs"]
mod chunks;
pub mod memory;
pub mod ours;
pub mod workload;

/// Runs one part of a contest. As a task, which wakes more cheaply than a main future.
pub fn play(part: impl Future<Output = anyhow::Result<()>> + Send + 'static) -> anyhow::Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(runtime.spawn(part))?
}
