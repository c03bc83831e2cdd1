//! An origin that shows what reached it.
//!
//! A WebSocket upgrade gets its bytes back. A `POST` gets its body back as it arrives, then the trailer
//! `grpc-status: 0`. Anything else gets JSON with the origin's `name`, and the request's `host`, `target`, `version`
//! and `headers`.

use axum::body::Body;
use axum::response::IntoResponse;
use axum::{Json, Router};
use futures::{StreamExt, stream};
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response, StatusCode};
use http_body_util::{BodyStream, StreamBody};
use hyper::body::Frame;
use hyper_util::rt::TokioIo;
use serde_json::{Map, Value, json};

pub fn router(name: String) -> Router {
    Router::new().fallback(async move |request| answer(&name, request))
}

fn answer(name: &str, request: Request<Body>) -> Response<Body> {
    if request.headers().get(UPGRADE).is_some_and(|upgrade| upgrade == "websocket") {
        tokio::spawn(async move {
            let (mut from, mut to) = tokio::io::split(TokioIo::new(hyper::upgrade::on(request).await?));
            anyhow::Ok(tokio::io::copy(&mut from, &mut to).await?)
        });
        return (StatusCode::SWITCHING_PROTOCOLS, [(CONNECTION, "Upgrade"), (UPGRADE, "websocket")]).into_response();
    }
    if request.method() == Method::POST {
        let trailers = HeaderMap::from_iter([(HeaderName::from_static("grpc-status"), HeaderValue::from(0))]);
        let frames = BodyStream::new(request.into_body()).chain(stream::iter([Ok(Frame::trailers(trailers))]));
        return Response::new(Body::new(StreamBody::new(frames)));
    }
    let headers: Map<String, Value> =
        request.headers().iter().map(|(name, value)| (name.to_string(), json!(value.to_str().ok()))).collect();
    let host = headers.get(HOST.as_str()).cloned().or_else(|| Some(request.uri().authority()?.as_str().into()));
    let target = request.uri().path_and_query().map(|target| target.as_str());
    let version = format!("{:?}", request.version());
    Json(json!({"name": name, "host": host, "target": target, "version": version, "headers": headers})).into_response()
}
