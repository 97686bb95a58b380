//! Opening sessions: new, load and resume.

use std::{
    path::{Path, PathBuf},
    sync::{Arc, atomic::Ordering},
};

use super::{
    Client, Session, Turn,
    session::SessionState,
    state::{ClientState, Response},
};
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
            let state = Opening::new(&expected.0, &id, roots).complete_on_reader(Ok(result));
            drop(expected);
            state
        };
        let params = Json::encode(&request)?;
        let state = self.shared.call_then(NewSessionRequest::METHOD, &params, finish).await?;
        Ok(Session::new(self.clone(), state))
    }

    /// Opens an earlier session. Its history comes as an ordered stream, like a turn, whose
    /// outcome is the session. If the stream is dropped before that, the session is not opened.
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
        let opening = Arc::new(Opening::new(&self.shared, &request.session_id.0, roots));
        let session = Session::new(self.clone(), opening.state.clone());
        let finish = |history: &Turn<Session>, response| {
            let opening = history.opening.as_ref().expect("a load opens a session");
            opening.complete(response).map(|_| history.session.clone())
        };
        Turn::start(session, Some(opening), params, finish).await
    }

    /// Opens an earlier session without its history.
    pub async fn resume_session(
        &self,
        mut request: ResumeSessionRequest,
    ) -> Result<Session, Error> {
        let roots = roots(&mut request.cwd, &mut request.additional_directories)?;
        let params = Json::encode(&request)?;
        self.shared.check(ResumeSessionRequest::METHOD, &params)?;
        let opening = Opening::new(&self.shared, &request.session_id.0, roots);
        let finish = move |response| opening.complete_on_reader(response);
        let state = self.shared.call_then(ResumeSessionRequest::METHOD, &params, finish).await?;
        Ok(Session::new(self.clone(), state))
    }
}

/// Keeps a session known while it is being opened, since the agent may already use it. If no
/// attempt succeeds, the last one to be dropped forgets it.
pub(super) struct Opening {
    shared: Arc<ClientState>,
    state: Arc<SessionState>,
    roots: Vec<PathBuf>,
}

impl Opening {
    fn new(shared: &Arc<ClientState>, id: &str, roots: Vec<PathBuf>) -> Self {
        let mut delivery = shared.delivery.lock();
        delivery.add_session(id);
        let mut sessions = shared.sessions.lock();
        let state = sessions.entry(id.into()).or_insert_with(|| Arc::new(SessionState::new(id)));
        state.openings.fetch_add(1, Ordering::Relaxed);
        // An open session keeps its directories until the agent has agreed to others.
        if state.offer().is_none() {
            state.roots.lock().clone_from(&roots);
        }
        Self { shared: shared.clone(), state: state.clone(), roots }
    }

    fn complete_on_reader(&self, response: Response) -> Result<Arc<SessionState>, Error> {
        self.state.reset_settings(&response);
        self.complete(response)
    }

    fn complete(&self, response: Response) -> Result<Arc<SessionState>, Error> {
        *self.state.offer.lock() = Some(Arc::new(response?.decode()?));
        self.state.roots.lock().clone_from(&self.roots);
        Ok(self.state.clone())
    }
}

impl Drop for Opening {
    fn drop(&mut self) {
        let mut delivery = self.shared.delivery.lock();
        let is_last = self.state.openings.fetch_sub(1, Ordering::Relaxed) == 1;
        if is_last && self.state.offer().is_none() {
            self.shared.forget_session(&mut delivery, &self.state.id.0);
        }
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
struct Expected(Arc<ClientState>);

impl Expected {
    fn new(shared: Arc<ClientState>) -> Self {
        shared.delivery.lock().expect_session();
        Self(shared)
    }
}

impl Drop for Expected {
    fn drop(&mut self) {
        self.0.delivery.lock().settle_session(None);
    }
}
