//! Turns each request other than a prompt into a call on the [`Agent`].

use std::{path::Path, sync::Arc};

use serde::Serialize;
use serde_json::{Value, json};
use turnwire_proto::{Gate, Handshake, Method};

use super::{
    Agent, Result, Session, Settings,
    serve::Server,
    sessions::{Open, PlaceInLine},
};
use crate::{Json, ProtocolVersion, Request, RpcError, connection::Responder, schema::*};

/// The requests that wait for a session's earlier turns, and that its later turns wait for.
pub(super) const IN_LINE: [&str; 4] = [
    LoadSessionRequest::METHOD,
    ResumeSessionRequest::METHOD,
    CloseSessionRequest::METHOD,
    DeleteSessionRequest::METHOD,
];

impl<A: Agent> Server<A> {
    pub(super) async fn initialize(&self, params: Json) -> Result<Json> {
        let client: Value = params.decode()?;
        let mut response = self.agent.initialize(params.decode()?).await?;
        response.protocol_version = ProtocolVersion::V1;
        let mut handshake = Handshake { client, agent: Value::Null };
        if !handshake.allows(Gate::TERMINAL_LOGIN, None) {
            response.auth_methods.retain(|method| !matches!(method, AuthMethod::Terminal(_)));
        }
        handshake.agent = encode(&response)?.decode()?;
        Handshake::merge(
            &mut handshake.agent["agentCapabilities"],
            self.agent.extra_capabilities(),
        );
        let result = encode(&handshake.agent);
        _ = self.client.0.handshake.set(handshake);
        result
    }

    /// `place` is there for the methods of [`IN_LINE`].
    pub(super) async fn dispatch(
        &self,
        mut responder: Responder,
        method: String,
        params: Json,
        mut place: Option<PlaceInLine>,
    ) {
        if let Some(place) = &mut place {
            place.wait().await;
        }
        let mut opened = None;
        let handler = self.call(method, params, &mut place, &mut opened);
        let Some(response) = responder.cancelled().run_until_cancelled(handler).await else {
            return;
        };
        match opened {
            Some(session) => session.release(|| _ = responder.respond(&response)),
            None => _ = responder.respond(&response),
        }
    }

    async fn call(
        &self,
        method: String,
        params: Json,
        place: &mut Option<PlaceInLine>,
        opened: &mut Option<Session>,
    ) -> Result<Json> {
        let (agent, client) = (&self.agent, self.client.clone());
        let named = || self.sessions.get(&session_id(&params)?);
        let settings = match Method::gate_of(&method) {
            Gate::Session(_) => Some(named()?.settings),
            _ => None,
        };
        client.0.check_inbound(&method, settings.as_deref())?;
        let done = |()| Json::object([]);
        let (session, settings) = match method.as_str() {
            NewSessionRequest::METHOD => {
                let request: NewSessionRequest = params.decode()?;
                let session = self.session(agent.new_session_id(), &request.cwd, true)?;
                place.insert(self.sessions.line_up(&session.session_id().0)?.0).wait().await;
                (session.clone(), agent.new_session(session, request).await?)
            }
            LoadSessionRequest::METHOD => {
                let request: LoadSessionRequest = params.decode()?;
                let session = self.session(request.session_id.clone(), &request.cwd, false)?;
                (session.clone(), agent.load_session(session, request).await?)
            }
            ResumeSessionRequest::METHOD => {
                let request: ResumeSessionRequest = params.decode()?;
                let session = self.session(request.session_id.clone(), &request.cwd, true)?;
                (session.clone(), agent.resume_session(session, request).await?)
            }
            CloseSessionRequest::METHOD | DeleteSessionRequest::METHOD => {
                let id = SessionId::new(session_id(&params)?);
                match method.as_str() {
                    CloseSessionRequest::METHOD => agent.close_session(id).await?,
                    _ => agent.delete_session(id).await?,
                }
                place.iter().for_each(|place| place.set(None));
                return Ok(done(()));
            }
            AuthenticateRequest::METHOD => {
                let request: AuthenticateRequest = params.decode()?;
                let mut offered =
                    client.handshake().agent["authMethods"].as_array().into_iter().flatten();
                if !offered.any(|method| method["id"] == *request.method_id.0) {
                    return Err(RpcError::invalid_params("methodId is not one of authMethods"));
                }
                return agent.authenticate(client, request).await.map(done);
            }
            LogoutRequest::METHOD => return agent.logout().await.map(done),
            ListSessionsRequest::METHOD => {
                return encode(&agent.list_sessions(params.decode()?).await?);
            }
            SetSessionModeRequest::METHOD => {
                let request: SetSessionModeRequest = params.decode()?;
                return agent.set_mode(named()?.session, request.mode_id).await.map(done);
            }
            SetSessionConfigOptionRequest::METHOD => {
                let mut options =
                    agent.set_config_option(named()?.session, params.decode()?).await?;
                client.fit_options(&mut options);
                return encode(&SetSessionConfigOptionResponse::new(options));
            }
            _ => return agent.request(client, method, params).await,
        };
        let result =
            self.opening_result(&session, settings, method == NewSessionRequest::METHOD)?;
        let open =
            Open { session: opened.insert(session).clone(), settings: Arc::new(result.clone()) };
        place.as_ref().expect("opening a session takes a place").set(Some(open));
        Ok(result.into())
    }

    fn session(&self, id: SessionId, cwd: &Path, holds_updates: bool) -> Result<Session> {
        if !cwd.is_absolute() {
            return Err(RpcError::invalid_params("cwd must be an absolute path"));
        }
        Ok(Session::new(self.client.clone(), id, cwd.into(), holds_updates))
    }

    fn opening_result(
        &self,
        session: &Session,
        mut settings: Settings,
        is_new: bool,
    ) -> Result<Value> {
        settings.config_options.iter_mut().for_each(|options| self.client.fit_options(options));
        let mut result =
            if is_new { json!({ "sessionId": session.session_id() }) } else { json!({}) };
        Handshake::merge(&mut result, encode(&settings)?.decode()?);
        Ok(result)
    }
}

pub(super) fn session_id(params: &Json) -> Result<String> {
    params
        .get_text("sessionId")
        .ok_or_else(|| RpcError::invalid_params("sessionId must be a string"))
}

fn encode(result: &impl Serialize) -> Result<Json> {
    Json::encode(result).map_err(RpcError::internal)
}
