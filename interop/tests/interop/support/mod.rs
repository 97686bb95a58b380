pub mod editor;
pub mod host;
pub mod nats;
pub mod recording;
pub mod schema;
mod ssh_config;
pub mod sshd;

use std::{path::Path, process::Stdio, time::Duration};

use serde_json::Value;
use tokio::process::Command;

/// A program and its arguments.
pub type Program = Vec<String>;

/// A path, from `interop/`, that a setup step must have made.
pub fn installed(path: &str) -> String {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(path);
    assert!(path.exists(), "{} is missing; docs/testing.md has the setup", path.display());
    path.display().to_string()
}

pub fn rust(role: &str) -> Program {
    vec![env!("CARGO_BIN_EXE_turnwire-interop").into(), role.into()]
}

pub fn typescript(role: &str) -> Program {
    vec!["node".into(), installed("typescript/src/stdio.ts"), role.into()]
}

pub fn python(role: &str) -> Program {
    vec![installed("python/.venv/bin/python"), installed(&format!("python/{role}.py"))]
}

pub fn turnwire_path() -> String {
    installed(&std::env::var("TURNWIRE_BIN").unwrap_or("../target/debug/turnwire".into()))
}

pub fn turnwire(subcommand: &str) -> Program {
    vec![turnwire_path(), subcommand.into()]
}

pub fn command(program: &[String]) -> Command {
    let mut command = Command::new(&program[0]);
    command.args(&program[1..]).stdin(Stdio::null()).kill_on_drop(true);
    // Keeps the developer's own configuration out of the tests.
    command.env("TURNWIRE_HOME", env!("CARGO_TARGET_TMPDIR"));
    command.env("TURNWIRE_CLUSTER_KEY", format!("cluster-{}", "A".repeat(43)));
    for variable in ["TURNWIRE_HOST", "TURNWIRE_TOKEN", "TURNWIRE_CA_CERT", "TURNWIRE_NATS"] {
        command.env_remove(variable);
    }
    command
}

/// The standard output of a command that must succeed.
pub async fn output_of(command: &mut Command) -> String {
    let output = in_time(command.output()).await.unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// What a command that must fail said. One that retried would never end.
pub async fn failure_of(command: &mut Command) -> String {
    let output = in_time(command.output()).await.unwrap();
    let said = String::from_utf8(output.stderr).unwrap();
    assert_eq!(output.status.code(), Some(1), "{said}");
    said
}

/// Waits until something holds.
pub async fn until(holds: impl AsyncFn() -> bool) {
    in_time(async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    })
    .await;
}

/// Turns a hang into a failure.
pub async fn in_time<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(120), work).await.expect("the exchange hangs")
}

pub fn typed<T: serde::de::DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}
