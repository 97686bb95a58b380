//! What an agent goes on doing when its turn has ended. It keeps the session from being idle.

use turnwire::{
    durable::{Decider, Entry, TerminalOutput},
    proto::{
        RawUpdate,
        internal::{WorkSign, WorkWatch},
    },
};

use super::{Phase, Session};
use crate::{
    Process,
    keeper::{Context, Effect, Timer},
};

#[derive(Default)]
pub(super) struct Work {
    pub calls: WorkWatch,
    /// The commands that still run in the keeper's terminals.
    pub commands: Vec<Process>,
    /// Whether a command may be running that only the system can tell of.
    has_hidden_command: bool,
    is_looking_for_commands: bool,
    /// Whether the agent has lately done something without a prompt.
    is_active: bool,
    /// Whether it has done so since the timer of its silence was started.
    was_heard: bool,
    silence: Option<Timer>,
}

impl Session {
    /// Whether the agent has work in it that no turn covers.
    pub fn is_working(&self) -> bool {
        let Work { calls, commands, has_hidden_command, is_active, .. } = &self.work;
        !self.has_turn()
            && (calls.has_running_call()
                || !commands.is_empty()
                || *has_hidden_command
                || *is_active)
    }

    #[inline]
    pub(super) fn watch_work(&mut self, update: &RawUpdate) {
        match self.work.calls.observe(update) {
            Some(WorkSign::HiddenCommand) => self.work.has_hidden_command = true,
            Some(WorkSign::Rest) => self.work.is_active = false,
            Some(WorkSign::Activity) if !self.has_turn() => self.note_activity(),
            _ => {}
        }
    }

    pub(super) fn note_activity(&mut self) {
        (self.work.is_active, self.work.was_heard) = (true, true);
    }

    /// Starts the waits after which work that gives no sign of its end counts as over.
    pub(super) fn advance_work(&mut self, context: &mut Context) {
        if self.has_turn() {
            self.work.is_active = false;
            return;
        }
        if self.work.is_active && self.work.silence.is_none() {
            self.work.was_heard = false;
            self.work.silence = Some(context.start_timer(self.id(), Timer::Silence));
        }
        if self.work.has_hidden_command && !self.work.is_looking_for_commands {
            self.work.is_looking_for_commands = true;
            let agent = context.agent.process().cloned();
            context.effects.push_back(Effect::FindCommands(self.id().clone(), agent));
        }
    }

    pub(super) fn handle_silence(&mut self, timer: Timer) {
        if self.work.silence.take_if(|own| *own == timer).is_some() {
            self.work.is_active &= self.work.was_heard;
        }
    }

    pub fn handle_commands(&mut self, is_any_running: bool) {
        self.work.is_looking_for_commands = false;
        // A turn that has started since may have started another command.
        if !is_any_running && !self.has_turn() && std::mem::take(&mut self.work.has_hidden_command)
        {
            // The agent is about to react to the command's end.
            self.note_activity();
        }
    }

    pub fn handle_terminal_output(
        &mut self,
        process: Option<Process>,
        piece: TerminalOutput,
        now: u64,
    ) {
        self.work.commands.retain(|running| Some(running) != process.as_ref());
        self.work.commands.extend(process.filter(|_| piece.exit_status.is_none()));
        self.work.commands.sort_by_key(|running| running.pid);
        self.recorder.record(now, Entry::TerminalOutput(piece));
    }

    /// The agent may be working without a sign, so any cancel reaches it that can touch no later turn.
    pub(super) fn cancel_work(&mut self, sent_before: u64, context: &mut Context) {
        if matches!(self.phase, Phase::Idle) && !self.state().was_instructed_since(sent_before) {
            context.agent.adapter.cancel(self.agent_id());
            self.settle_questions(Decider::Cancel, context);
        }
    }

    /// The agent has let go of the session, for this reason.
    pub(super) fn end_work(&mut self, why: &str, context: &mut Context) {
        // Mere activity may be the last words of a turn.
        self.work.is_active = false;
        if self.is_working() {
            self.tell(
                format!("Work that went on after the turn has been ended. {why}"),
                context.now,
            );
        }
        self.work = Work::default();
        context.effects.push_back(Effect::EndTerminals(self.id().clone()));
    }
}
