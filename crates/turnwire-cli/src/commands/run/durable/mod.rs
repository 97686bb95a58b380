//! The back end whose turn runs in a durable session, and outlives this command.

mod following;
mod named_session;
mod sent_prompt;

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use tokio::sync::oneshot;
use turnwire::{
    Json,
    client::Policy,
    durable::{
        new_prompt_key,
        wire::{Attendance, PromptParams},
    },
    schema::ContentBlock,
};

use super::{
    approver::Approver,
    backend::{Answer, Backend, Job, Step},
    interrupt::stopped_before_ready,
};
use crate::{approval::Decision, exit::Usage};
use following::Following;
use named_session::{Opened, Wanted};
use sent_prompt::SentPrompt;

pub struct Durable<'a> {
    phase: Phase<'a>,
    /// Brings the reason why an interrupted run could not end its agent.
    could_not_stop: oneshot::Receiver<anyhow::Error>,
}

enum Phase<'a> {
    Opening(BoxFuture<'a, anyhow::Result<Following<'a>>>),
    Following(Box<Following<'a>>),
    Done,
}

impl<'a> Durable<'a> {
    /// Also gives the work of ending the agent, for when it does not answer a cancel.
    pub fn start(job: Job<'a>, approver: &Approver) -> (Self, impl Future<Output = ()> + use<>) {
        let sent = Arc::new(OnceLock::new());
        let (give_up, could_not_stop) = oneshot::channel();
        let opening = open(job, approver.policy(), approver.is_person(), sent.clone());
        let end_agent = async move {
            if let Some(sent) = sent.get()
                && let Err(error) = sent.stop_agent().await
            {
                _ = give_up.send(error);
            }
        };
        (Self { phase: Phase::Opening(Box::pin(opening)), could_not_stop }, end_agent)
    }

    #[inline]
    fn note_end(&mut self, step: Step<u64>) -> Step<u64> {
        if matches!(
            step,
            Step::Ended(_) | Step::Failed(_) | Step::Detached { .. } | Step::NotDetached
        ) {
            self.phase = Phase::Done;
        }
        step
    }
}

impl Backend for Durable<'_> {
    /// The offset of the request's record.
    type Request = u64;

    #[inline]
    fn try_next(&mut self) -> Option<Step<u64>> {
        let Phase::Following(following) = &mut self.phase else { return None };
        let step = following.try_next()?;
        Some(self.note_end(step))
    }

    async fn next(&mut self) -> Option<Step<u64>> {
        let step = match &mut self.phase {
            Phase::Opening(opening) => match opening.await {
                Ok(following) => {
                    self.phase = Phase::Following(Box::new(following));
                    return self.try_next();
                }
                Err(error) => Step::Failed(error),
            },
            Phase::Following(following) => {
                let may_give_up = !self.could_not_stop.is_terminated();
                tokio::select! {
                    biased;
                    step = following.next() => step,
                    Ok(error) = &mut self.could_not_stop, if may_give_up => Step::Failed(error),
                }
            }
            Phase::Done => return None,
        };
        Some(self.note_end(step))
    }

    fn is_open(&self, request: &u64) -> bool {
        matches!(&self.phase, Phase::Following(following) if following.is_open(*request))
    }

    async fn withdrawn(_: &u64) {
        std::future::pending().await
    }

    /// The decision is shown from its record, since another client may have been quicker.
    fn answer(&mut self, request: u64, answer: Answer) -> Option<Decision> {
        if let (Phase::Following(following), Answer::ByPerson(decision)) = (&mut self.phase, answer)
        {
            following.answer(request, decision.chosen.as_ref());
        }
        None
    }
}

/// Goes from the command line to a prompt that is on its way.
async fn open(
    job: Job<'_>,
    policy: Option<Policy>,
    asks_person: bool,
    sent_slot: Arc<OnceLock<SentPrompt>>,
) -> anyhow::Result<Following<'_>> {
    let (options, interrupts, key) = (job.options, job.interrupts, new_prompt_key());
    let answered_keys = if asks_person { vec![key.clone()] } else { Vec::new() };
    let attendance = Attendance { answers_only: Some(answered_keys) };
    let (Opened { host, session, .. }, blocks) = tokio::select! {
        biased;
        () = interrupts.interrupted() => Err(stopped_before_ready()),
        prepared = prepare(job, attendance) => prepared,
    }?;
    let mut prompt = PromptParams::new(&session.session_id, key.clone(), Json::of(&blocks));
    (prompt.settings, prompt.approve) = (options.settings(), policy);
    let sent = sent_slot.get_or_init(|| SentPrompt { host: options.host.clone(), session, key });
    let to_cancel = sent.clone();
    interrupts.turn_started(move || _ = tokio::spawn(to_cancel.clone().cancel()));
    let leaves_requests = policy.is_none() && !asks_person;
    Ok(Following::new(host, &prompt, sent.clone(), options, interrupts, leaves_requests))
}

async fn prepare(
    job: Job<'_>,
    attendance: Attendance,
) -> anyhow::Result<(Opened, Vec<ContentBlock>)> {
    let Job { options, prompt, mcp_servers, remarks, .. } = job;
    let opened = Wanted { options, mcp_servers, attendance, remarks }.open().await?;
    let blocks = prompt.into_blocks(&opened.takes)?;
    for block in &blocks {
        if let ContentBlock::ResourceLink(link) = block
            && options.host.url().is_some()
        {
            let why = "the agent would need the file on its own machine";
            return Err(Usage(format!("--attach {}: {why}", link.name)).into());
        }
    }
    anyhow::ensure!(
        opened.takes_settings || options.settings().is_empty(),
        "this session is kept by an earlier turnwire, which cannot tie --mode and --set to a \
         prompt. Upgrade its host, and end its keeper with `turnwire stop`"
    );
    Ok((opened, blocks))
}
