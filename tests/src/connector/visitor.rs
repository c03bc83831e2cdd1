//! A client for tests, which sends requests for any hostname to one address: the edge's, or a connector's.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use http::{HeaderMap, Request, Response, StatusCode, Version};
use http_body_util::BodyExt;
use serde_json::Value;
use tokio::net::TcpStream;
use tokio_util::task::TaskTracker;

use super::relay::{self, Wire};

#[derive(Clone, Copy, Debug)]
pub struct Visitor(pub SocketAddr);

/// A request to the [echo](super::echo) origin that stays in flight, in both directions, until it is finished.
pub struct Conversation {
    request: UnboundedSender<Bytes>,
    response: Body,
}

impl Visitor {
    /// Sends a request with an absolute URL, in the HTTP version that it names.
    pub async fn send(self, request: Request<Body>) -> Result<Response<Body>> {
        let wire = if request.version() == Version::HTTP_2 { Wire::Http2 { scheme: "http" } } else { Wire::Http1 };
        relay::send(TcpStream::connect(self.0).await?, wire, request, &TaskTracker::new()).await
    }

    pub async fn status(self, url: &str) -> Result<StatusCode> {
        Ok(self.send(Request::get(url).body(Body::empty())?).await?.status())
    }

    /// The JSON of a successful `GET`.
    pub async fn get(self, url: &str) -> Result<Value> {
        let (head, body) = self.send(Request::get(url).body(Body::empty())?).await?.into_parts();
        let body = to_bytes(body, usize::MAX).await?;
        ensure!(head.status.is_success(), "{url}: {} {}", head.status, String::from_utf8_lossy(&body));
        Ok(serde_json::from_slice(&body)?)
    }

    pub async fn converse(self, url: &str, version: Version) -> Result<Conversation> {
        let (request, chunks) = unbounded();
        let body = Body::from_stream(chunks.map(anyhow::Ok));
        let response = self.send(Request::post(url).version(version).body(body)?).await?;
        ensure!(response.status().is_success(), "{url}: {}", response.status());
        Ok(Conversation { request, response: response.into_body() })
    }
}

impl Conversation {
    /// Sends `text`, and waits until it has come back.
    pub async fn say(&mut self, text: &'static str) -> Result<()> {
        self.request.unbounded_send(text.into())?;
        let mut heard = Vec::new();
        while heard.len() < text.len() {
            let frame = self.response.frame().await.context("the response has ended")??;
            heard.extend(frame.into_data().unwrap_or_default());
        }
        ensure!(heard == text.as_bytes(), "heard {:?}", String::from_utf8_lossy(&heard));
        Ok(())
    }

    /// Ends the request, and returns the response's trailers.
    pub async fn finish(self) -> Result<Option<HeaderMap>> {
        drop(self.request);
        Ok(self.response.collect().await?.trailers().cloned())
    }
}
