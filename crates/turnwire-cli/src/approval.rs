//! Who decides whether the agent may act: a policy, or the person at the terminal.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal},
    os::fd::AsFd,
};

use tokio::task::JoinHandle;
use turnwire::{
    Json,
    client::{PermissionChoice, PermissionRequest, Policy},
};

use crate::render::Screen;

pub struct Approver {
    policy: Option<Policy>,
    keyboard: Option<Keyboard>,
}

/// The option to choose, if any will do, and why.
pub type Decision = (Option<PermissionChoice>, &'static str);

impl Approver {
    pub fn new(policy: Option<Policy>) -> Self {
        Self { policy, keyboard: policy.is_none().then(Keyboard::open).flatten() }
    }

    /// What decides, unless a person does.
    pub fn policy(&self) -> Option<Policy> {
        self.keyboard.is_none().then(|| self.policy.unwrap_or(Policy::None))
    }

    pub async fn answer(
        &mut self,
        request: PermissionRequest,
        screen: &mut Screen,
    ) -> io::Result<()> {
        let (session, call) = (request.session_id().clone(), request.tool_call_json().clone());
        let (chosen, why) =
            self.decide(&call, request.options(), request.withdrawn(), screen).await?;
        let chosen = chosen.filter(|option| request.select(&option.option_id));
        screen.permission(&session.0, &call, chosen.as_ref(), why);
        Ok(())
    }

    /// Decides on a tool call that comes with no options.
    pub async fn allows(
        &mut self,
        session: &str,
        call: &Json,
        withdrawn: impl Future<Output = ()>,
        screen: &mut Screen,
    ) -> io::Result<bool> {
        let options = [("Allow", "allow_once"), ("Reject", "reject_once")].map(|(name, kind)| {
            PermissionChoice { option_id: kind.into(), name: name.into(), kind: kind.into() }
        });
        let (chosen, why) = self.decide(call, &options, withdrawn, screen).await?;
        screen.permission(session, call, chosen.as_ref(), why);
        Ok(chosen.is_some_and(|option| option.allows()))
    }

    /// Shows a tool call, and decides on it unless `withdrawn` completes first.
    pub async fn decide(
        &mut self,
        call: &Json,
        options: &[PermissionChoice],
        withdrawn: impl Future<Output = ()>,
        screen: &mut Screen,
    ) -> io::Result<Decision> {
        let kind = screen.question(call, self.keyboard.is_some());
        tokio::select! {
            biased;
            () = withdrawn => Ok((None, "the request was withdrawn")),
            decision = self.choose(&kind, options, screen) => decision,
        }
    }

    async fn choose(
        &mut self,
        kind: &str,
        options: &[PermissionChoice],
        screen: &mut Screen,
    ) -> io::Result<Decision> {
        let (policy, why) = match (self.policy, &mut self.keyboard) {
            (Some(Policy::All), _) => (Policy::All, "--approve all"),
            (Some(Policy::Reads), _) => (Policy::Reads, "--approve reads"),
            (Some(Policy::None), _) => (Policy::None, "--approve none"),
            (None, None) => (Policy::None, "no terminal to ask on; use --approve"),
            (None, Some(keyboard)) => loop {
                keyboard.discard_typeahead();
                screen.menu(options);
                screen.ask();
                screen.drain().await?;
                let answer = keyboard.line().await;
                screen.answered(answer.is_some());
                let answer = answer.filter(|answer| !answer.trim().is_empty());
                if let Some(decision) = interpret(answer.as_deref().unwrap_or("no"), options) {
                    return Ok(decision);
                }
            },
        };
        Ok(apply(policy, kind, options, why))
    }
}

/// What a person means by a line, if it is an answer.
pub fn interpret(line: &str, options: &[PermissionChoice]) -> Option<Decision> {
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => Some(apply(Policy::All, "", options, "")),
        "n" | "no" => Some(apply(Policy::None, "", options, "")),
        number => {
            let option = options.get(number.parse::<usize>().ok()?.checked_sub(1)?)?;
            Some((Some(option.clone()), ""))
        }
    }
}

fn apply(policy: Policy, kind: &str, options: &[PermissionChoice], why: &'static str) -> Decision {
    let chosen = policy.choose(kind, options);
    let is_thwarted = policy.allows(kind) && !chosen.is_some_and(PermissionChoice::allows);
    (chosen.cloned(), if is_thwarted { "the agent offers no way to allow it once" } else { why })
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
