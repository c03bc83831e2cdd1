//! A backend as the proxy reaches it: its endpoints, the connections to them, and one attempt at a request.

mod base;
mod dial;
mod endpoints;
mod http1;
mod http2;
mod pool;
mod send;
mod tls;
mod upload;

use std::net::SocketAddr;
use std::sync::Arc;

use flaregate_shared::proxy::{self as wire, Table};
use http::{HeaderValue, StatusCode};
use ipnet::IpNet;

pub(crate) use endpoints::Endpoints;
pub(crate) use pool::{Checkout, Pool, Pools};
pub(crate) use send::{by, open_websocket, send};
pub(crate) use upload::Upload;

use self::base::Base;
use crate::http1::Refusal;
use crate::message::{Head, parse_host};
use crate::metrics::Reason;

pub(crate) struct Upstream {
    identity: Arc<Identity>,
    /// None if the name is dialled.
    endpoints: Option<Box<[SocketAddr]>>,
    /// An error if the settings cannot be used, so that nothing is sent at all.
    tls: Result<Option<tls::Client>, ()>,
    host_header: Option<HeaderValue>,
    base: Option<Base>,
}

/// All that a connection depends on. While it stays the same, connections pass from one table to the next.
#[derive(Eq, Hash, PartialEq)]
struct Identity {
    settings: wire::Upstream,
    client_chain: Option<String>,
    /// None if any destination is allowed.
    allowed_ranges: Option<Vec<IpNet>>,
}

pub(crate) fn compile_upstreams(table: &Table, faults: &mut Vec<String>) -> Vec<Upstream> {
    let mut configs = tls::Configs::default();
    let compile = |settings: &wire::Upstream| {
        let mut report = |fault: String| faults.push(format!("backend {}: {fault}", settings.authority()));
        let certificate = settings.tls.as_ref().and_then(|tls| table.client_certificates.get(tls.client_certificate?));
        Upstream {
            identity: Arc::new(Identity {
                settings: settings.clone(),
                client_chain: certificate.map(|certificate| certificate.chain.clone()),
                allowed_ranges: settings.restricted.then(|| table.allowed_ranges.clone()),
            }),
            endpoints: table.endpoints.get(&settings.authority()).map(|endpoints| endpoints.as_slice().into()),
            tls: tls::client(settings, table, &mut configs).map_err(&mut report),
            host_header: settings.host_header.as_deref().and_then(|host| parse_host(host).map_err(&mut report).ok()),
            base: settings.base.as_deref().map(Base::new),
        }
    };
    table.upstreams.iter().map(compile).collect()
}

impl Upstream {
    /// Makes the changes that every request to this backend gets, after those of filters.
    pub(crate) fn address(&self, head: &mut Head) -> Result<(), StatusCode> {
        if let (Some(host), false) = (&self.host_header, head.host_rewritten) {
            head.set_host(host);
        }
        match &self.base {
            Some(base) => head.set_target(base.join(&head.target)),
            None => Ok(()),
        }
    }

    pub(crate) fn name(&self) -> String {
        self.identity.settings.authority()
    }
}

/// Why an attempt gave no response.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("it has no ready endpoint")]
    NoEndpoint,
    #[error("connecting: {0}")]
    Dial(std::io::Error),
    #[error("TLS: {0}")]
    Tls(std::io::Error),
    #[error("the route's timeout passed")]
    Timeout,
    #[error("the visitor's request broke off")]
    Upload,
    #[error("{0}")]
    Io(std::io::Error),
    #[error("its response is refused: {0}")]
    Malformed(Refusal),
    #[error("{0}")]
    Http2(hyper::Error),
    #[error("{0}")]
    Protocol(&'static str),
}

/// A failure after the connection was open, and what it says about sending the request again.
struct Unanswered {
    failure: Failure,
    cause: Cause,
}

enum Cause {
    /// It says nothing about the connection, and another try would fare no better.
    Request,
    /// The backend vouches that it did nothing with the request.
    Refused,
    /// The connection was found closed before anything was sent.
    Unsent,
    /// The connection closed, and the backend may or may not have seen the request.
    Closed,
}

impl From<Failure> for Unanswered {
    fn from(failure: Failure) -> Self {
        let cause = if matches!(failure, Failure::Io(_)) { Cause::Closed } else { Cause::Request };
        Self { failure, cause }
    }
}

impl Failure {
    pub(crate) fn status(&self) -> StatusCode {
        match self {
            Self::NoEndpoint => StatusCode::SERVICE_UNAVAILABLE,
            Self::Timeout => StatusCode::GATEWAY_TIMEOUT,
            Self::Upload => StatusCode::BAD_REQUEST,
            Self::Dial(_) | Self::Tls(_) => StatusCode::BAD_GATEWAY,
            Self::Io(_) | Self::Malformed(_) | Self::Http2(_) | Self::Protocol(_) => StatusCode::BAD_GATEWAY,
        }
    }

    /// None if no backend was tried.
    pub(crate) fn reason(&self, websocket: bool) -> Option<Reason> {
        Some(match self {
            Self::NoEndpoint => return None,
            Self::Dial(_) | Self::Tls(_) if websocket => Reason::WebSocketDial,
            _ if websocket => Reason::WebSocketHandshake,
            Self::Dial(_) => Reason::Dial,
            Self::Tls(_) => Reason::Tls,
            Self::Timeout => Reason::Timeout,
            Self::Upload => Reason::Canceled,
            Self::Io(_) | Self::Malformed(_) | Self::Http2(_) | Self::Protocol(_) => Reason::Other,
        })
    }
}
