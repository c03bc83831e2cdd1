//! gRPC's trailers on their way through the proxy and cloudflared.

use axum::Router;
use axum::body::Body;
use axum::extract::Path;
use axum::routing::post;
use http::{HeaderMap, Request, Version};
use http_body_util::BodyExt;

use super::*;

async fn fail_at_length(Path((name, length)): Path<(String, usize)>) -> Body {
    let trailers = [(name.as_str(), "a".repeat(length)), ("grpc-status", "3".to_owned())];
    let trailers = HeaderMap::from_iter(trailers.map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())));
    Body::new(Body::from("reply").with_trailers(async { Some(Ok(trailers)) }))
}

#[tokio::test]
async fn a_call_keeps_its_reply_and_status_however_long_its_trailers_are() {
    let route =
        fixture::route().set("/spec/rules/0/backendRefs/0/name", "grpc").annotation("cfgate.io/origin-h2c", "true");
    let site = RunningTunnel::with(Mode::Proxied.tunnel(), vec![fixture::service().name("grpc"), route]).await;
    site.edge.serve(&site.sandbox, "grpc", Router::new().route("/{name}/{length}", post(fail_at_length))).await;
    answers(&site.visitor, &format!("{APP}/a/1"), 405).await;

    let arrived = async |name: &str, length: usize| {
        let call = Request::post(format!("{APP}/{name}/{length}")).version(Version::HTTP_2);
        let call = call.header("content-type", "application/grpc").body(Body::empty()).unwrap();
        let body = site.visitor.send(call).await.unwrap().into_body().collect().await.unwrap();
        let trailers = body.trailers().cloned().unwrap_or_default();
        assert_eq!(trailers.get("grpc-status"), Some(&3.into()), "{name} of {length} bytes");
        assert_eq!(body.to_bytes(), "reply");
        trailers.get(name).map(|value| value.len())
    };
    // With its name and the status, this is the longest message that fits.
    for length in [4000, 4062, 4063, 12_000] {
        assert_eq!(arrived("grpc-message", length).await, Some(length.min(4062)));
    }
    assert_eq!(arrived("grpc-status-details-bin", 4000).await, Some(4000));
    assert_eq!(arrived("grpc-status-details-bin", 12_000).await, None);
}
