//! `turnwire attach`: the transcript, then live, with a line to type on.

mod editor;
mod input;

use std::{collections::HashMap, io::IsTerminal, path::Path};

use anyhow::Context;
use turnwire::{
    Json,
    durable::{
        Entry, Event,
        wire::{self, PromptParams},
    },
    schema::ContentBlock,
};

use super::{
    link::{Link, cancellation},
    permission::{self, Permission},
    quoted,
    transcript::Transcript,
};
use crate::{
    approval,
    exit::Status,
    render::{Ending, Screen},
};
use input::{Input, Typed};

pub const KEYS: &str = "Enter sends a prompt, Ctrl-C cancels the turn, Ctrl-D leaves it running.";
const VIEWER_KEYS: &str = "This token can only watch. Ctrl-D leaves.";

#[derive(clap::Args)]
pub struct Options {
    /// A name, an id, or the start of an id
    session: String,
    /// Also show the agent's thoughts
    #[arg(long, short)]
    verbose: bool,
    #[command(flatten)]
    host: crate::remote::HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let mut link = Link::open(&options.host)?;
    let session = link.resolve(&options.session).await?;
    let mut screen = Screen::for_transcript(options.verbose)?;
    screen.begin(&session.session_id, Path::new(&session.cwd));
    // They matter only if a prompt revives the agent.
    let servers = options.host.mcp_servers().unwrap_or_else(|mistake| {
        screen.warn(format_args!("going on without MCP servers: {mistake}"));
        Vec::new()
    });
    link.load(&session, 1, &servers, &wire::Attendance::default());
    let mut attached = Attached {
        link,
        session: session.session_id,
        name: quoted(&options.session) + &options.host.suffix(),
        screen,
        input: Input::open()?,
        transcript: Transcript::default(),
        is_live: false,
        may_drive: false,
        dialog: None,
        prompts: Vec::new(),
        unconfirmed: HashMap::new(),
        is_leaving: false,
        status: Status::Success,
    };
    let outcome = attached.converse().await;
    let Attached { input, mut screen, status, .. } = attached;
    input.close(&mut screen).await?;
    outcome.map(|()| status)
}

struct Attached {
    link: Link,
    session: String,
    /// As the user gave it, for a shell.
    name: String,
    screen: Screen,
    input: Input,
    transcript: Transcript,
    /// Whether the history has ended.
    is_live: bool,
    may_drive: bool,
    /// The request on the screen.
    dialog: Option<Dialog>,
    /// The keys of our own prompts that have not ended.
    prompts: Vec<String>,
    /// Our requests that the host has not confirmed, with the key of each that is a prompt.
    unconfirmed: HashMap<u64, Option<String>>,
    is_leaving: bool,
    status: Status,
}

struct Dialog {
    permission: Permission,
    is_answered: bool,
}

impl Attached {
    async fn converse(&mut self) -> anyhow::Result<()> {
        loop {
            while !self.screen.is_full()
                && let Some(event) = self.link.try_next()
            {
                self.handle_event(event?)?;
            }
            self.update_dialog();
            if self.is_done() {
                return Ok(());
            }
            let question = self.question().map(|permission| permission.request);
            self.input.draw(&mut self.screen, question).await?;
            // A script's next line waits for the outcome of the one before it.
            let is_due = self.is_live
                && self.unconfirmed.is_empty()
                && (question.is_some() || self.prompts.is_empty());
            let is_reading = self.input.is_terminal() || (is_due && !self.is_leaving);
            tokio::select! {
                biased;
                typed = self.input.next(), if is_reading => self.handle_typed(typed?),
                event = self.link.next() => self.handle_event(event?)?,
                Err(error) = self.screen.tick() => return Err(error.into()),
            }
        }
    }

    fn is_done(&self) -> bool {
        let awaits_turns = !self.input.is_terminal() && !self.prompts.is_empty();
        self.is_leaving && self.unconfirmed.is_empty() && !awaits_turns
    }

    fn question(&self) -> Option<&Permission> {
        self.dialog.as_ref().filter(|dialog| !dialog.is_answered).map(|dialog| &dialog.permission)
    }

    fn handle_event(&mut self, event: Event) -> anyhow::Result<()> {
        match event {
            Event::Record { record, .. } => {
                self.transcript.show(&self.session, &record.entry, &mut self.screen);
                if let Entry::TurnCompleted(ending) | Entry::PromptDropped(ending) = record.entry {
                    let is_scripted =
                        !self.input.is_terminal() && self.prompts.contains(&ending.key);
                    if is_scripted && self.status == Status::Success {
                        self.status = Ending::recorded(&self.session, &ending).status();
                    }
                    self.prompts.retain(|key| *key != ending.key);
                }
            }
            Event::CaughtUp(snapshot) if !self.is_live => {
                (self.is_live, self.may_drive) = (true, snapshot.may_drive);
                if snapshot.may_be_behind {
                    self.screen.warn(super::link::MAY_BE_BEHIND);
                } else if self.input.is_terminal() {
                    self.screen.note(if self.may_drive { KEYS } else { VIEWER_KEYS });
                }
            }
            Event::CaughtUp(snapshot) => self.may_drive = snapshot.may_drive,
            Event::Response { request, result } => match self.unconfirmed.remove(&request) {
                None => _ = result.map_err(turnwire::Error::Rpc).context("could not attach")?,
                Some(key) => {
                    if let Err(error) = result {
                        self.screen.warn(error.message);
                        self.prompts.retain(|it| Some(it) != key.as_ref());
                        self.status = Status::Failure;
                    }
                }
            },
            event => self.link.news(&event).into_iter().for_each(|news| self.screen.warn(news)),
        }
        Ok(())
    }

    /// Takes down a request that is settled, and puts up the oldest that is not.
    fn update_dialog(&mut self) {
        let open = &self.transcript.permissions;
        self.dialog.take_if(|dialog| !open.contains_key(&dialog.permission.request));
        if let Some(permission) = open.values().next()
            && self.dialog.is_none()
            && self.may_drive
        {
            self.screen.question(&permission.call, true);
            self.screen.menu(&permission.options);
            self.dialog = Some(Dialog { permission: permission.clone(), is_answered: false });
        }
    }

    fn handle_typed(&mut self, typed: Typed) {
        match typed {
            Typed::Edited => {}
            Typed::Line { text, .. } if text.trim().is_empty() => {}
            Typed::Line { text, is_answer: true } => self.answer(&text),
            Typed::Line { text, .. } => self.prompt(text),
            Typed::Interrupt => match self.transcript.running.clone().filter(|_| self.is_live) {
                Some(key) => self.send(wire::CANCEL, cancellation(&self.session, &[key]), None),
                None => self.screen.note("No turn is running. Ctrl-D leaves."),
            },
            // Asked twice, it does not wait for a host that is out of reach.
            Typed::End if self.is_leaving => self.unconfirmed.clear(),
            Typed::End => {
                self.is_leaving = true;
                let is_busy = self.transcript.running.is_some();
                if is_busy && self.input.is_terminal() {
                    let name = &self.name;
                    self.screen.note(format_args!("The turn goes on: turnwire attach {name}"));
                } else if self.question().is_some() && !self.prompts.is_empty() {
                    let name = &self.name;
                    self.screen.warn(format_args!("waiting for an answer: turnwire attach {name}"));
                }
            }
        }
    }

    fn answer(&mut self, text: &str) {
        let Some(dialog) = &mut self.dialog else { return };
        let chosen = match approval::interpret(text, &dialog.permission.options) {
            Ok((chosen, _)) => chosen,
            Err(advice) => {
                if !std::io::stdin().is_terminal() {
                    self.status = Status::Failure;
                }
                return self.screen.warn(advice);
            }
        };
        // Declining settles nothing while others may answer, so this client may still choose.
        dialog.is_answered = chosen.is_some();
        let params = permission::answer(&self.session, dialog.permission.request, chosen.as_ref());
        self.send(wire::ANSWER, params, None);
    }

    fn prompt(&mut self, text: String) {
        let prompt = PromptParams::new(
            &self.session,
            turnwire::durable::new_prompt_key(),
            Json::of(&[ContentBlock::from(text)]),
        );
        self.prompts.push(prompt.key.clone());
        self.send(wire::PROMPT, Json::of(&prompt), Some(prompt.key));
    }

    fn send(&mut self, method: &str, params: Json, key: Option<String>) {
        self.unconfirmed.insert(self.link.send(method, params), key);
    }
}
