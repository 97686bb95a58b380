//! This process's standard input and output.

use std::io;

use super::{
    FrameReader, FrameWriter, Transport,
    stream::{StreamReader, StreamWriter},
};
use crate::unix::StandardStreams;

impl Transport {
    /// This process's standard input and output. Print nothing else to standard output.
    ///
    /// Pipes and sockets are non-blocking until the transport is dropped, which is several times
    /// faster than going through a thread, as files and terminals must. Closing the writer ends
    /// such an output for good, so that the peer need not wait for this process to exit.
    pub fn stdio() -> io::Result<Self> {
        let streams = StandardStreams::open()?;
        let reader: Box<dyn FrameReader> = match streams.input {
            Some(input) => Box::new(StreamReader::new(input)),
            None => Box::new(StreamReader::new(tokio::io::stdin())),
        };
        let writer: Box<dyn FrameWriter> = match streams.output {
            Some(output) => Box::new(StreamWriter::new(output)),
            None => Box::new(StreamWriter::new(tokio::io::stdout())),
        };
        Ok(Self { reader, writer })
    }
}
