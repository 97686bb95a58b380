//! Passes frames between a gateway and a keeper, under rules that the gateway cannot get round.

use turnwire::{
    CloseReason, RpcError, Transport,
    durable::wire,
    internal::Outbox,
    proto::{Batch, Id, Message},
    transport::FrameReader,
};

pub(super) enum Verdict {
    Pass,
    /// A request then fails with the link, and its client sends it again.
    Drop,
    Refuse(RpcError),
}

pub(super) trait RelayRules: Send + Sync {
    /// What becomes of a message from the gateway.
    fn judge(&self, message: &Message) -> Verdict;

    /// Runs before a message that has passed goes to the keeper, and may still refuse it.
    fn prepare(&self, _message: &Message) -> impl Future<Output = Result<(), RpcError>> + Send {
        async { Ok(()) }
    }

    /// The keeper has answered this request.
    fn answered(&self, _request: &Id) {}

    /// Runs before the gateway is told that an attachment has begun, or has caught up.
    fn attached(&self, _session: &str, _has_caught_up: bool) -> impl Future<Output = ()> + Send {
        async {}
    }

    /// Waits until the link must close.
    fn ended(&self) -> impl Future<Output = ()> + Send;
}

pub(super) async fn relay(mut gateway: Transport, mut keeper: Transport, rules: impl RelayRules) {
    gateway.reader.limit_frames(wire::MAX_FRAME_BYTES);
    let [to_gateway, to_keeper] = [gateway.writer, keeper.writer].map(Outbox::start);
    let _hang_up = [&to_gateway, &to_keeper].map(Outbox::hang_up_on_drop);
    tokio::select! {
        biased;
        () = rules.ended() => {}
        _ = pass_up(&mut *gateway.reader, &to_keeper, &to_gateway, &rules) => {}
        _ = pass_down(&mut *keeper.reader, &to_gateway, &rules) => {}
    }
}

async fn pass_up(
    gateway: &mut dyn FrameReader,
    to_keeper: &Outbox,
    to_gateway: &Outbox,
    rules: &impl RelayRules,
) -> Result<(), CloseReason> {
    let mut frames = Vec::new();
    loop {
        gateway.read(&mut frames).await?;
        for frame in frames.drain(..) {
            let Ok(message) = Message::parse_with_depth(frame, wire::MAX_DEPTH) else { continue };
            let mut verdict = rules.judge(&message);
            if let Verdict::Pass = verdict
                && let Err(error) = rules.prepare(&message).await
            {
                verdict = Verdict::Refuse(error);
            }
            match (verdict, &message) {
                (Verdict::Pass, _) => to_keeper.send(|batch| batch.message(&message)).await?,
                (Verdict::Refuse(error), Message::Request { id, .. }) => {
                    to_gateway.send(|batch| batch.response(id, &Err(error))).await?;
                }
                _ => {}
            }
        }
    }
}

async fn pass_down(
    keeper: &mut dyn FrameReader,
    to_gateway: &Outbox,
    rules: &impl RelayRules,
) -> Result<(), CloseReason> {
    let mut frames = Vec::new();
    loop {
        keeper.read(&mut frames).await?;
        for frame in frames.iter().filter(|frame| !frame.starts_as_update()) {
            match Message::parse_with_depth(frame.clone(), wire::MAX_DEPTH) {
                Ok(Message::Notification { method, params }) => {
                    if [wire::ATTACHED, wire::CAUGHT_UP].contains(&method.as_str())
                        && let Some(session) = params.get_text("sessionId")
                    {
                        rules.attached(&session, method == wire::CAUGHT_UP).await;
                    }
                }
                Ok(Message::Response { id, .. }) => rules.answered(&id),
                _ => {}
            }
        }
        let pass_all = |batch: &mut Batch| {
            for frame in frames.drain(..) {
                batch.push(&frame);
            }
        };
        to_gateway.send(pass_all).await?;
    }
}
