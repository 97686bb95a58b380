//! `--mode` and `--set`, checked against what a session offers.

use std::str::FromStr;

use anyhow::Context;
use turnwire::schema::{
    SessionConfigId, SessionConfigKind, SessionConfigOption, SessionConfigOptionCategory,
    SessionConfigOptionValue, SessionConfigSelectOptions, SessionModeId, SessionModeState,
};

use crate::{args::RunOptions, exit::Usage};

/// `OPTION=VALUE`.
#[derive(Clone)]
pub struct Assignment {
    option: String,
    value: String,
}

/// What to ask of the agent.
#[derive(PartialEq)]
pub enum Change {
    Mode(SessionModeId),
    Option(SessionConfigId, SessionConfigOptionValue),
}

/// A session whose settings can be changed.
pub trait Adjustable {
    /// Gives all options as they now are, if it changed one.
    async fn change(&mut self, change: Change) -> anyhow::Result<Option<Vec<SessionConfigOption>>>;
}

/// Applies `--mode`, then each `--set`. If one fails, those before it are taken back. While the
/// session `is_busy` nothing may change, since that would hold for its open prompts too.
pub async fn apply(
    wishes: &RunOptions,
    modes: Option<SessionModeState>,
    mut offered: Vec<SessionConfigOption>,
    is_busy: bool,
    session: &mut impl Adjustable,
) -> anyhow::Result<()> {
    let mut undoings = Vec::new();
    let applied = async {
        let mut make = async |change: Change, offered: &mut Vec<_>| {
            let undoing = change.undoing(modes.as_ref(), offered);
            match (is_busy, undoing.as_ref() == Some(&change)) {
                (true, true) => return Ok(()),
                (true, false) => anyhow::bail!(Usage(BUSY.into())),
                (false, _) => {}
            }
            // One option, such as the model, may change the others.
            if let Some(options) = change.make(session).await? {
                *offered = options;
            }
            undoings.extend(undoing);
            Ok(())
        };
        if let Some(mode) = &wishes.mode {
            make(Change::mode(mode, modes.as_ref(), &offered)?, &mut offered).await?;
        }
        for wish in &wishes.set {
            make(Change::option(wish, &offered)?, &mut offered).await?;
        }
        Ok(())
    };
    let applied = applied.await;
    while let Some(undoing) = undoings.pop().filter(|_| applied.is_err()) {
        undoing
            .make(session)
            .await
            .context("a setting failed, and an earlier one stays changed")?;
    }
    applied
}

const BUSY: &str = "the session has open prompts, which --mode and --set would change too. Wait for \
    them with `turnwire log SESSION --wait`, or leave the option out";

impl FromStr for Assignment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (option, value) = text.split_once('=').ok_or("write it as OPTION=VALUE")?;
        Ok(Self { option: option.into(), value: value.into() })
    }
}

impl Change {
    async fn make(
        self,
        session: &mut impl Adjustable,
    ) -> anyhow::Result<Option<Vec<SessionConfigOption>>> {
        let failure = match &self {
            Self::Mode(_) => "could not set the mode".into(),
            Self::Option(id, _) => format!("could not set `{}`", id.0),
        };
        session.change(self).await.context(failure)
    }

    /// The change back to how things are now.
    fn undoing(
        &self,
        modes: Option<&SessionModeState>,
        options: &[SessionConfigOption],
    ) -> Option<Self> {
        let Self::Option(id, _) = self else {
            return Some(Self::Mode(modes?.current_mode_id.clone()));
        };
        let value = match &options.iter().find(|option| option.id == *id)?.kind {
            SessionConfigKind::Boolean(switch) => switch.current_value.into(),
            SessionConfigKind::Select(select) => (&*select.current_value.0).into(),
            _ => return None,
        };
        Some(Self::Option(id.clone(), value))
    }

    /// Some agents offer their modes only as an option.
    fn mode(
        id: &str,
        modes: Option<&SessionModeState>,
        options: &[SessionConfigOption],
    ) -> Result<Self, Usage> {
        let modes = modes.iter().flat_map(|modes| &modes.available_modes);
        let ids: Vec<&str> = modes.map(|mode| &*mode.id.0).collect();
        let as_option =
            options.iter().find(|it| it.category == Some(SessionConfigOptionCategory::Mode));
        match as_option {
            _ if ids.contains(&id) => Ok(Self::Mode(SessionModeId::new(id))),
            Some(option) if ids.is_empty() => Self::value("--mode", option, id),
            _ => Err(not_offered("--mode", "mode", id, &ids)),
        }
    }

    fn option(wish: &Assignment, options: &[SessionConfigOption]) -> Result<Self, Usage> {
        let Some(option) = options.iter().find(|option| *option.id.0 == wish.option) else {
            let ids: Vec<&str> = options.iter().map(|option| &*option.id.0).collect();
            return Err(not_offered("--set", "option", &wish.option, &ids));
        };
        Self::value(&format!("--set {}", wish.option), option, &wish.value)
    }

    fn value(flag: &str, option: &SessionConfigOption, text: &str) -> Result<Self, Usage> {
        let (valid, value) = match &option.kind {
            SessionConfigKind::Boolean(_) => (vec!["true", "false"], (text == "true").into()),
            SessionConfigKind::Select(select) => (values(&select.options), text.into()),
            _ => (Vec::new(), text.into()),
        };
        if !valid.contains(&text) {
            return Err(not_offered(flag, "value", text, &valid));
        }
        Ok(Self::Option(option.id.clone(), value))
    }
}

fn values(options: &SessionConfigSelectOptions) -> Vec<&str> {
    match options {
        SessionConfigSelectOptions::Ungrouped(all) => all.iter().map(|it| &*it.value.0).collect(),
        SessionConfigSelectOptions::Grouped(groups) => {
            groups.iter().flat_map(|group| &group.options).map(|it| &*it.value.0).collect()
        }
        _ => Vec::new(),
    }
}

fn not_offered(flag: &str, noun: &str, given: &str, valid: &[&str]) -> Usage {
    Usage(match valid {
        [] => format!("{flag}: the agent has no {noun}s"),
        _ => format!("{flag}: the agent has no {noun} `{given}`. It has: {}", valid.join(", ")),
    })
}
