//! A panic in the user's code must not end one of our tasks, or others would wait for it for ever.

use std::panic::AssertUnwindSafe;

use futures_util::FutureExt;

use crate::CloseReason;

/// Runs a handler for one item of many. The panic hook has reported any panic.
pub(crate) async fn survive(handler: impl Future<Output = ()>) {
    _ = AssertUnwindSafe(handler).catch_unwind().await;
}

/// Runs a transport's code, and turns a panic into a close.
pub(crate) async fn close_on_panic<T>(
    transport: impl Future<Output = Result<T, CloseReason>>,
) -> Result<T, CloseReason> {
    let panicked = |_| Err(CloseReason::Failed("the transport panicked".into()));
    AssertUnwindSafe(transport).catch_unwind().await.unwrap_or_else(panicked)
}
