//! `token`, and `--host` against a `serve` on loopback.

use std::{
    io::{BufRead, BufReader},
    net::TcpListener,
    process::Command,
};

use serde_json::json;

use crate::{
    attach::{CTRL_D, at_terminal},
    machine::Machine,
    support::*,
};

/// A server, and a client's machine whose `config.toml` has an MCP server.
struct Pair {
    _server: Running,
    host: Machine,
    client: Machine,
    url: String,
}

impl Pair {
    fn new(scheme: &str, agent: &[impl AsRef<std::ffi::OsStr>]) -> Self {
        let host = Machine::new();
        let (server, address) = host.serve(agent);
        let url = format!("{scheme}://{address}");
        let client = Machine::configured("[mcp_servers.m]\ncommand = '/bin/m'\nenv.KEY = 'secret'");
        Self { _server: server, host, client, url }
    }

    fn token(&self, scope: &str) -> String {
        self.host.ok(&["token", "create", "--scope", scope]).stdout.trim_end().into()
    }

    fn command(&self, token: &str, arguments: &[&str]) -> Command {
        let mut command = self.client.turnwire(arguments);
        command.args(["--host", &self.url]).env("TURNWIRE_TOKEN", token);
        command
    }
}

#[test]
fn each_command_reaches_the_host_and_suggests_commands_that_do() {
    for scheme in ["ws", "http"] {
        let pair = Pair::new(scheme, &["--agent", "demo"]);
        let token = pair.token("drive");
        let run = |arguments: &[&str]| pair.command(&token, arguments).finish();
        let attach = format!("turnwire attach a --host {}", pair.url);
        assert_has(
            &run(&["run", "--session", "a", "--detach", "write x"]).exits(0).stderr,
            &attach,
        );
        let listed = run(&["ls", "--json"]).exits(0).events();
        pair.host.await_state(listed[0]["sessionId"].as_str().unwrap(), "waiting");
        let log = run(&["log", "a"]).exits(0);
        assert_has(&(log.stdout + &log.stderr), &attach);
        run(&["cancel", "a"]).exits(0);
        run(&["log", "a", "--wait"]).exits(3);
        run(&["stop", "a"]).exits(0);
        run(&["rm", "a"]).exits(0);
        assert_has(&run(&["log", "a"]).exits(1).stderr, &format!("ls --host {}", pair.url));
    }
}

#[test]
fn mcp_servers_are_not_sent_to_another_machine() {
    let agent = Agent::new("end")
        .on("start", r#"capabilities='{"sessionCapabilities":{"resume":{}}}'"#)
        .on("other", "reply {}");
    let pair = Pair::new("ws", &agent.arguments());
    let token = pair.token("drive");
    pair.command(&token, &["run", "--session", "a", "go"]).finish().exits(0);
    pair.host.ok(&["stop", "a"]);
    pair.command(&token, &["attach", "a"]).finish_with_input("again\n").exits(0);
    for method in ["session/new", "session/resume"] {
        assert_eq!(agent.calls(method)[0]["mcpServers"], json!([]));
    }
}

#[test]
fn no_agent_on_either_side_is_a_usage_error() {
    let pair = Pair::new("ws", &[""; 0]);
    let mut over_ssh = pair.host.turnwire(&["run", "hi", "--host", "ssh://devbox.invalid"]);
    over_ssh
        .env("TURNWIRE_SSH", r#"sh -c 'for last; do :; done; eval "$last"' ssh"#)
        .env("TURNWIRE_REMOTE_COMMAND", format!("'{}'", env!("CARGO_BIN_EXE_turnwire")));
    for mut run in [over_ssh, pair.command(&pair.token("drive"), &["run", "hi"])] {
        let said = run.finish().exits(2).stderr;
        assert_has(&said, "no agent was given, and the host has no default. Use --agent");
        assert_lacks(&said, "-32600");
    }
}

#[test]
fn a_view_token_only_watches_until_it_is_revoked() {
    let pair = Pair::new("ws", &["--agent", "demo"]);
    pair.host.demo_session("a", "hello");
    let token = pair.token("view");
    let refusal = |arguments: &[&str]| pair.command(&token, arguments).finish().exits(1).stderr;
    assert_has(&refusal(&["rm", "a"]), "does not allow that");
    let (terminal, running) = at_terminal(pair.command(&token, &["attach", "a"]));
    terminal.await_text("[turn 1 ended]\nThis token can only watch.");
    terminal.press(CTRL_D);
    running.finish().exits(0);
    pair.host.ok(&["token", "revoke", &token]);
    assert_has(&refusal(&["ls"]), "refused the token");
}

#[test]
fn a_token_for_one_session_does_not_open_a_later_one_of_its_id() {
    let agent = Agent::new("end");
    let pair = Pair::new("ws", &agent.arguments());
    let owner = pair.token("drive");
    pair.command(&owner, &["run", "--session", "public", "go"]).finish().exits(0);
    let token = pair.host.ok(&["token", "create", "--session", "public"]).stdout;
    pair.command(&token, &["log", "s1"]).finish().exits(0);
    pair.host.ok(&["rm", "public"]);
    pair.command(&owner, &["run", "--session", "private", "go"]).finish().exits(0);
    pair.command(&owner, &["log", "s1"]).finish().exits(0);
    assert_has(
        &pair.command(&token, &["log", "s1"]).finish().exits(1).stderr,
        "no session matches",
    );
}

#[test]
fn a_viewer_sees_neither_an_agents_arguments_nor_its_standard_error() {
    // Half of a key, as is left when standard error is cut to length.
    let agent = Agent::new("echo 'same is no key' >&2; exit 3");
    let pair = Pair::new("ws", &[&agent.arguments()[..], &["sesame".into()]].concat());
    let (owner, viewer) = (pair.token("drive"), pair.token("view"));
    pair.command(&owner, &["run", "--session", "a", "go"]).finish().exits(1);
    let shown = |token, arguments| pair.command(token, arguments).finish().exits(0).stdout;
    assert_has(&shown(&owner, &["ls", "--json"]), "sesame");
    assert_has(&shown(&owner, &["log", "--json", "a"]), "same is no key");
    assert_lacks(&shown(&viewer, &["ls", "--json"]), "same");
    let log = shown(&viewer, &["log", "--json", "a"]);
    assert_lacks(&log, "same");
    assert_has(&log, "exited with status 3");
}

#[test]
fn tokens_are_listed_and_revoked_by_id() {
    let machine = Machine::new();
    let session = machine.demo_session("a", "hello");
    machine.ok(&["token", "create", "--session", "a", "--ttl", "1h"]);
    machine.turnwire(&["token", "create", "--ttl", "0s"]).finish().exits(2);
    let listed = || machine.ok(&["token", "ls", "--json"]).events();
    let [token] = &listed()[..] else { panic!("one token was made") };
    assert_eq!((&token["state"], &token["sessionId"]), (&json!("valid"), &json!(session)));
    machine.ok(&["token", "revoke", token["id"].as_str().unwrap()]);
    assert_eq!(listed()[0]["state"], "revoked");
}

#[test]
fn no_token_goes_off_loopback_in_the_clear_unasked() {
    let machine = Machine::new();
    for url in ["ws://devbox.invalid", "http://devbox.invalid"] {
        let mut list = machine.turnwire(&["ls", "--host", url]);
        assert_has(&list.env("TURNWIRE_TOKEN", "t").finish().exits(1).stderr, "in the clear");
        let link = ["token", "create", "--link", url];
        assert_has(&machine.turnwire(&link).finish().exits(2).stderr, "in the clear");
        assert_has(&machine.ok(&[&link[..], &["--plain"]].concat()).stdout, "#code=");
    }
    assert_eq!(machine.ok(&["token", "ls", "--json"]).events().len(), 2);
}

#[test]
fn a_link_and_a_host_keep_a_proxys_prefix() {
    let machine = Machine::new();
    for path in ["/tw", "/tw/", "/tw/acp"] {
        let link = machine.ok(&["token", "create", "--link", &format!("ws://127.0.0.1:1{path}")]);
        assert_has(&link.stdout, "http://127.0.0.1:1/tw/#code=");
    }
    let proxy = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}/tw", proxy.local_addr().unwrap());
    let _list = machine.turnwire(&["ls", "--host", &url]).start();
    let request = BufReader::new(proxy.accept().unwrap().0).lines().next().unwrap().unwrap();
    assert_eq!(request, "POST /tw/acp HTTP/1.1");
}

#[test]
fn a_server_says_at_once_that_its_agent_is_missing() {
    let machine = Machine::new();
    for (agent, is_missing) in [("./nobody", true), ("nobody", true), ("sh", false)] {
        let server = machine.turnwire(&["serve", "--listen", "nowhere", "--", agent]).finish();
        assert_eq!(server.exits(2).stderr.contains("there is no program"), is_missing, "{agent}");
    }
}

#[test]
fn json_ends_with_an_error_when_the_host_is_out_of_reach_at_ctrl_c() {
    let Pair { _server: server, host, client, url } = Pair::new("ws", &["--agent", "demo"]);
    let token = host.ok(&["token", "create"]).stdout;
    let id = host.demo_session("a", "hello");
    let mut run = client.turnwire(&["run", "--json", "--session", &id, "--host", &url]);
    let run = run.arg(crate::sessions::ENDLESS).env("TURNWIRE_TOKEN", token).start();
    host.await_state(&id, "running");
    drop(server);
    run.signal(rustix::process::Signal::INT);
    let finished = run.finish().exits(130);
    assert_eq!(finished.events().last().unwrap()["type"], "error");
    assert_has(&finished.stderr, &format!("turnwire cancel {id} --host {url}"));
}

#[test]
fn another_machines_token_is_not_called_revoked() {
    let token = Machine::new().ok(&["token", "create"]);
    let finished =
        Machine::new().turnwire(&["token", "revoke", token.stdout.trim()]).finish().exits(1);
    assert_has(&finished.stderr, "still works there");
}
