//! `/sign-in` exchanges a link's code for a token, and `/sign-out` ends a token.
//!
//! Both take their credential in `Authorization`, which a page of another origin cannot send.

use std::sync::Arc;

use axum::{
    Router,
    extract::State,
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
    routing::post,
};
use turnwire::remote::{Refusal, bearer_token};

use super::{Cluster, Server, unauthorized};
use crate::tokens::Scope;

#[derive(Clone)]
struct SignInState {
    server: Arc<Server>,
    cluster: Option<Arc<dyn Cluster>>,
}

pub(super) fn router(server: Arc<Server>, cluster: Option<Arc<dyn Cluster>>) -> Router {
    Router::new()
        .route("/sign-in", post(sign_in))
        .route("/sign-out", post(sign_out))
        .with_state(SignInState { server, cluster })
}

async fn sign_in(
    State(state): State<SignInState>,
    headers: HeaderMap,
) -> Result<impl IntoResponse, Refusal> {
    let tokens = &state.server.tokens;
    let code = bearer_token(&headers).and_then(|text| tokens.check_code(text));
    let code = code.ok_or_else(unauthorized)?;
    let is_first = match &state.cluster {
        Some(cluster) => cluster.spend(&code.spent_id).await.map_err(unavailable)?,
        None => tokens.spend(&code).map_err(unavailable)?,
    };
    if !is_first {
        return Err(unauthorized());
    }
    let token = tokens.token_for(&code).map_err(unavailable)?;
    Ok(([(header::CACHE_CONTROL, "no-store")], token))
}

async fn sign_out(
    State(state): State<SignInState>,
    headers: HeaderMap,
) -> Result<StatusCode, Refusal> {
    let claims = state.server.check(&headers)?;
    // A view token may be shared, and one of its holders must not end it for the others.
    if claims.scope == Scope::Drive {
        state.server.tokens.revoke_id(&claims.id).map_err(unavailable)?;
    }
    Ok(StatusCode::NO_CONTENT)
}

fn unavailable(why: impl ToString) -> Refusal {
    (StatusCode::SERVICE_UNAVAILABLE, why.to_string())
}
