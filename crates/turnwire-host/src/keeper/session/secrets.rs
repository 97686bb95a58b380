//! Telling which MCP servers and which `_meta` may hold a secret. A doubt counts as a yes.

use serde_json::Value;
use turnwire::Json;

use crate::journal::digest;

/// A member or an argument that has one of these in its name is taken for a secret.
const TELLING_WORDS: [&str; 7] =
    ["auth", "bearer", "credential", "key", "passw", "secret", "token"];
/// So is a word of this length that mixes letters and digits.
const RANDOM_WORD_BYTES: usize = 20;

pub(super) fn has_secret(value: &Json) -> bool {
    value.decode().map_or(true, |mut value| remove_secrets(&mut value))
}

/// Stands for all of a value but its secrets, which may change from one launch to the next.
pub(super) fn fingerprint(value: &Json) -> String {
    let mut value: Value = value.decode().unwrap_or_default();
    remove_secrets(&mut value);
    value.sort_all_objects();
    digest(&[&value.to_string()])
}

/// Says whether there were any.
fn remove_secrets(value: &mut Value) -> bool {
    let mut has_removed = false;
    match value {
        Value::Array(items) => {
            for item in items {
                has_removed |= remove_secrets(item);
            }
        }
        Value::Object(members) => {
            for (name, member) in members {
                if is_secret(name, member) {
                    (*member, has_removed) = (Value::Null, true);
                }
                has_removed |= remove_secrets(member);
            }
        }
        _ => {}
    }
    has_removed
}

fn is_secret(name: &str, value: &Value) -> bool {
    match (name, value) {
        ("env" | "headers", Value::Array(items)) => !items.is_empty(),
        ("env" | "headers", Value::Object(members)) => !members.is_empty(),
        ("args", Value::Array(words)) => words.iter().filter_map(Value::as_str).any(looks_like_key),
        ("command", Value::String(line)) => line.contains(' ') && looks_like_key(line),
        ("url", Value::String(url)) => has_private_url(url) || has_random_word(url),
        (_, Value::String(text)) => !text.is_empty() && has_telling_word(name),
        _ => false,
    }
}

fn looks_like_key(argument: &str) -> bool {
    has_telling_word(argument) || has_private_url(argument) || has_random_word(argument)
}

fn has_telling_word(text: &str) -> bool {
    let text = text.to_ascii_lowercase();
    TELLING_WORDS.iter().any(|word| text.contains(word))
}

/// Whether it has a URL with credentials or a query.
fn has_private_url(text: &str) -> bool {
    text.split_once("://").is_some_and(|(_, rest)| rest.contains(['@', '?']))
}

fn has_random_word(text: &str) -> bool {
    let is_in_word = |letter: char| letter.is_ascii_alphanumeric() || "-_+".contains(letter);
    text.split(|letter| !is_in_word(letter)).any(|word| {
        word.len() >= RANDOM_WORD_BYTES
            && word.contains(|letter: char| letter.is_ascii_digit())
            && word.contains(|letter: char| letter.is_ascii_alphabetic())
    })
}
