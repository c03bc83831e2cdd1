//! The admin port: the config API, health and metrics.

use std::sync::Arc;

use axum::body::{Body, to_bytes};
use axum::extract::{self, Request};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router};
use flaregate_shared::proxy::{CONFIG_PATH, LARGEST_TABLE, Source, Table, WireError};
use flaregate_shared::runtime::{health_routes, metrics_routes};
use http::StatusCode;
use http::header::{AUTHORIZATION, WWW_AUTHENTICATE};
use hyper::body::Body as _;
use prometheus_client::registry::Registry;

use crate::memory::sparingly;
use crate::state::{Outranked, State};

type Shared = extract::State<Arc<State>>;

pub(crate) fn router(state: Arc<State>) -> Router {
    let mut registry = Registry::default();
    registry.register_collector(Box::new(state.metrics.clone()));
    Router::new()
        .route(CONFIG_PATH, get(async |state: Shared| Json(state.status())).put(push))
        .route_layer(middleware::from_fn_with_state(state.clone(), authenticate))
        .with_state(state.clone())
        .merge(health_routes(move || state.is_ready()))
        .merge(metrics_routes(registry))
}

async fn authenticate(state: Shared, request: Request, next: Next) -> Response {
    let credentials = request.headers().get(AUTHORIZATION).and_then(|value| value.to_str().ok()?.split_once(' '));
    match (&state.token, credentials) {
        (Some(token), Some((scheme, value))) if scheme.eq_ignore_ascii_case("bearer") && token.admits(value) => {
            next.run(request).await
        }
        _ => {
            (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], "the plane's token is needed\n").into_response()
        }
    }
}

async fn push(state: Shared, body: Body) -> Response {
    if body.size_hint().lower() > LARGEST_TABLE as u64 {
        return refusal(&WireError::TooLarge);
    }
    // The only other way to fail is a sender that has gone, and reads no answer.
    let Ok(packed) = to_bytes(body, LARGEST_TABLE).await else { return refusal(&WireError::TooLarge) };
    let install = move || {
        let Some(token) = &state.token else { return StatusCode::UNAUTHORIZED.into_response() };
        match Table::decode(&packed, token).map(|table| state.install(table, Source::Pushed)) {
            Ok(Ok(())) => Json(state.status()).into_response(),
            Ok(Err(Outranked)) => (StatusCode::CONFLICT, Json(state.status())).into_response(),
            Err(error) => refusal(&error),
        }
    };
    tokio::task::spawn_blocking(|| sparingly(install))
        .await
        .unwrap_or_else(|_| StatusCode::INTERNAL_SERVER_ERROR.into_response())
}

fn refusal(error: &WireError) -> Response {
    let status =
        if matches!(error, WireError::TooLarge) { StatusCode::PAYLOAD_TOO_LARGE } else { StatusCode::BAD_REQUEST };
    (status, format!("{error}\n")).into_response()
}
