//! `turnwire attach`: the transcript, then live, with a line to type on.

mod editor;
mod input;

use std::{collections::HashMap, io::IsTerminal, path::Path};

use anyhow::{Context, anyhow};
use turnwire::{
    Json,
    durable::{
        Attach, Event, HostClient, Question, SessionState, Start, new_prompt_key,
        wire::PromptParams,
    },
    schema::ContentBlock,
};

use crate::{
    approval::Permission,
    exit::Status,
    render::{Ending, Screen},
    sessions::{self, HostChoice},
};
use editor::Typed;
use input::Input;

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
    host: HostChoice,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let mut host = sessions::connect(&options.host)?;
    let session = sessions::resolve(&mut host, &options.host, &options.session).await?;
    let mut screen = Screen::for_transcript(options.verbose)?;
    screen.begin(&session.session_id, Path::new(&session.cwd));
    // They matter only if a prompt revives the agent.
    let mcp_servers = options.host.mcp_servers().unwrap_or_else(|mistake| {
        screen.warn(format_args!("going on without MCP servers: {mistake}"));
        Vec::new()
    });
    host.attach(
        &session,
        &Attach { mcp_servers: Some(mcp_servers), ..Attach::answering(Start::Offset(1)) },
    );
    let mut attached = Attached {
        host,
        session: session.session_id,
        name: options.host.address(&options.session),
        screen,
        input: Input::open()?,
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
    host: HostClient,
    session: String,
    /// The session's name, as a suggested command needs it.
    name: String,
    screen: Screen,
    input: Input,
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
    request: u64,
    permission: Permission,
    is_answered: bool,
}

impl Attached {
    async fn converse(&mut self) -> anyhow::Result<()> {
        loop {
            while !self.screen.is_full()
                && let Some(event) = self.host.try_next()
            {
                self.handle_event(event)?;
            }
            self.update_dialog();
            if self.is_done() {
                return Ok(());
            }
            let question = self.question();
            self.input.draw(&mut self.screen, question).await?;
            // A script's next line waits for the outcome of the one before it.
            let is_due = self.is_live
                && self.unconfirmed.is_empty()
                && (question.is_some() || self.prompts.is_empty());
            let is_reading = self.input.is_terminal() || (is_due && !self.is_leaving);
            tokio::select! {
                biased;
                typed = self.input.next(), if is_reading => self.handle_typed(typed?),
                event = self.host.next() => self.handle_event(event.map_err(sessions::explain)?)?,
                Err(error) = self.screen.tick() => return Err(error.into()),
            }
        }
    }

    fn is_done(&self) -> bool {
        let awaits_turns = !self.input.is_terminal() && !self.prompts.is_empty();
        self.is_leaving && self.unconfirmed.is_empty() && !awaits_turns
    }

    /// The request on the screen, unless this client has answered it.
    fn question(&self) -> Option<u64> {
        self.dialog.as_ref().filter(|dialog| !dialog.is_answered).map(|dialog| dialog.request)
    }

    fn running_key(&self) -> Option<String> {
        self.host.state(&self.session).and_then(SessionState::running_key).map(String::from)
    }

    fn handle_event(&mut self, event: Event) -> anyhow::Result<()> {
        match event {
            Event::Record { record, settled, session } => {
                if let Some(state) = self.host.state(&session) {
                    sessions::show_record(
                        &record.entry,
                        settled.as_deref(),
                        state,
                        &mut self.screen,
                    );
                }
                if let Some(ending) = record.entry.ending() {
                    let is_scripted =
                        !self.input.is_terminal() && self.prompts.contains(&ending.key);
                    if is_scripted && self.status == Status::Success {
                        self.status = Ending::recorded(&self.session, ending).status();
                    }
                    self.prompts.retain(|key| *key != ending.key);
                }
            }
            Event::CaughtUp(snapshot) if !self.is_live => {
                (self.is_live, self.may_drive) = (true, snapshot.may_drive);
                if snapshot.may_be_behind {
                    self.screen.warn(sessions::MAY_BE_BEHIND);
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
            Event::Detached { error, .. } => return Err(anyhow!(error.message)),
            event => {
                if let Some(news) = sessions::link_news(&event) {
                    self.screen.warn(news);
                }
            }
        }
        Ok(())
    }

    /// Takes down a request that is settled, and puts up the oldest that is not.
    fn update_dialog(&mut self) {
        let Some(state) = self.host.state(&self.session) else { return };
        self.dialog.take_if(|dialog| !state.requests().contains_key(&dialog.request));
        if self.dialog.is_some() || !self.may_drive {
            return;
        }
        for (&request, question) in state.requests() {
            if let Some(permission) = Permission::of(question) {
                self.screen.question(&permission.call, true);
                self.screen.menu(&permission.options);
                self.dialog = Some(Dialog { request, permission, is_answered: false });
                return;
            }
        }
    }

    fn handle_typed(&mut self, typed: Typed) {
        match typed {
            Typed::Edited => {}
            Typed::Line { text, .. } if text.trim().is_empty() => {}
            Typed::Line { text, is_answer: true } => self.answer(&text),
            Typed::Line { text, .. } => self.prompt(text),
            Typed::Interrupt => match self.running_key().filter(|_| self.is_live) {
                Some(key) => {
                    self.unconfirmed.insert(self.host.cancel(&self.session, &[key]), None);
                }
                None => {
                    if self.is_live && self.may_drive {
                        self.unconfirmed.insert(self.host.cancel_work(&self.session), None);
                    }
                    self.screen.note("No turn is running. Ctrl-D leaves.");
                }
            },
            // Asked twice, it does not wait for a host that is out of reach.
            Typed::End if self.is_leaving => self.unconfirmed.clear(),
            Typed::End => {
                self.is_leaving = true;
                let is_busy = self.running_key().is_some();
                if is_busy && self.input.is_terminal() {
                    let name = &self.name;
                    self.screen.note(format_args!("The turn goes on: turnwire attach {name}"));
                } else if self.question().is_some() && !self.prompts.is_empty() {
                    self.screen.warn(sessions::awaits_answer(&self.name));
                }
            }
        }
    }

    fn answer(&mut self, text: &str) {
        let Some(dialog) = &mut self.dialog else { return };
        let chosen = match dialog.permission.interpret(text) {
            Ok(decision) => decision.chosen,
            Err(advice) => {
                if !std::io::stdin().is_terminal() {
                    self.status = Status::Failure;
                }
                return self.screen.warn(advice);
            }
        };
        // Declining settles nothing while others may answer, so this client may still choose.
        dialog.is_answered = chosen.is_some();
        let result = chosen.as_ref().map(Question::selecting);
        self.unconfirmed.insert(self.host.answer(&self.session, dialog.request, result), None);
    }

    fn prompt(&mut self, text: String) {
        let blocks = Json::of(&[ContentBlock::from(text)]);
        let prompt = PromptParams::new(&self.session, new_prompt_key(), blocks);
        self.prompts.push(prompt.key.clone());
        self.unconfirmed.insert(self.host.prompt(&prompt), Some(prompt.key));
    }
}
