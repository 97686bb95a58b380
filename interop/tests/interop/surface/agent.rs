//! An agent that serves and calls every stable method.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};

use serde_json::{Value, json};
use turnwire::{
    Agent, Json, RpcError, StopReason,
    agent::{Peer, Result, Session, Settings, Turn},
    schema::*,
};

use crate::support::typed;

#[derive(Default)]
pub struct Complete {
    logged_in: AtomicBool,
}

fn options(is_fast: bool) -> Value {
    json!([
        {"id": "fast", "name": "Fast", "type": "boolean", "currentValue": is_fast},
        {"id": "model", "name": "Model", "type": "select", "currentValue": "small",
            "options": [{"value": "small", "name": "Small"}]},
    ])
}

fn settings() -> Settings {
    let modes = json!({"currentModeId": "ask", "availableModes": [{"id": "ask", "name": "Ask"}]});
    Settings { modes: typed(modes), config_options: typed(options(false)) }
}

/// One update of each kind, but for the three that [`Session`] writes by hand.
fn updates() -> Vec<Value> {
    let text = json!({"type": "text", "text": "t"});
    let diff = json!({"type": "diff", "path": "/a", "newText": "b"});
    let entry = json!({"content": "Look", "priority": "high", "status": "pending"});
    let command = json!({"name": "test", "description": "Run the tests"});
    let tagged = |(kind, mut update): (&str, Value)| {
        update["sessionUpdate"] = kind.into();
        update
    };
    [
        ("tool_call", json!({"toolCallId": "c", "title": "Edit", "content": [diff]})),
        ("tool_call_update", json!({"toolCallId": "c", "status": "completed"})),
        ("plan", json!({"entries": [entry]})),
        ("plan_update", json!({"plan": {"type": "markdown", "planId": "p", "content": "# P"}})),
        ("plan_removed", json!({"planId": "p"})),
        ("available_commands_update", json!({"availableCommands": [command]})),
        ("current_mode_update", json!({"currentModeId": "ask"})),
        ("config_option_update", json!({"configOptions": options(true)})),
        ("session_info_update", json!({"title": "T"})),
        ("usage_update", json!({"used": 1, "size": 2})),
        ("notice", json!({"severity": "info", "title": "N"})),
        ("compaction_update", json!({"compactionId": "k", "status": "in_progress"})),
        ("compaction_summary_chunk", json!({"compactionId": "k", "content": text})),
        ("subagent_update", json!({"sessionId": "child"})),
        ("session_message", json!({"messageId": "m"})),
        ("session_message_chunk", json!({"messageId": "m", "content": text})),
    ]
    .map(tagged)
    .into()
}

async fn send_updates(turn: &Turn) -> Result<()> {
    turn.quote_user("q").await?;
    turn.think("t").await?;
    for update in updates() {
        // The version of the schema crate that the official SDK pins lacks the newest kinds.
        match serde_json::from_value(update.clone()) {
            Ok(update) => turn.update(update).await?,
            Err(_) => turn.update_raw(&update.into()).await?,
        }
    }
    Ok(turn.say("sent").await?)
}

async fn use_files(turn: &Turn) -> Result<()> {
    assert!(turn.ask("Write").await.is_allowed());
    turn.write_file("note.txt", "noted").await?;
    turn.read_file("missing.txt").await.unwrap_err();
    Ok(turn.say(turn.read_file("note.txt").await?).await?)
}

async fn use_terminals(turn: &Turn) -> Result<()> {
    let (client, id) = (turn.client(), || turn.session_id().clone());
    for (script, is_killed) in [("printf ran", false), ("exec sleep 600", true)] {
        let create = CreateTerminalRequest::new(id(), "sh").args(vec!["-c".into(), script.into()]);
        let terminal = client.call(create).await?.terminal_id;
        if is_killed {
            client.call(KillTerminalRequest::new(id(), terminal.clone())).await?;
        }
        let exit = client.call(WaitForTerminalExitRequest::new(id(), terminal.clone())).await?;
        assert_eq!(exit.exit_status.exit_code == Some(0), !is_killed);
        turn.say(client.call(TerminalOutputRequest::new(id(), terminal.clone())).await?.output)
            .await?;
        client.call(ReleaseTerminalRequest::new(id(), terminal)).await?;
    }
    Ok(())
}

async fn elicit(turn: &Turn) -> Result<()> {
    let form = json!({"type": "object", "properties": {"name": {"type": "string"}}});
    for mut request in [
        json!({"mode": "form", "requestedSchema": form}),
        json!({"mode": "url", "elicitationId": "e", "url": "https://example.com/"}),
    ] {
        request["sessionId"] = json!(turn.session_id());
        request["message"] = "Who?".into();
        let answer = json!(turn.client().call(typed::<CreateElicitationRequest>(request)).await?);
        turn.say(answer["action"].as_str().unwrap()).await?;
    }
    Ok(turn.client().notify(CompleteElicitationNotification::new("e")).await?)
}

impl Agent for Complete {
    async fn initialize(&self, _: InitializeRequest) -> Result<InitializeResponse> {
        Ok(typed(json!({
            "protocolVersion": 1,
            "authMethods": [{"id": "key", "name": "Key"}],
            "agentCapabilities": {
                "loadSession": true,
                "auth": {"logout": {}},
                "sessionCapabilities": {"list": {}, "resume": {}, "close": {}, "delete": {}},
            },
        })))
    }

    fn extra_capabilities(&self) -> Value {
        json!({"auth": {"status": {}}, "sessionCapabilities": {"title": {}}})
    }

    async fn prompt(&self, turn: Turn) -> Result<StopReason> {
        match turn.text().as_str() {
            "updates" => send_updates(&turn).await?,
            "files" => use_files(&turn).await?,
            "terminals" => use_terminals(&turn).await?,
            "elicit" => elicit(&turn).await?,
            "withdraw" => withdraw(turn.client().call_raw("_never", &json!({}))).await,
            "wait" => turn.cancelled().await,
            other => panic!("told to {other}"),
        }
        Ok(StopReason::EndTurn)
    }

    async fn authenticate(&self, client: Peer, _: AuthenticateRequest) -> Result<()> {
        self.logged_in.store(true, SeqCst);
        Ok(client.notify_raw("auth/status_update", &self.status()).await?)
    }

    async fn logout(&self) -> Result<()> {
        self.logged_in.store(false, SeqCst);
        Ok(())
    }

    async fn new_session(&self, _: Session, _: NewSessionRequest) -> Result<Settings> {
        self.logged_in.load(SeqCst).then(settings).ok_or_else(RpcError::auth_required)
    }

    async fn load_session(&self, session: Session, _: LoadSessionRequest) -> Result<Settings> {
        session.say("earlier").await?;
        Ok(settings())
    }

    async fn resume_session(&self, _: Session, _: ResumeSessionRequest) -> Result<Settings> {
        Ok(settings())
    }

    async fn list_sessions(&self, _: ListSessionsRequest) -> Result<ListSessionsResponse> {
        Ok(ListSessionsResponse::new(vec![SessionInfo::new("old", "/")]))
    }

    async fn delete_session(&self, _: SessionId) -> Result<()> {
        Ok(())
    }

    async fn set_mode(&self, _: Session, mode: SessionModeId) -> Result<()> {
        (&*mode.0 == "ask").then_some(()).ok_or_else(|| RpcError::invalid_params("no such mode"))
    }

    async fn set_config_option(
        &self,
        _: Session,
        request: SetSessionConfigOptionRequest,
    ) -> Result<Vec<SessionConfigOption>> {
        Ok(typed(options(json!(request)["value"] == true)))
    }

    async fn request(&self, _: Peer, method: String, params: Json) -> Result<Json> {
        match method.as_str() {
            "auth/status" => Ok(self.status().into()),
            "session/set_title" => Ok(json!({"title": params.get_text("title")}).into()),
            "_never" => std::future::pending().await,
            _ => Err(RpcError::method_not_found(&method)),
        }
    }
}

impl Complete {
    fn status(&self) -> Value {
        json!({"state": if self.logged_in.load(SeqCst) { "authenticated" } else { "unauthenticated" }})
    }
}

/// Sends a call, and drops it before its answer.
pub async fn withdraw(call: impl Future) {
    tokio::select! {
        biased;
        _ = call => panic!("the call was answered"),
        () = tokio::task::yield_now() => {}
    }
}
