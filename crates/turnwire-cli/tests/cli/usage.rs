//! Arguments, the prompt, and what the agent is started with.

use serde_json::json;

use crate::support::*;

#[test]
fn a_mistake_is_status_2_and_names_its_cause() {
    let sandbox = Sandbox::new();
    sandbox.write("file", "");
    for (arguments, cause) in [
        (&[][..], "Usage:"),
        (&["run", "hi"], "no agent was given"),
        (&["run", "hi", "--agent", "hal"], "no agent is named `hal`"),
        (&["run", "hi", "--agent", "demo", "--", "sh"], "cannot be used with"),
        (&["run", "--agent", "demo"], "the prompt is empty"),
        (&["run", " \n", "--agent", "demo"], "the prompt is empty"),
        (&["run", "fix", "it", "--agent", "demo"], "quote the prompt"),
        (&["run", "- a list", "--agent", "demo"], "give it on standard input"),
        (&["run", "hi", "--jsno"], "'--json'"),
        (&["run", "hi", "--model", "m"], "--set model=NAME"),
        (&["log", "--session", "a"], "without --session"),
        (&["log", "a", "--timeout", "3"], "timeout SECS"),
        (&["serve", "--port", "1"], "--listen"),
        (&["acp", "claude"], "after `--`"),
        (&["node", "drain", "w1"], "run it on the node"),
        (&["ls", "--host", "me@devbox"], "ssh://me@devbox"),
        (&["rm", "--all"], "--older-than 0s"),
        (&["run", "hi", "--approve", "some"], "none, reads, all"),
        (&["run", "hi", "--timeout", "0"], "above zero"),
        (&["run", "hi", "--timeout", "-1"], "above zero"),
        (&["run", "hi", "--timeout", "nan"], "above zero"),
        (&["run", "hi", "--agent", "demo", "--cwd", "file"], "file is not a directory"),
        (&["run", "hi", "--agent", "demo", "--cwd", "gone"], "gone is not a directory"),
    ] {
        let finished = sandbox.turnwire(arguments).finish().exits(2);
        assert_has(&finished.stderr, cause);
        assert_lacks(&finished.stderr, "use '-- ");
        assert_eq!(finished.stdout, "");
    }
}

#[test]
fn a_missing_agent_is_status_1_and_says_what_to_do() {
    let sandbox = Sandbox::new();
    for (agent, advice) in [
        (["--agent", "claude"], "npm install -g @agentclientprotocol/claude-agent-acp"),
        (["--agent", "codex"], "npm install -g @agentclientprotocol/codex-acp"),
        (["--agent", "gemini"], "npm install -g @google/gemini-cli"),
        (["--agent", "opencode"], "npm install -g opencode-ai"),
        (["--", "nobody"], "could not start `nobody`"),
        (["--", "my-agent --acp"], "as separate words"),
    ] {
        let finished =
            sandbox.turnwire(&["run", "hi"]).args(agent).env("PATH", sandbox.cwd()).finish();
        assert_has(&finished.exits(1).stderr, advice);
    }
}

#[test]
fn the_prompt_comes_from_its_argument_or_else_from_standard_input() {
    for (arguments, input, prompt) in [
        (&["run"][..], &b"- \"two\"\n\tlines\0\n"[..], "- \"two\"\n\tlines\0\n"),
        (&["run", "-"], b"\xef\xbb\xbfcaf\xe9", "caf\u{fffd}"),
        (&["run", "$HOME \\n"], b"unread", "$HOME \\n"),
    ] {
        let agent = Agent::new("end");
        Sandbox::new()
            .turnwire(arguments)
            .args(agent.arguments())
            .finish_with_input(input)
            .exits(0);
        assert_eq!(
            agent.calls("session/prompt")[0]["prompt"],
            json!([{"type": "text", "text": prompt}])
        );
    }
}

#[test]
fn a_prompt_may_be_larger_than_a_pipe_but_not_than_its_limit() {
    let sandbox = Sandbox::new();
    let send =
        |bytes| sandbox.turnwire(&["run", "--agent", "demo"]).finish_with_input("x".repeat(bytes));
    assert_has(&send(2 << 20).exits(0).stdout, "demo agent");
    assert_has(&send((16 << 20) + 1).exits(2).stderr, "limit of 16 MiB");
}

#[test]
fn at_a_terminal_it_says_that_it_waits_for_the_prompt() {
    let (sandbox, agent) = (Sandbox::new(), Agent::new("end"));
    let mut command = sandbox.turnwire(&["run"]);
    let terminal = Terminal::attach(command.args(agent.arguments()), 80);
    let running = command.start();
    terminal.await_text("Ctrl-D");
    terminal.press("typed\n\x04");
    running.finish().exits(0);
    assert_eq!(agent.calls("session/prompt")[0]["prompt"][0]["text"], "typed\n");
}

#[test]
fn the_sessions_directory_is_absolute_and_plain() {
    let sandbox = Sandbox::new();
    let inner = sandbox.cwd().join("a b");
    std::fs::create_dir(&inner).unwrap();
    for (options, cwd) in [(&[][..], sandbox.cwd()), (&["--cwd", "a b/../a b/"], inner)] {
        let agent = Agent::new("end");
        sandbox.run(&agent, options).finish().exits(0);
        assert_eq!(agent.calls("session/new")[0]["cwd"], json!(cwd));
    }
}

#[test]
fn the_agent_gets_the_environment_without_the_token() {
    let agent = Agent::new(r#"say "$API_KEY ${TURNWIRE_TOKEN-unset}"; end"#);
    let finished = Sandbox::new()
        .run(&agent, &[])
        .env("API_KEY", "key")
        .env("TURNWIRE_TOKEN", "token")
        .finish();
    assert_eq!(finished.exits(0).stdout, "key unset\n");
}

#[test]
fn a_needed_login_lists_the_agents_methods() {
    let hello = r#"reply '{"protocolVersion":1,"authMethods":[{"id":"k","name":"API key","description":"Set KEY"},{"id":"o","name":"Browser"}]}'"#;
    for hook in ["new", "prompt"] {
        let agent = Agent::new("end").on("initialize", hello).on(hook, "fail -32000 No");
        let stderr = run(&agent, &[]).exits(1).stderr;
        assert_has(&stderr, "needs a login");
        assert_has(&stderr, "\n  API key: Set KEY\n  Browser\n");
    }
}

#[test]
fn completions_know_the_options() {
    for shell in ["bash", "zsh", "fish"] {
        let script = Sandbox::new().turnwire(&["completions", shell]).finish().exits(0).stdout;
        assert_has(&script, "client-tools");
    }
    assert_has(&Sandbox::new().turnwire(&["completions", "csh"]).finish().exits(2).stderr, "bash");
}

#[test]
fn input_that_is_piped_in_beside_a_prompt_is_not_dropped_silently() {
    let sandbox = Sandbox::new();
    let run =
        |prompt| sandbox.turnwire(&["run", "--agent", "demo", prompt]).finish_with_input("a diff");
    assert_has(&run("stream 2 10 100").exits(0).stderr, "standard input was not sent");
    assert_lacks(&run("-").exits(0).stderr, "standard input");
}

#[test]
fn a_prompt_that_never_ends_is_given_up_at_the_timeout() {
    let (input, _open) = std::io::pipe().unwrap();
    let sandbox = Sandbox::new();
    let mut run = sandbox.turnwire(&["run", "--agent", "demo", "--timeout", "1"]);
    assert_has(&run.stdin(input).finish().exits(2).stderr, "did not end within --timeout");
}
