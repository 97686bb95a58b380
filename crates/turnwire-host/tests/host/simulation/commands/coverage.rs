//! Counts the events that the checks are about, since a check passes if its event never happens.

use std::collections::BTreeMap;

use super::{
    plan::{Action, POLICIES},
    story::{Deed, Story},
};
use crate::simulation::{
    agent::REFUSED,
    log::{Fact, facts},
    tricks::TRICKS,
};

/// In how many runs each kind of event has happened.
#[derive(Debug, Default)]
pub struct Coverage(BTreeMap<String, usize>);

impl Coverage {
    pub fn add(&mut self, story: &Story) {
        self.add_settings(story);
        self.add_permissions(story);
        self.add_output(story);
        self.add_deletions(story);
    }

    pub fn note(&mut self, event: &str, has_happened: bool) {
        *self.0.entry(event.into()).or_default() += usize::from(has_happened);
    }

    pub fn missing(&self) -> Vec<&String> {
        self.0.iter().filter(|(_, runs)| **runs == 0).map(|(event, _)| event).collect()
    }

    fn add_settings(&mut self, story: &Story) {
        let has_race = story.lines.iter().filter(|line| line.fact == Fact::Resumed).any(|line| {
            let is_open = |it: &Deed| {
                it.session == line.session && (it.began..it.finished).contains(&line.at)
            };
            let open = story.runs().filter(|(deed, _)| is_open(deed));
            let modes: Vec<_> = open.filter_map(|(_, prompt)| prompt.mode).collect();
            modes.iter().any(|mode| *mode != modes[0])
        });
        self.note("two modes raced for a stopped session", has_race);
        let ran_with_both =
            story.runs().any(|(_, it)| it.mode.is_some() && it.model.is_some() && story.ran(it));
        self.note("a turn ran with a mode and a model", ran_with_both);
        for cause in ["busy", "not_offered", "stopped"] {
            let has_failed = story.runs().any(|(deed, _)| deed.failed_for(cause));
            self.note(&format!("a prompt failed for `{cause}`"), has_failed);
        }
        let was_refused = story.runs().any(|(deed, _)| deed.failed_with(REFUSED));
        self.note("a prompt failed for the agent's refusal", was_refused);
        let changes = || story.deeds.iter().filter(|it| matches!(it.action, Action::SetMode(_)));
        self.note("a mode was changed", changes().any(|it| it.outcome.is_ok()));
        self.note("a change of mode met a prompt", changes().any(|it| it.failed_for("busy")));
    }

    fn add_permissions(&mut self, story: &Story) {
        for policy in POLICIES.map(Some).into_iter().chain([None]) {
            let prompts = story.runs().filter(|(_, prompt)| prompt.policy == policy);
            let verdicts: Vec<_> = prompts.flat_map(|(_, prompt)| story.verdicts(prompt)).collect();
            for trick in &TRICKS {
                let was_answered =
                    verdicts.iter().any(|it| it.trick.name == trick.name && it.option.is_some());
                let judge = policy.map_or("a person".into(), |it| format!("policy `{it}`"));
                self.note(&format!("{judge} answered {}", trick.name), was_answered);
            }
        }
    }

    fn add_output(&mut self, story: &Story) {
        for (step, event) in [('c', "a subagent spoke"), ('l', "a subagent was announced late")] {
            let mut finished = story.runs().filter(|(deed, prompt)| {
                deed.outcome.as_ref().is_ok_and(|result| result["stopReason"] == "end_turn")
                    && prompt.steps().contains(step)
            });
            self.note(event, finished.next().is_some());
        }
        self.note("the agent strayed in a turn", story.when(&Fact::Strayed).is_some());
        for method in ["session/new", "session/resume", "session/set_config_option"] {
            let refusal = Fact::Refused { method: method.into() };
            self.note(&format!("the agent refused {method}"), story.when(&refusal).is_some());
        }
        let has_denied_cancel = story.runs().any(|(deed, prompt)| {
            deed.outcome.is_ok()
                && story.was_interrupted(prompt)
                && story.ending(prompt).is_some_and(|result| result["stopReason"] == "end_turn")
        });
        self.note("the agent answered a cancel with `end_turn`", has_denied_cancel);
    }

    fn add_deletions(&mut self, story: &Story) {
        let mut closings = facts!(story.lines, Fact::ClosedDuring { .. } => ());
        self.note("a session was deleted during a turn", closings.next().is_some());
        let expiries =
            || story.deeds.iter().filter(|it| matches!(it.action, Action::Expire { .. }));
        let spared = || expiries().filter(|it| it.outcome.is_ok() && !it.has_deleted());
        self.note("a session expired", expiries().any(Deed::has_deleted));
        self.note("an expiry spared a busy session", spared().any(|it| it.action.deletes()));
        self.note("an expiry spared a young session", spared().any(|it| !it.action.deletes()));
    }
}
