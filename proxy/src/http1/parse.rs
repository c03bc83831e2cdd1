//! Reads the head of a request or of a response.

use http::{Method, StatusCode, Uri, Version};
use httparse::{EMPTY_HEADER, Header, ParserConfig, Status};
use memchr::{memchr, memchr_iter};

use super::framing::{Framing, Shape};
use crate::message::{Headers, RawQuery, Request, Response};

/// A head with more takes an allocation.
const USUAL_HEADERS: usize = 48;

/// A head and how many bytes it took, or none if more are needed.
pub(super) type Parsed<T> = Result<Option<(T, usize)>, Refusal>;

#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("its head is malformed")]
    Syntax,
    #[error("its head or its trailers are too long")]
    TooLong,
    #[error("its target is too long")]
    TargetTooLong,
    #[error("its length is ambiguous")]
    Length,
    #[error("it has an unknown transfer coding")]
    Coding,
    #[error("one of its chunks is malformed")]
    Chunk,
}

impl Refusal {
    /// The answer to a request.
    pub(crate) fn status(self) -> StatusCode {
        match self {
            Self::Syntax | Self::Length | Self::Chunk => StatusCode::BAD_REQUEST,
            Self::TooLong => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
            Self::TargetTooLong => StatusCode::URI_TOO_LONG,
            Self::Coding => StatusCode::NOT_IMPLEMENTED,
        }
    }
}

/// For what ends with a blank line, and may have `most` bytes. `searched` starts at 0, and keeps bytes that trickle in
/// from being parsed over and over.
pub(super) fn within<T>(
    most: usize,
    input: &[u8],
    searched: &mut usize,
    parse: impl Fn(&[u8]) -> Parsed<T>,
) -> Parsed<T> {
    let allowed = input.get(..most).unwrap_or(input);
    let before = std::mem::replace(searched, allowed.len());
    let ends_here = |end: usize| matches!(allowed.get(end + 1..), Some([b'\n', ..] | [b'\r', b'\n', ..]));
    let may_be_whole = match before.checked_sub(2) {
        Some(start) => memchr_iter(b'\n', allowed.get(start..).unwrap_or_default()).any(|end| ends_here(start + end)),
        None => !allowed.is_empty(),
    };
    match if may_be_whole { parse(allowed)? } else { None } {
        None if allowed.len() == most => Err(Refusal::TooLong),
        parsed => Ok(parsed),
    }
}

pub(crate) fn request(input: &[u8]) -> Parsed<(Request, Shape)> {
    let Some(end) = memchr(b'\n', input) else { return Ok(None) };
    let (line, rest) = input.split_at(end + 1);
    let (method, target, version) = request_line(line).ok_or(Refusal::Syntax)?;
    let Some((mut headers, length)) = fields(rest)? else { return Ok(None) };

    let (escaped, raw_query) = RawQuery::escape(target).unzip();
    let target = escaped.as_deref().unwrap_or(target);
    let too_long = || if target.len() >= u16::MAX.into() { Refusal::TargetTooLong } else { Refusal::Syntax };
    let uri = Uri::try_from(target).map_err(|_| too_long())?;
    if headers.get("transfer-encoding").and(headers.get("content-length")).is_some() {
        return Err(Refusal::Length);
    }
    let shape = Shape::read(&mut headers, version, Framing::None)?;
    Ok(Some(((Request { method, uri, raw_query, version, headers }, shape), line.len() + length)))
}

/// httparse would refuse a query that is not UTF-8, which cloudflared passes on.
fn request_line(line: &[u8]) -> Option<(Method, &[u8], Version)> {
    let line = line.strip_suffix(b"\r\n").or(line.strip_suffix(b"\n"))?;
    let (rest, version) = match line.split_last_chunk()? {
        (rest, b" HTTP/1.1") => (rest, Version::HTTP_11),
        (rest, b" HTTP/1.0") => (rest, Version::HTTP_10),
        _ => return None,
    };
    let (method, rest) = rest.split_at(rest.iter().position(|&byte| byte == b' ')?);
    let target = rest.get(1..).filter(|target| !target.iter().any(|byte| matches!(byte, 0..=b' ' | 0x7f)))?;
    Some((Method::from_bytes(method).ok()?, target, version))
}

/// A request's headers, or a body's trailers.
pub(super) fn fields(input: &[u8]) -> Parsed<Headers> {
    with_room(input, |room| {
        let Status::Complete((length, parsed)) = httparse::parse_headers(input, room)? else { return Ok(None) };
        Ok(Some((Headers::parsed(input.split_at(length).0, parsed), length)))
    })
}

/// The body of the result says how the real one is framed.
pub(crate) fn response(input: &[u8], method: &Method) -> Parsed<Response<Shape>> {
    let mut config = ParserConfig::default();
    config.allow_multiple_spaces_in_response_status_delimiters(true);
    // RFC 9112 has a proxy mend these two. Any other malformed header may be meant as framing, and fails the response.
    config.allow_obsolete_multiline_headers_in_responses(true).allow_spaces_after_header_name_in_responses(true);
    let parsed = with_room(input, |room| {
        let mut head = httparse::Response::new(room);
        let Status::Complete(length) = config.parse_response(&mut head, input)? else { return Ok(None) };
        Ok(Some(((head.version, head.code, Headers::parsed(input.split_at(length).0, head.headers)), length)))
    })?;
    let Some(((version, code, mut headers), length)) = parsed else { return Ok(None) };

    let status = code.and_then(|code| StatusCode::from_u16(code).ok()).ok_or(Refusal::Syntax)?;
    let version = if version == Some(1) { Version::HTTP_11 } else { Version::HTTP_10 };
    let mut shape = Shape::read(&mut headers, version, Framing::UntilClose);
    if Framing::is_bodiless(method, status) {
        // A backend that gets the framing wrong, or promises content with a 204, may yet send some.
        let is_sound =
            |framing| status != StatusCode::NO_CONTENT || matches!(framing, Framing::UntilClose | Framing::Length(0));
        let keeps_alive = shape.is_ok_and(|shape| shape.keeps_alive && is_sound(shape.framing));
        shape = Ok(Shape { framing: Framing::None, keeps_alive });
    }
    let mut shape = shape?;
    shape.keeps_alive &= shape.framing != Framing::UntilClose;
    Ok(Some((Response { status, headers, body: shape }, length)))
}

/// Gives `parse` room for as many headers as `input` has.
fn with_room<'a, T>(
    input: &'a [u8],
    parse: impl Fn(&mut [Header<'a>]) -> Result<T, httparse::Error>,
) -> Result<T, Refusal> {
    match parse(&mut [EMPTY_HEADER; USUAL_HEADERS]) {
        Err(httparse::Error::TooManyHeaders) => parse(&mut vec![EMPTY_HEADER; memchr_iter(b'\n', input).count()]),
        parsed => parsed,
    }
    .map_err(|_| Refusal::Syntax)
}
