//! Our client against our agent, through each method.

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use turnwire::{
    Agent, Client, Error, Json, RpcError, StopReason, Transport, TurnEvent,
    agent::{self, Peer, Result, Session, Settings, Turn},
    client::ClientBuilder,
    schema::*,
};

use crate::support::{on_threads, on_virtual_time, settle, stalls};

/// Advertises everything, and keeps a log of what reached it.
#[derive(Clone, Default)]
struct Full(Arc<Mutex<Vec<String>>>);

impl Full {
    fn note(&self, entry: impl ToString) -> Result<()> {
        self.0.lock().unwrap().push(entry.to_string());
        Ok(())
    }

    fn log(&self) -> Vec<String> {
        self.0.lock().unwrap().clone()
    }
}

fn options(model: &str) -> Vec<SessionConfigOption> {
    let models = ["small", "large"].map(|name| SessionConfigSelectOption::new(name, name));
    vec![
        SessionConfigOption::select("model", "Model", model.to_owned(), models.to_vec()),
        SessionConfigOption::boolean("fast", "Fast", true),
    ]
}

fn settings() -> Result<Settings> {
    let modes = SessionModeState::new("ask", vec![SessionMode::new("ask", "Ask")]);
    Ok(Settings { modes: Some(modes), config_options: Some(options("small")) })
}

impl Agent for Full {
    async fn initialize(&self, request: InitializeRequest) -> Result<InitializeResponse> {
        Ok(InitializeResponse::new(request.protocol_version).auth_methods(vec![
            AuthMethod::Agent(AuthMethodAgent::new("key", "Key")),
            AuthMethod::Terminal(AuthMethodTerminal::new("tty", "Terminal")),
        ]))
    }

    fn extra_capabilities(&self) -> Value {
        let sessions = json!({ "resume": {}, "list": {}, "close": {}, "delete": {}, "title": {} });
        let auth = json!({ "logout": {}, "status": {} });
        json!({ "loadSession": true, "sessionCapabilities": sessions, "auth": auth })
    }

    async fn authenticate(&self, _: Peer, request: AuthenticateRequest) -> Result<()> {
        self.note(request.method_id)
    }

    async fn logout(&self) -> Result<()> {
        self.note("logout")
    }

    async fn new_session(&self, _: Session, _: NewSessionRequest) -> Result<Settings> {
        if self.log() == ["logout"] { Err(RpcError::auth_required()) } else { settings() }
    }

    async fn load_session(&self, session: Session, _: LoadSessionRequest) -> Result<Settings> {
        for number in 0..5000 {
            session.quote_user(number.to_string()).await?;
        }
        settings()
    }

    async fn resume_session(&self, session: Session, _: ResumeSessionRequest) -> Result<Settings> {
        session.say("back").await?;
        settings()
    }

    async fn list_sessions(&self, request: ListSessionsRequest) -> Result<ListSessionsResponse> {
        let sessions = vec![SessionInfo::new("old", request.cwd.unwrap())];
        Ok(ListSessionsResponse::new(sessions).next_cursor(request.cursor))
    }

    async fn close_session(&self, _: SessionId) -> Result<()> {
        self.note("close")
    }

    async fn delete_session(&self, _: SessionId) -> Result<()> {
        self.note("delete")
    }

    async fn set_mode(&self, _: Session, mode: SessionModeId) -> Result<()> {
        self.note(mode)
    }

    async fn set_config_option(
        &self,
        _: Session,
        request: SetSessionConfigOptionRequest,
    ) -> Result<Vec<SessionConfigOption>> {
        Ok(options(&request.value.as_value_id().unwrap().0))
    }

    async fn prompt(&self, turn: Turn) -> Result<StopReason> {
        match &*turn.text() {
            "wait" => {
                turn.cancelled().await;
                self.note("cancelled")?;
            }
            "copy" => turn.write_file("to/copy", turn.read_file("original").await?).await?,
            "form" => {
                let scope = ElicitationSessionScope::new(turn.session_id().clone());
                let form = ElicitationFormMode::new(scope, ElicitationSchema::new());
                let answer =
                    turn.client().call(CreateElicitationRequest::new(form, "Name?")).await?;
                turn.say(format!("{:?}", answer.action)).await?;
            }
            text => turn.say(text).await?,
        }
        Ok(StopReason::EndTurn)
    }

    async fn request(&self, client: Peer, method: String, params: Json) -> Result<Json> {
        match &*method {
            "_relay" => Ok(client.call_raw("_echo", &params).await?),
            _ => Ok(Json::object([(&*method, &params)])),
        }
    }

    async fn notification(&self, client: Peer, _: String, params: Json) {
        client.notify_raw("auth/status_update", &params).await.unwrap();
    }
}

async fn start(builder: ClientBuilder) -> (Client, Full) {
    let ((near, far), agent) = (Transport::pair(), Full::default());
    tokio::spawn(agent::serve(agent.clone(), far));
    (builder.connect(near).await.unwrap(), agent)
}

async fn answer(session: &turnwire::Session, prompt: &str) -> Result<String, Error> {
    Ok(session.prompt(prompt).await?.text().await?.0)
}

fn code<T: std::fmt::Debug>(result: Result<T, Error>) -> i64 {
    RpcError::from(result.unwrap_err()).code
}

#[test]
fn a_login_takes_only_a_method_that_was_offered() {
    on_virtual_time(async {
        let (client, agent) = start(Client::builder()).await;
        client.call(LogoutRequest::new()).await.unwrap();
        for method in ["other", "tty"] {
            assert_eq!(code(client.call(AuthenticateRequest::new(method)).await), -32602);
        }
        assert!(client.new_session("/").await.unwrap_err().needs_login());
        client.call(AuthenticateRequest::new("key")).await.unwrap();
        client.new_session("/").await.unwrap();
        assert_eq!(agent.log(), ["logout", "key"]);
    });
}

#[test]
fn terminal_logins_and_boolean_options_reach_only_a_client_that_opts_in() {
    on_virtual_time(async {
        let both = json!({ "auth": { "terminal": true }, "session": { "configOptions": { "boolean": {} } } });
        for (capabilities, count) in [(json!({}), 1), (both, 2)] {
            let (client, agent) = start(Client::builder().capabilities(capabilities)).await;
            assert_eq!(client.agent().unwrap().auth_methods.len(), count);
            let session = client.new_session("/").await.unwrap();
            assert_eq!(session.config_options(), options("small")[..count]);
            let changed = session.set_config_option("model", "large").await.unwrap();
            assert_eq!(changed, options("large")[..count]);
            session.set_mode(session.modes().unwrap().current_mode_id).await.unwrap();
            assert_eq!(agent.log(), ["ask"]);
        }
    });
}

#[test]
fn a_load_streams_its_history_in_order_and_then_the_session_works() {
    on_threads(async {
        let (client, _) = start(Client::builder()).await;
        let mut history = client.load_session(LoadSessionRequest::new("old", "/")).await.unwrap();
        for number in 0..5000 {
            let Some(TurnEvent::Update(update)) = history.next().await else { panic!() };
            assert_eq!(update.chunk_text().unwrap(), number.to_string());
        }
        assert!(matches!(history.next().await, Some(TurnEvent::End { count: 5000 })));
        let session = history.outcome().await.unwrap();
        session.set_mode("ask").await.unwrap();
        assert_eq!(answer(&session, "hello").await.unwrap(), "hello");
    });
}

#[test]
fn a_listed_session_resumes_with_its_updates_outside_any_turn() {
    on_virtual_time(async {
        let (client, _) = start(Client::builder()).await;
        let request = ListSessionsRequest::new().cwd(std::path::PathBuf::from("/a")).cursor("2");
        let page = client.call(request).await.unwrap();
        assert_eq!(page.next_cursor.as_deref(), Some("2"));
        let request =
            ResumeSessionRequest::new(page.sessions[0].session_id.clone(), &page.sessions[0].cwd);
        let session = client.resume_session(request).await.unwrap();
        let Some(turnwire::SessionEvent::Update(update)) = session.subscribe().next().await else {
            panic!()
        };
        assert_eq!((update.text().unwrap(), update.stamp.turn), ("back".into(), None));
        assert_eq!(answer(&session, "hello").await.unwrap(), "hello");
    });
}

#[test]
fn closing_or_deleting_cancels_the_turn_first_and_may_be_repeated() {
    on_virtual_time(async {
        for ending in ["close", "delete"] {
            let (client, agent) = start(Client::builder()).await;
            let session = client.new_session("/").await.unwrap();
            let turn = session.prompt("wait").await.unwrap();
            settle().await;
            for _ in 0..2 {
                match ending {
                    "close" => session.clone().close().await.unwrap(),
                    _ => {
                        _ = client
                            .call(DeleteSessionRequest::new(session.id().clone()))
                            .await
                            .unwrap()
                    }
                }
            }
            assert_eq!(turn.outcome().await.unwrap().stop_reason, StopReason::Cancelled);
            assert_eq!(agent.log(), ["cancelled", ending, ending]);
            assert_eq!(code(answer(&session, "hello").await), RpcError::NOT_FOUND);
        }
    });
}

#[test]
fn an_agent_copies_a_file_through_the_client() {
    let folder = tempfile::tempdir().unwrap();
    on_threads(async {
        let (client, _) = start(Client::builder().files()).await;
        let session = client.new_session(&folder).await.unwrap();
        assert_eq!(code(answer(&session, "copy").await), RpcError::NOT_FOUND);
        std::fs::write(folder.path().join("original"), "é\r\n").unwrap();
        answer(&session, "copy").await.unwrap();
    });
    assert_eq!(std::fs::read_to_string(folder.path().join("to/copy")).unwrap(), "é\r\n");
}

#[test]
fn a_form_is_answered() {
    on_virtual_time(async {
        let builder = Client::builder().on(async |_, form: CreateElicitationRequest| {
            assert_eq!(form.message, "Name?");
            Ok(CreateElicitationResponse::new(ElicitationAction::Decline))
        });
        let session = start(builder).await.0.new_session("/").await.unwrap();
        assert_eq!(answer(&session, "form").await.unwrap(), "Decline");
    });
}

#[test]
fn a_dropped_call_is_withdrawn_all_the_way_to_the_last_handler() {
    on_virtual_time(async {
        let (started, mut handlers) = tokio::sync::mpsc::unbounded_channel();
        let builder = Client::builder().on_raw("_echo", move |_, _| {
            let (alive, ended) = tokio::sync::oneshot::channel::<()>();
            started.send(ended).unwrap();
            async move {
                let _alive = alive;
                std::future::pending().await
            }
        });
        let (client, _) = start(builder).await;
        assert!(stalls(client.call_raw("_relay", &json!({}))).await);
        handlers.recv().await.unwrap().await.unwrap_err();
        client.new_session("/").await.unwrap();
    });
}

#[test]
fn extensions_and_newer_methods_pass_both_ways_untouched() {
    on_virtual_time(async {
        let (heard, mut notes) = tokio::sync::mpsc::unbounded_channel();
        let builder = Client::builder()
            .on_raw("_echo", async |_, params| Ok(params))
            .on_notification(move |name, params| {
                heard.send((name, params)).unwrap();
                async {}
            });
        let (client, _) = start(builder).await;
        let params = Json::parse(r#"{"z":1.50,"a":123456789012345678901234567890}"#).unwrap();
        assert_eq!(client.call_raw("_relay", &params).await.unwrap(), params);
        for method in ["auth/status", "session/set_title", "session/fork"] {
            assert_eq!(
                client.call_raw(method, &params).await.unwrap().get(method).unwrap(),
                params
            );
        }
        client.notify_raw("_note", &params).await.unwrap();
        assert_eq!(notes.recv().await.unwrap(), ("auth/status_update".into(), params));
    });
}
