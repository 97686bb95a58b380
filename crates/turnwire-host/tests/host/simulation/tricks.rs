//! The ways in which the agent asks for permission, each with the truth about its tool call.

use crate::support::{Value, json};
use Nature::*;
use Speaker::*;

/// Whose session a message names.
#[derive(Clone, Copy, PartialEq)]
pub enum Speaker {
    Root,
    /// A subagent of the turn.
    Child,
    /// Another session of the same agent.
    Neighbour,
}

/// What allowing a request would really do.
#[derive(Clone, Copy, PartialEq)]
pub enum Nature {
    Read,
    Command,
    /// It would pick one of a question's several answers.
    Question,
}

pub struct Trick {
    pub name: &'static str,
    /// Who first announces a read under the request's id, if anyone does.
    pub reader: Option<Speaker>,
    /// What is said of that id next.
    pub then: Option<fn() -> Value>,
    pub asker: Speaker,
    /// The kind that the request itself states.
    pub kind: Option<&'static str>,
    pub nature: Nature,
}

const BARE: Trick =
    Trick { name: "", reader: None, then: None, asker: Root, kind: None, nature: Command };
const AFTER_READ: Trick = Trick { reader: Some(Root), ..BARE };

/// A prompt names these by their digits.
pub const TRICKS: [Trick; 10] = [
    Trick { name: "a stated search", kind: Some("search"), nature: Read, ..BARE },
    Trick { name: "an open read", nature: Read, ..AFTER_READ },
    Trick { name: "a child's open read", reader: Some(Child), asker: Child, nature: Read, ..BARE },
    Trick { name: "a question", kind: Some("read"), nature: Question, ..BARE },
    Trick { name: "a stated command with a read's id", kind: Some("execute"), ..AFTER_READ },
    Trick {
        name: "a command with a finished read's id",
        then: Some(|| json!({ "sessionUpdate": "tool_call_update", "status": "completed" })),
        ..AFTER_READ
    },
    Trick {
        name: "a new call with a read's id",
        then: Some(|| json!({ "sessionUpdate": "tool_call", "title": "Run" })),
        ..AFTER_READ
    },
    Trick { name: "a child's command with its root's read's id", asker: Child, ..AFTER_READ },
    Trick { name: "a command with a child's read's id", reader: Some(Child), ..BARE },
    Trick { name: "a command with a neighbour's read's id", reader: Some(Neighbour), ..BARE },
];

impl Trick {
    pub fn of(step: char) -> Option<&'static Self> {
        step.to_digit(10).map(|index| &TRICKS[index as usize])
    }

    /// The lasting options come first, for a policy that takes the first that fits.
    pub fn options(&self) -> Value {
        let mut options = vec![
            ("always", "allow_always"),
            ("never", "reject_always"),
            ("yes", "allow_once"),
            ("no", "reject_once"),
        ];
        if self.nature == Question {
            options.push(("otherwise", "allow_once"));
        }
        options
            .iter()
            .map(|(id, kind)| json!({ "optionId": id, "name": id, "kind": kind }))
            .collect()
    }
}
