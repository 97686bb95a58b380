//! What the `turnwire` command sends fits the schema.

use turnwire::{Client, StopReason, proto::Side};
use turnwire_interop::{CHUNKS, chunk};

use crate::{
    sdks::Project,
    support::{Program, command, in_time, output_of, recording::Recording, turnwire, typescript},
};

async fn run(
    project: &Project,
    recording: &Recording,
    approve: &str,
    prompt: &str,
    agent: Program,
) -> String {
    let mut run = command(&turnwire("run"));
    run.current_dir(project.0.path()).args(["--approve", approve, prompt, "--"]);
    output_of(run.args(recording.around(agent))).await
}

#[tokio::test]
async fn run_and_the_demo_agent_send_valid_frames() {
    let project = Project::new();
    for (prompt, answer, sent) in [
        ("Outline input.txt", "input.txt", "SessionNotification"),
        ("write note.txt", "Wrote note.txt", "RequestPermissionRequest"),
    ] {
        let recording = Recording::new();
        let output = run(&project, &recording, "all", prompt, turnwire("demo-agent")).await;
        assert!(output.contains(answer), "{output}");
        recording.assert_valid(Side::Client, &["InitializeRequest", "PromptRequest"]);
        recording.assert_valid(Side::Agent, &[sent, "PromptResponse"]);
    }
    assert!(project.read("note.txt").is_some());
}

#[tokio::test]
async fn run_shows_a_turn_of_the_typescript_agent() {
    let (project, recording) = (Project::new(), Recording::new());
    let output = run(&project, &recording, "none", "reject", typescript("agent")).await;
    assert_eq!(output, (0..CHUNKS).map(chunk).collect::<String>());
    recording.assert_valid(Side::Client, &["RequestPermissionResponse"]);
}

#[tokio::test]
async fn the_demo_agent_reads_cancels_and_fails_with_valid_frames() {
    let (project, recording) = (Project::new(), Recording::new());
    in_time(async {
        let agent = command(&recording.around(turnwire("demo-agent")));
        let client = Client::builder().files().spawn(agent).await.unwrap();
        let session = client.new_session(project.0.path()).await.unwrap();
        session.prompt("Outline input.txt").await.unwrap().text().await.unwrap();
        let mut slow = session.prompt("stream 2 8 600000").await.unwrap();
        slow.next().await;
        slow.cancel();
        assert_eq!(slow.outcome().await.unwrap().stop_reason, StopReason::Cancelled);
        client.call_raw("_unknown", &serde_json::json!({})).await.unwrap_err();
        client.close().await;
    })
    .await;
    recording.assert_valid(Side::Agent, &["ReadTextFileRequest", "Error"]);
}
