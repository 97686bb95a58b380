//! `--client-tools`: files and terminals for the agent. A write or a command waits for approval.

use std::path::Path;

use serde_json::{Value, json};
use tokio::sync::{mpsc, oneshot};
use tokio_util::sync::CancellationToken;
use turnwire::{
    Client, RpcError,
    client::{ClientBuilder, Files, PermissionChoice, Terminals},
    schema::{
        CreateTerminalRequest, CreateTerminalResponse, ReadTextFileRequest, SessionId,
        WriteTextFileRequest, WriteTextFileResponse,
    },
};

use crate::{approval::Permission, render::quoted};

/// A write or a command that awaits its verdict. Dropping it rejects.
pub struct Action {
    /// What it would do, as a permission request.
    pub permission: Permission,
    /// This is cancelled if the agent withdraws its request.
    pub withdrawn: CancellationToken,
    verdict: oneshot::Sender<bool>,
}

impl Action {
    pub fn decide(self, is_allowed: bool) {
        _ = self.verdict.send(is_allowed);
    }
}

#[derive(Clone)]
pub struct ClientTools {
    terminals: Terminals,
    actions: mpsc::Sender<Action>,
}

impl ClientTools {
    /// Further actions wait in their handlers, whose number the connection limits.
    pub fn new() -> (Self, mpsc::Receiver<Action>) {
        let (actions, queue) = mpsc::channel(1);
        (Self { terminals: Terminals::default(), actions }, queue)
    }

    /// The handlers own the terminals, so these are killed when the connection closes.
    pub fn offer(self, builder: ClientBuilder) -> ClientBuilder {
        let writer = self.clone();
        builder
            .files()
            .terminals(&self.terminals)
            .on(move |client, request| writer.clone().write(client, request))
            .on(move |client, request| self.clone().run(client, request))
    }

    async fn write(
        self,
        client: Client,
        request: WriteTextFileRequest,
    ) -> Result<WriteTextFileResponse, RpcError> {
        let roots = client.roots(&request.session_id)?;
        let name = request.path.strip_prefix(&roots[0]).unwrap_or(&request.path).display();
        let files = Files::new(roots);
        let read = ReadTextFileRequest::new(request.session_id.clone(), &request.path);
        // Reading no lines fails only where writing would, so nobody is asked in vain.
        let (verb, old) = match files.clone().read(read.clone().limit(0)).await {
            Err(error) if error.code == RpcError::NOT_FOUND => ("Write", None),
            Err(error) => return Err(error),
            Ok(_) => match files.clone().read(read).await {
                Ok(old) => ("Write", Some(old.content)),
                Err(_) => ("Replace all of", Some(String::new())),
            },
        };
        let (path, new) = (&request.path, &request.content);
        let diff = json!({ "type": "diff", "path": path, "oldText": old, "newText": new });
        let call = json!({ "title": format!("{verb} {name}"), "kind": "edit", "content": [diff] });
        self.approve(&request.session_id, call).await?;
        files.write(request).await
    }

    async fn run(
        self,
        client: Client,
        request: CreateTerminalRequest,
    ) -> Result<CreateTerminalResponse, RpcError> {
        let roots = client.roots(&request.session_id)?;
        self.approve(&request.session_id, describe_command(&request, &roots[0])).await?;
        self.terminals.create(request, &roots[0])
    }

    async fn approve(&self, session: &SessionId, mut call: Value) -> Result<(), RpcError> {
        call["toolCallId"] = uuid::Uuid::new_v4().to_string().into();
        let option = |name: &str, kind: &str| PermissionChoice {
            option_id: kind.into(),
            name: name.into(),
            kind: kind.into(),
        };
        let options = vec![option("Allow", "allow_once"), option("Reject", "reject_once")];
        let permission = Permission { session: session.to_string(), call: call.into(), options };
        let (verdict, is_allowed) = oneshot::channel();
        let withdrawn = CancellationToken::new();
        // A withdrawn request's handler is dropped, and this guard with it.
        let _guard = withdrawn.clone().drop_guard();
        _ = self.actions.send(Action { permission, withdrawn, verdict }).await;
        match is_allowed.await {
            Ok(true) => Ok(()),
            _ => Err(RpcError::internal("The user did not allow this")),
        }
    }
}

fn describe_command(request: &CreateTerminalRequest, cwd: &Path) -> Value {
    let mut line = request.command.clone();
    line.extend(request.args.iter().map(|argument| format!(" {}", quoted(argument))));
    let mut input = json!({});
    if let Some(other) = request.cwd.as_ref().filter(|other| *other != cwd) {
        input["cwd"] = json!(other);
    }
    if !request.env.is_empty() {
        let env =
            request.env.iter().map(|it| format!("{}={}", quoted(&it.name), quoted(&it.value)));
        input["env"] = env.collect::<Vec<_>>().join(" ").into();
    }
    json!({ "title": format!("Run {line}"), "kind": "execute", "rawInput": input })
}
