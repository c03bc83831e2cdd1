//! Headers that belong to one connection, and so never pass the proxy.

use std::collections::BTreeSet;

use http::header::{CONNECTION, COOKIE, UPGRADE};
use http::{HeaderName, HeaderValue};

use super::Headers;

const HOP_BY_HOP: [&[u8]; 8] = [
    b"connection",
    b"keep-alive",
    b"proxy-authenticate",
    b"proxy-authorization",
    b"proxy-connection",
    b"te",
    b"transfer-encoding",
    b"upgrade",
];

fn is_hop_by_hop(name: &[u8]) -> bool {
    HOP_BY_HOP.iter().any(|known| name.eq_ignore_ascii_case(known))
}

/// Whether the header says where a message ends or how it travels, which is for the proxy alone to say.
pub(crate) fn is_reserved(name: impl AsRef<[u8]>) -> bool {
    is_hop_by_hop(name.as_ref()) || name.as_ref().eq_ignore_ascii_case(b"content-length")
}

pub(crate) fn strip(headers: &mut Headers) {
    let mut named = BTreeSet::new();
    for token in
        tokens(headers, "connection").filter(|token| !is_reserved(token) && !token.eq_ignore_ascii_case(b"host"))
    {
        named.insert(token.to_ascii_lowercase());
    }
    headers.retain(|name| !is_hop_by_hop(name) && (named.is_empty() || !named.contains(&name.to_ascii_lowercase())));
}

/// Puts back what asks for a WebSocket, or grants one.
pub(crate) fn upgrade_to_websocket(headers: &mut Headers) {
    headers.remove("content-length");
    headers.set(&CONNECTION, &HeaderValue::from_static("Upgrade"));
    headers.set(&UPGRADE, &HeaderValue::from_static("websocket"));
}

#[inline]
pub(crate) fn has_token(headers: &Headers, name: &str, wanted: &str) -> bool {
    tokens(headers, name).any(|token| token.eq_ignore_ascii_case(wanted.as_bytes()))
}

pub(crate) fn tokens<'a>(headers: &'a Headers, name: &str) -> impl Iterator<Item = &'a [u8]> {
    headers.all(name).flat_map(|value| value.split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// The values of a repeated header as one.
pub(crate) fn joined(headers: &Headers, name: &HeaderName) -> Vec<u8> {
    let separator = if name == COOKIE { "; " } else { "," };
    Vec::from_iter(headers.all(name)).join(separator.as_bytes())
}

/// Writes a repeated header as one line.
pub(crate) fn fold(headers: &mut Headers, name: &HeaderName) {
    if headers.all(name).nth(1).is_some()
        && let Ok(value) = HeaderValue::from_bytes(&joined(headers, name))
    {
        headers.set(name, &value);
    }
}
