//! `turnwire import`: a session from an export.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use anyhow::{Context, bail};
use turnwire_host::journal::{self, Folder, Imported, JournalError};

use crate::{
    exit::Status,
    home,
    render::{self, counted, one_line, quoted},
    sessions::local,
};

#[derive(clap::Args)]
pub struct Options {
    /// What `turnwire export` wrote, or `-` for standard input
    file: PathBuf,
    /// The session's directory. Without it, the one that it had if that exists, or else the current one
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,
}

pub async fn run(options: Options) -> anyhow::Result<Status> {
    let here = local::directory(options.cwd.as_deref().unwrap_or(Path::new(".")))?;
    let choose_cwd = |earlier: &str| match Path::new(earlier) {
        path if options.cwd.is_none() && path.is_absolute() && path.is_dir() => earlier.into(),
        _ => here,
    };
    let path = &options.file;
    let file = open(path).with_context(|| format!("could not read {}", path.display()))?;
    let imported = match journal::import(&Folder::new(home::state_dir()?), (file, path), choose_cwd)
        .await
    {
        Err(taken @ (JournalError::IdTaken | JournalError::NameTaken)) => {
            bail!("{taken}. Remove that with `turnwire rm`, or import into another TURNWIRE_HOME")
        }
        imported => imported?,
    };
    report(&imported);
    if imported.missing > 0 {
        bail!(
            "the export lacks {}; `turnwire log` names them",
            counted(imported.missing as usize, "record")
        );
    }
    Ok(Status::Success)
}

/// An import reads its file twice, so a pipe is copied first.
fn open(path: &Path) -> io::Result<File> {
    let mut input =
        File::open(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    if input.metadata()?.is_file() {
        return Ok(input);
    }
    let mut copy = tempfile::tempfile()?;
    io::copy(&mut input, &mut copy)?;
    Ok(copy)
}

fn report(Imported { original, mode, cwd, .. }: &Imported) {
    let id = quoted(&one_line(&original.session_id));
    let name = original.name.as_deref().map_or(id.clone(), |name| quoted(&one_line(name)));
    render::tell(format_args!("imported {name}, in {}", one_line(cwd)));
    render::tell(format_args!(
        "its agent was `{}`. To go on, that needs its own transcript of session {}, which no export has",
        one_line(&original.agent.clone().without_arguments().label()),
        one_line(&original.agent_session_id),
    ));
    let mode =
        mode.as_deref().map(|mode| format!(" (it was `{}`)", one_line(mode))).unwrap_or_default();
    render::tell(format_args!(
        "no command, MCP server, `_meta`, option or mode{mode} was taken over. Name the agent with the \
         next prompt: turnwire run --session {id} --agent NAME"
    ));
}
