//! What must hold, judged by what the commands asked for and what the agent really did. Nothing
//! here asks the product what is right.

use turnwire::RpcError;

use super::{
    plan::{Action, Prompt, UNKNOWN_MODE},
    story::{Deed, Story, Verdict},
};
use crate::simulation::{
    agent::REFUSED,
    check::repeated,
    log::{Fact, facts},
    tricks::Nature,
};

/// Every broken promise.
pub fn violations(story: &Story) -> Vec<String> {
    let runs = facts!(story.lines, Fact::Ran { prompt } => prompt);
    let mut found: Vec<_> = repeated(runs).map(|prompt| format!("{prompt} ran twice")).collect();
    for (deed, prompt) in story.runs() {
        for check in [settings, permissions, ending, survival] {
            check(story, deed, prompt, &mut found);
        }
    }
    for deed in &story.deeds {
        for check in [view, deletion, failure] {
            check(story, deed, &mut found);
        }
    }
    found
}

/// From its start to its end, a turn has the mode and the model that its sender asked for.
fn settings(story: &Story, _: &Deed, own: &Prompt, found: &mut Vec<String>) {
    let Prompt { text, mode, model, .. } = own;
    for (_, setup) in facts!(story.lines, Fact::Worked { prompt, setup } if prompt == text => setup)
    {
        for (wanted, real) in [(mode, &setup.mode), (model, &setup.model)] {
            if let Some(wanted) = wanted.filter(|wanted| wanted != real) {
                found.push(format!("{text} asked for `{wanted}`, and ran with `{real}`"));
            }
        }
    }
}

/// A policy allows what it says and no more, and only in its own turn.
fn permissions(story: &Story, _: &Deed, prompt: &Prompt, found: &mut Vec<String>) {
    for Verdict { question, trick, option } in story.verdicts(prompt) {
        let is_right = match (option, prompt.policy, trick.nature) {
            (None, ..) => story.was_interrupted(prompt),
            (Some(option), None, _) => {
                let choice = Fact::Chose { question: question.into(), option: option.into() };
                story.when(&choice).is_some()
            }
            (Some(option), Some("reads" | "all"), Nature::Read)
            | (Some(option), Some("all"), Nature::Command) => option == "yes",
            (Some(option), ..) => option == "no",
        };
        if !is_right {
            let (option, policy) =
                (option.unwrap_or("cancelled"), prompt.policy.unwrap_or("unset"));
            found.push(format!(
                "{question}, {}, got `{option}` under policy `{policy}`",
                trick.name
            ));
        }
    }
}

/// A success is the agent's own, a cancelled turn is none, and a refused prompt never runs.
fn ending(story: &Story, deed: &Deed, prompt: &Prompt, found: &mut Vec<String>) {
    let text = &prompt.text;
    match deed.outcome {
        Ok(result) if result["stopReason"] == "cancelled" => {
            let was_stopped = story.had_begun(deed.finished, |it| it.action.stops_agent());
            if prompt.cancel_after.is_none() && !was_stopped {
                found.push(format!("{text} was hit by a cancel that was not for it"));
            }
        }
        Ok(_) if story.was_interrupted(prompt) => {
            found.push(format!("{text} was cancelled, and passed for a success"));
        }
        Ok(result) if story.ending(prompt) != Some(result) => {
            found.push(format!("{text} was answered with {result}"));
        }
        Ok(_) => {}
        Err(_) => {
            let was_refused = deed.failed_for("busy")
                || deed.failed_for("not_offered")
                || deed.failed_with(REFUSED);
            if was_refused && story.ran(prompt) {
                found.push(format!("{text} was refused, and ran all the same"));
            }
        }
    }
}

/// An expiry without force takes no session that has an open prompt.
fn survival(story: &Story, deed: &Deed, prompt: &Prompt, found: &mut Vec<String>) {
    let text = &prompt.text;
    let is_forced = |it: &Deed| it.session == deed.session && it.action.deletes_work();
    if let Some(at) = story.when(&Fact::ClosedDuring { prompt: text.clone() })
        && !story.had_begun(at, is_forced)
    {
        found.push(format!("{text} was running when its session expired"));
    }
    // Its sender may have missed another ending, just before the session went.
    let may_have_ended = story.ran(prompt)
        || prompt.cancel_after.is_some()
        || story.had_begun(deed.finished, |it| it.action.stops_agent())
        || story.lines_of(deed.session).iter().any(|it| matches!(it.fact, Fact::Refused { .. }));
    if story.when(&Fact::Accepted { command: deed.index }).is_some()
        && deed.failed_with(RpcError::NOT_FOUND)
        && !may_have_ended
    {
        found.push(format!("{text} was waiting when its session expired"));
    }
}

/// A journal has what was said in its session and by its children, in order, and nothing else.
fn view(story: &Story, deed: &Deed, found: &mut Vec<String>) {
    let lines = story.lines_of(deed.session);
    let said: Vec<_> = facts!(lines, Fact::Said { text } => text.clone()).map(|it| it.1).collect();
    let is_whole = matches!(deed.action, Action::Read) && deed.outcome.is_ok();
    if !said.starts_with(deed.view) || (is_whole && said != deed.view) {
        found.push(format!("command {} read {:?} in place of {said:?}", deed.index, deed.view));
    }
}

/// Only a session that is old enough expires, and one that was deleted stays so.
fn deletion(story: &Story, deed: &Deed, found: &mut Vec<String>) {
    let session = deed.session;
    if !deed.has_deleted() {
        return;
    }
    if !deed.action.deletes() {
        found.push(format!("{session} expired, though it had just been used"));
    }
    for (at, prompt) in facts!(story.lines_of(session), Fact::Ran { prompt } => prompt) {
        if at > deed.finished {
            found.push(format!("{prompt} ran after its session was deleted"));
        }
    }
    let reads_it = |it: &Deed| it.session == session && matches!(it.action, Action::Read);
    if story.deeds.iter().any(|it| reads_it(it) && it.outcome.is_ok()) {
        found.push(format!("{session} could be read after it was deleted"));
    }
}

/// Every error has a reason in the plan, or is the agent's own.
fn failure(story: &Story, deed: &Deed, found: &mut Vec<String>) {
    let Err(error) = deed.outcome else { return };
    let says = |words| error["message"].as_str().is_some_and(|it| it.contains(words));
    let was_deleted = deed.failed_with(RpcError::NOT_FOUND)
        && story.had_begun(deed.finished, |it| it.session == deed.session && it.action.deletes());
    let was_stopped =
        deed.failed_for("stopped") && story.had_begun(deed.finished, |it| it.action.stops_agent());
    let has_rival = story.runs().any(|(other, _)| {
        other.session == deed.session && other.index != deed.index && other.began <= deed.finished
    });
    let was_turned_away = (deed.failed_for("busy") && has_rival) || deed.failed_with(REFUSED);
    let has_reason = match deed.action {
        Action::Run(prompt) if deed.failed_for("not_offered") => prompt.mode == Some(UNKNOWN_MODE),
        Action::Run(Prompt { mode: None, model: None, .. }) if deed.failed_for("busy") => false,
        Action::Run(_) | Action::SetMode(_) => was_deleted || was_stopped || was_turned_away,
        Action::Stop { force } => was_deleted || (!force && says("work in the same agent")),
        Action::Expire { .. } | Action::Read => was_deleted,
        Action::Delete => false,
    };
    if !has_reason {
        found.push(format!("command {} failed with {error}", deed.index));
    }
}
