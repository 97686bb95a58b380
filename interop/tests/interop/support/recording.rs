//! The bytes that each side of a connection sent.

use std::{fs::File, io::Write, path::PathBuf};

use serde_json::Value;
use tempfile::TempDir;
use tokio_util::io::InspectWriter;
use turnwire::{Transport, proto::Side};

use super::{Program, schema::SCHEMA};

pub struct Recording(TempDir);

impl Recording {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn path(&self, sender: Side) -> PathBuf {
        self.0.path().join(format!("{sender:?}"))
    }

    /// The same agent, with its input and output recorded.
    pub fn around(&self, agent: Program) -> Program {
        let script = r#"input=$1 output=$2; shift 2; tee "$input" | "$@" | tee "$output""#;
        let paths = [Side::Client, Side::Agent].map(|side| self.path(side).display().to_string());
        ["sh", "-c", script, "sh"].map(String::from).into_iter().chain(paths).chain(agent).collect()
    }

    /// The client's and the agent's end of a recorded connection in memory.
    pub fn pair(&self) -> [Transport; 2] {
        let (client, agent) = tokio::io::duplex(1 << 16);
        [(Side::Client, client), (Side::Agent, agent)].map(|(side, stream)| {
            let (input, output) = tokio::io::split(stream);
            let mut file = File::create(self.path(side)).unwrap();
            let output = InspectWriter::new(output, move |bytes| file.write_all(bytes).unwrap());
            Transport::stream(input, output)
        })
    }

    fn frames(&self, sender: Side) -> Vec<Value> {
        let text = std::fs::read_to_string(self.path(sender)).unwrap();
        text.lines().map(|line| serde_json::from_str(line).expect(line)).collect()
    }

    /// All that `sender` sent, each frame checked and paired with the name of its definition.
    pub fn validated(&self, sender: Side) -> Vec<(String, Value)> {
        let peer = self.frames(if sender == Side::Agent { Side::Client } else { Side::Agent });
        let frames = self.frames(sender);
        assert!(!frames.is_empty(), "the {sender:?} sent nothing");
        let check = |frame: Value| match SCHEMA.check_frame(sender, &frame, &peer) {
            Ok(definition) => (definition, frame),
            Err(fault) => panic!("the {sender:?} sent {frame}\n{fault}"),
        };
        frames.into_iter().map(check).collect()
    }

    /// Validates what `sender` sent, which must include each of these definitions.
    pub fn assert_valid(&self, sender: Side, expected: &[&str]) {
        let sent = self.validated(sender);
        for name in expected {
            assert!(sent.iter().any(|(it, _)| it == name), "the {sender:?} sent no {name}");
        }
    }
}
