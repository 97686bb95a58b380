//! A session's mode, model and options.

use crate::{
    Json, UpdateKind,
    method::{SESSION_SET_CONFIG_OPTION, SESSION_SET_MODE, SESSION_SET_MODEL},
    object,
};

/// A session's mode and options, as the agent wrote them.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Settings {
    modes: Option<Json>,
    options: Option<Json>,
    /// The older way to offer models, which some agents have in place of an option.
    models: Option<Json>,
}

impl Settings {
    /// From a result that opens a session, or a record with the same members.
    pub fn read(object: &Json) -> Self {
        Self {
            modes: object.given("modes"),
            options: object.given("configOptions"),
            models: object.given("models"),
        }
    }

    /// An object with `modes`, `configOptions` and `models`.
    pub fn to_json(&self) -> Json {
        object! { "modes": self.modes, "configOptions": self.options, "models": self.models }
    }

    /// The ids of the modes on offer.
    pub(super) fn offered_modes(&self) -> Vec<String> {
        let offered = self.modes.as_ref().and_then(|modes| modes.get("availableModes"));
        offered.iter().flat_map(Json::elements).filter_map(|mode| mode.get_text("id")).collect()
    }

    /// The current mode's id.
    pub fn mode(&self) -> Option<String> {
        self.modes.as_ref()?.get_text("currentModeId")
    }

    /// The list of options.
    pub fn options(&self) -> Option<&Json> {
        self.options.as_ref()
    }

    /// The models on offer, with the current one.
    pub fn models(&self) -> Option<&Json> {
        self.models.as_ref()
    }

    /// The current model's id, if the agent has [`models`](Self::models).
    pub fn model(&self) -> Option<String> {
        self.models.as_ref()?.get_text("currentModelId")
    }

    pub(super) fn offered_models(&self) -> Vec<String> {
        let offered = self.models.as_ref().and_then(|models| models.get("availableModels"));
        offered.iter().flat_map(Json::elements).filter_map(|it| it.get_text("modelId")).collect()
    }

    /// Notes that the models have changed.
    pub fn set_models(&mut self, models: Json) {
        self.models = Some(models);
    }

    pub(super) fn option(&self, id: &str) -> Option<Json> {
        self.each_option().into_iter().find(|option| option.get_text("id").as_deref() == Some(id))
    }

    pub(super) fn has_modes(&self) -> bool {
        self.modes.is_some()
    }

    /// These choices, among what `offers` has on offer. An option that it lacks is dropped.
    pub fn among(&self, offers: &Self) -> Self {
        let mut settings = self.clone();
        if offers.options.is_some() {
            let keep_value = |option: Json| match self.option(&option.get_text("id")?) {
                Some(own) => Some(option.with("currentValue", &own.get("currentValue"))),
                None => Some(option),
            };
            let options: Vec<_> = offers.each_option().into_iter().filter_map(keep_value).collect();
            let are_alike = |one: &Json, other: &Json| {
                one.decode::<serde_json::Value>().ok() == other.decode().ok()
            };
            let options = Json::of(&options);
            if !self.options.as_ref().is_some_and(|own| are_alike(own, &options)) {
                settings.options = Some(options);
            }
        }
        if let Some(models) = &offers.models
            && offers.offered_models() != self.offered_models()
        {
            settings.models = Some(models.with("currentModelId", &self.model().or(offers.model())));
        }
        settings
    }

    /// A client's `initialize`, changed so that an agent offers its switches as it did before. It
    /// makes them booleans or selects by what its client takes, and refuses the other's values.
    pub fn fit_greeting(&self, initialize: &Json) -> Json {
        fn with_path(object: &Json, path: &[&str], value: Option<Json>) -> Json {
            let [key, rest @ ..] = path else { return value.unwrap_or_else(Json::null) };
            match object.given(key) {
                None if value.is_none() => object.clone(),
                inner => {
                    object.with(key, &with_path(&inner.unwrap_or_else(Json::null), rest, value))
                }
            }
        }
        let options = self.each_option();
        if options.is_empty() {
            return initialize.clone();
        }
        let has_boolean =
            options.iter().any(|it| it.get_text("type").as_deref() == Some("boolean"));
        let path = ["clientCapabilities", "session", "configOptions", "boolean"];
        with_path(initialize, &path, has_boolean.then(|| object! {}))
    }

    pub(super) fn each_option(&self) -> Vec<Json> {
        self.options.as_ref().map(Json::elements).unwrap_or_default()
    }

    // Agents offer the mode twice, also as an option, and may report a change in only one place.
    // A stale copy could restore a looser mode, so the two are kept alike.
    pub(super) fn mode_option(&self) -> Option<Json> {
        self.each_option()
            .into_iter()
            .find(|option| option.get_text("category").as_deref() == Some("mode"))
    }

    /// Notes that the mode has changed.
    pub fn set_mode(&mut self, mode: &str) {
        let mirror =
            self.mode_option().filter(|option| option.get_text("currentValue") == self.mode());
        self.modes = self.modes.as_ref().map(|modes| modes.with("currentModeId", mode));
        if let Some(id) = mirror.and_then(|option| option.get_text("id")) {
            self.options = Some(self.options_with(&id, &Json::from(mode)));
        }
    }

    /// Notes that the options have changed.
    pub fn set_options(&mut self, options: Json) {
        self.options = Some(options);
        if let Some(mode) = self.mode_option().and_then(|option| option.get_text("currentValue"))
            && self.offered_modes().contains(&mode)
        {
            self.modes = self.modes.as_ref().map(|modes| modes.with("currentModeId", &mode));
        }
    }

    /// Takes an update, and says whether it was about the mode or the options.
    pub fn apply_update(&mut self, update: &Json) -> bool {
        match UpdateKind::of(update) {
            UpdateKind::CurrentModeUpdate => {
                if let Some(mode) = update.get_text("currentModeId") {
                    self.set_mode(&mode);
                }
            }
            UpdateKind::ConfigOptionUpdate => {
                if let Some(options) = update.given("configOptions") {
                    self.set_options(options);
                }
            }
            _ => return false,
        }
        true
    }

    /// Takes a `session/set_*` request that has succeeded with this result.
    pub fn apply_result(&mut self, method: &str, params: &Json, result: &Json) {
        match result.given("configOptions") {
            Some(options) if method == SESSION_SET_CONFIG_OPTION => self.set_options(options),
            _ => self.choose(method, params),
        }
    }

    fn options_with(&self, id: &str, value: &Json) -> Json {
        let change = |option: Json| match option.get_text("id") {
            Some(own) if own == id => option.with("currentValue", value),
            _ => option,
        };
        Json::of(&self.each_option().into_iter().map(change).collect::<Vec<_>>())
    }

    /// Takes the wish in a `session/set_*` request as granted.
    pub fn choose(&mut self, method: &str, params: &Json) {
        if let (SESSION_SET_MODEL, Some(model)) = (method, params.get_text("modelId")) {
            let models = self.models.clone().unwrap_or_else(Json::null);
            self.models = Some(models.with("currentModelId", &model));
        }
        match (
            method,
            params.get_text("modeId"),
            params.get_text("configId").zip(params.get("value")),
        ) {
            (SESSION_SET_MODE, Some(mode), _) => self.set_mode(&mode),
            (SESSION_SET_CONFIG_OPTION, _, Some((id, value))) => {
                self.set_options(self.options_with(&id, &value))
            }
            _ => {}
        }
    }

    /// Whether the result of a `session/set_*` request shows another value than was asked for.
    pub fn contradicts(result: &Json, params: &Json) -> bool {
        let decoded = |value: Option<Json>| value?.decode::<serde_json::Value>().ok();
        Self::read(result).each_option().iter().any(|option| {
            option.get_text("id") == params.get_text("configId")
                && decoded(option.get("currentValue")) != decoded(params.get("value"))
        })
    }
}
