//! What must hold of a run's log, whatever the network did.

use std::{collections::BTreeSet, time::Duration};

use super::log::{Fact, Line, facts};
use crate::support::Value;

/// Every broken promise.
pub fn violations(lines: &[Line]) -> Vec<String> {
    let surprises =
        facts!(lines, Fact::Surprised { editor, by } => format!("editor {editor} met {by}"));
    let mut found: Vec<_> = surprises.map(|(_, it)| it).collect();
    for session in lines.iter().map(|line| &line.session).collect::<BTreeSet<_>>() {
        let lines: Vec<_> = lines.iter().filter(|line| line.session == *session).collect();
        for check in [updates, prompts, questions] {
            check(&lines, &mut found);
        }
    }
    found
}

/// Each load starts a view anew. Every view is the start of what was said, and the last is all of it.
fn updates(lines: &[&Line], found: &mut Vec<String>) {
    let said: Vec<_> = facts!(lines, Fact::Said { text } => text).map(|(_, it)| it).collect();
    let openings: Vec<_> = facts!(lines, Fact::Opened { editor } => editor).collect();
    for (index, (start, viewer)) in openings.iter().enumerate() {
        let end = openings[index + 1..].iter().find(|(_, it)| it == viewer).map(|(at, _)| *at);
        // History takes time to come, so what arrives in a load's own instant is of the view before.
        let view: Vec<_> = lines
            .iter()
            .filter(|it| it.at > *start && end.is_none_or(|end| it.at <= end))
            .collect();
        let seen = facts!(view, Fact::Saw { editor, text } if editor == *viewer => text);
        let seen: Vec<_> = seen.map(|(_, it)| it).collect();
        if !said.starts_with(&seen) || (end.is_none() && seen != said) {
            found.push(format!("editor {viewer} saw {seen:?} in place of {said:?}"));
        }
        let shown = facts!(view, Fact::SawPrompt { editor, prompt } if editor == *viewer => prompt);
        found.extend(repeated(shown).map(|it| format!("editor {viewer} was shown {it} twice")));
    }
}

fn prompts(lines: &[&Line], found: &mut Vec<String>) {
    let runs = facts!(lines, Fact::Ran { prompt } => prompt);
    found.extend(repeated(runs).map(|prompt| format!("{prompt} ran twice")));
    for (_, name) in facts!(lines, Fact::Prompted { prompt, .. } => prompt) {
        let answers =
            facts!(lines, Fact::Answered { prompt, result, .. } if prompt == name => result);
        let [(_, answer)] = answers.collect::<Vec<_>>()[..] else {
            found.push(format!("{name} was not answered once"));
            continue;
        };
        let is_cancelled = answer["stopReason"] == "cancelled";
        let mut endings = facts!(lines, Fact::Ended { prompt, result } if prompt == name => result);
        // A cancel may cross the agent's result, and then replaces its stop reason.
        let fits = |own: &Value| own == answer || (is_cancelled && own["_meta"] == answer["_meta"]);
        if !endings.next().map_or(is_cancelled, |(_, own)| fits(own)) {
            found.push(format!("{name} was answered with {answer}"));
        }
        if is_cancelled && !was_cancel_meant(lines, name) {
            found.push(format!("{name} was hit by a cancel that was not for it"));
        }
    }
}

/// Whether its own editor cancelled after sending it, or one with no prompt open after it began.
fn was_cancel_meant(lines: &[&Line], name: &str) -> bool {
    let began =
        facts!(lines, Fact::Ran { prompt } if prompt == name => ()).next().map(|(at, ())| at);
    lines.iter().enumerate().any(|(index, line)| {
        let Fact::Cancelled { editor: canceller } = &line.fact else { return false };
        let own = facts!(lines[..index], Fact::Prompted { editor, prompt } if editor == canceller => prompt);
        let own: Vec<_> = own.map(|(_, it)| it.as_str()).collect();
        let mut answers = facts!(lines, Fact::Answered { prompt, .. } if own.contains(&&**prompt) => ());
        own.contains(&name) || (began.is_some_and(|at| at <= line.at) && answers.all(|(at, ())| at <= line.at))
    })
}

fn questions(lines: &[&Line], found: &mut Vec<String>) {
    let asked = facts!(lines, Fact::Asked { editor, question } => (editor, question));
    found.extend(
        repeated(asked).map(|(editor, it)| format!("editor {editor} was asked {it} twice")),
    );
    for (index, line) in lines.iter().enumerate() {
        let Fact::Learned { prompt, question, option } = &line.fact else { continue };
        let cause = match option.clone() {
            Some(option) => Fact::Chose { question: question.clone(), option },
            None => Fact::Interrupted { prompt: prompt.clone() },
        };
        if !lines[..index].iter().any(|earlier| earlier.fact == cause) {
            found.push(format!("{question} got the answer {option:?}, which nobody gave"));
        }
    }
}

pub fn repeated<T: Ord + Copy>(
    facts: impl Iterator<Item = (Duration, T)>,
) -> impl Iterator<Item = T> {
    let mut seen = BTreeSet::new();
    facts.map(|(_, it)| it).filter(move |it| !seen.insert(*it))
}
