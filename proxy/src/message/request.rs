//! Checks a request's head, and takes from it what belongs to the visitor's connection.

use std::borrow::Cow;

use flaregate_shared::proxy::Scheme;
use http::header::{COOKIE, HOST, TE};
use http::uri::PathAndQuery;
use http::{HeaderName, HeaderValue, Method, StatusCode, Uri, Version};

use super::{Headers, RawQuery, grpc, hop, path};

const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

/// A request's head as a visitor sent it.
#[derive(Debug)]
pub(crate) struct Request {
    pub method: Method,
    pub uri: Uri,
    /// The query as it was sent, if `uri` has to hold it escaped.
    pub raw_query: Option<RawQuery>,
    pub version: Version,
    pub headers: Headers,
}

/// What a request was when it arrived. Filters do not change it.
#[derive(Debug)]
pub(crate) struct Received {
    /// The host and port as they were sent.
    pub authority: HeaderValue,
    /// What the edge says the visitor used.
    pub scheme: Option<Scheme>,
    pub websocket: bool,
}

/// The request to send on, in no particular version of HTTP.
#[derive(Clone, Debug)]
pub(crate) struct Head {
    pub method: Method,
    pub target: PathAndQuery,
    pub raw_query: Option<RawQuery>,
    /// With exactly one Host.
    pub headers: Headers,
    pub host_rewritten: bool,
}

impl Request {
    pub(crate) fn is_grpc(&self) -> bool {
        self.method == Method::POST && self.headers.all("content-type").next_back().is_some_and(grpc::is_grpc)
    }

    /// The request line outranks the header, which is then made to agree, so that backends see what was routed.
    fn take_authority(&mut self) -> Option<HeaderValue> {
        if self.headers.all("host").nth(1).is_some() {
            return None;
        }
        if let Some(authority) = self.uri.authority() {
            self.headers.set(&HOST, &authority.as_str().parse().ok()?);
        }
        self.headers.value("host").filter(|authority| split_authority(authority).is_some())
    }
}

impl Received {
    pub(crate) fn begin(mut request: Request, is_grpc: bool) -> Result<(Self, Head), StatusCode> {
        if request.method == Method::CONNECT {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        let authority = request.take_authority().ok_or(StatusCode::BAD_REQUEST)?;
        let Request { method, uri, raw_query, version, mut headers } = request;
        let scheme = headers.all("x-forwarded-proto").next_back().and_then(parse_scheme);

        // No other upgrade passes: after one to h2c, say, requests would reach the backend unrouted.
        let websocket = hop::has_token(&headers, "upgrade", "websocket")
            && hop::has_token(&headers, "connection", "upgrade")
            && method == Method::GET
            && version == Version::HTTP_11;
        let takes_trailers = is_grpc || hop::has_token(&headers, "te", "trailers");
        hop::strip(&mut headers);
        if takes_trailers {
            headers.append(&TE, &HeaderValue::from_static("trailers"));
        }
        // The server here answers the first. Frameworks let the others override the host.
        headers.remove("expect");
        headers.remove("x-forwarded-host");
        if headers.all("forwarded").any(names_a_host) {
            headers.remove("forwarded");
        }
        if version == Version::HTTP_2 {
            hop::fold(&mut headers, &COOKIE);
        }

        let target = uri.into_parts().path_and_query.unwrap_or(PathAndQuery::from_static("/"));
        let mut head = Head { method, target, raw_query, headers, host_rewritten: false };
        if !head.target.path().starts_with('/') {
            return Err(StatusCode::BAD_REQUEST);
        }
        if let Cow::Owned(resolved) = path::resolve(head.target.path()).map_err(|_| StatusCode::BAD_REQUEST)? {
            head.set_path(resolved)?;
        } else if !head.target.as_str().starts_with('/') {
            // As in `GET http://host?query`.
            head.set_path("/".to_owned())?;
        }
        Ok((Self { authority, scheme, websocket }, head))
    }
}

impl Head {
    /// Keeps the query.
    pub(crate) fn set_path(&mut self, mut path: String) -> Result<(), StatusCode> {
        if let Some(query) = self.target.query() {
            path.extend(["?", query]);
        }
        self.set_target(path)
    }

    pub(crate) fn set_target(&mut self, target: String) -> Result<(), StatusCode> {
        self.target = target.try_into().map_err(|_| StatusCode::URI_TOO_LONG)?;
        Ok(())
    }

    pub(crate) fn set_host(&mut self, host: &HeaderValue) {
        if let (Some(original), None, false) =
            (self.headers.value("host"), self.headers.get("x-forwarded-host"), self.host_rewritten)
        {
            self.headers.append(&FORWARDED_HOST, &original);
        }
        self.headers.set(&HOST, host);
        self.host_rewritten = true;
    }
}

fn parse_scheme(value: &[u8]) -> Option<Scheme> {
    [Scheme::Https, Scheme::Http].into_iter().find(|scheme| value.eq_ignore_ascii_case(scheme.as_str().as_bytes()))
}

/// Some frameworks search for the parameter, wherever it stands.
fn names_a_host(forwarded: &[u8]) -> bool {
    forwarded.windows("host".len()).any(|part| part.eq_ignore_ascii_case(b"host"))
}

/// The host and the port, if `authority` is those and nothing more.
pub(crate) fn split_authority(authority: &HeaderValue) -> Option<(&str, Option<u16>)> {
    let text = str::from_utf8(authority.as_bytes()).ok()?;
    let end = if let Some(address) = text.strip_prefix('[') {
        address.split_once(']').filter(|(address, _)| address.parse::<std::net::Ipv6Addr>().is_ok())?.0.len() + 2
    } else {
        text.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'.' | b'_')).count()
    };
    let (host, rest) = text.split_at_checked(end).filter(|_| (1..=255).contains(&end))?;
    match rest {
        "" | ":" => Some((host, None)),
        _ => Some((host, Some(rest.strip_prefix(':').filter(|port| !port.starts_with('+'))?.parse().ok()?))),
    }
}

pub(crate) fn parse_host(text: &str) -> Result<HeaderValue, String> {
    check_host(text.parse().map_err(|_| format!("{text:?} is no host"))?)
}

pub(crate) fn check_host(value: HeaderValue) -> Result<HeaderValue, String> {
    if split_authority(&value).is_some() { Ok(value) } else { Err(format!("{value:?} is no host")) }
}
