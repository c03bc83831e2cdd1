//! Headers that belong to one connection, and so never pass the proxy.

use http::header::{CONNECTION, CONTENT_LENGTH, HOST, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue};

/// The message has a transfer coding besides `chunked`, which would be lost with its header.
#[derive(Debug)]
pub(crate) struct UnknownCoding;

fn is_hop_by_hop(name: &HeaderName) -> bool {
    matches!(
        name.as_str(),
        "connection"
            | "keep-alive"
            | "proxy-authenticate"
            | "proxy-authorization"
            | "proxy-connection"
            | "te"
            | "transfer-encoding"
            | "upgrade"
    )
}

/// Whether the header says where a message ends or how it travels, which is for the proxy alone to say.
pub(crate) fn is_reserved(name: &HeaderName) -> bool {
    name == CONTENT_LENGTH || is_hop_by_hop(name)
}

pub(crate) fn strip(headers: &mut HeaderMap) -> Result<(), UnknownCoding> {
    while let Some(name) = headers.keys().find(|name| is_hop_by_hop(name)).cloned() {
        if name == TRANSFER_ENCODING {
            let mut codings = tokens(headers, &name);
            if !codings.next().is_some_and(|coding| coding.eq_ignore_ascii_case(b"chunked")) || codings.next().is_some()
            {
                return Err(UnknownCoding);
            }
            drop(codings);
            headers.remove(CONTENT_LENGTH);
        } else if name == CONNECTION && !headers.get_all(&name).iter().all(is_keep_alive) {
            let named = tokens(headers, &name).filter_map(|token| HeaderName::from_bytes(token).ok());
            for named in named.filter(|named| named != HOST && !is_reserved(named)).collect::<Vec<_>>() {
                headers.remove(named);
            }
        }
        headers.remove(name);
    }
    Ok(())
}

fn is_keep_alive(value: &HeaderValue) -> bool {
    value.as_bytes().eq_ignore_ascii_case(b"keep-alive")
}

pub(crate) fn has_token(headers: &HeaderMap, name: &HeaderName, wanted: &str) -> bool {
    tokens(headers, name).any(|token| token.eq_ignore_ascii_case(wanted.as_bytes()))
}

fn tokens<'a>(headers: &'a HeaderMap, name: &HeaderName) -> impl Iterator<Item = &'a [u8]> + use<'a> {
    let values = headers.get_all(name).into_iter();
    values.flat_map(|value| value.as_bytes().split(|&byte| byte == b',')).map(<[u8]>::trim_ascii)
}

/// The values of a repeated header as one.
pub(crate) fn joined(headers: &HeaderMap, name: &HeaderName) -> Vec<u8> {
    let separator = if name == http::header::COOKIE { "; " } else { "," };
    headers.get_all(name).iter().map(HeaderValue::as_bytes).collect::<Vec<_>>().join(separator.as_bytes())
}

/// Writes a repeated header as one line.
pub(crate) fn fold(headers: &mut HeaderMap, name: &HeaderName) {
    if headers.get_all(name).iter().nth(1).is_some()
        && let Ok(value) = HeaderValue::from_bytes(&joined(headers, name))
    {
        headers.insert(name, value);
    }
}
