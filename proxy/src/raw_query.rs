//! Queries with bytes that browsers and cloudflared send as they are, and that hyper cannot hold, as in `?filter={"a":1}`.
//!
//! On the way in, such bytes are masked before hyper sees them. Routes and filters get them percent-encoded. On the way out
//! to an HTTP/1.1 backend, the original is written over the mask. A mask has the length of what it hides, so hyper alone
//! decides where a message ends.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use http::{Request, Uri};
use parking_lot::Mutex;
use percent_encoding::{AsciiSet, percent_encode};
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

const ESCAPED: &AsciiSet = &AsciiSet::EMPTY.add(b'"').add(b'#').add(b'<').add(b'>');

fn masked(byte: u8) -> u8 {
    if matches!(byte, b'"' | b'#' | b'<' | b'>' | 0x80..) { b'_' } else { byte }
}

/// A query as it was sent, if it had to be masked.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RawQuery(Bytes);

impl RawQuery {
    pub(crate) fn escaped(&self) -> String {
        percent_encode(&self.0, ESCAPED).to_string()
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
enum Position {
    #[default]
    BeforeQuery,
    Query,
    /// Headers or trailers. `is_blank` says that the line has been empty so far.
    Fields {
        is_blank: bool,
        are_trailers: bool,
    },
    /// A head is complete, and hyper has yet to say what follows.
    AfterHead,
    Body(u64),
    ChunkSize(u64),
    ChunkExtension(u64),
    Chunk(u64),
    /// No longer HTTP, or not as it was understood here.
    Opaque,
}

/// Follows the requests of one connection, to know which bytes are a query.
#[derive(Default)]
struct Scanner {
    position: Position,
    query: Vec<u8>,
}

impl Scanner {
    /// Masks what needs it, and returns how many bytes hyper may have. It stops where a head or a body ends.
    fn scan(&mut self, bytes: &mut [u8]) -> usize {
        use Position::*;
        let fields = |is_blank, are_trailers| Fields { is_blank, are_trailers };
        let after_size = |size: u64| if size == 0 { fields(true, true) } else { Chunk(size.saturating_add(2)) };
        let mut done = 0;
        while let Some(rest @ &mut [byte, ..]) = bytes.get_mut(done..) {
            let before = self.position;
            let within = |left: u64| rest.len().min(left.try_into().unwrap_or(usize::MAX));
            let (count, next) = match (before, byte) {
                (Opaque | AfterHead, _) => (rest.len(), Opaque),
                (BeforeQuery, b'?') => (1, Query),
                (BeforeQuery | Query, b'\n') => (1, fields(true, false)),
                (BeforeQuery, _) => (1, before),
                (Query, b' ') => (1, fields(false, false)),
                (Query, _) => {
                    self.query.push(byte);
                    rest.iter_mut().take(1).for_each(|place| *place = masked(byte));
                    (1, Query)
                }
                (Fields { is_blank: true, are_trailers }, b'\n') => {
                    (1, if are_trailers { BeforeQuery } else { AfterHead })
                }
                (Fields { is_blank: true, .. }, b'\r') => (1, before),
                (Fields { are_trailers, .. }, _) => match rest.iter().position(|byte| *byte == b'\n') {
                    Some(end) => (end + 1, fields(true, are_trailers)),
                    None => (rest.len(), fields(false, are_trailers)),
                },
                (Body(left), _) if left <= rest.len() as u64 => (within(left), BeforeQuery),
                (Body(left), _) => (rest.len(), Body(left - rest.len() as u64)),
                (Chunk(left), _) if left <= rest.len() as u64 => (within(left), ChunkSize(0)),
                (Chunk(left), _) => (rest.len(), Chunk(left - rest.len() as u64)),
                (ChunkSize(size) | ChunkExtension(size), b'\n') => (1, after_size(size)),
                (ChunkSize(size), _) => match char::from(byte).to_digit(16) {
                    Some(digit) => (1, ChunkSize(size.saturating_mul(16).saturating_add(digit.into()))),
                    None => (1, ChunkExtension(size)),
                },
                (ChunkExtension(_), _) => (1, before),
            };
            (done, self.position) = (done + count, next);
            if next != before && matches!(next, AfterHead | BeforeQuery) {
                break;
            }
        }
        done
    }

    /// `length` is that of the body, and None if it comes in chunks.
    fn begin_body(&mut self, length: Option<u64>) -> Option<RawQuery> {
        self.position = match (self.position, length) {
            (Position::AfterHead, Some(0)) => Position::BeforeQuery,
            (Position::AfterHead, Some(length)) => Position::Body(length),
            (Position::AfterHead, None) => Position::ChunkSize(0),
            _ => Position::Opaque,
        };
        let was_masked = self.query.iter().any(|byte| masked(*byte) != *byte);
        let raw = was_masked.then(|| RawQuery(Bytes::copy_from_slice(&self.query)));
        self.query.clear();
        raw
    }
}

/// What a visitor's connection shares with its requests. hyper wants an upgradable connection to be `Send`.
#[derive(Default)]
pub(crate) struct Masking(Mutex<(Scanner, Bytes)>);

impl Masking {
    /// Must be called for each request as soon as hyper has its head.
    pub(crate) fn note<B: hyper::body::Body>(&self, request: &mut Request<B>) {
        if let Some(raw) = self.0.lock().0.begin_body(request.body().size_hint().exact()) {
            request.extensions_mut().insert(raw);
        }
    }

    /// For a connection that becomes a WebSocket.
    pub(crate) fn stop(&self) {
        self.0.lock().0.position = Position::Opaque;
    }

    pub(crate) fn poll_read(
        &self,
        stream: Pin<&mut impl AsyncRead>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let (scanner, withheld) = &mut *self.0.lock();
        let (start, was_withheld) = (buffer.filled().len(), !withheld.is_empty());
        if was_withheld {
            buffer.put_slice(&withheld.slice(..withheld.len().min(buffer.remaining())));
        } else {
            ready!(stream.poll_read(context, buffer))?;
        }
        let fresh = buffer.filled_mut().get_mut(start..).unwrap_or_default();
        let count = scanner.scan(fresh);
        if was_withheld {
            withheld.advance(count);
        } else {
            *withheld = Bytes::copy_from_slice(fresh.get(count..).unwrap_or_default());
        }
        buffer.set_filled(start + count);
        Poll::Ready(Ok(()))
    }
}

/// The start of the next request on a backend's connection, to be written in place of what hyper offers.
#[derive(Clone, Default)]
pub(crate) struct Unmasking(Arc<Mutex<Bytes>>);

impl Unmasking {
    /// For a request that is about to be sent on the idle connection. A query that has been added to stays escaped.
    pub(crate) fn prepare<B>(&self, request: &mut Request<B>) {
        let Some(raw) = request.extensions_mut().remove::<RawQuery>() else { return };
        let path = request.uri().path().as_bytes();
        let mask = Vec::from_iter(path.iter().chain(b"?").copied().chain(raw.0.iter().copied().map(masked)));
        if let (Ok(uri), true) = (Uri::try_from(mask), request.uri().query() == Some(&raw.escaped())) {
            *self.0.lock() = [request.method().as_str().as_bytes(), b" ", path, b"?", &raw.0].concat().into();
            *request.uri_mut() = uri;
        }
    }
}

pub(crate) struct Unmasked<S>(pub S, pub Unmasking);

impl<S: AsyncWrite + Unpin> AsyncWrite for Unmasked<S> {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(context, &[IoSlice::new(bytes)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let Self(stream, unmasking) = self.get_mut();
        let mut original = unmasking.0.lock();
        if original.is_empty() {
            return Pin::new(stream).poll_write_vectored(context, slices);
        }
        let offered = slices.iter().map(|slice| slice.len()).sum::<usize>().min(original.len());
        let written = ready!(Pin::new(stream).poll_write(context, &original.slice(..offered)))?;
        original.advance(written);
        Poll::Ready(Ok(written))
    }

    fn is_write_vectored(&self) -> bool {
        self.0.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(context)
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Unmasked<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_read(context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::routes::tests::seeded;

    proptest! {
        #![proptest_config(seeded())]
        #[test]
        fn only_queries_are_masked_however_the_bytes_arrive(
            requests in prop::collection::vec(("[a\"<#é=?]{0,6}", "(GET /\\?\" HTTP/1.1|\r\n|[0-9é]){0,6}", any::<bool>()), 1..5),
            read_size in 1..80_usize,
        ) {
            let message = |query: &[u8], body: &str, is_chunked: bool| {
                let chunk = if body.is_empty() { String::new() } else { format!("{:X};a=\"1\"\r\n{body}\r\n", body.len()) };
                let body = if is_chunked { format!("{chunk}0\r\nEnd: ?\"\r\n\r\n") } else { body.to_owned() };
                [b"POST /\"?", query, b" HTTP/1.1\r\nReferer: /?\"\r\n\r\n", body.as_bytes()].concat()
            };
            let mut wire = Vec::from_iter(requests.iter().flat_map(|(query, body, is_chunked)| message(query.as_bytes(), body, *is_chunked)));
            let (mut scanner, mut heads, mut done) = (Scanner::default(), requests.iter(), 0);
            while done < wire.len() {
                let end = wire.len().min(done + read_size);
                done += scanner.scan(&mut wire[done..end]);
                if scanner.position == Position::AfterHead {
                    let (query, body, is_chunked) = heads.next().unwrap();
                    let raw = scanner.begin_body((!is_chunked).then_some(body.len() as u64));
                    prop_assert_eq!(raw, query.contains(['"', '<', '#', 'é']).then(|| RawQuery(query.clone().into())));
                }
            }
            let expected = requests.iter().flat_map(|(query, body, is_chunked)| message(&Vec::from_iter(query.bytes().map(masked)), body, *is_chunked));
            prop_assert_eq!((wire, heads.count()), (Vec::from_iter(expected), 0));
        }
    }
}
