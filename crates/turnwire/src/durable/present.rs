//! Joins an editor's transport to a resumer.

use std::time::Duration;

use tokio::time::{Instant, sleep_until};
use turnwire_proto::{
    Message,
    durable::{Presenter, PresenterOptions},
};

use super::{Connector, Event, Resumer, new_prompt_key, wire};
use crate::{CloseReason, RpcError, Transport, internal::Outbox};

/// After the editor's input ends, how long its last requests have to reach the host.
const LAST_REQUESTS: Duration = Duration::from_secs(5);
/// With this much unsent, an editor that only writes must wait.
const MAX_UNSENT_BYTES: usize = 128 << 20;
const MAX_RESERVED_BYTES: usize = 256 << 10;

/// How [`present`] treats an editor.
pub struct Presentation {
    /// Replaces the directory that the editor names, for a host whose paths differ.
    pub cwd: Option<String>,
    /// Hears why the link is down, and `None` when it is back.
    pub on_link: LinkWatcher,
    /// Whether the editor's MCP servers that are programs stay behind with their secrets, since the
    /// host is another machine.
    pub withholds_local_servers: bool,
    /// Hears the agents' standard error. It must not block.
    pub on_stderr: Option<Box<dyn FnMut(String) + Send>>,
}

/// Hears why the link to a host is down, and `None` when it is back.
pub type LinkWatcher = Box<dyn FnMut(Option<&str>) + Send>;

impl Default for Presentation {
    fn default() -> Self {
        Self {
            cwd: None,
            on_link: Box::new(|_| {}),
            withholds_local_servers: false,
            on_stderr: None,
        }
    }
}

impl Transport {
    /// A host's durable sessions as an ordinary agent, for a [`Client`](crate::Client). Turns,
    /// permission requests and cancels go on across any number of broken links.
    pub fn durable(connector: impl Connector) -> Self {
        let (near, far) = Self::pair();
        tokio::spawn(present(far, Resumer::new(connector), Presentation::default()));
        near
    }
}

/// Shows a host to `editor` as one ordinary ACP agent, until the editor leaves. Its turns go on.
///
/// # Errors
///
/// When the host cannot be reached or refuses us, after failing what the editor waits for; or when
/// the editor's own connection breaks.
pub async fn present(
    mut editor: Transport,
    mut resumer: Resumer,
    options: Presentation,
) -> Result<(), CloseReason> {
    let Presentation { cwd, mut on_link, withholds_local_servers, mut on_stderr } = options;
    let options = PresenterOptions { directory: cwd, withholds_local_servers };
    let mut presenter = Presenter::new(new_prompt_key(), options);
    if on_stderr.is_some() {
        resumer.rules_mut().ask_for_stderr();
    }
    let (outbox, mut frames) = (Outbox::start_lean(editor.writer), Vec::new());
    let _hang_up = outbox.hang_up_on_drop();
    let mut output_ended = std::pin::pin!(outbox.finished());
    let (mut input_end, mut last_size) = (None, 0);
    let reason = loop {
        resumer.flush();
        let mut out = std::mem::take(presenter.to_editor());
        if !out.is_empty() {
            last_size = out.len();
            _ = outbox.push(|batch| batch.take_from(&mut out));
        }
        drop(out);
        let is_waiting = resumer.rules().has_pending();
        let (may_read, deadline) = match &input_end {
            Some((reason, _)) if !is_waiting => break CloseReason::clone(reason),
            Some((_, deadline)) => (false, Some(*deadline)),
            None => (outbox.queued_bytes() < MAX_UNSENT_BYTES, None),
        };
        let is_full = outbox.is_full();
        tokio::select! {
            biased;
            read = editor.reader.read(&mut frames), if may_read => {
                for frame in frames.drain(..) {
                    presenter.handle_editor(resumer.rules_mut(), Message::parse(frame));
                }
                input_end = read.err().map(|reason| (reason, Instant::now() + LAST_REQUESTS));
            }
            // Only once the editor has spoken, so that a failure has a request to answer.
            event = resumer.next(), if !is_full && presenter.has_begun() => match event {
                Ok(first) => {
                    presenter.to_editor().reserve(last_size.min(MAX_RESERVED_BYTES));
                    let mut next = Some(first);
                    while let Some(event) = next {
                        match event {
                            Event::Offline(reason) => on_link(Some(&reason)),
                            Event::Online => on_link(None),
                            Event::Notification { method, params } if method == wire::STDERR => {
                                if let Some((hear, text)) = on_stderr.as_mut().zip(params.get_text("text")) {
                                    hear(text);
                                }
                            }
                            event => presenter.handle_event(resumer.rules_mut(), event),
                        }
                        next = resumer.try_next();
                    }
                }
                Err(reason) => break reason,
            },
            () = outbox.room(), if is_full => {}
            _ = &mut output_ended => return Ok(()),
            () = async { sleep_until(deadline.unwrap_or_else(Instant::now)).await }, if deadline.is_some() => {
                break CloseReason::PeerClosed;
            }
        }
    };
    presenter.fail_all(&match &reason {
        CloseReason::PeerClosed => {
            RpcError::internal("The editor left; the session goes on without it")
        }
        reason => RpcError::internal(reason),
    });
    _ = outbox.push(|batch| batch.append(presenter.to_editor()));
    outbox.hang_up();
    outbox.finished().await;
    if reason == CloseReason::PeerClosed && input_end.is_some() { Ok(()) } else { Err(reason) }
}
