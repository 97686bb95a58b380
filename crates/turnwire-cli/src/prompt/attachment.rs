//! A file given with `--attach`.

use std::{
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use base64::{Engine, engine::general_purpose::STANDARD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_encode};
use turnwire::schema::{
    ContentBlock, EmbeddedResource, EmbeddedResourceResource, ImageContent, PromptCapabilities,
    ResourceLink, TextResourceContents,
};

use crate::exit::Usage;

const MAX_IMAGE_BYTES: usize = 10 << 20;
const MAX_TEXT_BYTES: usize = 1 << 20;
/// Those that models take. A file of another image format is linked.
const IMAGE_TYPES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];
const ESCAPED_IN_URI: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'.').remove(b'_').remove(b'~');

pub struct Attachment {
    path: PathBuf,
    content: Content,
}

enum Content {
    Image {
        mime_type: &'static str,
        bytes: Vec<u8>,
    },
    Text(String),
    /// Binary or large, so the agent must read it itself.
    Elsewhere,
}

impl Attachment {
    pub fn read(path: &Path) -> Result<Self, Usage> {
        let read = || io::Result::Ok(Self { content: content(path)?, path: path.canonicalize()? });
        read().map_err(|error| Usage(format!("--attach {}: {error}", path.display())))
    }

    /// How much of the file a prompt may come to hold.
    pub fn bytes(&self) -> usize {
        match &self.content {
            Content::Image { bytes, .. } => bytes.len(),
            Content::Text(text) => text.len(),
            Content::Elsewhere => 0,
        }
    }

    fn uri(&self) -> String {
        format!(
            "file://{}",
            percent_encode(self.path.as_os_str().as_encoded_bytes(), ESCAPED_IN_URI)
        )
    }

    pub fn link(&self) -> ContentBlock {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        ContentBlock::ResourceLink(ResourceLink::new(name, self.uri()))
    }

    pub fn into_block(self, agent: &PromptCapabilities) -> Result<ContentBlock, Usage> {
        let (uri, link) = (self.uri(), self.link());
        let Self { path, content } = self;
        Ok(match content {
            Content::Image { .. } if !agent.image => {
                let path = path.display();
                return Err(Usage(format!("--attach {path}: the agent does not take images")));
            }
            Content::Image { mime_type, bytes } => {
                ContentBlock::Image(ImageContent::new(STANDARD.encode(bytes), mime_type).uri(uri))
            }
            Content::Text(text) if agent.embedded_context => {
                let text = TextResourceContents::new(text, uri);
                let resource = EmbeddedResourceResource::TextResourceContents(text);
                ContentBlock::Resource(EmbeddedResource::new(resource))
            }
            Content::Text(_) | Content::Elsewhere => link,
        })
    }
}

fn content(path: &Path) -> io::Result<Content> {
    if !path.metadata()?.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    let mut bytes = Vec::new();
    File::open(path)?.take(MAX_IMAGE_BYTES as u64 + 1).read_to_end(&mut bytes)?;
    match infer::get(&bytes).map(|it| it.mime_type()).filter(|it| IMAGE_TYPES.contains(it)) {
        Some(_) if bytes.len() > MAX_IMAGE_BYTES => {
            Err(io::Error::other("an image may have 10 MiB at most"))
        }
        Some(mime_type) => Ok(Content::Image { mime_type, bytes }),
        None if bytes.len() > MAX_TEXT_BYTES || bytes.contains(&0) => Ok(Content::Elsewhere),
        None => Ok(String::from_utf8(bytes).map_or(Content::Elsewhere, Content::Text)),
    }
}
