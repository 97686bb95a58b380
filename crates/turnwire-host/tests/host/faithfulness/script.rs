//! What a user does in an editor, and what befalls the host meanwhile.

use fastrand::Rng;

use crate::support::*;

#[derive(Debug)]
pub struct Script {
    pub agent_capabilities: Value,
    /// The parameters of `session/new`.
    pub opening: Value,
    pub steps: Vec<(Step, Mishap)>,
}

#[derive(Debug)]
pub enum Step {
    /// Its text tells the agent what to do.
    Prompt(&'static str),
    Set(&'static str, Value),
    /// Loads the thread with these parameters, after closing it or not.
    Reopen {
        params: Value,
        closes_first: bool,
    },
}

/// What comes before a step, or with `RestartAtRequest` in the middle of it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mishap {
    None,
    Stop,
    Crash,
    Restart,
    Night,
    RestartAtRequest,
}

impl Script {
    pub fn random(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let sessions =
            pick(rng, [json!({}), json!({ "resume": {} }), json!({ "resume": {}, "close": {} })]);
        // A session that has had no prompt is not kept.
        let mut steps = vec![(Step::Prompt("talk"), Mishap::None)];
        for _ in 0..rng.usize(4..14) {
            use Mishap::*;
            steps.push((
                step(rng),
                pick(rng, [None, None, Stop, Crash, Restart, Night, RestartAtRequest]),
            ));
        }
        steps.push((Step::Prompt("talk"), Mishap::Stop));
        let agent_capabilities = json!({ "loadSession": true, "sessionCapabilities": sessions });
        Self { agent_capabilities, opening: opening_params(rng), steps }
    }
}

fn step(rng: &mut Rng) -> Step {
    let option = |id, value| {
        Step::Set("session/set_config_option", json!({ "configId": id, "value": value }))
    };
    match rng.usize(..11) {
        0 => Step::Set("session/set_mode", json!({ "modeId": pick(rng, ["ask", "bold"]) })),
        1 => Step::Set("session/set_model", json!({ "modelId": pick(rng, ["old", "new"]) })),
        2 => option("size", pick(rng, ["small", "large", "large"])),
        3 => option("effort", pick(rng, ["low", "high", "high"])),
        4 | 5 => Step::Reopen { params: opening_params(rng), closes_first: rng.bool() },
        _ => Step::Prompt(pick(
            rng,
            ["talk", "ask", "ask later", "read", "steer", "cancel", "switch", "fail"],
        )),
    }
}

fn opening_params(rng: &mut Rng) -> Value {
    let server =
        |name, env| json!({ "name": name, "command": "/bin/server", "args": [], "env": env });
    let secret = json!([{ "name": "KEY", "value": pick(rng, ["one", "two"]) }]);
    let servers = [server("plain", json!([])), server("secret", secret.clone())];
    let mut params = json!({ "cwd": pick(rng, ["/project", "/moved"]), "mcpServers": servers[..rng.usize(..3)] });
    if rng.bool() {
        params["additionalDirectories"] = json!(["/more"]);
    }
    if rng.bool() {
        params["_meta"] = pick(rng, [json!({ "banned": ["Bash"] }), json!({ "env": secret })]);
    }
    params
}

fn pick<T, const N: usize>(rng: &mut Rng, choices: [T; N]) -> T {
    rng.choice(choices).unwrap()
}
