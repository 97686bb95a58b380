//! Paths between an editor's directory and the one that stands for it on the host.

use crate::Json;

/// No path that an editor follows lies deeper in a message.
const MAX_DEPTH: usize = 6;
const FILE_SCHEME: &str = "file://";

/// Takes paths under one directory to the same place under another.
#[derive(Clone)]
pub(super) struct PathMap {
    from: String,
    to: String,
}

impl PathMap {
    pub fn new(from: &str, to: &str) -> Self {
        Self { from: from.trim_end_matches('/').into(), to: to.trim_end_matches('/').into() }
    }

    pub fn reversed(&self) -> Self {
        Self { from: self.to.clone(), to: self.from.clone() }
    }

    /// The value with its paths and `file:` links mapped. Free text and a tool's raw input stay.
    pub fn apply(&self, value: &Json) -> Json {
        self.apply_within(value, "", MAX_DEPTH).unwrap_or_else(|| value.clone())
    }

    /// Gives `None` if nothing changes, so that such a value keeps its bytes.
    fn apply_within(&self, value: &Json, key: &str, depth: usize) -> Option<Json> {
        match (value.as_str().as_bytes()[0], key) {
            (_, "rawInput" | "rawOutput" | "_meta" | "mcpServers") => None,
            (b'"', "path" | "cwd" | "additionalDirectories") => {
                Some(Json::from(&*replace_start(&value.text()?, &self.from, &self.to)?))
            }
            (b'"', "uri") => Some(Json::from(&*self.link(&value.text()?)?)),
            (b'[', _) if depth > 0 => {
                let (mut elements, mut has_changed) = (value.elements(), false);
                for element in &mut elements {
                    if let Some(mapped) = self.apply_within(element, key, depth - 1) {
                        (*element, has_changed) = (mapped, true);
                    }
                }
                has_changed.then(|| Json::of(&elements))
            }
            (b'{', _) if depth > 0 => {
                let mut changed = None;
                for (key, member) in value.members() {
                    if let Some(mapped) = self.apply_within(&member, &key, depth - 1) {
                        changed = Some(changed.as_ref().unwrap_or(value).with(&key, &mapped));
                    }
                }
                changed
            }
            _ => None,
        }
    }

    /// Editors write a link's path with percent signs or without.
    fn link(&self, uri: &str) -> Option<String> {
        let path = uri.strip_prefix(FILE_SCHEME)?;
        let mapped = replace_start(path, &encoded(&self.from), &encoded(&self.to))
            .or_else(|| replace_start(path, &self.from, &self.to))?;
        Some(format!("{FILE_SCHEME}{mapped}"))
    }
}

fn replace_start(path: &str, from: &str, to: &str) -> Option<String> {
    let rest = path.strip_prefix(from).filter(|rest| rest.is_empty() || rest.starts_with('/'))?;
    Some(if to.is_empty() && rest.is_empty() { "/".into() } else { format!("{to}{rest}") })
}

fn encoded(path: &str) -> String {
    use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
    const IN_PATH: &AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'#').add(b'%').add(b'?');
    utf8_percent_encode(path, IN_PATH).to_string()
}
