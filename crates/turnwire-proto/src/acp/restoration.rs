//! Bringing an agent back to the settings that a session had.

use super::Settings;
use crate::{
    Cause, Json, RpcError,
    method::{SESSION_SET_CONFIG_OPTION, SESSION_SET_MODE, SESSION_SET_MODEL},
    object,
};

/// Setting one thing may reset another, so each may have to be set a second time.
const MAX_TRIES: usize = 2;

/// Restores settings one request at a time, since an option may exist only once another is set.
#[derive(Debug)]
pub struct Restoration {
    wanted: Settings,
    /// The session's settings in the agent, as far as that has reported or confirmed them.
    pub current: Settings,
    /// What has been set, in order. The last may still be with the agent.
    tried: Vec<Item>,
}

#[derive(Clone, Debug, PartialEq)]
enum Item {
    Model,
    Option(String),
    Mode,
}

impl Restoration {
    /// From what the agent has reported to `wanted`. What it has not reported is set in any case.
    pub fn new(wanted: Settings, reported: Settings) -> Self {
        Self { wanted, current: reported, tried: Vec::new() }
    }

    /// The next request to send, less its session id. With `None`, all that is on offer holds.
    pub fn next_request(&mut self) -> Result<Option<(&'static str, Json)>, RpcError> {
        let Some(item) = self.items().into_iter().find(|item| self.is_due(item)) else {
            return Ok(None);
        };
        if self.tried.iter().filter(|tried| **tried == item).count() >= MAX_TRIES {
            return Err(self.failure(&item, RpcError::internal("the agent did not keep it")));
        }
        self.tried.push(item.clone());
        Ok(Some(self.request(&item)))
    }

    /// Takes the agent's response to that request.
    pub fn handle_response(&mut self, response: Result<Json, RpcError>) -> Result<(), RpcError> {
        let Some(item) = self.tried.last() else { return Ok(()) };
        let (method, params) = self.request(item);
        let result = response.map_err(|error| self.failure(item, error))?;
        if Settings::contradicts(&result, &params) {
            return Err(self.failure(item, RpcError::internal("the agent did not change it")));
        }
        // An agent that lists no options has only said yes, and that is no list of what it has.
        let is_listed = self.current.options().is_some() || result.given("configOptions").is_some();
        if is_listed || method != SESSION_SET_CONFIG_OPTION {
            self.current.apply_result(method, &params, &result);
        }
        Ok(())
    }

    /// The error for a prompt that must not run, since the agent no longer offers a wanted option.
    pub fn loss(&self) -> Option<RpcError> {
        let mut ids =
            self.wanted.each_option().into_iter().filter_map(|option| option.get_text("id"));
        let is_missing = |id: &String| {
            self.current.options().is_some()
                && self.current.option(id).is_none()
                && !self.tried.contains(&Item::Option(id.clone()))
        };
        let id = ids.find(is_missing)?;
        let why = format!(
            "The agent no longer offers this session's option `{id}`. Send the prompt again to go on without it"
        );
        Some(RpcError::internal(why).with_cause(Cause::NotRestored))
    }

    /// The mode comes last, since a change of model may reset it.
    fn items(&self) -> Vec<Item> {
        let mode_option = self.wanted.mode_option();
        let mut options = self.wanted.each_option();
        options.sort_by_key(|option| Some(option) == mode_option.as_ref());
        let mut items = Vec::from_iter(self.wanted.model().map(|_| Item::Model));
        items.extend(options.iter().filter_map(|it| it.get_text("id")).map(Item::Option));
        items.extend(self.wanted.mode().map(|_| Item::Mode));
        items
    }

    fn is_due(&self, item: &Item) -> bool {
        // That reset may come without a word, so the mode is set again after any other change.
        let may_be_reset = self.tried.last().is_some_and(|last| last != item);
        match item {
            Item::Model => self.current.model() != self.wanted.model(),
            Item::Mode => {
                let is_known = self.current.has_modes() || self.tried.contains(item);
                let differs = self.current.has_modes() && self.current.mode() != self.wanted.mode();
                may_be_reset || !is_known || differs
            }
            Item::Option(id) => {
                let is_only_mode = !self.wanted.has_modes()
                    && self
                        .wanted
                        .mode_option()
                        .is_some_and(|it| it.get_text("id").as_ref() == Some(id));
                let value = |settings: &Settings| settings.option(id)?.get("currentValue");
                match self.current.option(id) {
                    _ if is_only_mode && may_be_reset => true,
                    Some(_) => value(&self.current) != value(&self.wanted),
                    None => {
                        (is_only_mode || self.current.options().is_none())
                            && !self.tried.contains(item)
                    }
                }
            }
        }
    }

    fn request(&self, item: &Item) -> (&'static str, Json) {
        match item {
            Item::Model => (SESSION_SET_MODEL, object! { "modelId": self.wanted.model() }),
            Item::Mode => (SESSION_SET_MODE, object! { "modeId": self.wanted.mode() }),
            Item::Option(id) => {
                let option = self.wanted.option(id).unwrap_or_else(Json::null);
                let kind = option.get_text("type").filter(|kind| kind == "boolean");
                let value = option.get("currentValue");
                (
                    SESSION_SET_CONFIG_OPTION,
                    object! { "configId": id, "type": kind, "value": value },
                )
            }
        }
    }

    fn failure(&self, item: &Item, error: RpcError) -> RpcError {
        let (_, params) = self.request(item);
        let value = ["modelId", "modeId", "value"].iter().find_map(|key| params.get(key));
        let value = value.unwrap_or_else(Json::null);
        let value = value.text().unwrap_or(value.as_str().into());
        let (what, setting) = match item {
            Item::Mode => (format!("mode `{value}`"), object! { "mode": value }),
            Item::Model => (format!("model `{value}`"), object! { "option": "model" }),
            Item::Option(id) => (format!("`{id}={value}`"), object! { "option": id }),
        };
        let message = format!(
            "The session's {what} could not be restored: {}. Choose another, and send the prompt again",
            error.message.trim_end_matches('.')
        );
        match error.cause() {
            Some(_) => RpcError { message, ..error },
            None => RpcError::new(error.code, message)
                .with_data(object! { "cause": Cause::NotRestored, "setting": setting }),
        }
    }
}
