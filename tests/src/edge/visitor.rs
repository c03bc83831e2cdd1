//! A client that sends requests for any hostname to the edge.

use std::net::SocketAddr;

use anyhow::{Context, Result, ensure};
use axum::body::{Body, to_bytes};
use bytes::Bytes;
use futures::StreamExt;
use futures::channel::mpsc::{UnboundedSender, unbounded};
use http::header::{CONNECTION, HOST, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION, UPGRADE};
use http::{HeaderMap, Request, Response, StatusCode, Uri, Version};
use http_body_util::BodyExt;
use hyper::client::conn::http2;
use hyper::upgrade::Upgraded;
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde_json::Value;
use tokio::net::TcpStream;

/// Clones share their HTTP/1.1 connections, whatever the hostname. A URL's host and path are sent as they are written.
#[derive(Clone)]
pub struct Visitor {
    edge: SocketAddr,
    client: Client<HttpConnector, Body>,
    jwt: Option<String>,
}

/// A request to the [echo](super::echo) origin that stays in flight, in both directions, until it is finished.
pub struct Conversation {
    request: UnboundedSender<Bytes>,
    response: Body,
}

impl Visitor {
    pub fn new(edge: SocketAddr) -> Self {
        let mut connector = HttpConnector::new();
        connector.set_nodelay(true);
        Self { edge, client: Client::builder(TokioExecutor::new()).build(connector), jwt: None }
    }

    /// One whose requests carry a JWT, where Access puts it after a login.
    pub fn with_jwt(&self, jwt: &str) -> Self {
        Self { jwt: Some(jwt.to_owned()), ..self.clone() }
    }

    /// Sends a request with an absolute URL, in the HTTP version that it names.
    pub async fn send(&self, mut request: Request<Body>) -> Result<Response<Body>> {
        if let Some(jwt) = &self.jwt {
            request.headers_mut().insert("cf-access-jwt-assertion", jwt.parse()?);
        }
        if request.version() == Version::HTTP_2 {
            let stream = TcpStream::connect(self.edge).await?;
            stream.set_nodelay(true)?;
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            return Ok(sender.send_request(request).await?.map(Body::new));
        }
        let url = std::mem::take(request.uri_mut()).into_parts();
        request.headers_mut().insert(HOST, url.authority.context("the URL has no host")?.as_str().parse()?);
        let to_edge = Uri::builder().scheme("http").authority(self.edge.to_string());
        *request.uri_mut() = to_edge.path_and_query(url.path_and_query.context("the URL has no path")?).build()?;
        Ok(self.client.request(request).await?.map(Body::new))
    }

    /// The status and the body of a `GET`.
    pub async fn fetch(&self, url: &str) -> Result<(StatusCode, String)> {
        let (head, body) = self.send(Request::get(url).body(Body::empty())?).await?.into_parts();
        Ok((head.status, String::from_utf8_lossy(&to_bytes(body, usize::MAX).await?).into_owned()))
    }

    pub async fn status(&self, url: &str) -> Result<StatusCode> {
        Ok(self.fetch(url).await?.0)
    }

    /// The JSON of a successful `GET`.
    pub async fn get(&self, url: &str) -> Result<Value> {
        let (status, body) = self.fetch(url).await?;
        ensure!(status.is_success(), "{url}: {status} {body}");
        Ok(serde_json::from_str(&body)?)
    }

    /// The raw bytes of a WebSocket, after its handshake.
    pub async fn websocket(&self, url: &str) -> Result<TokioIo<Upgraded>> {
        let request = Request::get(url).header(CONNECTION, "Upgrade").header(UPGRADE, "websocket");
        let request = request.header(SEC_WEBSOCKET_VERSION, 13).header(SEC_WEBSOCKET_KEY, "c2l4dGVlbiBieXRlcyA6KQ==");
        let response = self.send(request.body(Body::empty())?).await?;
        ensure!(response.status() == StatusCode::SWITCHING_PROTOCOLS, "{url}: {}", response.status());
        Ok(TokioIo::new(hyper::upgrade::on(response).await?))
    }

    pub async fn converse(&self, url: &str, version: Version) -> Result<Conversation> {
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
