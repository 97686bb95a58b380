use serde_json::{Value, json};
use tokio::time::sleep;
use turnwire::{Client, RpcError, Session, client::Terminals};

use super::start_with;
use crate::{
    peer::RawPeer,
    subprocess::Witness,
    support::{SECOND, on_threads},
};

async fn start() -> (Session, RawPeer) {
    start_with(Client::builder().terminals(&Terminals::default())).await
}

impl RawPeer {
    /// Gives the parameters that name the new terminal.
    async fn create(&mut self, mut params: Value) -> Result<Value, RpcError> {
        params["sessionId"] = "s".into();
        let mut terminal = self.call("terminal/create", params).await?;
        terminal["sessionId"] = "s".into();
        Ok(terminal)
    }

    async fn terminal(&mut self, action: &str, terminal: &Value) -> Value {
        self.call(&format!("terminal/{action}"), terminal.clone()).await.unwrap()
    }

    async fn run(&mut self, params: Value) -> Value {
        let terminal = self.create(params).await.unwrap();
        let exit = self.terminal("wait_for_exit", &terminal).await;
        let output = self.terminal("output", &terminal).await;
        assert_eq!(output["exitStatus"], exit);
        output
    }

    /// Starts a command, and waits until its output is `ready`.
    async fn ready(&mut self, params: Value) -> Value {
        let terminal = self.create(params).await.unwrap();
        while self.terminal("output", &terminal).await["output"] != "ready" {
            sleep(SECOND / 200).await;
        }
        terminal
    }
}

#[test]
fn a_command_gets_its_arguments_as_text_with_its_directory_and_environment() {
    on_threads(async {
        let (_session, mut agent) = start().await;
        let args = ["-c", r#"cat; pwd; echo "$1" >&2; echo "$A"; exit 3"#, "sh", "$(a); b"];
        let env = json!([{ "name": "A", "value": "é" }]);
        let ran = agent.run(json!({ "command": "sh", "args": args, "env": env, "cwd": "/" })).await;
        assert_eq!((&ran["output"], &ran["truncated"]), (&json!("/\n$(a); b\né\n"), &json!(false)));
        assert_eq!(ran["exitStatus"]["exitCode"], 3);

        let ran = agent.run(json!({ "command": "pwd -P | cat" })).await;
        assert_eq!(ran["output"], format!("{}\n", std::env::current_dir().unwrap().display()));
    });
}

#[test]
fn a_command_that_cannot_start_names_the_cause() {
    on_threads(async {
        let (_session, mut agent) = start().await;
        for params in [
            json!({ "command": "./not-there", "args": ["a"] }),
            json!({ "command": "true", "cwd": "not-there" }),
        ] {
            assert!(agent.create(params).await.unwrap_err().message.contains("not-there"));
        }
    });
}

#[test]
fn the_tail_fits_its_limit_and_starts_at_a_character() {
    on_threads(async {
        let (_session, mut agent) = start().await;
        for (printed, limit, tail, is_truncated) in [
            ("a😀é", 7, "a😀é", false),
            ("a😀é", 6, "😀é", true),
            ("a😀é", 5, "é", true),
            ("a😀é", 1, "", true),
            ("a😀é", 0, "", true),
            (r"\377\377a", 5, "\u{fffd}a", true),
        ] {
            let params =
                json!({ "command": "printf", "args": [printed], "outputByteLimit": limit });
            let ran = agent.run(params).await;
            assert_eq!((&ran["output"], &ran["truncated"]), (&json!(tail), &json!(is_truncated)));
        }
    });
}

#[test]
fn half_a_character_is_held_back_while_the_command_runs() {
    on_threads(async {
        let (_session, mut agent) = start().await;
        let terminal = agent.ready(json!({ "command": r"printf 'ready\303'; sleep 100" })).await;
        agent.terminal("kill", &terminal).await;
        assert_eq!(agent.terminal("output", &terminal).await["output"], "ready\u{fffd}");
    });
}

#[test]
fn output_and_the_number_of_terminals_are_limited() {
    on_threads(async {
        let (_session, mut agent) = start().await;
        let command = "dd if=/dev/zero bs=1024 count=9000 2>/dev/null | tr '\\0' x";
        for (limit, kept) in [(None, 1 << 20), (Some(u64::MAX), 8 << 20)] {
            let ran = agent.run(json!({ "command": command, "outputByteLimit": limit })).await;
            assert_eq!(ran["output"].as_str().unwrap().len(), kept);
        }
        for _ in 3..256 {
            agent.run(json!({ "command": ":" })).await;
        }
        let last = agent.create(json!({ "command": ":" })).await.unwrap();
        assert!(agent.create(json!({ "command": ":" })).await.unwrap_err().message.contains("256"));
        agent.terminal("release", &last).await;
        agent.create(json!({ "command": ":" })).await.unwrap();
    });
}

#[test]
fn a_kill_names_its_signal_and_keeps_the_output() {
    on_threads(async {
        let (_session, mut agent) = start().await;
        for (trap, signal) in [("", "SIGTERM"), ("trap '' TERM;", "SIGKILL")] {
            let command = format!("{trap} printf ready; exec sleep 100");
            let terminal = agent.ready(json!({ "command": command })).await;
            agent.terminal("kill", &terminal).await;
            let ran = agent.terminal("output", &terminal).await;
            assert_eq!(
                (&ran["output"], &ran["exitStatus"]["signal"]),
                (&json!("ready"), &json!(signal))
            );
            assert!(ran["exitStatus"]["exitCode"].is_null());
        }
    });
}

#[test]
fn children_end_with_a_kill_a_release_or_the_connection() {
    on_threads(async {
        for (ending, last) in
            ["kill", "release", "close"].into_iter().flat_map(|it| [(it, "wait"), (it, ":")])
        {
            let ((session, mut agent), witness) = (start().await, Witness::new());
            let command =
                format!("exec 3>witness; printf held >&3; sleep 100 & printf ready; {last}");
            let terminal =
                agent.ready(json!({ "command": command, "cwd": witness.folder.path() })).await;
            if ending == "close" {
                tokio::join!(session.client().close(), agent.close());
            } else {
                agent.terminal(ending, &terminal).await;
            }
            assert_eq!(witness.last_words().await, "held");
        }
    });
}

#[test]
fn a_terminal_is_unknown_to_another_session_and_after_its_release() {
    on_threads(async {
        let (session, mut agent) = start().await;
        agent.open(session.client(), "other").await;
        let released = agent.create(json!({ "command": ":" })).await.unwrap();
        agent.terminal("release", &released).await;
        let own = agent.create(json!({ "command": "sleep 100" })).await.unwrap();
        let foreign = json!({ "sessionId": "other", "terminalId": own["terminalId"] });
        for action in ["output", "wait_for_exit", "kill", "release"] {
            for terminal in [&released, &foreign] {
                let error = agent.call(&format!("terminal/{action}"), terminal.clone()).await;
                assert_eq!(error.unwrap_err().code, RpcError::NOT_FOUND);
            }
        }
        assert!(agent.terminal("output", &own).await["exitStatus"].is_null());
    });
}
