//! One attempt at a request: which endpoint gets it, and the failures that are safe to hide from the visitor.

use std::cell::Cell;
use std::rc::Rc;

use flaregate_shared::proxy::Protocol;
use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING, UPGRADE};
use http::uri::Scheme;
use http::{HeaderValue, Request, Response, Uri, Version};
use hyper::body::{Body, Incoming};

use super::dial::Connection;
use super::{Failure, Lease, Pool, Pools, Upstream};
use crate::exchange::{Upload, UploadBody};
use crate::message::Head;

/// How many endpoints a request tries to connect to. Nothing has been sent yet, so any method may move on.
const MOST_DIALS: usize = 3;

/// One worker's pools for an upstream, taken in turn.
pub struct Endpoints {
    pools: Box<[Rc<Pool>]>,
    turn: Cell<usize>,
}

impl Endpoints {
    pub fn new(upstream: &Upstream, pools: &Pools) -> Self {
        let pools: Box<[Rc<Pool>]> = match &upstream.endpoints {
            Some(endpoints) => endpoints.iter().map(|&endpoint| pools.get(upstream, Some(endpoint))).collect(),
            None => [pools.get(upstream, None)].into(),
        };
        // Workers and replicas start apart, or each new table would send them all to the first endpoint.
        Self { turn: Cell::new(rand::random_range(0..pools.len().max(1))), pools }
    }

    fn next(&self) -> Result<&Rc<Pool>, Failure> {
        let turn = self.turn.get();
        self.turn.set(if turn + 1 < self.pools.len() { turn + 1 } else { 0 });
        self.pools.get(turn).ok_or(Failure::NoEndpoint)
    }

    /// Tries `connect` on `first`, then on the endpoints after it.
    async fn fail_over<'a, T>(
        &'a self,
        first: &'a Rc<Pool>,
        connect: impl AsyncFn(&'a Rc<Pool>) -> Result<T, Failure>,
    ) -> Result<(T, &'a Rc<Pool>), Failure> {
        let mut failure = Failure::NoEndpoint;
        let from_first = self.pools.iter().cycle().skip_while(|pool| !Rc::ptr_eq(pool, first));
        for pool in from_first.take(self.pools.len().min(MOST_DIALS)) {
            match connect(pool).await {
                Ok(connected) => return Ok((connected, pool)),
                Err(error) => failure = error,
            }
        }
        Err(failure)
    }
}

pub async fn send(
    upstream: &Upstream,
    endpoints: &Endpoints,
    head: &Head,
    upload: &mut Upload,
) -> Result<(Response<Incoming>, Lease), Failure> {
    let mut pool = endpoints.next()?;
    let mut reused = pool.reuse();
    loop {
        let was_reused = reused.is_some();
        let mut lease;
        (lease, pool) = match reused.take() {
            Some(lease) => (lease, pool),
            None => {
                Box::pin(endpoints.fail_over(pool, async |pool| upstream.in_time(pool.open(upstream)).await)).await?
            }
        };
        let body = upload.next_attempt().ok_or(Failure::Upload)?;
        let request = if lease.is_http2() { as_http2(head, body, upstream)? } else { as_http1(head, body) };
        let mut unanswered = match lease.send(request).ok_or(Failure::Upload)?.await {
            Ok(response) => return Ok((response, lease)),
            Err(unanswered) => unanswered,
        };
        // A backend may close an idle connection just as a request sets out. It gets one more go, on a new connection,
        // if it never left or cannot do harm twice.
        let unsent = unanswered.take_message().map(|request| upload.take_back(request.into_body())).is_some();
        let failure = Failure::from(unanswered.into_error());
        if !matches!(failure, Failure::Upload) {
            pool.retire(&lease);
        }
        let is_harmless = matches!(&failure, Failure::Http(error) if !error.is_parse()) && head.method.is_idempotent();
        if !(was_reused && (unsent || is_harmless) && upload.can_repeat()) {
            return Err(failure);
        }
    }
}

/// Sends the handshake on a connection of its own, which ends with the response or the session.
pub async fn open_websocket(
    upstream: &Upstream,
    endpoints: &Endpoints,
    head: &Head,
) -> Result<Response<Incoming>, Failure> {
    let dial = async |pool: &Rc<Pool>| upstream.in_time(upstream.dial(pool.endpoint, Protocol::Http1)).await;
    let (Connection::Http1(mut connection), _) = endpoints.fail_over(endpoints.next()?, dial).await? else {
        return Err(Failure::Protocol("it chose HTTP/2, which was not offered"));
    };
    let mut request = as_http1(head, UploadBody::Empty);
    let headers = request.headers_mut();
    headers.remove(CONTENT_LENGTH);
    headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
    headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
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
