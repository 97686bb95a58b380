//! Standard output and standard error, written in order on another thread, so that a paused reader
//! blocks neither signals nor the connection.

use std::{
    fmt::Display,
    io::{self, IsTerminal},
    sync::Arc,
};

use anstream::{AutoStream, ColorChoice};
use anstyle::Style;
use tokio::task::JoinHandle;

use super::{
    DIM,
    inert::printable,
    streams::{Layout, Stream, Streams},
};

const FULL_BYTES: usize = 256 << 10;
const ERASE_LINE: &str = "\r\x1b[K";

/// Text for both streams.
#[derive(Default)]
struct Pending {
    text: String,
    /// Where each run of text starts, and where it goes.
    runs: Vec<(usize, Stream)>,
}

pub struct Console {
    pending: Pending,
    spare: Pending,
    writing: Option<JoinHandle<io::Result<Pending>>>,
    streams: Arc<Streams>,
    output_is_terminal: bool,
    layout: Layout,
    has_output: bool,
    has_color: bool,
    /// Which stream left the screen's last line unfinished.
    open_line: Option<Stream>,
    output_lacks_line_feed: bool,
    shows_status: bool,
    /// Where notes and asides go.
    commentary: Stream,
}

impl Console {
    pub fn new() -> io::Result<Self> {
        let streams = Streams::open()?;
        Ok(Self {
            pending: Pending::default(),
            spare: Pending::default(),
            writing: None,
            output_is_terminal: io::stdout().is_terminal(),
            layout: streams.layout()?,
            streams: Arc::new(streams),
            has_output: false,
            has_color: AutoStream::choice(&io::stderr()) != ColorChoice::Never,
            open_line: None,
            output_lacks_line_feed: false,
            shows_status: false,
            commentary: Stream::Error,
        })
    }

    /// One whose notes belong to its output.
    pub fn for_transcript() -> io::Result<Self> {
        let has_color = AutoStream::choice(&io::stdout()) != ColorChoice::Never;
        Ok(Self { commentary: Stream::Output, layout: Layout::Merged, has_color, ..Self::new()? })
    }

    /// A line on standard error, even in a transcript.
    pub fn alert(&mut self, style: Style, line: impl Display) {
        self.end_line();
        let commentary = std::mem::replace(&mut self.commentary, Stream::Error);
        self.note(style, line);
        self.commentary = commentary;
    }

    /// The pending text of both streams, for a caller that draws the terminal itself.
    pub fn take(&mut self) -> String {
        std::mem::take(&mut self.pending).text
    }

    /// Whether standard error can show a status line.
    pub fn is_live(&self) -> bool {
        io::stderr().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
    }

    /// A piece of the agent's message.
    #[inline]
    pub fn message(&mut self, text: &str) {
        let text = if self.output_is_terminal { printable(text) } else { text.into() };
        if text.is_empty() {
            return;
        }
        self.to(Stream::Output).push_str(&text);
        self.output_lacks_line_feed = !text.ends_with('\n');
        if self.layout != Layout::Apart {
            self.open_line = self.output_lacks_line_feed.then_some(Stream::Output);
        }
    }

    /// One line of JSON, which `write` appends without its line feed.
    #[inline]
    pub fn json(&mut self, write: impl FnOnce(&mut String)) {
        let is_terminal = self.output_is_terminal;
        let text = self.to(Stream::Output);
        let start = text.len();
        write(text);
        if is_terminal {
            let line = text.split_off(start);
            text.push_str(&printable(&line));
        }
        text.push('\n');
    }

    /// A line of its own beside the message.
    pub fn note(&mut self, style: Style, line: impl Display) {
        self.end_line();
        self.aside(style, &format!("{line}\n"));
    }

    /// Running text beside the message.
    pub fn aside(&mut self, style: Style, text: &str) {
        let style = if self.has_color { style } else { Style::new() };
        let (text, line_feed) = text.strip_suffix('\n').map_or((text, ""), |text| (text, "\n"));
        let styled = format!("{style}{}{style:#}{line_feed}", printable(text));
        self.to(self.commentary).push_str(&styled);
        self.open_line = line_feed.is_empty().then_some(self.commentary);
    }

    pub fn assume_line_start(&mut self) {
        self.open_line = None;
    }

    /// Draws the status line, unless text has the line. The next output erases it.
    pub fn status(&mut self, line: &str) {
        // A pager or a filter has the screen once it has something to print.
        let is_screen_taken = self.layout == Layout::Piped && self.has_output;
        if self.open_line.is_none() && !is_screen_taken {
            let style = if self.has_color { DIM } else { Style::new() };
            // With wrapping off it takes one row at any width, and from the row's start an
            // echoed `^C` cannot spill into the next.
            let line = format!("\x1b[?7l{style}{}{style:#}\x1b[?7h\r", printable(line));
            self.to(Stream::Error).push_str(&line);
            self.shows_status = true;
        }
    }

    #[inline]
    fn to(&mut self, stream: Stream) -> &mut String {
        if std::mem::take(&mut self.shows_status) {
            self.pending.to(Stream::Error).push_str(ERASE_LINE);
        }
        if self.open_line.is_some_and(|open| open != stream) {
            self.end_line();
        }
        self.has_output |= stream == Stream::Output;
        self.pending.to(stream)
    }

    /// As commentary, so that the piped message stays as the agent wrote it.
    pub fn end_line(&mut self) {
        if self.open_line.take().is_some() {
            self.pending.to(self.commentary).push('\n');
            self.output_lacks_line_feed &= self.layout != Layout::Merged;
        }
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.pending.text.len() >= FULL_BYTES
    }

    pub async fn flush(&mut self) -> io::Result<()> {
        if !self.pending.text.is_empty() {
            self.written().await?;
            let pending = std::mem::replace(&mut self.pending, std::mem::take(&mut self.spare));
            let streams = self.streams.clone();
            self.writing = Some(tokio::task::spawn_blocking(move || pending.write(&streams)));
        }
        Ok(())
    }

    async fn written(&mut self) -> io::Result<()> {
        if let Some(writing) = &mut self.writing {
            let written = writing.await;
            self.writing = None;
            self.spare = written??;
        }
        Ok(())
    }

    /// Completes only if the write under way fails.
    pub async fn failure(&mut self) -> io::Error {
        match self.written().await {
            Ok(()) => std::future::pending().await,
            Err(error) => error,
        }
    }

    pub async fn drain(&mut self) -> io::Result<()> {
        self.flush().await?;
        self.written().await
    }

    pub async fn finish(&mut self) -> io::Result<()> {
        if self.output_lacks_line_feed {
            self.message("\n");
        }
        self.end_line();
        self.to(Stream::Error);
        self.drain().await
    }
}

impl Pending {
    #[inline]
    fn to(&mut self, stream: Stream) -> &mut String {
        if self.runs.last().is_none_or(|(_, last)| *last != stream) {
            self.runs.push((self.text.len(), stream));
        }
        &mut self.text
    }

    fn write(mut self, streams: &Streams) -> io::Result<Self> {
        let ends = self.runs.iter().skip(1).map(|(start, _)| *start).chain([self.text.len()]);
        for (&(start, stream), end) in self.runs.iter().zip(ends) {
            streams.write(stream, &self.text.as_bytes()[start..end])?;
        }
        self.runs.clear();
        self.text.shrink_to((2 * self.text.len()).max(4 * FULL_BYTES));
        self.text.clear();
        Ok(self)
    }
}
