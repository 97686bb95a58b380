//! Telling which MCP servers and which `_meta` may hold a secret. A doubt counts as a yes.

use std::collections::VecDeque;

use serde_json::Value;
use turnwire::Json;

use crate::journal::digest;

/// A member or an argument that has one of these in its name is taken for a secret.
const TELLING_WORDS: [&str; 9] =
    ["auth", "bearer", "cookie", "credential", "key", "passw", "pwd", "secret", "token"];
/// So is a word of this length that mixes letters and digits.
const RANDOM_WORD_BYTES: usize = 20;

/// A shorter text is part of too many others.
const MIN_HIDDEN_BYTES: usize = 6;
const MAX_HIDDEN_BYTES: usize = 4096;
const MAX_HIDDEN: usize = 1024;

/// The latest secrets that clients have given. An agent may print them when something fails.
#[derive(Default)]
pub(super) struct KnownSecrets(VecDeque<String>);

impl KnownSecrets {
    pub fn learn_from(&mut self, params: &Json) {
        let mut values = take_secrets(&mut params.decode().unwrap_or_default());
        while let Some(value) = values.pop() {
            match value {
                Value::Array(items) => values.extend(items),
                Value::Object(mut members) => {
                    members.remove("name");
                    values.extend(members.into_values());
                }
                Value::String(text)
                    if (MIN_HIDDEN_BYTES..MAX_HIDDEN_BYTES).contains(&text.len())
                        && !self.0.contains(&text) =>
                {
                    self.0.truncate(MAX_HIDDEN - 1);
                    self.0.push_front(text);
                }
                _ => {}
            }
        }
    }

    pub fn hide_in(&self, text: &str) -> String {
        let mut found: Vec<_> = self.0.iter().filter(|secret| text.contains(*secret)).collect();
        // One may be a part of another.
        found.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        found.into_iter().fold(text.into(), |text: String, secret| text.replace(secret, "[hidden]"))
    }
}

pub(super) fn has_secret(value: &Json) -> bool {
    value.decode().map_or(true, |mut value| !take_secrets(&mut value).is_empty())
}

/// Stands for all of a value but its secrets, which may change from one launch to the next.
pub(super) fn fingerprint(value: &Json) -> String {
    let mut value: Value = value.decode().unwrap_or_default();
    take_secrets(&mut value);
    value.sort_all_objects();
    digest(&[&value.to_string()])
}

fn take_secrets(value: &mut Value) -> Vec<Value> {
    let mut taken = Vec::new();
    match value {
        Value::Array(items) => taken.extend(items.iter_mut().flat_map(take_secrets)),
        Value::Object(members) => {
            for (name, member) in members {
                if is_secret(name, member) {
                    taken.push(member.take());
                }
                taken.extend(take_secrets(member));
            }
        }
        _ => {}
    }
    taken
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
    let has_login = argument.split_once('@').is_some_and(|(login, _)| login.contains(':'));
    argument == "-p"
        || has_login
        || has_telling_word(argument)
        || has_private_url(argument)
        || has_random_word(argument)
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
