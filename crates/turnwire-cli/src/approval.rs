//! Who decides whether the agent may act: a policy, or the person at the terminal.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal},
    os::fd::AsFd,
};

use tokio::task::JoinHandle;
use turnwire::client::{PermissionChoice, PermissionRequest};

use crate::render::Screen;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Policy {
    /// Reject everything
    None,
    /// Allow tool calls that read or search
    Reads,
    /// Allow everything, each time once
    All,
}

pub struct Approver {
    policy: Option<Policy>,
    keyboard: Option<Keyboard>,
}

impl Approver {
    pub fn new(policy: Option<Policy>) -> Self {
        Self { policy, keyboard: policy.is_none().then(Keyboard::open).flatten() }
    }

    pub async fn answer(
        &mut self,
        request: PermissionRequest,
        screen: &mut Screen,
    ) -> io::Result<()> {
        let (session, call) = (request.session_id().clone(), request.tool_call_json().clone());
        let kind = screen.question(&call, self.keyboard.is_some());
        let decision = tokio::select! {
            biased;
            () = request.withdrawn() => (None, "the request was withdrawn"),
            decision = self.decide(&kind, request.options(), screen) => decision?,
        };
        let (chosen, why) = decision;
        let chosen = chosen.filter(|option| request.select(&option.option_id));
        screen.permission(&session.0, &call, chosen.as_ref(), why);
        Ok(())
    }

    /// The option to choose, if any will do, and why.
    async fn decide(
        &mut self,
        kind: &str,
        options: &[PermissionChoice],
        screen: &mut Screen,
    ) -> io::Result<(Option<PermissionChoice>, &'static str)> {
        let of_kind = |kind: &str| options.iter().find(|option| option.kind == kind).cloned();
        let (allows, why) = match (self.policy, &mut self.keyboard) {
            (Some(Policy::All), _) => (true, "--approve all"),
            (Some(Policy::Reads), _) => (matches!(kind, "read" | "search"), "--approve reads"),
            (Some(Policy::None), _) => (false, "--approve none"),
            (None, None) => (false, "no terminal to ask on; use --approve"),
            (None, Some(keyboard)) => loop {
                keyboard.discard_typeahead();
                screen.menu(options);
                screen.drain().await?;
                let answer = keyboard.line().await;
                screen.answered(answer.is_some());
                let answer = answer.unwrap_or_default().trim().to_lowercase();
                let numbered =
                    answer.parse().ok().and_then(|n: usize| options.get(n.checked_sub(1)?));
                match (answer.as_str(), numbered) {
                    (_, Some(option)) => return Ok((Some(option.clone()), "")),
                    ("y" | "yes", _) => break (true, ""),
                    ("n" | "no" | "", _) => break (false, ""),
                    _ => {}
                }
            },
        };
        Ok(match (allows, of_kind("allow_once")) {
            (true, Some(once)) => (Some(once), why),
            (true, None) => (of_kind("reject_once"), "the agent offers no way to allow it once"),
            (false, _) => (of_kind("reject_once"), why),
        })
    }
}

struct Keyboard {
    terminal: File,
    /// A read that outlived its question; its line answers the next.
    reading: Option<JoinHandle<Option<String>>>,
}

impl Keyboard {
    fn open() -> Option<Self> {
        let terminal = match io::stdin() {
            _ if !io::stderr().is_terminal() => return None,
            stdin if stdin.is_terminal() => stdin.as_fd().try_clone_to_owned().ok()?.into(),
            // The prompt came through a pipe, but a person is still there.
            _ => File::open("/dev/tty").ok()?,
        };
        Some(Self { terminal, reading: None })
    }

    /// What was typed before a question is no answer to it.
    fn discard_typeahead(&mut self) {
        self.reading.take_if(|reading| reading.is_finished());
        _ = rustix::termios::tcflush(&self.terminal, rustix::termios::QueueSelector::IFlush);
    }

    async fn line(&mut self) -> Option<String> {
        let terminal = self.terminal.try_clone().ok()?;
        let read = move || BufReader::new(terminal).lines().next()?.ok();
        let line = self.reading.get_or_insert_with(|| tokio::task::spawn_blocking(read)).await;
        self.reading = None;
        line.ok()?
    }
}
