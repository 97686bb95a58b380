//! A run's log, sorted by command, for the checks to ask questions of.

use std::time::Duration;

use super::plan::{Action, Plan, Prompt};
use crate::{
    simulation::{
        log::{Fact, Line, facts},
        tricks::Trick,
    },
    support::Value,
};

pub struct Story<'a> {
    pub lines: &'a [Line],
    pub deeds: Vec<Deed<'a>>,
}

/// A command, and what became of it.
pub struct Deed<'a> {
    pub index: usize,
    pub session: &'a str,
    pub action: &'a Action,
    pub began: Duration,
    pub finished: Duration,
    pub outcome: &'a Result<Value, Value>,
    pub view: &'a [String],
}

/// What the agent was told, when it asked for permission.
pub struct Verdict<'a> {
    pub question: &'a str,
    pub trick: &'static Trick,
    pub option: Option<&'a str>,
}

impl<'a> Story<'a> {
    pub fn new(plan: &'a Plan, lines: &'a [Line]) -> Self {
        let mut deeds = Vec::new();
        for Line { at, session, fact } in lines {
            let Fact::Finished { command: index, outcome, view } = fact else { continue };
            let mut began = facts!(lines, Fact::Began { command } if command == index => ());
            let (action, (began, ())) = (&plan.commands[*index].action, began.next().unwrap());
            deeds.push(Deed {
                index: *index,
                session,
                action,
                began,
                finished: *at,
                outcome,
                view,
            });
        }
        assert_eq!(deeds.len(), plan.commands.len());
        Self { lines, deeds }
    }

    pub fn runs(&self) -> impl Iterator<Item = (&Deed<'a>, &'a Prompt)> {
        self.deeds.iter().filter_map(|deed| match deed.action {
            Action::Run(prompt) => Some((deed, prompt)),
            _ => None,
        })
    }

    pub fn lines_of(&self, session: &str) -> Vec<&'a Line> {
        self.lines.iter().filter(|line| line.session == session).collect()
    }

    pub fn when(&self, fact: &Fact) -> Option<Duration> {
        self.lines.iter().find(|line| line.fact == *fact).map(|line| line.at)
    }

    pub fn ran(&self, prompt: &Prompt) -> bool {
        self.when(&Fact::Ran { prompt: prompt.text.clone() }).is_some()
    }

    pub fn was_interrupted(&self, prompt: &Prompt) -> bool {
        self.when(&Fact::Interrupted { prompt: prompt.text.clone() }).is_some()
    }

    /// The agent's own result.
    pub fn ending(&self, own: &Prompt) -> Option<&'a Value> {
        let mut endings =
            facts!(self.lines, Fact::Ended { prompt, result } if *prompt == own.text => result);
        endings.next().map(|(_, result)| result)
    }

    pub fn verdicts(&self, own: &Prompt) -> Vec<Verdict<'a>> {
        let steps: Vec<_> = own.steps().chars().collect();
        let learned = facts!(self.lines, Fact::Learned { prompt, question, option } if *prompt == own.text => (question, option));
        let verdict = |(_, (question, option)): (_, (&'a String, &'a Option<String>))| {
            let step: usize = question.rsplit_once('/').unwrap().1.parse().unwrap();
            Verdict { question, trick: Trick::of(steps[step]).unwrap(), option: option.as_deref() }
        };
        learned.map(verdict).collect()
    }

    /// Whether such a command had begun by then. A straggler may act at any later time.
    pub fn had_begun(&self, by: Duration, is_it: impl Fn(&Deed) -> bool) -> bool {
        self.deeds.iter().any(|deed| deed.began <= by && is_it(deed))
    }
}

impl Deed<'_> {
    /// Whether the host told it that it has deleted its session.
    pub fn has_deleted(&self) -> bool {
        let Ok(result) = self.outcome else { return false };
        matches!(self.action, Action::Delete) || result["deleted"] == true
    }

    pub fn failed_for(&self, cause: &str) -> bool {
        self.outcome.as_ref().is_err_and(|error| error["data"]["cause"] == cause)
    }

    pub fn failed_with(&self, code: i64) -> bool {
        self.outcome.as_ref().is_err_and(|error| error["code"] == code)
    }
}
