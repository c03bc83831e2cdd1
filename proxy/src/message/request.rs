//! Checks a request's head, and takes from it what belongs to the visitor's connection.

use std::borrow::Cow;

use flaregate_shared::proxy::Scheme;
use http::header::{CONNECTION, COOKIE, EXPECT, FORWARDED, HOST, TE, UPGRADE};
use http::request::Parts;
use http::uri::PathAndQuery;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};

use super::{grpc, hop, path};
use crate::raw_query::RawQuery;

const FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");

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
    /// The query as it was sent, if `target` has to hold it escaped.
    pub raw_query: Option<RawQuery>,
    /// With exactly one Host.
    pub headers: HeaderMap,
    pub host_rewritten: bool,
}

impl Received {
    /// `is_grpc` is set even if the request is refused, because it decides the form of the refusal.
    pub(crate) fn begin(request: Parts, is_grpc: &mut bool) -> Result<(Self, Head), StatusCode> {
        let Parts { method, uri, version, mut headers, mut extensions, .. } = request;
        let (mut host, mut hosts, mut scheme) = (None, 0, None);
        let (mut has_upgrade, mut has_te, mut has_unwanted) = (false, false, false);
        for (name, value) in &headers {
            match name.as_str() {
                "host" => (host, hosts) = (Some(value), hosts + 1),
                "content-type" => *is_grpc = method == Method::POST && grpc::is_grpc(value),
                "x-forwarded-proto" => scheme = parse_scheme(value),
                "upgrade" => has_upgrade = true,
                "te" => has_te = true,
                "expect" | "x-forwarded-host" | "forwarded" => has_unwanted = true,
                _ => {}
            }
        }
        if method == Method::CONNECT {
            return Err(StatusCode::METHOD_NOT_ALLOWED);
        }
        // The request line outranks the header, which is then made to agree, so that backends see what was routed.
        let authority = match uri.authority() {
            Some(authority) => HeaderValue::from_str(authority.as_str()).ok(),
            None => host.cloned(),
        };
        let authority =
            authority.filter(|value| hosts <= 1 && split_authority(value).is_some()).ok_or(StatusCode::BAD_REQUEST)?;
        if uri.authority().is_some() {
            headers.insert(HOST, authority.clone());
        }

        // No other upgrade passes: after one to h2c, say, requests would reach the backend unrouted.
        let websocket = has_upgrade
            && method == Method::GET
            && version == Version::HTTP_11
            && hop::has_token(&headers, &UPGRADE, "websocket")
            && hop::has_token(&headers, &CONNECTION, "upgrade");
        let takes_trailers = has_te && hop::has_token(&headers, &TE, "trailers");
        hop::strip(&mut headers).map_err(|_| StatusCode::NOT_IMPLEMENTED)?;
        if takes_trailers || *is_grpc {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
        if has_unwanted {
            // The server here answers the first. Frameworks let the others override the host.
            headers.remove(EXPECT);
            headers.remove(FORWARDED_HOST);
            if headers.get_all(FORWARDED).iter().any(names_a_host) {
                headers.remove(FORWARDED);
            }
        }
        if version == Version::HTTP_2 {
            hop::fold(&mut headers, &COOKIE);
        }

        let target = uri.into_parts().path_and_query.unwrap_or(PathAndQuery::from_static("/"));
        let mut head = Head { method, target, raw_query: extensions.remove(), headers, host_rewritten: false };
        if !head.target.path().starts_with('/') {
            return Err(StatusCode::BAD_REQUEST);
        }
        if let Some(raw) = &head.raw_query {
            head.set_target(format!("{}?{}", head.target.path(), raw.escaped()))?;
        }
        if let Cow::Owned(resolved) = path::resolve(head.target.path()).map_err(|_| StatusCode::BAD_REQUEST)? {
            head.set_path(resolved)?;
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
        let original = self.headers.insert(HOST, host.clone());
        if let (Some(original), false) = (original, self.host_rewritten) {
            self.headers.entry(FORWARDED_HOST).or_insert(original);
        }
        self.host_rewritten = true;
    }
}

fn parse_scheme(value: &HeaderValue) -> Option<Scheme> {
    [Scheme::Https, Scheme::Http]
        .into_iter()
        .find(|scheme| value.as_bytes().eq_ignore_ascii_case(scheme.as_str().as_bytes()))
}

/// Some frameworks search for the parameter, wherever it stands.
fn names_a_host(forwarded: &HeaderValue) -> bool {
    forwarded.as_bytes().windows("host".len()).any(|part| part.eq_ignore_ascii_case(b"host"))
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
