//! For a terminal login, an editor runs its agent's command again, which is now ours.

use serde_json::json;

use crate::{
    editor::Editor,
    machine::Machine,
    support::{Launch, Terminal},
};

const AGENT: &str = r#"
if [ "$1" = --login ] && [ -t 0 ]; then
  printf '%s for %s: ' "$2" "$REALM"
  read -r code
  echo "$code" >code
  exit 7
fi
read -r line
id=${line#*\"id\":}
login='{"id":"t","name":"Log in","type":"terminal","args":["--login","Your code"],"env":{"REALM":"work"}}'
echo "{\"jsonrpc\":\"2.0\",\"id\":${id%%[,\}]*},\"result\":{\"protocolVersion\":1,\"authMethods\":[$login]}}"
read -r line
"#;

#[test]
fn the_agents_own_login_comes_up_on_the_terminal() {
    for arguments in [&["acp", "--", "sh", "agent.sh"][..], &["acp", "--agent", "own"], &["acp"]] {
        let machine =
            Machine::configured("default_agent = 'own'\nagents.own.command = 'sh agent.sh'");
        machine.write("agent.sh", AGENT);
        let hello =
            json!({"protocolVersion": 1, "clientCapabilities": {"auth": {"terminal": true}}});
        let editor = Editor::start_with(&mut machine.turnwire(arguments), hello);
        let method = &editor.greeting["authMethods"][0];

        let mut login = machine.turnwire(arguments);
        login.args(method["args"].as_array().unwrap().iter().map(|it| it.as_str().unwrap()));
        for (name, value) in method["env"].as_object().unwrap() {
            login.env(name, value.as_str().unwrap());
        }
        let terminal = Terminal::attach(&mut login, 80);
        let mut login = login.start();
        terminal.await_text("Your code for work:");
        terminal.press("1234\n");
        assert_eq!(login.wait(), 7);
        assert_eq!(machine.read("code").unwrap(), "1234\n");
    }
}
