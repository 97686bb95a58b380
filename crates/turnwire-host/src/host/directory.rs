//! `_turnwire/directory`: a directory as this machine spells it.

use turnwire::{Json, RpcError, proto::object};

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
