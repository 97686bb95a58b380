//! The mode and options that a prompt's sender asks for, and the requests that bring them about.

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};

use crate::{
    Cause, Json, RpcError, Settings,
    method::{SESSION_SET_CONFIG_OPTION, SESSION_SET_MODE, SESSION_SET_MODEL},
    object,
};

/// The option that stands for the model, in an agent that offers its models in the older way.
const MODEL: &str = "model";

/// One thing that a turn must run with.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Setting {
    /// A mode, whether the agent offers it as a mode or only as an option.
    Mode {
        /// Its id.
        mode: String,
    },
    /// The value of a select or boolean option.
    Option {
        /// The option's id.
        option: String,
        /// The value's id, or `true` or `false`.
        value: String,
    },
}

impl std::fmt::Display for Setting {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Mode { mode } => write!(formatter, "mode `{mode}`"),
            Self::Option { option, value } => write!(formatter, "`{option}={value}`"),
        }
    }
}

impl Setting {
    /// The method and the parameters, less the session's id, that ask an agent for it.
    ///
    /// # Errors
    ///
    /// If it is not on offer. The error lists what is, and its `data` has the `cause` `not_offered`
    /// and this `setting`.
    pub fn request(&self, settings: &Settings) -> Result<(&'static str, Json), RpcError> {
        match self {
            Self::Mode { mode } => {
                let offered = settings.offered_modes();
                match settings.mode_option() {
                    _ if offered.contains(mode) => {
                        Ok((SESSION_SET_MODE, object! { "modeId": mode }))
                    }
                    Some(option) if offered.is_empty() => self.option_request(&option, mode),
                    _ => Err(self.not_offered("mode", mode, &offered)),
                }
            }
            Self::Option { option: id, value } => match settings.option(id) {
                Some(option) => self.option_request(&option, value),
                None if id == MODEL && settings.models().is_some() => {
                    let offered = settings.offered_models();
                    if !offered.contains(value) && settings.model().as_ref() != Some(value) {
                        return Err(self.not_offered("model", value, &offered));
                    }
                    Ok((SESSION_SET_MODEL, object! { "modelId": value }))
                }
                None => {
                    let options = settings.each_option();
                    let mut ids: Vec<_> =
                        options.iter().filter_map(|it| it.get_text("id")).collect();
                    ids.extend(settings.models().map(|_| MODEL.into()));
                    Err(self.not_offered("option", id, &ids))
                }
            },
        }
    }

    fn option_request(&self, option: &Json, text: &str) -> Result<(&'static str, Json), RpcError> {
        let kind = option.get_text("type").filter(|kind| kind == "boolean");
        let (offered, value) = match kind {
            Some(_) => (vec!["true".into(), "false".into()], Json::of(&(text == "true"))),
            None => (offered_values(option), Json::from(text)),
        };
        if !offered.iter().any(|it| it == text) {
            return Err(self.not_offered("value", text, &offered));
        }
        Ok((
            SESSION_SET_CONFIG_OPTION,
            object! { "configId": option.get("id"), "type": kind, "value": value },
        ))
    }

    fn not_offered(&self, noun: &str, given: &str, offered: &[String]) -> RpcError {
        let why = match offered {
            [] => format!("the agent has no {noun}s"),
            _ => format!("the agent has no {noun} `{given}`. It has: {}", offered.join(", ")),
        };
        RpcError::invalid_params(why)
            .with_data(object! { "cause": Cause::NotOffered, "setting": self })
    }

    /// Whether a session with these settings has it.
    pub fn holds(&self, settings: &Settings) -> bool {
        match self.request(settings) {
            Ok((SESSION_SET_MODE, params)) => settings.mode() == params.get_text("modeId"),
            Ok((SESSION_SET_MODEL, params)) => settings.model() == params.get_text("modelId"),
            Ok((_, params)) => !Settings::contradicts(&settings.to_json(), &params),
            Err(_) => false,
        }
    }

    /// Notes it in `settings` as if the agent had granted it, if it is on offer.
    pub fn assume(&self, settings: &mut Settings) {
        if let Ok((method, params)) = self.request(settings) {
            settings.choose(method, &params);
        }
    }

    /// Those of `wanted` that no later one replaces.
    pub fn latest(wanted: &[Self]) -> impl Iterator<Item = &Self> {
        let is_replaced = |index: usize| {
            wanted[index + 1..].iter().any(|later| match (&wanted[index], later) {
                (Self::Mode { .. }, Self::Mode { .. }) => true,
                (Self::Option { option, .. }, Self::Option { option: other, .. }) => {
                    option == other
                }
                _ => false,
            })
        };
        (0..wanted.len()).filter(move |index| !is_replaced(*index)).map(|index| &wanted[index])
    }
}

/// A select option's values, which may stand in groups.
fn offered_values(option: &Json) -> Vec<String> {
    let inner = |entry: &Json| entry.get("options").map(|list| list.elements());
    let entries = inner(option).unwrap_or_default();
    let values = entries.into_iter().flat_map(|entry| inner(&entry).unwrap_or(vec![entry]));
    values.filter_map(|value| value.get_text("value")).collect()
}

/// Brings a session to some [`Setting`]s, one request at a time, since one setting may change what
/// else is on offer.
#[derive(Debug)]
pub struct Adjustment {
    /// The session's settings, as far as the agent has confirmed them.
    pub settings: Settings,
    wanted: Vec<Setting>,
    /// The first of these is with the agent.
    remaining: VecDeque<Setting>,
}

impl Adjustment {
    /// From `settings` to `wanted`, in that order.
    pub fn new(settings: Settings, wanted: &[Setting]) -> Self {
        let mut remaining: VecDeque<_> = wanted.iter().cloned().collect();
        // A change of model may reset the mode without a word, so the mode is also set last.
        if let Some(Setting::Option { .. }) = wanted.last() {
            remaining.extend(wanted.iter().rfind(|it| matches!(it, Setting::Mode { .. })).cloned());
        }
        Self { settings, wanted: wanted.to_vec(), remaining }
    }

    /// The next [request](Setting::request) to send. With `None`, all that was wanted holds.
    pub fn next_request(&self) -> Result<Option<(&'static str, Json)>, RpcError> {
        if let Some(setting) = self.remaining.front() {
            return setting.request(&self.settings).map(Some);
        }
        match Setting::latest(&self.wanted).find(|setting| !setting.holds(&self.settings)) {
            Some(setting) => Err(RpcError::internal(format!("the agent did not keep {setting}"))),
            None => Ok(None),
        }
    }

    /// Takes the agent's response to that request, which had this method and these parameters.
    pub fn handle_response(
        &mut self,
        (method, params): &(&str, Json),
        response: Result<Json, RpcError>,
    ) -> Result<(), RpcError> {
        self.remaining.pop_front();
        match response {
            Ok(result) => {
                self.settings.apply_result(method, params, &result);
                Ok(())
            }
            Err(error) => {
                let what = match params.get_text("configId") {
                    Some(id) => format!("`{id}`"),
                    None if *method == SESSION_SET_MODEL => "the model".into(),
                    None => "the mode".into(),
                };
                Err(RpcError {
                    message: format!("could not set {what}: {}", error.message),
                    ..error
                })
            }
        }
    }
}
