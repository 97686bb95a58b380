//! An editor on the official SDK, which knows nothing of turnwire.

use std::{path::Path, process::Stdio};

use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{ConnectionTo, schema::*},
};
use tokio::{
    process::Command,
    sync::{mpsc, oneshot},
};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use super::{host::Host, in_time, output_of};

pub struct Editor {
    agent: ConnectionTo<Agent>,
    pub session: SessionId,
    pub chunks: mpsc::UnboundedReceiver<String>,
    /// Open permission dialogs. Sending to one allows it.
    pub dialogs: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
}

impl Editor {
    pub fn prompt(&self, text: &str) -> impl Future<Output = StopReason> + use<> {
        let request = PromptRequest::new(self.session.clone(), vec![text.to_owned().into()]);
        let response = self.agent.send_request(request).block_task();
        async { response.await.unwrap().stop_reason }
    }

    /// Only the far side can answer this, so the link is up afterwards.
    pub async fn round_trip(&self) {
        let listing = self.agent.send_request(ListSessionsRequest::new()).block_task().await;
        assert_eq!(listing.unwrap().sessions.len(), 1);
    }

    /// Opens another session, which the next prompts go to.
    pub async fn open(&mut self, cwd: &Path) {
        let opened = self.agent.send_request(NewSessionRequest::new(cwd)).block_task().await;
        self.session = opened.unwrap().session_id;
    }

    /// Runs a turn that streams until `meanwhile` has ended, on a machine of any speed. Its chunks
    /// must then be exactly those in the journal of `host`.
    pub async fn stream_through(&mut self, host: &Host, meanwhile: impl AsyncFnOnce(&Self)) {
        let turn = self.prompt("stream 1000000 10 5");
        let mut seen = vec![self.chunks.recv().await.unwrap()];
        meanwhile(self).await;
        self.agent.send_notification(CancelNotification::new(self.session.clone())).unwrap();
        assert_eq!(turn.await, StopReason::Cancelled);
        seen.extend(self.take_chunks());

        let log = output_of(&mut host.turnwire(&["log", "--json", &self.session.0])).await;
        let sent = log.matches("agent_message_chunk").count();
        assert_eq!(log.matches("turn_started").count(), 1);
        assert_eq!(seen, (0..sent).map(|index| format!("{index:010}")).collect::<Vec<_>>());
    }

    /// Waits for a chunk that has not come yet.
    pub async fn hears_more(&self) {
        let before = self.chunks.len();
        while self.chunks.len() == before {
            tokio::time::sleep(std::time::Duration::from_millis(5)).await;
        }
    }

    pub fn take_chunks(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.chunks.try_recv().ok()).collect()
    }
}

/// Launches `acp` as its agent, and opens a session.
pub async fn edit(mut acp: Command, cwd: &Path, work: impl AsyncFnOnce(Editor)) {
    let mut acp = acp.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let (output, input) = acp.stdin.take().zip(acp.stdout.take()).unwrap();
    let (show, chunks) = mpsc::unbounded_channel();
    let (ask, dialogs) = mpsc::unbounded_channel();
    let client = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                if let SessionUpdate::AgentMessageChunk(chunk) = notification.update
                    && let ContentBlock::Text(content) = chunk.content
                {
                    show.send(content.text).map_err(Error::into_internal_error)?;
                }
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest,
                        responder,
                        agent: ConnectionTo<Agent>| {
                let (dialog, allowed) = oneshot::channel();
                ask.send(dialog).unwrap();
                let mut options = request.options.into_iter();
                let allow = options.find(|it| it.kind == PermissionOptionKind::AllowOnce).unwrap();
                agent.spawn(async move {
                    allowed.await.map_err(Error::into_internal_error)?;
                    assert!(!responder.cancellation().is_cancelled(), "the dialog was withdrawn");
                    let choice = SelectedPermissionOutcome::new(allow.option_id);
                    let outcome = RequestPermissionOutcome::Selected(choice);
                    responder.respond(RequestPermissionResponse::new(outcome))
                })
            },
            on_receive_request!(),
        );
    let run = async |agent: ConnectionTo<Agent>| {
        agent.send_request(InitializeRequest::new(ProtocolVersion::V1)).block_task().await?;
        let session =
            agent.send_request(NewSessionRequest::new(cwd)).block_task().await?.session_id;
        work(Editor { agent, session, chunks, dialogs }).await;
        Ok(())
    };
    let transport = ByteStreams::new(output.compat_write(), input.compat());
    in_time(client.connect_with(transport, run)).await.unwrap();
    assert!(in_time(acp.wait()).await.unwrap().success());
}
