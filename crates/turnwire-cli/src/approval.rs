//! Who decides whether the agent may act: a policy, or the person at the terminal.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, IsTerminal},
    os::fd::AsFd,
};

use tokio::task::JoinHandle;
use turnwire::{
    Json,
    client::{CannotAllow, Judge, PermissionChoice, PermissionRequest, Policy},
    proto::RawUpdate,
};

use crate::render::Screen;

pub struct Approver {
    /// The policy that the user gave.
    policy: Option<Policy>,
    judge: Judge,
    keyboard: Option<Keyboard>,
}

/// The option to choose, if any will do, and why.
pub type Decision = (Option<PermissionChoice>, String);

impl Approver {
    pub fn new(policy: Option<Policy>) -> Self {
        let judge = Judge::new(policy.unwrap_or(Policy::None));
        Self { policy, judge, keyboard: policy.is_none().then(Keyboard::open).flatten() }
    }

    /// Takes the turn's next update, which a later request may refer to.
    #[inline]
    pub fn observe(&mut self, update: &RawUpdate) {
        self.judge.observe(update);
    }

    /// What decides, unless a person does.
    pub fn policy(&self) -> Option<Policy> {
        self.keyboard.is_none().then(|| self.judge.policy())
    }

    pub async fn answer(
        &mut self,
        request: PermissionRequest,
        screen: &mut Screen,
    ) -> io::Result<()> {
        let (session, call) = (request.session_id().clone(), request.tool_call_json().clone());
        let (chosen, why) =
            self.decide(&session.0, &call, request.options(), request.withdrawn(), screen).await?;
        let chosen = chosen.filter(|option| request.select(&option.option_id));
        screen.permission(&session.0, &call, chosen.as_ref(), &why);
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
        let (chosen, why) = self.decide(session, call, &options, withdrawn, screen).await?;
        screen.permission(session, call, chosen.as_ref(), &why);
        Ok(chosen.is_some_and(|option| option.allows()))
    }

    /// Shows a tool call, and decides on it unless `withdrawn` completes first.
    pub async fn decide(
        &mut self,
        session: &str,
        call: &Json,
        options: &[PermissionChoice],
        withdrawn: impl Future<Output = ()>,
        screen: &mut Screen,
    ) -> io::Result<Decision> {
        screen.question(call, self.keyboard.is_some());
        let decision = async {
            match &mut self.keyboard {
                Some(keyboard) => keyboard.ask(options, screen).await,
                None => Ok(self.apply_policy(session, call, options)),
            }
        };
        tokio::select! {
            biased;
            () = withdrawn => Ok((None, "the request was withdrawn".into())),
            decision = decision => decision,
        }
    }

    fn apply_policy(
        &mut self,
        session: &str,
        call: &Json,
        options: &[PermissionChoice],
    ) -> Decision {
        let why = match (self.policy, PermissionChoice::allowing(options)) {
            (None, _) => "no terminal to ask on; use --approve".into(),
            (Some(Policy::None), _) => "--approve none".into(),
            (Some(_), Err(obstacle)) => obstacle.to_string(),
            (Some(Policy::Reads), _) => "--approve reads".into(),
            (Some(Policy::All), _) => "--approve all".into(),
        };
        (self.judge.choose(session, call, options).cloned(), why)
    }
}

/// What a person means by a line, or else what to tell them.
pub fn interpret(line: &str, options: &[PermissionChoice]) -> Result<Decision, &'static str> {
    let rejection = PermissionChoice::rejecting(options).cloned();
    match line.trim().to_lowercase().as_str() {
        "y" | "yes" => match PermissionChoice::allowing(options) {
            Ok(option) => Ok((Some(option.clone()), String::new())),
            Err(CannotAllow::Question) => {
                Err("this has several answers: give an option's number, or n")
            }
            Err(obstacle) => Ok((rejection, obstacle.to_string())),
        },
        "n" | "no" => Ok((rejection, String::new())),
        number => {
            let index = number.parse::<usize>().ok().and_then(|number| number.checked_sub(1));
            match index.and_then(|index| options.get(index)) {
                Some(option) => Ok((Some(option.clone()), String::new())),
                None => Err("that is no answer: give y, n or an option's number"),
            }
        }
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

    async fn ask(
        &mut self,
        options: &[PermissionChoice],
        screen: &mut Screen,
    ) -> io::Result<Decision> {
        loop {
            self.discard_typeahead();
            screen.menu(options);
            screen.ask();
            screen.drain().await?;
            let answer = self.line().await;
            screen.answered(answer.is_some());
            let answer = answer.filter(|answer| !answer.trim().is_empty());
            match interpret(answer.as_deref().unwrap_or("no"), options) {
                Ok(decision) => return Ok(decision),
                Err(advice) => screen.warn(advice),
            }
        }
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
