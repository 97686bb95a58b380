//! What `run` sends.

use std::io::{self, IsTerminal, Read};

use turnwire::client::Prompt;

use crate::{args::RunOptions, exit::Usage};

const MAX_PROMPT_BYTES: usize = 16 << 20;

pub fn read(options: &RunOptions) -> Result<Prompt, Usage> {
    let text = match options.prompt.as_deref() {
        None | Some("-") => standard_input()?,
        Some(text) => text.to_owned(),
    };
    if text.trim().is_empty() {
        return Err(Usage(
            "the prompt is empty. Give it as an argument, or on standard input".into(),
        ));
    }
    Ok(text.into())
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
