//! `config.toml`.

use std::{fs, os::unix::fs::symlink};

use serde_json::json;

use crate::support::*;

fn configured(text: impl AsRef<[u8]>) -> Sandbox {
    let sandbox = Sandbox::new();
    fs::create_dir(sandbox.home()).unwrap();
    fs::write(sandbox.home().join("config.toml"), text).unwrap();
    sandbox
}

#[test]
fn a_command_is_a_list_or_a_line_however_the_file_was_saved() {
    for command in [
        r#"["~/my tools/agent", "demo-agent"]"#,
        r#""'~/my tools/agent' demo-agent""#,
        r"'./my\ tools/agent   demo-agent'",
    ] {
        let plain =
            format!("# Mine\ndefault_agent = 'a b' # usual\n\n[agents.'a b']\ncommand = {command}");
        for text in [format!("\u{feff}{}\r\n", plain.replace('\n', "\r\n")), plain] {
            let sandbox = configured(text);
            fs::create_dir(sandbox.home().join("my tools")).unwrap();
            symlink(TURNWIRE, sandbox.home().join("my tools/agent")).unwrap();
            let finished = sandbox.turnwire(&["run", "hi"]).env("HOME", sandbox.home()).finish();
            assert_has(&finished.exits(0).stdout, "demo agent");
        }
    }
}

#[test]
fn env_wins_over_env_file_and_neither_passes_the_token() {
    let agent = Agent::new(r#"say "$A|$B|$C|${TURNWIRE_TOKEN-unset}"; end"#);
    let sandbox = configured(format!(
        "[agents.claude]\ncommand = {}\nenv = {{ A = 'env', TURNWIRE_TOKEN = 't' }}\nenv_file = 'my keys'\n\
         [agents.unused]\ncommand = 'x'\nenv_file = 'gone'",
        json!(agent.arguments()[1..])
    ));
    let keys = "\u{feff}B=\"b b\"\r\n# Comment\r\n\r\nA=file\r\nexport C=c=\r\n";
    fs::write(sandbox.home().join("my keys"), keys).unwrap();
    let finish = || sandbox.turnwire(&["run", "hi", "--agent", "claude"]).env("C", "old").finish();
    assert_eq!(finish().exits(0).stdout, "env|b b|c=|unset\n");

    for bad in ["KEY secret", "KEY=a secret", "KEY='secret", "  KEY secret # old"] {
        let keys = format!("A=1\r\n# KEY=a secret\r\n{bad}\r\n# KEY secret\r\n");
        fs::write(sandbox.home().join("my keys"), keys).unwrap();
        let stderr = finish().exits(2).stderr;
        assert_has(&stderr, "my keys: line 3: expected NAME=value");
        assert_lacks(&stderr, "secret");
    }
}

#[test]
fn mcp_servers_go_to_an_agent_that_can_reach_them() {
    let sandbox = configured(
        "[mcp_servers.a]\ncommand = '/bin/tool --flag \"x y\"'\nenv.KEY = 'k'\n\
         [mcp_servers.b]\nurl = 'http://127.0.0.1/b'\nheaders.Authorization = 'Bearer t'\n\
         [mcp_servers.c]\ntype = 'sse'\nurl = 'http://127.0.0.1/c'",
    );
    let servers = [
        json!({"name": "a", "command": "/bin/tool", "args": ["--flag", "x y"], "env": [{"name": "KEY", "value": "k"}]}),
        json!({"type": "http", "name": "b", "url": "http://127.0.0.1/b", "headers": [{"name": "Authorization", "value": "Bearer t"}]}),
        json!({"type": "sse", "name": "c", "url": "http://127.0.0.1/c", "headers": []}),
    ];
    for (takes, count) in [("", 1), (r#""http":true"#, 2), (r#""http":true,"sse":true"#, 3)] {
        let start = format!(r#"capabilities='{{"mcpCapabilities":{{{takes}}}}}'"#);
        let agent = Agent::new("end").on("start", &start);
        let stderr = sandbox.run(&agent, &[]).finish().exits(0).stderr;
        assert_eq!(agent.calls("session/new")[0]["mcpServers"], json!(servers[..count]));
        assert_eq!(stderr.matches("left out MCP server").count(), 3 - count);
    }
}

#[test]
fn a_mistake_is_named_with_the_file_and_its_line() {
    for (text, line, cause) in [
        (&b"defualt_agent = 'demo'"[..], 2, "unknown field `defualt_agent`"),
        (b"default_agent = 'hal'", 2, "no agent is named `hal`"),
        (b"default_agent = demo", 2, "quoted"),
        (b"\n# caf\xe9", 3, "save the file as UTF-8"),
        (b"[agent.a]", 2, "unknown field `agent`"),
        (b"[agents.a]\nenv.A = 'a'", 2, "missing field `command`"),
        (b"[agents.a]\ncommand = 'x'\nargs = []", 4, "unknown field `args`"),
        (b"[agents.a]\ncommand = 'x'\ncommand = 'y'", 4, "duplicate key"),
        (b"[agents.a]\ncommand = 5", 3, "a string or a list of strings"),
        (b"[agents.a]\ncommand = []", 3, "`command` is empty"),
        (b"[agents.a]\ncommand = 'x \"y'", 3, "unclosed quote"),
        (b"[agents.a]\n\ncommand = 'A=b x'", 4, "belongs in `env`"),
        (b"[agents.a]\ncommand = 'x'\nenv.A = 1", 4, "expected a string"),
        (b"[agents.a]\ncommand = 'x'\nenv.'A=' = ''", 4, "environment variable"),
        (b"[agents.a]\ncommand = 'x'\nenv_file = 'gone'", 4, "gone: No such file"),
        (b"[mcp_servers.m]", 2, "either a `command`"),
        (b"[mcp_servers.m]\ntype = 'sse'\ncommand = 'x'", 2, "either a `command`"),
        (b"[mcp_servers.m]\ntype = 'ws'", 3, "`stdio`, `http`, `sse`"),
        (b"[mcp_servers.m]\nurl = 'localhost'", 3, "must start with http"),
        (b"[mcp_servers.m]\nurl = 'http://localhost'\nenv.A = ''", 4, "need a `command`"),
        (b"[mcp_servers.m]\ncommand = 'x'\nheaders.A = ''", 4, "needs a `url`"),
    ] {
        let sandbox = configured(["\u{feff}# é\r\n".as_bytes(), text].concat());
        let stderr = sandbox.turnwire(&["run", "hi", "--agent", "a"]).finish().exits(2).stderr;
        assert_has(&stderr, &format!("{}/config.toml: line {line}: ", sandbox.home().display()));
        assert_has(&stderr, cause);
    }
}

#[test]
fn a_file_of_more_than_1_mib_is_refused() {
    let sandbox = configured("#\n".repeat((1 << 19) + 1));
    assert_has(
        &sandbox.turnwire(&["run", "hi", "--agent", "demo"]).finish().exits(2).stderr,
        "1 MiB",
    );
}

#[test]
fn without_turnwire_home_it_is_in_the_usual_folder() {
    let sandbox = Sandbox::new();
    fs::create_dir_all(sandbox.cwd().join(".config/turnwire")).unwrap();
    sandbox.write(".config/turnwire/config.toml", "default_agent = 'demo'");
    let mut command = sandbox.turnwire(&["run", "hi"]);
    command.env("TURNWIRE_HOME", "").env("HOME", sandbox.cwd());
    assert_has(&command.finish().exits(0).stdout, "demo agent");
}

#[test]
fn a_command_that_is_not_found_names_its_agent() {
    let sandbox = configured("[agents.mine]\ncommand = '/my tools/agent'");
    let stderr = sandbox.turnwire(&["run", "hi", "--agent", "mine"]).finish().exits(1).stderr;
    assert_has(&stderr, "agent `mine`; quote a path that has spaces");
}

#[test]
fn a_run_makes_no_file_or_folder() {
    let sandbox = Sandbox::new();
    sandbox.demo("hi", &[]).exits(0);
    let mut command = sandbox.turnwire(&["run", "hi", "--agent", "demo"]);
    command.env_remove("TURNWIRE_HOME").env("HOME", sandbox.home()).finish().exits(0);
    assert!(!sandbox.home().exists());
}

#[test]
fn a_value_of_the_wrong_type_is_not_repeated() {
    for line in [r#"headers = "Bearer 4242""#, "headers = { Pin = 4242 }"] {
        let sandbox = configured(format!("[mcp_servers.a]\nurl = \"http://a\"\n{line}\n"));
        let said = sandbox.turnwire(&["run", "--agent", "demo", "hi"]).finish().exits(2).stderr;
        assert_lacks(said.split_once("line 3: invalid type, expected").unwrap().1, "4242");
    }
}
