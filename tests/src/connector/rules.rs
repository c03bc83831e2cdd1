//! One version of a tunnel's document in force, and what it does with a request.

use anyhow::{Context, Result};
use axum::body::Body;
use futures::TryStreamExt;
use http::{HeaderValue, Request, Response, StatusCode};
use http_body_util::{BodyStream, StreamBody};
use jiff::Timestamp;
use serde_json::Value;
use tokio_util::task::TaskTracker;

use super::origin::Origin;
use super::{access, relay};
use crate::cloudflare::cloudflared::{Ingress, Service};

pub(super) struct Rules {
    pub version: usize,
    pub config: Value,
    ingress: Ingress,
    /// One for each rule.
    origins: Vec<Origin>,
    connector_id: HeaderValue,
}

impl Rules {
    /// Fails if the document does not parse, or names a `caPool` that cannot be read.
    pub fn start(version: usize, config: Value, connector_id: &str) -> Result<Self> {
        let ingress = Ingress::parse(&config).map_err(anyhow::Error::msg)?;
        let origins = ingress.rules().iter().map(Origin::of).collect::<Result<_>>()?;
        Ok(Self { version, config, ingress, origins, connector_id: connector_id.parse()? })
    }

    pub async fn answer(&self, request: Request<Body>, keeps_trailers: bool, pipes: &TaskTracker) -> Response<Body> {
        match self.forward(request, pipes).await {
            Ok(response) if keeps_trailers => response,
            Ok(response) => response.map(without_trailers),
            Err(error) => {
                eprintln!("request failed: {error:#}");
                relay::empty(StatusCode::BAD_GATEWAY)
            }
        }
    }

    async fn forward(&self, mut request: Request<Body>, pipes: &TaskTracker) -> Result<Response<Body>> {
        let rule = self.ingress.route(relay::host(&request), relay::target(&request));
        let refusal = rule.access.as_ref().and_then(|it| access::refusal(it, request.headers(), Timestamp::now()));
        if let Some(status) = refusal {
            return Ok(relay::empty(status));
        }
        if let Service::Status(status) = rule.target {
            return Ok(relay::empty(StatusCode::from_u16(status)?));
        }
        request.headers_mut().append("cf-warp-tag-id", self.connector_id.clone());
        self.origins[rule.index].send(request, pipes).await.with_context(|| rule.service.clone())
    }
}

fn without_trailers(body: Body) -> Body {
    Body::new(StreamBody::new(BodyStream::new(body).try_filter(|frame| std::future::ready(frame.is_data()))))
}
