//! `turnwire run`: one turn, streamed.
//!
//! One loop shows the turn and asks for permission. The turn itself runs in one of two back ends: an
//! agent that ends with this command, or a durable session.

mod approver;
mod backend;
mod client_tools;
mod durable;
mod interrupt;
mod one_shot;
mod options;
mod remarks;
mod settings;
mod turn_loop;

use anyhow::Context;

use crate::{
    config::{self, AgentSpec, Config},
    exit::Status,
    prompt::{Draft, IgnoredInput},
    render::Screen,
};
use backend::Job;
use durable::Durable;
use interrupt::Interrupts;
use one_shot::OneShot;
pub use options::{HELP, Options};
use remarks::Remarks;
use turn_loop::TurnLoop;

pub async fn run(mut options: Options) -> anyhow::Result<Status> {
    let _warning = IgnoredInput::watch(options.prompt.as_deref());
    options.check()?;
    let mcp_servers = options.host.mcp_servers()?;
    let mut own_agent = None;
    if !options.is_durable() {
        own_agent = Some(AgentSpec::resolve(&options.agent, &Config::load()?)?);
        options.cwd = Some(config::directory(options.directory())?);
    }
    let prompt = Draft::read(options.prompt.as_deref(), &options.attach, options.timeout)?;
    let approver = options.approver();
    let mut screen = Screen::new(options.json, options.verbose)?;
    screen.set_unattended(!approver.is_person());
    if options.host.is_given() {
        // Until the session is open, ssh may be asking for a password on the same line.
        screen.set_activity("");
    }
    let interrupts = Interrupts::listen(options.timeout, options.is_durable())?;
    let (remarks, queued_remarks) = Remarks::channel();
    let job = Job { options: &options, prompt, mcp_servers, interrupts: &interrupts, remarks };

    let status = match own_agent {
        Some(agent) => {
            let backend = match OneShot::start(job, &agent, approver.policy()) {
                Ok(backend) => backend,
                Err(error) => {
                    screen.failure(&error);
                    screen.finish().await?;
                    return Ok(Status::Failure);
                }
            };
            let client = backend.client();
            let turn = TurnLoop::new(backend, approver, screen, queued_remarks, &interrupts);
            let status = interrupts.supervise(async { _ = client.close().await }, turn.run()).await;
            client.close().await;
            status
        }
        None => {
            let (backend, end_agent) = Durable::start(job, &approver);
            let turn = TurnLoop::new(backend, approver, screen, queued_remarks, &interrupts);
            interrupts.supervise(end_agent, turn.run()).await
        }
    };
    status.context("could not write the output")
}
