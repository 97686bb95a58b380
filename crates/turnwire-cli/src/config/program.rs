//! The keys that say how to start a program, for agents and MCP servers alike.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use toml::Spanned;

use super::source::{Source, expand_home};
use crate::exit::Usage;

pub type Table = BTreeMap<Spanned<String>, String>;

#[derive(Clone, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table with a `command`")]
pub struct Program {
    pub command: Spanned<CommandLine>,
    #[serde(default)]
    pub env: Table,
    pub env_file: Option<Spanned<String>>,
}

#[derive(Clone, Deserialize)]
#[serde(untagged, expecting = "`command` must be a string or a list of strings")]
pub enum CommandLine {
    Line(String),
    Words(Vec<String>),
}

impl Program {
    /// Finds the mistakes that need no other file.
    pub fn check(&self, source: &Source) -> Result<(), Usage> {
        self.words(source)?;
        for (key, value) in &self.env {
            let name = key.get_ref();
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                let cause = format!("{name:?} cannot be set as an environment variable");
                return Err(source.mistake(key.span().start, cause));
            }
        }
        Ok(())
    }

    /// The program, then its arguments.
    pub fn words(&self, source: &Source) -> Result<Vec<PathBuf>, Usage> {
        let mistake = |cause| source.mistake(self.command.span().start, cause);
        let words = match self.command.get_ref() {
            CommandLine::Words(words) => words.clone(),
            CommandLine::Line(line) => {
                shlex::split(line).ok_or_else(|| mistake("`command` has an unclosed quote"))?
            }
        };
        let Some((program, arguments)) = words.split_first().filter(|it| !it.0.is_empty()) else {
            return Err(mistake("`command` is empty"));
        };
        if program.split('/').next().is_some_and(|start| start.contains('=')) {
            return Err(mistake("`command` starts with a variable, which belongs in `env`"));
        }
        let program = if program.contains('/') { source.locate(program) } else { program.into() };
        Ok([program].into_iter().chain(arguments.iter().map(|it| expand_home(it))).collect())
    }

    /// The variables of `env_file`, then those of `env`.
    pub fn env(&self, source: &Source) -> Result<BTreeMap<String, String>, Usage> {
        let mut variables = BTreeMap::new();
        if let Some(name) = &self.env_file {
            let path = source.locate(name.get_ref());
            let file = Source::read(&path).map_err(|error| {
                source.mistake(name.span().start, format_args!("{}: {error}", path.display()))
            })?;
            variables = read_env_file(file)?;
        }
        variables.extend(self.env.iter().map(|(name, it)| (name.get_ref().clone(), it.clone())));
        Ok(variables)
    }
}

fn read_env_file(file: Source) -> Result<BTreeMap<String, String>, Usage> {
    let entries = dotenvy::from_read_iter(file.text.as_bytes()).enumerate();
    // The parser's own message has no line number, and shows text that may be a secret.
    let mistake = |index| {
        let cause = "expected NAME=value, with quotes around a value that has spaces";
        file.mistake(start_of_entry(&file.text, index), cause)
    };
    entries.map(|(index, entry)| entry.map_err(|_| mistake(index))).collect()
}

/// An offset in the first line that the parser needs in order to see an entry.
fn start_of_entry(text: &str, index: usize) -> usize {
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let lacks_it =
        |&end: &usize| dotenvy::from_read_iter(&text.as_bytes()[..=end]).nth(index).is_none();
    line_ends.get(line_ends.partition_point(lacks_it)).copied().unwrap_or(text.len())
}
