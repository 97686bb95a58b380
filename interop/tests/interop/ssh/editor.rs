//! An editor on the official SDK, which knows nothing of turnwire, while its ssh connection breaks.

use std::{path::Path, process::Stdio};

use agent_client_protocol::{
    Agent, ByteStreams, Client, Error, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{ConnectionTo, schema::*},
};
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use crate::{
    sdks::Project,
    support::{in_time, output_of, sshd::Sshd},
};

struct Editor {
    agent: ConnectionTo<Agent>,
    session: SessionId,
    chunks: mpsc::UnboundedReceiver<String>,
    /// Open permission dialogs. Sending to one allows it.
    dialogs: mpsc::UnboundedReceiver<oneshot::Sender<()>>,
}

impl Editor {
    fn prompt(&self, text: &str) -> impl Future<Output = StopReason> + use<> {
        let request = PromptRequest::new(self.session.clone(), vec![text.to_owned().into()]);
        let response = self.agent.send_request(request).block_task();
        async { response.await.unwrap().stop_reason }
    }

    /// Only the far side can answer this, so the link is up afterwards.
    async fn round_trip(&self) {
        let listing = self.agent.send_request(ListSessionsRequest::new()).block_task().await;
        assert_eq!(listing.unwrap().sessions.len(), 1);
    }

    fn take_chunks(&mut self) -> Vec<String> {
        std::iter::from_fn(|| self.chunks.try_recv().ok()).collect()
    }
}

async fn edit(sshd: &Sshd, cwd: &Path, work: impl AsyncFnOnce(Editor)) {
    let mut acp = sshd.turnwire(&["acp", "--agent", "demo"]);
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

#[tokio::test]
async fn each_chunk_arrives_once_through_cuts() {
    let (project, sshd) = (Project::new(), Sshd::start().await);
    edit(&sshd, project.0.path(), async |mut editor| {
        // It streams until cancelled, so every cut is mid-turn on a machine of any speed.
        let turn = editor.prompt("stream 1000000 10 5");
        let mut seen = Vec::new();
        for _ in 0..5 {
            seen.extend(editor.take_chunks());
            seen.push(editor.chunks.recv().await.unwrap());
            sshd.cut();
            editor.round_trip().await;
        }
        editor.agent.send_notification(CancelNotification::new(editor.session.clone())).unwrap();
        assert_eq!(turn.await, StopReason::Cancelled);
        seen.extend(editor.take_chunks());

        let log = output_of(&mut sshd.host.turnwire(&["log", "--json", &editor.session.0])).await;
        let sent = log.matches("agent_message_chunk").count();
        assert_eq!(seen, (0..sent).map(|index| format!("{index:010}")).collect::<Vec<_>>());
    })
    .await;
}

#[tokio::test]
async fn an_open_permission_dialog_stays_valid_through_cuts() {
    let (project, sshd) = (Project::new(), Sshd::start().await);
    edit(&sshd, project.0.path(), async |mut editor| {
        for (file, is_link_down) in [("up.txt", false), ("down.txt", true)] {
            let turn = editor.prompt(&format!("write {file}"));
            let dialog = editor.dialogs.recv().await.unwrap();
            for _ in 0..2 {
                sshd.cut();
                editor.round_trip().await;
            }
            assert_eq!(project.read(file), None);
            if is_link_down {
                sshd.cut();
            }
            dialog.send(()).unwrap();
            assert_eq!(turn.await, StopReason::EndTurn);
            assert!(project.read(file).is_some());
            assert_eq!(editor.take_chunks().concat().matches(&format!("Wrote {file}")).count(), 1);
            assert!(editor.dialogs.is_empty(), "the editor was asked twice");
        }
    })
    .await;
}
