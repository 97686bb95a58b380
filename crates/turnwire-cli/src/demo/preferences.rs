//! The demo agent's modes and options.

use std::borrow::Cow;

use turnwire::{
    RpcError,
    agent::{Result, Settings},
    schema::{
        SessionConfigOption, SessionConfigSelectOption, SessionMode, SessionModeState,
        SetSessionConfigOptionRequest,
    },
};

#[derive(Clone, Copy, Default)]
pub struct Preferences {
    pub writes_unasked: bool,
    is_loud: bool,
    quotes: bool,
}

impl Preferences {
    pub fn settings(self) -> Settings {
        let modes = vec![
            SessionMode::new("ask", "Ask before writing"),
            SessionMode::new("auto", "Write without asking"),
        ];
        let mode = if self.writes_unasked { "auto" } else { "ask" };
        Settings {
            modes: Some(SessionModeState::new(mode, modes)),
            config_options: Some(self.options()),
        }
    }

    pub fn options(self) -> Vec<SessionConfigOption> {
        let voices = vec![
            SessionConfigSelectOption::new("plain", "Plain"),
            SessionConfigSelectOption::new("loud", "In capitals"),
        ];
        let voice = if self.is_loud { "loud" } else { "plain" };
        vec![
            SessionConfigOption::select("voice", "Voice", voice, voices),
            SessionConfigOption::boolean("quote", "Reply as a quotation", self.quotes),
        ]
    }

    pub fn set_mode(&mut self, mode: &str) -> Result<()> {
        self.writes_unasked = match mode {
            "ask" => false,
            "auto" => true,
            _ => return Err(RpcError::invalid_params("The modes are ask and auto")),
        };
        Ok(())
    }

    pub fn set_option(&mut self, request: &SetSessionConfigOptionRequest) -> Result<()> {
        let selected = request.value.as_value_id().map(|id| &*id.0);
        match (&*request.config_id.0, selected, request.value.as_bool()) {
            ("voice", Some(voice @ ("plain" | "loud")), _) => self.is_loud = voice == "loud",
            ("quote", _, Some(quotes)) => self.quotes = quotes,
            _ => {
                let valid = "The options are voice (plain or loud) and quote (a boolean)";
                return Err(RpcError::invalid_params(valid));
            }
        }
        Ok(())
    }

    /// Whole lines of a reply, as the options have them.
    pub fn phrase(self, mut text: Cow<'static, str>) -> Cow<'static, str> {
        if self.is_loud {
            text = text.to_uppercase().into();
        }
        if self.quotes {
            text = text.split_inclusive('\n').flat_map(|line| ["> ", line]).collect();
        }
        text
    }
}
