//! Takes a body out of its framing.

use bytes::{Buf, Bytes, BytesMut};
use hyper::body::Frame;
use memchr::memchr;

use super::framing::number;
use super::{Framing, Refusal, parse};

/// For a chunk's size with its extensions, and for all trailers together.
const LONGEST_METADATA: usize = 16 << 10;

/// What is expected next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Decoder {
    Rest(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    /// With how much of them has been searched for their end.
    Trailers(usize),
    Done,
}

impl Decoder {
    pub(super) fn new(framing: Framing) -> Self {
        match framing {
            Framing::None | Framing::Length(0) => Self::Done,
            Framing::Length(length) => Self::Rest(length),
            Framing::Chunked => Self::ChunkSize,
            Framing::UntilClose => Self::UntilClose,
        }
    }

    /// None if the body has ended, or `input` holds no more of it.
    pub(super) fn next(&mut self, input: &mut BytesMut) -> Result<Option<Frame<Bytes>>, Refusal> {
        while !input.is_empty() {
            match *self {
                Self::Done => break,
                Self::UntilClose => return Ok(Some(Frame::data(input.split().freeze()))),
                Self::Rest(left) | Self::Chunk(left) => {
                    let data = input.split_to(usize::try_from(left).unwrap_or(usize::MAX).min(input.len()));
                    *self = match (*self, left - data.len() as u64) {
                        (Self::Rest(_), 0) => Self::Done,
                        (Self::Rest(_), left) => Self::Rest(left),
                        (_, 0) => Self::ChunkEnd,
                        (_, left) => Self::Chunk(left),
                    };
                    return Ok(Some(Frame::data(data.freeze())));
                }
                Self::ChunkEnd => match **input {
                    [b'\r'] => break,
                    [b'\r', b'\n', ..] => {
                        input.advance(2);
                        *self = Self::ChunkSize;
                    }
                    _ => return Err(Refusal::Chunk),
                },
                Self::ChunkSize => {
                    let Some((size, length)) = chunk_size(input)? else { break };
                    input.advance(length);
                    *self = if size == 0 { Self::Trailers(0) } else { Self::Chunk(size) };
                }
                Self::Trailers(ref mut searched) => {
                    let parsed = parse::within(LONGEST_METADATA, input, searched, parse::fields)?;
                    let Some((mut trailers, length)) = parsed else { break };
                    // Some servers add trailers to the headers.
                    ["host", "forwarded", "x-forwarded-host"].into_iter().for_each(|name| trailers.remove(name));
                    input.advance(length);
                    *self = Self::Done;
                    return Ok(trailers.to_map().filter(|trailers| !trailers.is_empty()).map(Frame::trailers));
                }
            }
        }
        Ok(None)
    }
}

/// Stricter than httparse, which takes an empty line for the last chunk, and a bare line feed for part of an extension.
fn chunk_size(input: &[u8]) -> parse::Parsed<u64> {
    let Some(end) = memchr(b'\n', input.get(..LONGEST_METADATA).unwrap_or(input)) else {
        return if input.len() < LONGEST_METADATA { Ok(None) } else { Err(Refusal::Chunk) };
    };
    let line = input.split_at(end).0.strip_suffix(b"\r").filter(|line| !line.contains(&b'\r'));
    let digits = line.and_then(|line| line.split(|&byte| byte == b';').next());
    let size = digits.and_then(|digits| number(digits.trim_ascii_end(), 16));
    Ok(Some((size.ok_or(Refusal::Chunk)?, end + 1)))
}
