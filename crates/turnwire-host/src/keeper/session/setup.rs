//! What a session is opened with: its directories, MCP servers and `_meta`.
//!
//! Whoever speaks for the present changes them. The journal gets all but the secrets, which any
//! client with full rights may supply again.

use std::collections::HashMap;

use turnwire::{
    Json, RpcError,
    durable::{
        Created, Entry, Setup, SetupChange,
        wire::{self, Speaker},
    },
    proto::Cause,
};

use super::{Condition, Session};
use crate::{
    Launch,
    keeper::{
        ClientCall, Context, Introduction,
        agent::{Arrangement, widen_capabilities},
        secrets::{fingerprint, has_secret},
    },
};

/// The part of a session's set-up that is in no journal.
#[derive(Default)]
pub(super) struct UnstoredSetup {
    /// The servers that are recorded by name only.
    servers: HashMap<String, Json>,
    /// The `_meta` that is recorded by its fingerprint only.
    meta: Option<Json>,
    /// What the agent was given when it last opened the session.
    given: Option<Arrangement>,
    /// Whether it would now be given something else.
    pub is_stale: bool,
    /// The agent of the editor that has loaded the session, in case its own no longer starts.
    pub spare_agent: Option<Launch>,
    /// The latest load of a fragile journal, which counts only once a prompt follows.
    deferred: Option<ClientCall>,
}

/// The set-up that a request makes a new session with.
pub(in crate::keeper) fn first_setup(call: &ClientCall) -> Setup {
    let mut setup = Setup::default();
    take_servers_and_meta(&mut setup, call);
    setup.client_capabilities = widen_capabilities(None, &call.sender);
    setup
}

fn take_servers_and_meta(setup: &mut Setup, call: &ClientCall) {
    let is_editor = Speaker::of(&call.params) == Some(Speaker::Editor);
    if let Some(servers) = call.params.given("mcpServers").map(|servers| servers.elements()) {
        // An editor that names none has said nothing about a command's.
        let is_editors_word = is_editor && (setup.are_servers_editors || !servers.is_empty());
        if is_editors_word || !(is_editor || setup.are_servers_editors) {
            setup.are_servers_editors = is_editor && !servers.is_empty();
            setup.mcp_servers = servers.into_iter().map(storable_server).collect();
        }
    }
    if let Some(meta) = wire::without_own(&call.params).given("_meta") {
        (setup.meta, setup.withheld_meta) = match has_secret(&meta) {
            true => (None, Some(fingerprint(&meta))),
            false => (Some(meta.compact()), None),
        };
    }
}

fn storable_server(server: Json) -> Json {
    if has_secret(&server) { Json::from(&*server_name(&server)) } else { server.compact() }
}

fn server_name(server: &Json) -> String {
    server.get_text("name").unwrap_or_default()
}

impl UnstoredSetup {
    /// Keeps those of a call's secrets that the recorded set-up lacks.
    fn supply(&mut self, setup: &Setup, call: &ClientCall) {
        let is_recorded = |name: &String| setup.mcp_servers.contains(&Json::from(&**name));
        self.servers.retain(|name, _| is_recorded(name));
        let is_speaker = Speaker::of(&call.params).is_some();
        // A command's server of the same name may be another than the editor's.
        let may_supply =
            !setup.are_servers_editors || Speaker::of(&call.params) != Some(Speaker::Command);
        for server in call.params.given("mcpServers").iter().flat_map(Json::elements) {
            let name = server_name(&server);
            let is_wanted = is_speaker || !self.servers.contains_key(&name);
            if may_supply && is_wanted && is_recorded(&name) {
                self.servers.insert(name, server.compact());
            }
        }
        let is_recorded = |meta: &Json| setup.withheld_meta == Some(fingerprint(meta));
        let offered = wire::without_own(&call.params).given("_meta").filter(is_recorded);
        self.meta = offered.map(|meta| meta.compact()).or(self.meta.take().filter(is_recorded));
    }

    fn arrangement(&self, created: &Created) -> Result<Arrangement, RpcError> {
        let setup = &created.setup;
        if setup.withheld_meta.is_some() && self.meta.is_none() {
            let why = "This session's editor opened it with settings that hold a secret, so they \
                       were not stored. They may restrict the agent: open the session in its editor";
            return Err(
                RpcError::new(RpcError::INVALID_REQUEST, why).with_cause(Cause::NeedsEditor)
            );
        }
        let mut arrangement = Arrangement {
            cwd: created.cwd.clone(),
            additional_directories: created.additional_directories.clone(),
            meta: self.meta.clone().or_else(|| setup.meta.clone()),
            ..Arrangement::default()
        };
        for server in &setup.mcp_servers {
            match server.text().map(|name| self.servers.get(&*name).ok_or(name)) {
                None => arrangement.servers.push(server.clone()),
                Some(Ok(supplied)) => arrangement.servers.push(supplied.clone()),
                Some(Err(name)) => arrangement.missing_servers.push(name.into()),
            }
        }
        Ok(arrangement)
    }
}

impl Session {
    /// What its agent must open it with.
    pub(super) fn arrangement(&self) -> Result<Arrangement, RpcError> {
        self.setup.arrangement(self.state().created())
    }

    pub(super) fn note_given(&mut self, arrangement: Option<Arrangement>) {
        (self.setup.given, self.setup.is_stale) = (arrangement, false);
    }

    /// Takes the secrets of the call that has made it.
    pub(super) fn take_first_secrets(&mut self, call: &ClientCall) {
        self.setup.supply(&self.recorder.state().created().setup, call);
        self.note_given(self.arrangement().ok());
    }

    /// Takes what a load or a resume says of the set-up.
    pub(super) fn take_setup(
        &mut self,
        call: &ClientCall,
        context: &mut Context,
    ) -> Result<(), RpcError> {
        if call.sender.is_restricted || self.condition == Condition::Copy {
            return Ok(());
        }
        if self.condition == Condition::Fragile {
            if Speaker::of(&call.params).is_some() || self.setup.deferred.is_none() {
                self.setup.deferred = Some(call.clone());
            }
            return Ok(());
        }
        if let Some(speaker) = Speaker::of(&call.params) {
            let change = self.wanted_setup(speaker, call, context)?;
            self.check_reopening(&change, context)?;
            self.record_setup(change, context.now);
            self.setup.spare_agent.clone_from(&call.sender.own_agent);
        }
        self.setup.supply(&self.recorder.state().created().setup, call);
        self.setup.is_stale = self.arrangement().ok() != self.setup.given;
        Ok(())
    }

    /// Refuses a prompt that could not run, before anything is recorded.
    pub(super) fn prepare_for_prompt(&mut self, context: &mut Context) -> Result<(), RpcError> {
        if self.condition == Condition::Fragile && !self.state().created().journal.is_empty() {
            self.condition = Condition::Sound;
            if let Some(load) = self.setup.deferred.take() {
                self.take_setup(&load, context)?;
            }
        }
        self.check_revivable()?;
        context.resolve(&self.state().created().cwd).map(drop)
    }

    fn wanted_setup(
        &self,
        speaker: Speaker,
        call: &ClientCall,
        context: &Context,
    ) -> Result<SetupChange, RpcError> {
        let mut change = SetupChange::of(self.state().created());
        if let Some(cwd) = call.params.get_text("cwd").filter(|cwd| *cwd != change.cwd)
            && Ok(context.resolve(&cwd)?) != context.resolve(&change.cwd)
        {
            change.cwd = cwd;
        }
        if speaker == Speaker::Editor {
            let named: Option<_> = call.params.field("additionalDirectories")?;
            change.additional_directories = named.unwrap_or_default();
            self.widen(&mut change, &call.sender);
        }
        take_servers_and_meta(&mut change.setup, call);
        Ok(change)
    }

    /// Only a session that is opened again gets another set-up, and some agents cannot do that.
    fn check_reopening(&self, change: &SetupChange, context: &Context) -> Result<(), RpcError> {
        let created = self.state().created();
        let is_same = change.cwd == created.cwd
            && change.additional_directories == created.additional_directories
            && change.setup.mcp_servers == created.setup.mcp_servers
            && change.setup.meta == created.setup.meta
            && change.setup.withheld_meta == created.setup.withheld_meta;
        if is_same || !self.is_open_in_agent() || self.can_be_reopened(context) {
            return Ok(());
        }
        let why = "This agent cannot reopen a session, so its directories, MCP servers and \
                   `_meta` must stay as they were when the session was made";
        Err(RpcError::new(RpcError::INVALID_REQUEST, why))
    }

    /// Notes that a client drives the session, so that later agents are offered what it can do.
    pub(super) fn note_driver(&mut self, driver: &Introduction, now: u64) {
        let mut change = SetupChange::of(self.state().created());
        if self.widen(&mut change, driver) {
            self.record_setup(change, now);
        }
    }

    fn widen(&self, change: &mut SetupChange, driver: &Introduction) -> bool {
        let earlier = &self.state().created().setup.client_capabilities;
        change.setup.client_capabilities = widen_capabilities(earlier.as_ref(), driver);
        change.setup.client_capabilities != *earlier
    }

    pub(super) fn record_setup(&mut self, change: SetupChange, now: u64) {
        if change != SetupChange::of(self.state().created()) {
            self.recorder.record(now, Entry::SetupChanged(Box::new(change)));
        }
    }
}
