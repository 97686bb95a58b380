//! `--host ssh://` through OpenSSH's own client and server.

mod editor;

use std::fs;

use tokio::net::TcpSocket;

use crate::{
    sdks::Project,
    support::{failure_of, output_of, sshd::Sshd, turnwire_path},
};

/// Each kind of command that connects in a way of its own.
const COMMANDS: [&[&str]; 3] = [&["ls"], &["log", "any"], &["run", "--agent", "demo", "hello"]];

#[tokio::test]
async fn run_ls_and_log_reach_the_far_side() {
    let (project, sshd) = (Project::new(), Sshd::start().await);
    let mut run = sshd.turnwire(&["run", "--agent", "demo", "--session", "far", "stream 2 10"]);
    let answer = output_of(run.arg("--cwd").arg(project.0.path())).await;
    assert_eq!(answer.trim(), "00000000000000000001");

    let [id] = &sshd.host.session_ids()[..] else { panic!("there must be one session") };
    assert!(output_of(&mut sshd.turnwire(&["ls", "--json"])).await.contains(id));
    assert!(output_of(&mut sshd.turnwire(&["log", id])).await.contains(answer.trim()));
    assert_eq!(output_of(&mut sshd.turnwire(&["ls", "--json", "--host", "local"])).await, "");
}

#[tokio::test]
async fn spaces_and_quotes_survive_the_far_shell() {
    let (project, sshd) = (Project::new(), Sshd::start().await);
    let cwd = project.0.path().join(r#"it's a "folder""#);
    fs::create_dir(&cwd).unwrap();
    let words = ["two words", "it's", r#""quoted""#, "", "$HOME `id`; *", "back\\slash\nline", "é"];
    let agent = r#"file=$1; shift; printf '%s\0' "$@" > "$file"; exec "$0" demo-agent"#;
    let mut run = sshd.turnwire(&["run", "stream 1 10", "--cwd"]);
    run.arg(&cwd).args(["--", "sh", "-c", agent, &turnwire_path()]);
    output_of(run.arg(cwd.join("words")).args(words)).await;
    let received = fs::read_to_string(cwd.join("words")).unwrap();
    assert_eq!(received.split_terminator('\0').collect::<Vec<_>>(), words);
}

#[tokio::test]
async fn a_missing_remote_command_is_named_with_its_remedy() {
    let sshd = Sshd::start().await;
    for arguments in COMMANDS {
        let mut command = sshd.turnwire(arguments);
        let said = failure_of(command.env("TURNWIRE_REMOTE_COMMAND", "no-such-turnwire")).await;
        assert!(said.contains("no-such-turnwire") && said.contains("--remote-command"), "{said}");
    }
}

#[tokio::test]
async fn a_closed_port_fails_with_what_ssh_said() {
    let sshd = Sshd::start().await;
    // Bound and not listening: it refuses, and nothing else can take the port.
    let closed = TcpSocket::new_v4().unwrap();
    closed.bind("127.0.0.1:0".parse().unwrap()).unwrap();
    let url = format!("ssh://{}", closed.local_addr().unwrap());
    for arguments in COMMANDS {
        let said = failure_of(sshd.turnwire(arguments).env("TURNWIRE_HOST", &url)).await;
        assert!(said.contains("127.0.0.1") && said.contains("Connection refused"), "{said}");
    }
}
