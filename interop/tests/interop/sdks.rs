//! The scenario between turnwire and each official SDK, in both roles.

use tempfile::TempDir;
use turnwire::{Transport, proto::Side};
use turnwire_interop::{CHUNKS, PROMPTS, chunk, ours};

use crate::support::{
    Program, command, in_time, output_of, python, recording::Recording, rust, typescript,
};

const INPUT: &str = "première ligne\r\n\t\"🦀\" \\ \u{2028}\n";

/// The session's directory.
pub struct Project(pub TempDir);

impl Project {
    pub fn new() -> Self {
        let directory = TempDir::new().unwrap();
        std::fs::write(directory.path().join("input.txt"), INPUT).unwrap();
        Self(directory)
    }

    pub fn read(&self, name: &str) -> Option<String> {
        std::fs::read_to_string(self.0.path().join(name)).ok()
    }

    /// Checks a client's transcript, and that only the allowed turn wrote a file.
    pub fn assert_played(&self, transcript: &[String]) {
        let [_, history] = expected_transcript();
        self.assert_played_and_loaded(transcript, &history);
    }

    pub fn assert_played_and_loaded(&self, transcript: &[String], history: &[String]) {
        let [live, _] = expected_transcript();
        assert_eq!(transcript, [&live, history].concat());
        let copies = PROMPTS.map(|prompt| self.read(&format!("{prompt}.txt")));
        assert_eq!(copies, [Some(INPUT.into()), None, None]);
    }
}

/// The lines of the turns, and those of the load.
fn expected_transcript() -> [Vec<String>; 2] {
    let (mut live, mut replay) = (Vec::new(), Vec::new());
    let endings = [("completed", "end_turn"), ("failed", "end_turn"), ("failed", "cancelled")];
    for (prompt, (status, reason)) in PROMPTS.into_iter().zip(endings) {
        let chunks = (0..CHUNKS).map(|index| format!("agent_message_chunk {}", chunk(index)));
        let opening: Vec<_> = chunks.chain([format!("tool_call {prompt}")]).collect();
        let closing = format!("tool_call_update {status}");
        live.extend(opening.clone());
        live.extend([format!("permission {prompt}"), closing.clone(), format!("stop {reason}")]);
        replay.push(format!("user_message_chunk {prompt}"));
        replay.extend(opening);
        replay.push(closing);
    }
    replay.push("loaded".into());
    [live, replay]
}

async fn our_agent_serves(client: Program) {
    let (project, recording) = (Project::new(), Recording::new());
    let agent = recording.around(rust("our-agent"));
    let output = output_of(command(&client).arg(project.0.path()).args(agent)).await;
    project.assert_played(&serde_json::from_str::<Vec<String>>(&output).unwrap());
    recording.assert_valid(
        Side::Agent,
        &["ReadTextFileRequest", "WriteTextFileRequest", "LoadSessionResponse"],
    );
}

async fn our_client_drives(agent: Program) {
    let (project, recording) = (Project::new(), Recording::new());
    let transport = Transport::spawn(command(&recording.around(agent))).unwrap();
    project.assert_played(&in_time(ours::client(transport, project.0.path())).await.unwrap());
    recording.assert_valid(
        Side::Client,
        &["ReadTextFileResponse", "WriteTextFileResponse", "CancelNotification"],
    );
}

#[tokio::test]
async fn our_agent_serves_the_rust_client() {
    our_agent_serves(rust("sdk-client")).await;
}

#[tokio::test]
async fn our_client_drives_the_rust_agent() {
    our_client_drives(rust("sdk-agent")).await;
}

#[tokio::test]
async fn our_agent_serves_the_typescript_client() {
    our_agent_serves(typescript("client")).await;
}

#[tokio::test]
async fn our_client_drives_the_typescript_agent() {
    our_client_drives(typescript("agent")).await;
}

#[tokio::test]
async fn our_agent_serves_the_python_client() {
    our_agent_serves(python("client")).await;
}

#[tokio::test]
async fn our_client_drives_the_python_agent() {
    our_client_drives(python("agent")).await;
}
