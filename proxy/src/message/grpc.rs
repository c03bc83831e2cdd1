//! How gRPC says what HTTP says with a status.

use http::header::{CONTENT_LENGTH, CONTENT_TYPE, DATE};
use http::{HeaderMap, HeaderName, HeaderValue, StatusCode};

use super::Headers;

pub(crate) const STATUS: HeaderName = HeaderName::from_static("grpc-status");
pub(crate) const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const DETAILS: HeaderName = HeaderName::from_static("grpc-status-details-bin");

/// gRPC-Web is not: it has its status in the body, and its clients understand HTTP's.
pub(crate) fn is_grpc(content_type: &[u8]) -> bool {
    matches!(content_type.strip_prefix(b"application/grpc"), Some([] | [b'+' | b';', ..]))
}

/// The headers of a trailers-only response that stands for `status`.
pub(crate) fn refusal(status: StatusCode) -> Headers {
    let code: u16 = match status.as_u16() {
        400 => 13,
        401 => 16,
        403 => 7,
        404 | 501 => 12,
        // Gateway API wants UNAVAILABLE where an HTTPRoute's invalid backend gives 500.
        429 | 500 | 502 | 503 => 14,
        504 => 4,
        _ => 2,
    };
    Headers::from([
        (CONTENT_TYPE, HeaderValue::from_static("application/grpc")),
        (STATUS, code.into()),
        (MESSAGE, HeaderValue::from_static(status.canonical_reason().unwrap_or_default())),
    ])
}

/// The start of a percent-encoded message, in at most `room` bytes and without half an escape.
pub(crate) fn cut(message: &[u8], room: usize) -> &[u8] {
    let Some(start) = message.get(..room).filter(|_| room < message.len()) else { return message };
    let escape = start.iter().rposition(|byte| *byte == b'%').filter(|at| at + 3 > room);
    start.split_at(escape.unwrap_or(room)).0
}

/// Takes the trailers out of a trailers-only response. cloudflared would send such a head without ending the stream,
/// and the client would then miss the status.
pub(crate) fn take_trailers(headers: &mut Headers) -> Option<HeaderMap> {
    headers.get(STATUS)?;
    let mut trailers = headers.to_map()?;
    for name in [CONTENT_TYPE, DATE] {
        trailers.remove(name);
    }
    for name in [STATUS, MESSAGE, DETAILS, CONTENT_LENGTH] {
        headers.remove(name);
    }
    Some(trailers)
}
