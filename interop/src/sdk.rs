//! The scenario on the official Rust SDK, over any of its transports.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
};

use agent_client_protocol::{
    Agent, Client, ConnectTo, Error, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{ConnectionTo, schema::*},
};
use tokio::sync::Notify;

use crate::{PROMPTS, updates};

struct Log<T>(Mutex<Vec<T>>);

impl<T> Default for Log<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> Log<T> {
    fn push(&self, entry: T) {
        self.0.lock().expect("no holder panics").push(entry);
    }

    fn entries(&self) -> Vec<T> {
        self.0.lock().expect("no holder panics").clone()
    }
}

#[derive(Default)]
struct Copier {
    cwd: Mutex<PathBuf>,
    history: Log<SessionUpdate>,
    cancelled: Notify,
}

impl Copier {
    async fn turn(
        &self,
        request: PromptRequest,
        client: ConnectionTo<Client>,
    ) -> Result<StopReason, Error> {
        let [ContentBlock::Text(TextContent { text: prompt, .. })] = &request.prompt[..] else {
            return Err(Error::invalid_params());
        };
        let id = || request.session_id.clone();
        let send = |update: SessionUpdate| {
            self.history.push(update.clone());
            client.send_notification(SessionNotification::new(id(), update))
        };
        self.history.push(updates::user(prompt));
        updates::opening(prompt).try_for_each(send)?;
        let options = vec![
            PermissionOption::new("no", "No", PermissionOptionKind::RejectOnce),
            PermissionOption::new("yes", "Yes", PermissionOptionKind::AllowOnce),
        ];
        let question = RequestPermissionRequest::new(id(), updates::question(prompt), options);
        let answer = client.send_request(question).block_task().await?;
        let RequestPermissionOutcome::Selected(chosen) = answer.outcome else {
            self.cancelled.notified().await;
            return send(updates::closing(prompt, false)).map(|()| StopReason::Cancelled);
        };
        let is_allowed = &*chosen.option_id.0 == "yes";
        if is_allowed {
            let cwd = self.cwd.lock().expect("no holder panics").clone();
            let read = ReadTextFileRequest::new(id(), cwd.join("input.txt"));
            let text = client.send_request(read).block_task().await?.content;
            let write = WriteTextFileRequest::new(id(), cwd.join(format!("{prompt}.txt")), text);
            client.send_request(write).block_task().await?;
        }
        send(updates::closing(prompt, is_allowed)).map(|()| StopReason::EndTurn)
    }
}

/// The scenario's agent, for one session.
pub fn agent() -> impl ConnectTo<Client> {
    let copier = Arc::new(Copier::default());
    let [opener, loader, prompter] = [copier.clone(), copier.clone(), copier.clone()];
    Agent
        .v1()
        .on_receive_request(
            async |_: InitializeRequest, responder, _| {
                let capabilities = AgentCapabilities::new().load_session(true);
                responder.respond(
                    InitializeResponse::new(ProtocolVersion::V1).agent_capabilities(capabilities),
                )
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: NewSessionRequest, responder, _| {
                *opener.cwd.lock().expect("no holder panics") = request.cwd;
                responder.respond(NewSessionResponse::new("only"))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: LoadSessionRequest, responder, client: ConnectionTo<Client>| {
                for update in loader.history.entries() {
                    client.send_notification(SessionNotification::new(
                        request.session_id.clone(),
                        update,
                    ))?;
                }
                responder.respond(LoadSessionResponse::new())
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async move |request: PromptRequest, responder, client: ConnectionTo<Client>| {
                let copier = prompter.clone();
                client.clone().spawn(async move {
                    responder.respond(PromptResponse::new(copier.turn(request, client).await?))
                })
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |_: CancelNotification, _| {
                copier.cancelled.notify_one();
                Ok(())
            },
            on_receive_notification!(),
        )
}

/// Plays the client in `cwd`, and gives its transcript. Given an `earlier` session, it only loads that.
pub async fn client(
    transport: impl ConnectTo<Client> + 'static,
    cwd: &Path,
    earlier: Option<&str>,
) -> Result<Vec<String>, Error> {
    let transcript = Arc::new(Log::default());
    let (heard, asked) = (transcript.clone(), transcript.clone());
    let client = Client
        .v1()
        .on_receive_notification(
            async move |notification: SessionNotification, _| {
                heard.push(updates::describe(&notification.update));
                Ok(())
            },
            on_receive_notification!(),
        )
        .on_receive_request(
            async move |request: RequestPermissionRequest,
                        responder,
                        agent: ConnectionTo<Agent>| {
                let title = request.tool_call.fields.title.unwrap_or_default();
                asked.push(format!("permission {title}"));
                let kind = format!("{title}_once");
                let outcome =
                    match request.options.into_iter().find(|it| serde_json::json!(it.kind) == kind)
                    {
                        Some(option) => RequestPermissionOutcome::Selected(
                            SelectedPermissionOutcome::new(option.option_id),
                        ),
                        None => {
                            agent.send_notification(CancelNotification::new(request.session_id))?;
                            RequestPermissionOutcome::Cancelled
                        }
                    };
                responder.respond(RequestPermissionResponse::new(outcome))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: ReadTextFileRequest, responder, _| {
                let text =
                    std::fs::read_to_string(request.path).map_err(Error::into_internal_error)?;
                responder.respond(ReadTextFileResponse::new(text))
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |request: WriteTextFileRequest, responder, _| {
                std::fs::write(request.path, request.content)
                    .map_err(Error::into_internal_error)?;
                responder.respond(WriteTextFileResponse::new())
            },
            on_receive_request!(),
        );
    let play = async |agent: ConnectionTo<Agent>| {
        let files = FileSystemCapabilities::new().read_text_file(true).write_text_file(true);
        let hello = InitializeRequest::new(ProtocolVersion::V1)
            .client_capabilities(ClientCapabilities::new().fs(files));
        agent.send_request(hello).block_task().await?;
        let (id, prompts) = match earlier {
            Some(id) => (SessionId::new(id), &[][..]),
            None => {
                let session = agent.send_request(NewSessionRequest::new(cwd)).block_task().await?;
                (session.session_id, &PROMPTS[..])
            }
        };
        for &prompt in prompts {
            let request = PromptRequest::new(id.clone(), vec![prompt.to_owned().into()]);
            let reason =
                serde_json::json!(agent.send_request(request).block_task().await?.stop_reason);
            transcript.push(format!("stop {}", reason.as_str().unwrap_or_default()));
        }
        agent.send_request(LoadSessionRequest::new(id, cwd)).block_task().await?;
        transcript.push("loaded".into());
        Ok(transcript.entries())
    };
    client.connect_with(transport, play).await
}
