//! What `run` sends: text and attachments.

mod attachment;

use std::{
    io::{self, IsTerminal, Read},
    path::PathBuf,
    sync::mpsc,
    time::Duration,
};

use turnwire::schema::{ContentBlock, PromptCapabilities};

use crate::exit::Usage;
use attachment::Attachment;

pub const MAX_PROMPT_BYTES: usize = 16 << 20;
const MAX_ATTACHED_BYTES: usize = 16 << 20;

/// A prompt that has been read, but not yet fitted to an agent.
pub struct Draft {
    text: String,
    attachments: Vec<Attachment>,
}

impl Draft {
    /// Without `text`, or with `-`, it reads standard input.
    pub fn read(
        text: Option<&str>,
        paths: &[PathBuf],
        limit: Option<Duration>,
    ) -> Result<Self, Usage> {
        let (mut attachments, mut bytes) = (Vec::new(), 0);
        for path in paths {
            let attachment = Attachment::read(path)?;
            bytes += attachment.bytes();
            if bytes > MAX_ATTACHED_BYTES {
                return Err(Usage("--attach: the files may have 16 MiB in all".into()));
            }
            attachments.push(attachment);
        }
        let text = match text {
            None | Some("-") => match limit.filter(|_| !io::stdin().is_terminal()) {
                Some(limit) => standard_input_within(limit)?,
                None => standard_input()?,
            },
            Some(text) => text.to_owned(),
        };
        if text.trim().is_empty() {
            return Err(Usage(
                "the prompt is empty. Give it as an argument before any `--`, or on standard input"
                    .into(),
            ));
        }
        Ok(Self { text, attachments })
    }

    pub fn into_blocks(self, agent: &PromptCapabilities) -> Result<Vec<ContentBlock>, Usage> {
        let attachments = self.attachments.into_iter().map(|it| it.into_block(agent));
        [Ok(self.text.into())].into_iter().chain(attachments).collect()
    }
}

/// Says so if input was piped in beside a prompt. It does that when dropped, since the program that
/// writes it may be slow to begin.
pub struct IgnoredInput;

impl IgnoredInput {
    pub fn watch(text: Option<&str>) -> Option<Self> {
        if text.is_none_or(|text| text == "-") || io::stdin().is_terminal() {
            None
        } else {
            Some(Self)
        }
    }
}

impl Drop for IgnoredInput {
    fn drop(&mut self) {
        if crate::unix::terminal::has_unread_input() {
            crate::render::tell(
                "standard input was not sent, since a prompt was given. For both: \
                 { echo PROMPT; cat; } | turnwire run",
            );
        }
    }
}

/// A job's runner may leave it open for ever.
fn standard_input_within(limit: Duration) -> Result<String, Usage> {
    let (sender, read) = mpsc::sync_channel(1);
    std::thread::spawn(move || sender.send(standard_input()));
    let late =
        "standard input did not end within --timeout. Give the prompt as an argument, or close it";
    read.recv_timeout(limit).map_err(|_| Usage(late.into()))?
}

fn standard_input() -> Result<String, Usage> {
    if io::stdin().is_terminal() {
        eprintln!("Type the prompt, then Ctrl-D:");
    }
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_PROMPT_BYTES as u64 + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Usage(format!("could not read the prompt: {error}")))?
        > MAX_PROMPT_BYTES
    {
        return Err(Usage("the prompt is larger than the limit of 16 MiB".into()));
    }
    Ok(String::from_utf8_lossy(&bytes).trim_start_matches('\u{feff}').to_owned())
}
