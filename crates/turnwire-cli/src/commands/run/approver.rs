//! Who decides whether the agent may act.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal},
};

use tokio::task::JoinHandle;
use turnwire::client::{PermissionChoice, Policy};

use crate::{
    approval::{Decision, Permission},
    render::Screen,
    unix::terminal,
};

pub enum Approver {
    Policy(Policy),
    Person(Keyboard),
    /// There is no policy and no terminal, so every request is rejected.
    Nobody,
    /// Requests wait for whoever attaches to the session.
    OtherClients,
}

impl Approver {
    /// The policy that decides, unless a person does.
    pub fn policy(&self) -> Option<Policy> {
        match self {
            Self::Policy(policy) => Some(*policy),
            Self::Nobody => Some(Policy::None),
            Self::Person(_) | Self::OtherClients => None,
        }
    }

    pub fn is_person(&self) -> bool {
        matches!(self, Self::Person(_))
    }

    /// Why the policy decides as it does among these options.
    pub fn explain_policy(&self, options: &[PermissionChoice]) -> String {
        match (self, PermissionChoice::allowing(options)) {
            (Self::Nobody, _) => "no terminal to ask on; use --approve".into(),
            (Self::Policy(Policy::None), _) => "--approve none".into(),
            (_, Err(obstacle)) => obstacle.to_string(),
            (Self::Policy(Policy::Reads), _) => "--approve reads".into(),
            _ => "--approve all".into(),
        }
    }
}

/// The terminal that a person answers on.
pub struct Keyboard {
    terminal: File,
    /// A read that outlived its question. Its line answers the next one.
    reading: Option<JoinHandle<Option<String>>>,
}

impl Keyboard {
    /// Gives `None` if nobody would see a question.
    pub fn open() -> Option<Self> {
        if !io::stderr().is_terminal() {
            return None;
        }
        Some(Self { terminal: terminal::keyboard().ok()?, reading: None })
    }

    pub async fn ask(
        &mut self,
        permission: &Permission,
        screen: &mut Screen,
    ) -> io::Result<Decision> {
        loop {
            // What was typed before a question is no answer to it.
            self.reading.take_if(|reading| reading.is_finished());
            terminal::discard_typeahead(&self.terminal);
            screen.menu(&permission.options);
            screen.ask();
            screen.drain().await?;
            let answer = self.line().await;
            screen.answered(answer.is_some());
            let answer = answer.filter(|answer| !answer.trim().is_empty());
            match permission.interpret(answer.as_deref().unwrap_or("no")) {
                Ok(decision) => return Ok(decision),
                Err(advice) => screen.warn(advice),
            }
        }
    }

    async fn line(&mut self) -> Option<String> {
        let terminal = self.terminal.try_clone().ok()?;
        let read = move || BufReader::new(terminal).lines().next()?.ok();
        let line = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read)).await;
        self.reading = None;
        line.ok()?
    }
}
