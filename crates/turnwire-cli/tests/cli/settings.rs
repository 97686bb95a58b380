//! `--mode` and `--set`.

use crate::support::*;

#[test]
fn a_mode_changes_what_the_agent_does() {
    for (mode, reply) in [("ask", "Did not write"), ("auto", "Wrote")] {
        let finished = Sandbox::new().demo("write a.txt", &["--mode", mode]).exits(0);
        assert!(finished.stdout.starts_with(reply), "{}", finished.stdout);
    }
}

#[test]
fn select_and_boolean_options_are_set_in_order() {
    for (options, start) in [
        (&["--set", "voice=loud"][..], "I AM"),
        (&["--set", "quote=true", "--set", "voice=loud"], "> I AM"),
        (&["--set", "quote=true", "--set", "quote=false"], "I am"),
    ] {
        let reply = Sandbox::new().demo("hi", options).exits(0).stdout;
        assert!(reply.starts_with(start), "{reply}");
    }
}

#[test]
fn a_wrong_choice_lists_the_valid_ones_and_sends_no_prompt() {
    for (options, cause) in [
        (["--mode", "yolo"], "no mode `yolo`. It has: ask, auto"),
        (["--set", "model=x"], "no option `model`. It has: voice, quote"),
        (["--set", "voice=a=b"], "no value `a=b`. It has: plain, loud"),
        (["--set", "quote=yes"], "It has: true, false"),
        (["--set", "voice"], "OPTION=VALUE"),
    ] {
        let finished = Sandbox::new().demo("hi", &options).exits(2);
        assert_has(&finished.stderr, cause);
        assert_eq!(finished.stdout, "");
    }
    let agent = Agent::new("end");
    assert_has(&run(&agent, &["--mode", "a"]).exits(2).stderr, "the agent has no modes");
    agent.assert_gone();
}

#[test]
fn a_mode_may_be_a_grouped_option_and_one_option_may_bring_another() {
    let mode = r#"{"id":"m","name":"M","category":"mode","type":"select","currentValue":"a","options":[{"group":"g","name":"G","options":[{"value":"a","name":"A"}]}]}"#;
    let later = r#"{"id":"fast","name":"F","type":"boolean","currentValue":true}"#;
    let agent = Agent::new("end")
        .on("new", &format!(r#"reply '{{"sessionId":"s1","configOptions":[{mode}]}}'"#))
        .on("other", &format!(r#"reply '{{"configOptions":[{mode},{later}]}}'"#));
    run(&agent, &["--set", "fast=true", "--mode", "a"]).exits(0);
    let calls = agent.calls("session/set_config_option");
    assert_eq!((calls[0]["value"].as_str(), calls[1]["value"].as_bool()), (Some("a"), Some(true)));

    let agent = agent.on("other", "fail -32603 Busy");
    assert_has(&run(&agent, &["--mode", "a"]).exits(1).stderr, "could not set `m`: Busy");
}
