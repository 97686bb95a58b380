//! The loop of `turnwire run`: it shows each step of a back end, and has requests decided.

use std::{collections::VecDeque, io};

use tokio::sync::mpsc::Receiver;

use super::{
    approver::Approver,
    backend::{Answer, Backend, Step},
    interrupt::Interrupts,
    remarks::Remark,
};
use crate::{
    approval::{Decision, Permission},
    exit::Status,
    render::Screen,
};

/// How far the turn is read ahead while a person decides, to see whether the request lapses.
const MAX_READ_AHEAD_BYTES: usize = 16 << 20;

pub struct TurnLoop<'a, B: Backend> {
    backend: B,
    approver: Approver,
    screen: Screen,
    remarks: Receiver<Remark>,
    interrupts: &'a Interrupts,
    read_ahead: VecDeque<Step<B::Request>>,
    read_ahead_bytes: usize,
    status: Status,
}

impl<'a, B: Backend> TurnLoop<'a, B> {
    pub fn new(
        backend: B,
        approver: Approver,
        screen: Screen,
        remarks: Receiver<Remark>,
        interrupts: &'a Interrupts,
    ) -> Self {
        let (read_ahead, read_ahead_bytes, status) = (VecDeque::new(), 0, Status::Success);
        Self {
            backend,
            approver,
            screen,
            remarks,
            interrupts,
            read_ahead,
            read_ahead_bytes,
            status,
        }
    }

    /// Fails only if the output does.
    pub async fn run(mut self) -> io::Result<Status> {
        loop {
            let step = match self.arrived_step() {
                Some(step) => step,
                None => match self.awaited_step().await? {
                    Some(step) => step,
                    None => break,
                },
            };
            if let Some(asked) = self.show(step) {
                self.decide(asked.0, asked.1).await?;
            }
            if self.screen.is_full() {
                self.screen.flush().await?;
            }
        }
        if self.interrupts.cause() == Some(Status::TimedOut) {
            self.screen.warn("--timeout has passed");
        }
        self.screen.finish().await?;
        // What interrupted the run comes before the turn's own status.
        Ok(self.interrupts.cause().unwrap_or(self.status))
    }

    #[inline]
    fn arrived_step(&mut self) -> Option<Step<B::Request>> {
        let Some(step) = self.read_ahead.pop_front() else { return self.backend.try_next() };
        self.read_ahead_bytes -= step.bytes();
        Some(step)
    }

    async fn awaited_step(&mut self) -> io::Result<Option<Step<B::Request>>> {
        loop {
            self.screen.flush().await?;
            tokio::select! {
                biased;
                step = self.backend.next() => {
                    // These were made before the step.
                    self.show_remarks();
                    return Ok(step);
                }
                Some(remark) = self.remarks.recv() => {
                    remark.show(&mut self.screen);
                    self.show_remarks();
                }
                warning = self.interrupts.cancel_is_slow() => self.screen.warn(warning),
                written = self.screen.tick() => written?,
            }
        }
    }

    fn show_remarks(&mut self) {
        while let Ok(remark) = self.remarks.try_recv() {
            remark.show(&mut self.screen);
        }
    }

    /// Gives back a request, which must be decided before the next step is shown.
    #[inline]
    fn show(&mut self, step: Step<B::Request>) -> Option<Box<(Permission, B::Request)>> {
        match step {
            Step::Update(update) => self.screen.update(&update),
            Step::Recorded { update, turn, ordinal } => {
                self.screen.recorded_update(&update, Some(turn), ordinal);
            }
            Step::Sent { session, cwd } => self.screen.begin(&session, &cwd),
            Step::Activity(activity) => self.screen.set_activity(activity),
            Step::Request(asked) => return Some(asked),
            Step::Decided(decided) => self.show_decision(&decided.0, &decided.1),
            Step::Remark(remark) => remark.show(&mut self.screen),
            Step::Detached { session, name } => {
                self.interrupts.turn_ended();
                self.screen.detached(&session, &name);
            }
            Step::NotDetached => self.interrupts.turn_ended(),
            Step::Ended(ending) => {
                self.interrupts.turn_ended();
                if ending.outcome.is_err() && self.interrupts.gave_up() {
                    self.screen.warn("the agent did not answer the cancel, so it was ended");
                }
                self.screen.turn_end(&ending);
                self.status = ending.status();
            }
            Step::Failed(error) => {
                self.interrupts.turn_ended();
                self.screen.failure(&error);
                self.status = Status::from(&error);
            }
        }
        None
    }

    async fn decide(&mut self, permission: Permission, request: B::Request) -> io::Result<()> {
        self.screen.question(&permission.call, self.approver.is_person());
        let answer = self.await_answer(&permission, &request).await?;
        if let Some(decision) = self.backend.answer(request, answer) {
            self.show_decision(&permission, &decision);
        }
        Ok(())
    }

    async fn await_answer(
        &mut self,
        permission: &Permission,
        request: &B::Request,
    ) -> io::Result<Answer> {
        let keyboard = match &mut self.approver {
            Approver::OtherClients => return Ok(Answer::LeftToOthers),
            Approver::Person(keyboard) => Some(keyboard),
            Approver::Policy(_) | Approver::Nobody => None,
        };
        let answer = async {
            let Some(keyboard) = keyboard else { return Ok(Answer::ByPolicy) };
            keyboard.ask(permission, &mut self.screen).await.map(Answer::ByPerson)
        };
        let lapse = async {
            while self.backend.is_open(request) {
                if self.read_ahead_bytes >= MAX_READ_AHEAD_BYTES {
                    return std::future::pending().await;
                }
                let Some(step) = self.backend.next().await else { return };
                self.read_ahead_bytes += step.bytes();
                self.read_ahead.push_back(step);
            }
        };
        tokio::select! {
            biased;
            () = self.interrupts.interrupted() => Ok(Answer::TooLate),
            () = B::withdrawn(request) => Ok(Answer::TooLate),
            () = lapse => Ok(Answer::TooLate),
            answer = answer => answer,
        }
    }

    fn show_decision(&mut self, permission: &Permission, decision: &Decision) {
        let by_policy = self.approver.explain_policy(&permission.options);
        permission.show(decision, &by_policy, &mut self.screen);
    }
}
