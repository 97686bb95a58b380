use serde_json::json;
use tokio::sync::mpsc;
use turnwire::{Client, CloseReason, Error, client::Diagnostic, proto::FrameTooLarge};

use super::{chunk, limited, read, start_with, texts};
use crate::support::{failures_of, on_virtual_time};

#[test]
fn noise_is_a_diagnostic_and_is_never_answered() {
    on_virtual_time(async {
        let (sender, mut diagnostics) = mpsc::unbounded_channel();
        let builder = Client::builder().on_diagnostic(move |it| sender.send(it).unwrap());
        let (session, mut agent) = start_with(builder).await;
        let (turn, prompt) = agent.prompted(&session).await;
        let log_with_the_id = json!({ "id": prompt["id"], "result": "a log" }).to_string();
        for line in ["Loading...", "{not json", "[1]", &log_with_the_id] {
            agent.send(line).await;
            assert_eq!(diagnostics.recv().await, Some(Diagnostic::Noise(line.into())));
        }
        agent.respond(&json!({ "id": 99 }), json!({})).await;
        assert_eq!(diagnostics.recv().await, Some(Diagnostic::StrayResponse("id 99".into())));
        agent.notify("session/update", json!({})).await;
        assert_eq!(diagnostics.recv().await, Some(Diagnostic::StrayUpdate("{}".into())));

        agent.send(format!("\x1b[0m{}\r", chunk("s", "decorated"))).await;
        agent.send(chunk("s", "half HALF").to_string().replace("HALF", r"\ud83d")).await;
        agent.end_turn(&prompt).await;
        assert_eq!(texts(turn).await, ["decorated", "half \u{fffd}"]);
        agent.expect_silence().await;
    });
}

/// How a turn fails that has `line` between two sound updates and a sound response.
fn close_caused_by(line: &str, cause: &str) -> Error {
    let mut error = None;
    let failures = failures_of(async {
        let (session, mut agent) = start_with(limited(|it| it.max_frame_bytes = 1000)).await;
        let (turn, prompt) = agent.prompted(&session).await;
        agent.say("s", &["before"]).await;
        agent.send(line).await;
        agent.say("s", &["after"]).await;
        agent.end_turn(&prompt).await;
        let (texts, outcome) = read(turn).await;
        assert_eq!(texts, ["before"]);
        agent.expect_end().await;
        error = outcome.err();
    });
    assert_eq!(failures, [format!("ERROR turnwire::delivery decision=fail cause={cause}")]);
    error.expect("a turn with a hole succeeded")
}

#[test]
fn a_broken_frame_closes_with_its_cause() {
    let error = close_caused_by(r#"{"jsonrpc":"2.0",?"#, "broken_frame");
    assert_eq!(error, CloseReason::BrokenFrame { at: 17 }.into());
}

#[test]
fn an_oversize_frame_closes_with_its_cause() {
    let error = close_caused_by(&chunk("s", &"x".repeat(1000)).to_string(), "frame_too_large");
    assert_eq!(error, CloseReason::from(FrameTooLarge { limit: 1000 }).into());
}
