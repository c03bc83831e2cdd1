//! Where a message ends, and whether another may follow it: RFC 9112, sections 6.3 and 9.3.

use http::header::CONTENT_LENGTH;
use http::{Method, StatusCode, Version};

use super::Refusal;
use crate::message::{Headers, hop};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Framing {
    /// No body follows, whatever length the head gives.
    None,
    Length(u64),
    Chunked,
    UntilClose,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Shape {
    pub framing: Framing,
    pub keeps_alive: bool,
}

impl Shape {
    /// Leaves `headers` with at most one length, and none beside chunks.
    pub(super) fn read(headers: &mut Headers, version: Version, unstated: Framing) -> Result<Self, Refusal> {
        let mut keeps_alive = !hop::has_token(headers, "connection", "close")
            && (version == Version::HTTP_11 || hop::has_token(headers, "connection", "keep-alive"));
        let framing = if is_chunked(headers, version)? {
            // Whoever sent both may think that the message ends elsewhere.
            keeps_alive &= headers.get("content-length").is_none();
            headers.remove("content-length");
            Framing::Chunked
        } else {
            length(headers)?.map_or(unstated, Framing::Length)
        };
        Ok(Self { framing, keeps_alive })
    }
}

impl Framing {
    pub(crate) fn is_bodiless(method: &Method, status: StatusCode) -> bool {
        method == Method::HEAD || matches!(status.as_u16(), ..200 | 204 | 304)
    }
}

fn is_chunked(headers: &Headers, version: Version) -> Result<bool, Refusal> {
    let (count, last) =
        hop::tokens(headers, "transfer-encoding").fold((0, None), |(count, _), it| (count + 1, Some(it)));
    match last {
        None => Ok(false),
        Some(last) if version != Version::HTTP_11 || !last.eq_ignore_ascii_case(b"chunked") => Err(Refusal::Length),
        // The other coding would be lost with its header.
        Some(_) if count > 1 => Err(Refusal::Coding),
        Some(_) => Ok(true),
    }
}

fn length(headers: &mut Headers) -> Result<Option<u64>, Refusal> {
    let (mut length, mut count) = (None, 0);
    for token in hop::tokens(headers, "content-length") {
        let stated = number(token, 10).filter(|stated| length.is_none_or(|earlier| earlier == *stated));
        (length, count) = (Some(stated.ok_or(Refusal::Length)?), count + 1);
    }
    if let (Some(length), 2..) = (length, count) {
        headers.set(&CONTENT_LENGTH, &length.into());
    }
    Ok(length)
}

/// Digits alone: `from_str_radix` would take a sign too.
pub(super) fn number(digits: &[u8], radix: u32) -> Option<u64> {
    digits.first()?;
    digits.iter().try_fold(0_u64, |number, &digit| {
        number.checked_mul(radix.into())?.checked_add(char::from(digit).to_digit(radix)?.into())
    })
}
