//! Carries one request to Cloudflare and its answer back.

use bytes::{Bytes, BytesMut};
use futures::FutureExt;
use futures::future::BoxFuture;
use http::{Request, Response};

/// Room for a page of 50,000 DNS records, several times over.
const LARGEST_ANSWER: usize = 128 * 1024 * 1024;

pub trait Transport: Send + Sync {
    /// The error says why no answer came.
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, String>>;
}

pub struct HttpTransport(reqwest::Client);

impl HttpTransport {
    pub fn new() -> Result<Self, reqwest::Error> {
        // Every request must pass the budget and the fence, so the library may neither repeat nor redirect one.
        let client = reqwest::Client::builder()
            .user_agent(concat!("flaregate/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .retry(reqwest::retry::never());
        client.build().map(Self)
    }

    async fn exchange(&self, request: Request<Bytes>) -> anyhow::Result<Response<Bytes>> {
        let mut answer = self.0.execute(request.try_into()?).await.map_err(reqwest::Error::without_url)?;
        let announced = answer.content_length().and_then(|length| usize::try_from(length).ok());
        let mut body = BytesMut::with_capacity(announced.unwrap_or_default().min(LARGEST_ANSWER));
        while let Some(chunk) = answer.chunk().await? {
            anyhow::ensure!(body.len() + chunk.len() <= LARGEST_ANSWER, "the answer is over {LARGEST_ANSWER} bytes");
            body.extend_from_slice(&chunk);
        }
        let mut response = Response::new(body.freeze());
        *response.status_mut() = answer.status();
        *response.headers_mut() = std::mem::take(answer.headers_mut());
        Ok(response)
    }
}

impl Transport for HttpTransport {
    fn send(&self, request: Request<Bytes>) -> BoxFuture<'_, Result<Response<Bytes>, String>> {
        self.exchange(request).map(|answer| answer.map_err(|error| format!("{error:#}"))).boxed()
    }
}
