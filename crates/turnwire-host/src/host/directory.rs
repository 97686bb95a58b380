//! Directories as this machine spells them.

use turnwire::{Json, RpcError, proto::object};

/// Serves `_turnwire/directory`.
pub(super) fn resolve(params: &Json) -> Result<Json, RpcError> {
    let home = std::env::home_dir().unwrap_or_default();
    let path: std::path::PathBuf = params.field("path")?;
    let expanded = path.strip_prefix("~").map_or(path.clone(), |rest| home.join(rest));
    let found = expanded.canonicalize().ok().filter(|found| found.is_dir());
    let found = found.and_then(|found| found.into_os_string().into_string().ok());
    let missing = || {
        RpcError::new(RpcError::NOT_FOUND, format!("the host has no directory {}", path.display()))
    };
    Ok(object! { "path": found.ok_or_else(missing)? })
}

/// One spelling for all the paths that lead to a directory. One that does not exist has only its own.
pub(crate) fn real_spelling(path: &str) -> String {
    let path = std::path::Path::new(path);
    let real = path.canonicalize().unwrap_or_else(|_| path.components().collect());
    real.to_string_lossy().into_owned()
}
