//! Agents that write too much, too early or something else, and whose turn must arrive anyway.

use serde_json::json;

use crate::support::*;

#[test]
fn a_burst_from_an_agent_that_exits_at_once_arrives_in_order() {
    let agent = Agent::new(r#"count() { say "$i,"; }; repeat 12000 count; end; exit"#);
    let expected: String = (0..12_000).map(|index| format!("{index},")).collect();
    assert!(run(&agent, &["--json"]).exits(0).turn().0 == expected);
}

#[test]
fn what_the_agent_claims_about_order_changes_no_stamp() {
    let agent = Agent::new(
        r#"say one '{"turn":null,"ordinal":1}'
        update '{"sessionUpdate":"agent_message_chunk","turn":7,"ordinal":0,"content":{"type":"text","text":"two"}}'
        say three '{"turn":2,"ordinal":-1,"tseq":1}'; end"#,
    );
    let finished = run(&agent, &["--json"]).exits(0);
    assert_eq!(finished.turn().0, "onetwothree");
    assert_eq!(finished.events()[2]["_meta"], json!({"turn": 2, "ordinal": -1, "tseq": 1}));
}

#[test]
fn updates_before_and_after_the_turn_keep_their_place() {
    let agent = Agent::new("say 3; end; say 4")
        .on("new", "say 1; say 2; open_session")
        .on("eof", "say 5; exit");
    let events = run(&agent, &["--json"]).exits(0).events();
    let place = |it: &serde_json::Value| {
        json!([it["update"]["content"]["text"], it["turn"], it["ordinal"]])
    };
    assert_eq!(
        json!(events.iter().map(place).collect::<Vec<_>>()),
        json!([
            ["1", null, 0],
            ["2", null, 1],
            ["3", 1, 0],
            [null, 1, null],
            ["4", null, 2],
            ["5", null, 3]
        ])
    );
    assert_eq!(run(&agent, &[]).exits(0).stdout, "12345\n");
}

#[test]
fn an_update_that_is_read_together_with_the_response_follows_the_turns_end() {
    let agent = Agent::new(r#"say 1; sleep 0.3; printf '%s\n' "$(end; say 2)""#);
    let events = run(&agent, &["--json"]).exits(0).events();
    assert_eq!(
        Vec::from_iter(events.iter().map(|it| &it["type"])),
        ["update", "turn_end", "update"]
    );
}

#[test]
fn log_lines_are_reported_and_never_answered() {
    let agent = Agent::new(
        r#"say be; echo '[warn] retry {1}'; echo 42; echo '{}'; echo "{\"msg\":\"done\",\"id\":$id}"; say fore; end"#,
    )
    .on("new", "echo 'Loaded cached credentials.'; open_session");
    let finished = run(&agent, &[]).exits(0);
    assert_eq!(finished.stdout, "before\n");
    assert_has(&finished.stderr, "the agent printed: Loaded cached credentials.");
    assert_has(&finished.stderr, "the agent printed: [warn] retry {1}");
    assert_eq!(agent.received().len(), 3, "only initialize, session/new and the prompt");
}

#[test]
fn endless_log_lines_do_not_bury_the_turn() {
    let finished = run(&Agent::new("repeat 3000 echo tick; say ok; end"), &[]).exits(0);
    assert_eq!(finished.stdout, "ok\n");
    assert_eq!(finished.stderr.lines().count(), 51);
    assert_has(&finished.stderr, "no more of these are shown");
}

#[test]
fn terminal_codes_in_front_of_any_frame_are_dropped() {
    let agent = Agent::new(r"printf '\033[?25l\033[2K'; say kept; printf '\033]2;busy\033\\'; end")
        .on("new", r"printf '\033[1;32m'; open_session");
    assert_eq!(run(&agent, &[]).exits(0).stdout, "kept\n");
}

#[test]
fn windows_line_ends_and_a_byte_order_mark_change_nothing() {
    let agent = Agent::new("say a; say b; end")
        .on("start", r#"printf '\357\273\277'; send() { printf '%s\r\n\r\n' "$1"; }"#);
    let finished = run(&agent, &["--json"]).exits(0);
    assert_eq!((finished.turn().0.as_str(), finished.stderr.as_str()), ("ab", ""));
    assert_lacks(&finished.stdout, "\r");
}

#[test]
fn a_last_response_needs_no_line_feed() {
    let agent = Agent::new(r#"say long; printf %s "$(end max_tokens)"; exit"#);
    assert_eq!(run(&agent, &["--json"]).exits(3).turn().1["stopReason"], "max_tokens");
}

#[test]
fn unknown_updates_and_content_are_passed_on_byte_for_byte() {
    let unknown = r#"{"z":1e400, "sessionUpdate":"_vendor/cost","cents":18446744073709551617.10}"#;
    let hologram = r#"{"sessionUpdate":"agent_message_chunk","content":{"type":"hologram"}}"#;
    let agent = Agent::new(&format!("update '{unknown}'; update '{hologram}'; say after; end"));
    let lines = run(&agent, &["--json"]).exits(0).stdout;
    assert_has(&lines, &format!(r#""ordinal":0,"update":{unknown}}}"#));
    assert_has(&lines, &format!(r#""ordinal":1,"update":{hologram}}}"#));

    let plain = run(&agent, &[]).exits(0);
    assert_eq!(plain.stdout, "after\n");
    assert_has(&plain.stderr, "`_vendor/cost`; --json has it");
}

#[test]
fn broken_characters_are_replaced_and_whole_ones_kept() {
    let agent = Agent::new(
        r"say '\ude00|\ud83d\ude00|'; begin_chunk; printf 'caf\303'; end_chunk; say '|'; end",
    );
    assert_eq!(run(&agent, &[]).exits(0).stdout, "\u{fffd}|😀|caf\u{fffd}|\n");
}

#[test]
fn a_frame_of_many_megabytes_arrives_between_small_ones() {
    let agent = Agent::new("say '<'; begin_chunk; fill 17000; end_chunk; say '>'; end");
    assert!(run(&agent, &[]).exits(0).stdout == format!("<{}>\n", "x".repeat(17_000 << 10)));
}

#[test]
fn a_frame_past_the_limit_fails_the_turn_though_a_response_follows() {
    let agent = Agent::new("say first; begin_chunk; fill 66000; end_chunk; end");
    let finished = run(&agent, &["--json"]).exits(1);
    let (text, end) = finished.turn();
    assert_eq!(text, "first");
    assert_has(end["error"]["message"].as_str().unwrap(), "limit");
    agent.assert_gone();
}

#[test]
fn a_torn_frame_is_never_a_success_with_a_hole() {
    let finished = run(&Agent::new("say first; begin_chunk; echo; say third; end"), &[]).exits(1);
    assert_eq!(finished.stdout, "first\n");
    assert_has(&finished.stderr, "a message was lost");
}

#[test]
fn a_flood_on_standard_error_mid_turn_is_neither_shown_nor_in_the_way() {
    let finished = run(&Agent::new("say a; fill 8000 >&2; say b; end"), &[]).exits(0);
    assert_eq!((finished.stdout.as_str(), finished.stderr.as_str()), ("ab\n", ""));
}

#[test]
fn a_request_for_what_was_not_offered_is_refused() {
    let agent = Agent::new(
        r#"send '{"jsonrpc":"2.0","id":"w","method":"fs/write_text_file","params":{"sessionId":"s1","path":"x","content":""}}'
        await '"w"'; say "$(member code)"; end"#,
    );
    assert_eq!(run(&agent, &["--approve", "all"]).exits(0).stdout, "-32601\n");
}
