//! What HTTP asks of an intermediary, whatever the route: which requests are refused, and what does not pass a hop.

pub(crate) mod grpc;
mod headers;
pub(crate) mod hop;
pub(crate) mod path;
mod query;
mod request;

use http::StatusCode;

pub(crate) use headers::Headers;
pub(crate) use query::RawQuery;
pub(crate) use request::{Head, Received, Request, check_host, parse_host, split_authority};

/// A response in no particular version of HTTP.
pub(crate) struct Response<B> {
    pub status: StatusCode,
    pub headers: Headers,
    pub body: B,
}

impl<B> Response<B> {
    pub(crate) fn map<T>(self, change: impl FnOnce(B) -> T) -> Response<T> {
        Response { status: self.status, headers: self.headers, body: change(self.body) }
    }
}
