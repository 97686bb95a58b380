//! A file of settings, whose mistakes are named with their line.

use std::{
    fmt::Display,
    fs::File,
    io::{self, Read},
    path::{Path, PathBuf},
};

use crate::exit::Usage;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default)]
pub struct Source {
    path: PathBuf,
    pub text: String,
}

impl Source {
    pub fn read(path: &Path) -> io::Result<Self> {
        let mut bytes = Vec::new();
        if File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)? as u64 > MAX_BYTES {
            return Err(io::Error::other("larger than the limit of 1 MiB"));
        }
        let text = str::from_utf8(&bytes).map_err(|error| {
            let line = line_after(&bytes[..error.valid_up_to()]);
            io::Error::other(format!("line {line}: not UTF-8 text; save the file as UTF-8"))
        })?;
        Ok(Self { path: path.into(), text: text.trim_start_matches('\u{feff}').into() })
    }

    pub fn mistake(&self, offset: usize, cause: impl Display) -> Usage {
        let line = line_after(&self.text.as_bytes()[..offset.min(self.text.len())]);
        Usage(format!("{}: line {line}: {cause}", self.path.display()))
    }

    /// A path that this file names; a relative one starts at the file's folder.
    pub fn locate(&self, path: &str) -> PathBuf {
        self.path.with_file_name("").join(expand_home(path))
    }
}

pub fn expand_home(word: &str) -> PathBuf {
    match word.strip_prefix("~/").zip(etcetera::home_dir().ok()) {
        Some((rest, home)) => home.join(rest.trim_start_matches('/')),
        None => word.into(),
    }
}

fn line_after(text: &[u8]) -> usize {
    text.split(|byte| *byte == b'\n').count()
}
