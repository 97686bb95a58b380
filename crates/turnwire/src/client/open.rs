//! Opening sessions: new, load and resume.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use super::{Client, Session, Turn, session::SessionState, shared::Shared};
use crate::{
    Error, Json, Request,
    schema::{LoadSessionRequest, NewSessionRequest, ResumeSessionRequest},
};

impl Client {
    /// Opens a session that works in `cwd`.
    pub async fn new_session(&self, cwd: impl AsRef<Path>) -> Result<Session, Error> {
        self.new_session_with(NewSessionRequest::new(cwd.as_ref())).await
    }

    /// Opens a session with MCP servers, more directories or a system prompt.
    pub async fn new_session_with(&self, mut request: NewSessionRequest) -> Result<Session, Error> {
        let roots = roots(&mut request.cwd, &mut request.additional_directories)?;
        let expected = Expected::new(self.shared.clone());
        let finish = move |result: Result<Json, Error>| {
            let result = result?;
            let id: String = result.get("sessionId").unwrap_or_else(Json::null).decode()?;
            let state = expected.0.register(&id, roots);
            drop(expected);
            _ = state.settings.set(result.decode()?);
            Ok(state)
        };
        let params = Json::encode(&request)?;
        let state = self.shared.call_then(NewSessionRequest::METHOD, &params, finish).await?;
        Ok(Session::new(self.clone(), state))
    }

    /// Opens an earlier session. Its history comes as an ordered stream, like a turn, whose
    /// outcome is the session.
    ///
    /// ```no_run
    /// # async fn example(client: turnwire::Client) -> Result<(), turnwire::Error> {
    /// use turnwire::{TurnEvent, schema::LoadSessionRequest};
    ///
    /// let mut history = client.load_session(LoadSessionRequest::new("s1", ".")).await?;
    /// while let Some(event) = history.next().await {
    ///     if let TurnEvent::Update(update) = event {
    ///         print!("{}", update.chunk_text().unwrap_or_default());
    ///     }
    /// }
    /// let session = history.outcome().await?;
    /// # Ok(()) }
    /// ```
    pub async fn load_session(
        &self,
        mut request: LoadSessionRequest,
    ) -> Result<Turn<Session>, Error> {
        let roots = roots(&mut request.cwd, &mut request.additional_directories)?;
        let params = Json::encode(&request)?;
        self.shared.check(LoadSessionRequest::METHOD, &params)?;
        let session =
            Session::new(self.clone(), self.shared.register(&request.session_id.0, roots));
        Turn::start(session, LoadSessionRequest::METHOD, params, Session::reopened).await
    }

    /// Opens an earlier session without its history.
    pub async fn resume_session(
        &self,
        mut request: ResumeSessionRequest,
    ) -> Result<Session, Error> {
        let roots = roots(&mut request.cwd, &mut request.additional_directories)?;
        let params = Json::encode(&request)?;
        self.shared.check(ResumeSessionRequest::METHOD, &params)?;
        let session =
            Session::new(self.clone(), self.shared.register(&request.session_id.0, roots));
        session
            .reopened(self.shared.call_then(ResumeSessionRequest::METHOD, &params, |it| it).await)
    }
}

impl Shared {
    fn register(&self, id: &str, roots: Vec<PathBuf>) -> Arc<SessionState> {
        self.delivery.lock().add_session(id);
        let mut sessions = self.sessions.lock();
        let state = sessions.entry(id.into()).or_insert_with(|| Arc::new(SessionState::new(id)));
        *state.roots.lock() = roots;
        state.clone()
    }
}

/// Makes a request's directories absolute, as ACP demands, and lists them.
fn roots(cwd: &mut PathBuf, others: &mut [PathBuf]) -> Result<Vec<PathBuf>, Error> {
    let absolute = |path: &mut PathBuf| {
        *path =
            std::path::absolute(&*path).map_err(|_| Error::Misuse("a directory has no name"))?;
        Ok(path.clone())
    };
    std::iter::once(cwd).chain(others).map(absolute).collect()
}

/// Has early updates held for as long as a `session/new` is open, however it ends.
struct Expected(Arc<Shared>);

impl Expected {
    fn new(shared: Arc<Shared>) -> Self {
        shared.delivery.lock().expect_session();
        Self(shared)
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        self.0.delivery.lock().settle_session(None);
    }
}
