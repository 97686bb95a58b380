//! Carries out a keeper's effects.

use std::{sync::Arc, time::Duration};

use tokio::time::sleep;
use turnwire::{CloseReason, Json, RpcError, client::Files, internal::Outbox};

use super::Driver;
use crate::{
    Process,
    journal::{self, Claimed, JournalError},
    keeper::{AgentStart, Condition, Effect, FileOperation, READ_BYTES, TerminalRequest},
};

/// How long an agent may go on after its input has ended. A process is killed well before.
const STOP_PATIENCE: Duration = Duration::from_secs(15);
/// No call waits for the end of an agent's children, so they are looked for this often.
const COMMAND_POLL: Duration = Duration::from_secs(2);

impl Driver {
    pub(super) fn perform(&mut self, effect: Effect) {
        let store = self.parts.store.clone();
        match effect {
            Effect::StartAgent(start) => self.start_agent(*start),
            Effect::StopAgent => {
                self.flush();
                if let Some(agent) = &self.agent {
                    agent.hang_up();
                }
                let stopped = self.agents_started;
                self.start(sleep(STOP_PATIENCE), move |driver, ()| {
                    if driver.agents_started == stopped {
                        driver.handle_agent(&mut Vec::new(), Err(CloseReason::Closed));
                    }
                });
            }
            Effect::Wait(name, timer) => {
                self.start(sleep(timer.duration()), move |driver, ()| {
                    driver.keeper.handle_timer(&name, timer)
                });
            }
            Effect::Claim(name) => {
                let (id, address) = (name.clone(), self.keeper.context.address.clone());
                let is_copy = store.has_copies();
                self.start(
                    async move { journal::take_over(&*store, &id, Some(address)).await },
                    move |driver, claimed| {
                        let claimed =
                            claimed.map(|Claimed { journal, state, summary, is_fragile }| {
                                driver.journals.insert(name.clone(), journal);
                                let condition = match (is_copy, is_fragile) {
                                    (true, _) => Condition::Copy,
                                    (false, true) => Condition::Fragile,
                                    (false, false) => Condition::Sound,
                                };
                                (state, summary, condition)
                            });
                        driver.keeper.handle_claimed(&name, claimed);
                    },
                );
            }
            Effect::Create(summary) => {
                let name = Arc::from(summary.id.as_str());
                self.start(async move { store.create(*summary).await }, move |driver, journal| {
                    driver.keeper.handle_created(
                        journal.map(|journal| _ = driver.journals.insert(name, journal)),
                    );
                });
            }
            Effect::Commit(name, segments, summary) => {
                let (journal, log) = (self.journals[&name].clone(), self.log.clone());
                let commit = async move {
                    let result = journal.append(segments, summary.map(|it| *it)).await;
                    if let Err(failure) = &result {
                        log.note(failure);
                        journal.note_failure(failure).await;
                    }
                    (result, journal)
                };
                self.start(commit, move |driver, (result, journal)| {
                    // The session may have been deleted meanwhile, and even made again.
                    if driver
                        .journals
                        .get(&name)
                        .is_some_and(|current| Arc::ptr_eq(current, &journal))
                    {
                        driver.keeper.handle_committed(&name, result);
                    }
                });
            }
            Effect::Read(read) => {
                let (journal, from, until) =
                    (self.journals.get(&read.session).cloned(), read.from, read.skims_until);
                let segments = async move {
                    journal.ok_or(JournalError::Missing)?.skim(from, READ_BYTES, until).await
                };
                self.start(segments, |driver, segments| driver.keeper.handle_read(read, segments));
            }
            Effect::Release(name, is_deleted) => {
                let journal = self.journals.remove(&name).filter(|_| is_deleted);
                let release = async move {
                    if let Some(journal) = journal { journal.delete().await } else { Ok(()) }
                };
                self.start(release, move |driver, result| {
                    driver.keeper.handle_released(&name, result)
                });
            }
            Effect::ServeFile(request, operation, params, roots) => {
                let files = Files::new(roots.into_iter().map(Into::into).collect());
                self.start(serve_file(files, operation, params), move |driver, result| {
                    driver.keeper.handle_served(request, result)
                });
            }
            Effect::ServeTerminal(request) => self.serve_terminal(&request),
            Effect::EndTerminals(name) => self.terminals.end(&name),
            Effect::FindCommands(name, agent) => {
                let search = async move {
                    sleep(COMMAND_POLL).await;
                    let search = move || agent.is_some_and(|agent| agent.has_background_command());
                    tokio::task::spawn_blocking(search).await.unwrap_or(false)
                };
                self.start(search, move |driver, is_any| {
                    driver.keeper.handle_commands(&name, is_any)
                });
            }
            Effect::ShareLog(name) => {
                if let Some(journal) = self.journals.get(&name) {
                    journal.share_log(&self.log);
                }
            }
            Effect::ReadLog(name, client, request) => {
                let journal = self.journals.get(&name).cloned();
                let read = async move {
                    if let Some(journal) = journal {
                        journal.read_log().await
                    } else {
                        String::new()
                    }
                };
                self.start(read, move |driver, text| {
                    driver.keeper.handle_log(client, &request, &text)
                });
            }
            Effect::Disconnect(client) => self.disconnect(client),
        }
    }

    fn start_agent(
        &mut self,
        AgentStart { mut launch, session_directory, sender, .. }: AgentStart,
    ) {
        let launcher = &self.parts.launcher;
        if let Some(directory) = session_directory
            && launcher.check_directory(&launch.directory).is_err()
        {
            launch.directory = directory;
        }
        let stderr = self.stderr.clone();
        let on_stderr = Box::new(move |bytes: &[u8]| stderr.write(bytes));
        match launcher.start(&launch, &sender.environment, on_stderr) {
            Ok((agent, pid)) => {
                self.log.note(format_args!("started {}", launch.without_arguments().label()));
                (self.agents_started, self.agent_starter) = (self.agents_started + 1, sender);
                self.agent = Some(Outbox::start(agent.writer));
                self.agent_reader = Some(agent.reader);
                self.keeper.handle_agent_started(pid.and_then(Process::find));
            }
            Err(why) => self.handle_agent_gone(&why),
        }
    }

    fn serve_terminal(&mut self, request: &TerminalRequest) {
        let number = request.number;
        match self.terminals.serve(request, &self.agent_starter.environment) {
            Ok(response) => self.start(response, move |driver, result| {
                // What the agent does next must come after the output that it has seen.
                driver.record_terminal_output();
                driver.keeper.handle_served(number, result);
            }),
            Err(error) => self.keeper.handle_served(number, Err(error)),
        }
    }
}

async fn serve_file(
    files: Files,
    operation: FileOperation,
    params: Json,
) -> Result<Json, RpcError> {
    Ok(match operation {
        FileOperation::Read => Json::of(&files.read(params.decode()?).await?),
        FileOperation::Write => Json::of(&files.write(params.decode()?).await?),
    })
}
