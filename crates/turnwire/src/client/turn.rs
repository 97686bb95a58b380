use std::{
    pin::Pin,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Context, Poll, Waker},
    time::Duration,
};

use tokio::task::AbortHandle;
use turnwire_proto::{TurnReader, TurnSigns};

use super::{PermissionRequest, Session, open::Opening, state::Response};
use crate::{
    Error, Json, Request, StopReason, TurnToken,
    schema::{LoadSessionRequest, PromptRequest},
};

/// One item of a [`Turn`]: `Update(update)`, `Permission(request)`, or last of all `End { count }`.
pub type TurnEvent = turnwire_proto::TurnEvent<PermissionRequest>;

/// One prompt's stream: its updates and permission requests in the order written, then one end
/// marker, then the [`outcome`](Self::outcome). That holds however the turn ends.
///
/// Reading slowly slows the agent, and costs no memory. Dropping it cancels the turn.
/// A session's history, from [`Client::load_session`](super::Client::load_session), is a
/// `Turn<Session>`.
#[must_use = "dropping a turn cancels it"]
pub struct Turn<O = TurnOutcome> {
    pub(super) session: Session,
    reader: TurnReader<PermissionRequest, Response>,
    finish: fn(&Self, Response) -> Result<O, Error>,
    /// For a load; a prompt has none.
    pub(super) opening: Option<Arc<Opening>>,
    deadline: Option<AbortHandle>,
    signs: TurnSigns,
    /// Whether a cancel was sent before the response came.
    was_cancelled: Arc<AtomicBool>,
}

/// How a turn ended, when the agent answered its prompt.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TurnOutcome {
    /// Why it stopped. After a cancel that is `cancelled`, whatever the agent gives.
    pub stop_reason: StopReason,
    /// The whole result, with any usage or `_meta`.
    pub result: Json,
}

impl TurnOutcome {
    pub(super) fn read(turn: &Turn, response: Response) -> Result<Self, Error> {
        let (result, mut signs) = (response?, turn.signs);
        signs.is_cancelled = turn.was_cancelled.load(Ordering::Relaxed);
        Ok(Self { stop_reason: signs.stop_reason(&result)?, result: result.compact() })
    }
}

impl<O> Turn<O> {
    pub(super) async fn start(
        session: Session,
        opening: Option<Arc<Opening>>,
        params: Json,
        finish: fn(&Self, Response) -> Result<O, Error>,
    ) -> Result<Self, Error> {
        let (shared, state) = (session.client.shared.clone(), session.state.clone());
        let floor = match state.floor.clone().try_lock_owned() {
            Ok(floor) => floor,
            Err(_) => shared.starved_while(state.floor.clone().lock_owned()).await,
        };
        shared.room().await;
        let method =
            if opening.is_some() { LoadSessionRequest::METHOD } else { PromptRequest::METHOD };
        let awaited = opening.clone();
        let was_cancelled = Arc::new(AtomicBool::new(false));
        let cancel_note = was_cancelled.clone();
        let on_response = Box::new(move |response| {
            // This cannot wait for the load's outcome to be read, as newer updates may come first.
            if awaited.is_some() {
                state.reset_settings(&response);
            }
            let mut dialogs = state.dialogs.lock();
            cancel_note.store(dialogs.is_cancelled, Ordering::Relaxed);
            dialogs.cancel(&shared.connection);
            drop(dialogs);
            let mut delivery = shared.delivery.lock();
            delivery.close_turn(&state.id.0, response);
            if shared.session(&state.id.0).is_none() {
                delivery.remove_session(&state.id.0);
            }
            // Our share ends before the owner sees the response. A last share needs the lock.
            let abandoned = awaited.and_then(Arc::into_inner);
            drop(delivery);
            drop((abandoned, floor));
        });
        let reader = {
            // One step under this lock, so that no cancel falls between the turn and its prompt.
            let (shared, id) = (&session.client.shared, &session.id().0);
            let mut delivery = shared.delivery.lock();
            let reader =
                delivery.open_turn(id).map_err(|_| Error::Misuse("the session is closed"))?;
            session.state.dialogs.lock().begin_turn();
            if let Err(reason) = shared.connection.start_call(method, &params, on_response) {
                delivery.close_turn(id, Err(reason.into()));
            }
            reader
        };
        let signs = TurnSigns::default();
        Ok(Self { session, reader, finish, opening, deadline: None, signs, was_cancelled })
    }

    /// The token that this turn's updates are stamped with.
    pub fn token(&self) -> TurnToken {
        self.reader.token()
    }

    /// The next event; `None` after the end marker. Dropping the future loses nothing.
    #[inline]
    pub async fn next(&mut self) -> Option<TurnEvent> {
        /// An owner that turns to something else is no longer a reason to read on.
        struct Waiting<'a, O>(&'a mut Turn<O>, bool);
        impl<O> Drop for Waiting<'_, O> {
            fn drop(&mut self) {
                if self.1 {
                    self.0.session.client.shared.delivery.lock().stop_waiting(self.0.token());
                }
            }
        }
        let mut waiting = Waiting(self, false);
        std::future::poll_fn(|context| {
            let event = waiting.0.poll_event(Some(context.waker()));
            waiting.1 = event.is_pending();
            event
        })
        .await
    }

    /// The next event if it has already arrived, so that output can be flushed only before a wait.
    #[inline]
    pub fn try_next(&mut self) -> Option<TurnEvent> {
        match self.poll_event(None) {
            Poll::Ready(event) => event,
            Poll::Pending => None,
        }
    }

    #[inline]
    fn poll_event(&mut self, waker: Option<&Waker>) -> Poll<Option<TurnEvent>> {
        let mut event = self.reader.next_event();
        if event.is_none() && !self.reader.has_ended() {
            let delivery = &self.session.client.shared.delivery;
            std::task::ready!(delivery.lock().poll_turn(&mut self.reader, waker));
            event = self.reader.next_event();
        }
        if let Some(TurnEvent::Update(update)) = &event {
            self.signs.observe(update);
        }
        Poll::Ready(event)
    }

    /// How it ended. Events not yet read are skipped, which rejects their permission requests.
    ///
    /// # Errors
    ///
    /// The agent's error, also where Codex reports it only in an update; a closed connection; a
    /// deadline; or [`Error::DeliveryGap`] if any update is missing.
    pub async fn outcome(mut self) -> Result<O, Error> {
        while self.next().await.is_some() {}
        let response = self.reader.take_outcome().expect("the end marker was read")?;
        (self.finish)(&self, response)
    }
}

impl Turn {
    /// Asks the agent to end this turn, and never a later one. The stream goes on until the agent
    /// answers, so its last words arrive.
    pub fn cancel(&self) {
        self.session.state.cancel(&self.session.client.shared, Some(self.token()));
    }

    /// Cancels the turn if it still runs after `limit`, and ends its stream with
    /// [`Error::Deadline`]. By default a turn may take for ever.
    pub fn deadline(mut self, limit: Duration) -> Self {
        let (shared, state) = (self.session.client.shared.clone(), self.session.state.clone());
        let (token, due) = (self.token(), tokio::time::sleep(limit));
        let timer = tokio::spawn(async move {
            due.await;
            shared.delivery.lock().cut_short(token, Err(Error::Deadline));
            state.cancel(&shared, Some(token));
        });
        if let Some(earlier) = self.deadline.replace(timer.abort_handle()) {
            earlier.abort();
        }
        self
    }

    /// Reads the whole turn, rejecting any permission request, and gives the message's text.
    pub async fn text(mut self) -> Result<(String, TurnOutcome), Error> {
        let mut text = String::new();
        while let Some(event) = self.next().await {
            if let TurnEvent::Update(update) = event {
                text.push_str(&update.text().unwrap_or_default());
            }
        }
        Ok((text, self.outcome().await?))
    }
}

impl<O> futures_util::Stream for Turn<O> {
    type Item = TurnEvent;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<TurnEvent>> {
        self.get_mut().poll_event(Some(context.waker()))
    }
}

impl<O> Drop for Turn<O> {
    fn drop(&mut self) {
        if let Some(timer) = &self.deadline {
            timer.abort();
        }
        let shared = &self.session.client.shared;
        if self.opening.is_none() {
            self.session.state.cancel(shared, Some(self.token()));
        }
        shared.delivery.lock().abandon(self.token());
    }
}

impl<O> std::fmt::Debug for Turn<O> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Turn").field("token", &self.token()).finish_non_exhaustive()
    }
}
