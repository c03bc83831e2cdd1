//! One attempt at a request: which endpoint gets it, and the failures that are safe to hide from the visitor.

use std::error::Error;
use std::rc::Rc;

use flaregate_shared::proxy::Protocol;
use h2::Reason;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE};
use http::uri::Scheme;
use http::{HeaderValue, Request, Response, Uri, Version};
use hyper::body::{Body, Incoming};
use tokio::time::{Instant, timeout_at};

use super::dial::Connection;
use super::upload::{Upload, UploadBody};
use super::{Checkout, Endpoints, Failure, Pool, Upstream};
use crate::message::Head;

pub(crate) async fn send(
    upstream: &Upstream,
    endpoints: &Endpoints,
    (head, upload): (&Head, &mut Upload),
    deadline: Option<Instant>,
) -> Result<(Response<Incoming>, Checkout), Failure> {
    let mut pool = endpoints.choose(upstream, head)?;
    let mut is_first = true;
    loop {
        let idle = if is_first { pool.reuse() } else { None };
        let ((mut checkout, was_reused), taker) = match idle {
            Some(checkout) => ((checkout, true), pool),
            None => {
                let connect = async |next: &Rc<Pool>| match is_first.then(|| next.reuse()).flatten() {
                    Some(checkout) => Ok((checkout, true)),
                    None => Ok((upstream.in_time(next.open(upstream)).await?, false)),
                };
                Box::pin(by(deadline, endpoints.fail_over(pool, connect))).await??
            }
        };
        pool = taker;
        let body = upload.next_attempt().ok_or(Failure::Upload)?;
        let request = if checkout.is_http2() { as_http2(head, body, upstream)? } else { as_http1(head, body) };
        // Silence may be that of a connection which has died unnoticed, and which would take the retries too.
        let answer = by(deadline, checkout.send(request).ok_or(Failure::Upload)?).await;
        let mut unanswered = match answer.inspect_err(|_| pool.retire(&checkout))? {
            Ok(response) => return Ok((response, checkout)),
            Err(unanswered) => unanswered,
        };
        let unsent = unanswered.take_message().map(|request| upload.take_back(request.into_body())).is_some();
        let error = unanswered.into_error();
        let may_resend = match Cause::of(&error) {
            Cause::Upload => return Err(Failure::Upload),
            Cause::StreamReset => false,
            Cause::StreamRefused => {
                pool.retire(&checkout);
                true
            }
            // A backend may close an idle connection just as a request sets out.
            Cause::Connection => {
                pool.retire(&checkout);
                was_reused && (unsent || (!error.is_parse() && head.method.is_idempotent()))
            }
        };
        if !(std::mem::take(&mut is_first) && may_resend && upload.can_repeat()) {
            return Err(Failure::Http(error));
        }
    }
}

/// Why a request that was handed to a connection got no response.
enum Cause {
    Upload,
    StreamReset,
    /// The backend vouches that it did nothing with the request.
    StreamRefused,
    Connection,
}

impl Cause {
    fn of(error: &hyper::Error) -> Self {
        match error.source().and_then(|source| source.downcast_ref::<h2::Error>()) {
            _ if error.is_user() => Self::Upload,
            Some(cause) if cause.is_reset() && !cause.is_remote() && !cause.is_library() => Self::Upload,
            Some(cause) if cause.is_reset() && cause.reason() == Some(Reason::REFUSED_STREAM) => Self::StreamRefused,
            Some(cause) if cause.is_reset() => Self::StreamReset,
            // Only the streams after the last one that a GOAWAY names fail with it.
            Some(cause) if cause.is_go_away() && cause.is_remote() && cause.reason() == Some(Reason::NO_ERROR) => {
                Self::StreamRefused
            }
            _ => Self::Connection,
        }
    }
}

pub(crate) async fn by<T>(deadline: Option<Instant>, work: impl Future<Output = T>) -> Result<T, Failure> {
    match deadline {
        Some(deadline) => Box::pin(timeout_at(deadline, work)).await.map_err(|_| Failure::Timeout),
        None => Ok(work.await),
    }
}

/// Sends the handshake on a connection of its own, which ends with the response or the session.
pub(crate) async fn open_websocket(
    upstream: &Upstream,
    endpoints: &Endpoints,
    head: &Head,
) -> Result<Response<Incoming>, Failure> {
    let dial = async |pool: &Rc<Pool>| upstream.in_time(upstream.dial(pool.endpoint, Protocol::Http1)).await;
    let (Connection::Http1(mut connection), _) = endpoints.fail_over(endpoints.choose(upstream, head)?, dial).await?
    else {
        return Err(Failure::Protocol("it chose HTTP/2, which was not offered"));
    };
    let mut request = as_http1(head, UploadBody::Empty);
    let headers = request.headers_mut();
    headers.remove(CONTENT_LENGTH);
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
    connection.unmasking.prepare(&mut request);
    Ok(connection.sender.send_request(request).await?)
}

fn as_http1(head: &Head, body: UploadBody) -> Request<UploadBody> {
    let mut headers = head.headers.clone();
    // Without being told, hyper takes a GET to have no body.
    if body.size_hint().exact().is_none() {
        headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
    }
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = head.target.clone().into();
    if let Some(raw) = &head.raw_query {
        request.extensions_mut().insert(raw.clone());
    }
    *request.headers_mut() = headers;
    request
}

fn as_http2(head: &Head, body: UploadBody, upstream: &Upstream) -> Result<Request<UploadBody>, Failure> {
    let mut headers = head.headers.clone();
    let scheme = if upstream.identity.settings.tls.is_some() { Scheme::HTTPS } else { Scheme::HTTP };
    let uri = headers.remove(HOST).and_then(|host| {
        Uri::builder().scheme(scheme).authority(host.as_bytes()).path_and_query(head.target.clone()).build().ok()
    });
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = uri.ok_or(Failure::Protocol("the host is no authority for HTTP/2"))?;
    *request.version_mut() = Version::HTTP_2;
    *request.headers_mut() = headers;
    Ok(request)
}
