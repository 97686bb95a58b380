//! The demo agent's answer to any prompt but `stream`.

use std::borrow::Cow;

use turnwire::{
    agent::{Result, Turn},
    schema::{ContentBlock, EmbeddedResourceResource},
};

use super::{files, outline, preferences::Preferences};
use crate::render::counted;

const ABOUT: &str = "I am turnwire's demo agent, and have no model. Name some files and I outline \
them. `write PATH` asks permission and writes a file, and `stream N BYTES [MS]` sends N chunks.\n";

pub struct Reply<'a> {
    pub turn: &'a Turn,
    pub preferences: Preferences,
    /// All that was said so far.
    pub text: Cow<'static, str>,
}

impl Reply<'_> {
    pub async fn answer(&mut self, prompt: &str) -> Result<()> {
        for description in self.turn.request().prompt.iter().filter_map(describe_attachment) {
            self.say(description).await?;
        }
        let (first, rest) = prompt.trim().split_once(char::is_whitespace).unwrap_or_default();
        if first.eq_ignore_ascii_case("write") && !rest.trim().contains(char::is_whitespace) {
            return Box::pin(files::write(self, rest.trim())).await;
        }
        match files::named_in(self.turn, prompt) {
            paths if !paths.is_empty() => Box::pin(files::outline(self, &paths)).await,
            _ if self.text.is_empty() => self.say(ABOUT).await,
            _ => Ok(()),
        }
    }

    pub async fn say(&mut self, lines: impl Into<Cow<'static, str>>) -> Result<()> {
        let lines = self.preferences.phrase(lines.into());
        self.turn.say(&lines).await?;
        self.text += lines;
        Ok(())
    }
}

fn describe_attachment(block: &ContentBlock) -> Option<String> {
    let size = |base64: &str| counted(base64.trim_end_matches('=').len() * 3 / 4, "byte");
    let name = |uri: &str| {
        let name = uri.rsplit('/').next().unwrap_or_default();
        percent_encoding::percent_decode_str(name).decode_utf8_lossy().into_owned()
    };
    match block {
        ContentBlock::Image(image) => {
            Some(format!("An image: {}, {}\n", image.mime_type, size(&image.data)))
        }
        ContentBlock::Resource(embedded) => match &embedded.resource {
            EmbeddedResourceResource::TextResourceContents(file) => {
                Some(outline::describe(&name(&file.uri), &file.text))
            }
            EmbeddedResourceResource::BlobResourceContents(file) => {
                Some(format!("{}: {}\n", name(&file.uri), size(&file.blob)))
            }
            _ => None,
        },
        _ => None,
    }
}
