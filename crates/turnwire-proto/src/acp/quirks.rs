//! Where real agents and editors depart from what ACP says or implies. Each departure is known here
//! alone, and has a test.
//!
//! | Who | Does | Known to |
//! |---|---|---|
//! | Codex | offers two ways to allow a permission profile | [`codex_profile_grant`] |
//! | Codex | ends a failed turn as if it had gone well | [`codex_has_failed`] |
//! | Claude, Codex | work without a prompt, and say so only in `_meta` | [`is_active`] |
//! | Claude | shows a background command as completed | [`claude_starts_background_command`] |
//! | Gemini | does not understand the error for a missing file | [`missing_file_error`] |
//! | Gemini | confirms a mode inside its message | [`is_mode_confirmation`] |
//! | CodeCompanion | listens only during its own load or prompt | [`EditorHabits`] |
//! | CodeCompanion | cuts a tool call's title at its first colon | [`EditorHabits::whole_title`] |

use crate::{Json, PermissionChoice, RawUpdate};

/// Codex offers two `allow_once` options for a permission profile. Both grant the same thing, so
/// they are not the answers to a question. This gives the plain one.
pub(super) fn codex_profile_grant<'a>(
    allow_once: &[&'a PermissionChoice],
) -> Option<&'a PermissionChoice> {
    match allow_once {
        [plain, reviewed]
            if plain.option_id == "allow_permissions_turn"
                && reviewed.option_id == "allow_permissions_turn_strict_auto_review" =>
        {
            Some(plain)
        }
        _ => None,
    }
}

/// Codex ends a failed turn with `end_turn`, and reports the failure only in a
/// `session_info_update`. This says whether the model has failed, if the update tells.
pub(super) fn codex_has_failed(session_info: &Json) -> Option<bool> {
    match codex_status(session_info)?.as_str() {
        "systemError" => Some(true),
        "active" => Some(false),
        _ => None,
    }
}

fn codex_status(session_info: &Json) -> Option<String> {
    session_info.get("_meta")?.get("codex")?.get("threadStatus")?.get_text("type")
}

/// Whether the agent is at work, if a `session_info_update` or a `usage_update` tells. No response
/// ends a turn that had no prompt. Codex reports its status, and Claude ends each turn with its cost.
pub(super) fn is_active(update: &Json) -> Option<bool> {
    if let Some(status) = codex_status(update) {
        return Some(status == "active");
    }
    update.get("_meta")?.get("_claude/origin").map(|_| false)
}

/// Claude marks the tool call of a background command as completed at once, and is then silent
/// until the command ends.
pub(super) fn claude_starts_background_command(update: &RawUpdate) -> bool {
    const MARK: &str = "backgroundTaskId";
    let response = || update.json().get("_meta")?.get("claudeCode")?.get("toolResponse");
    memchr::memmem::find(update.json_text().as_bytes(), MARK.as_bytes()).is_some()
        && response().is_some_and(|response| response.given(MARK).is_some())
}

/// What to send this agent as the `error` for a file that does not exist, if not the usual object.
///
/// Gemini reads a file before it creates it. It turns the `error` into a string and looks for
/// "ENOENT" in that, so it takes any object for a real failure.
pub fn missing_file_error(agent_name: &str) -> Option<Json> {
    (agent_name == "gemini-cli").then(|| Json::from("ENOENT: Resource not found"))
}

/// Whether an update is only Gemini's word that it has taken a mode.
pub fn is_mode_confirmation(update: &RawUpdate) -> bool {
    update.text().is_some_and(|text| text.starts_with("[MODE_UPDATE] "))
}

/// How an editor must be treated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EditorHabits {
    /// It drops the updates and requests that come outside its own load or prompt.
    pub listens_only_when_asking: bool,
    /// It cuts a tool call's title at the first colon, unless the title is in backticks.
    cuts_titles: bool,
}

impl EditorHabits {
    /// The habits of the editor that gives this name in `initialize`.
    pub fn of(editor_name: &str) -> Self {
        let is_code_companion = editor_name == "CodeCompanion.nvim";
        Self { listens_only_when_asking: is_code_companion, cuts_titles: is_code_companion }
    }

    /// A tool call's title, in the form in which this editor shows all of it on one line.
    pub fn whole_title(self, title: String) -> String {
        if !self.cuts_titles {
            return title;
        }
        format!("`{}`", title.replace('`', "").replace(['\r', '\n'], " "))
    }
}
