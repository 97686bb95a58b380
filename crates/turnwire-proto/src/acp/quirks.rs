//! Where real agents depart from what ACP says or implies. Each departure is known here alone.

use crate::{Json, PermissionChoice};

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
    let status = session_info.get("_meta")?.get("codex")?.get("threadStatus")?;
    match status.get_text("type")?.as_str() {
        "systemError" => Some(true),
        "active" => Some(false),
        _ => None,
    }
}
