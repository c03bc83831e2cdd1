//! Trailers on HTTP/1.1 that no header announced.
//!
//! cloudflared speaks HTTP/1.1 to the proxy, gRPC servers never announce their trailers, and hyper writes only announced
//! ones. So a body hands its trailers to the connection and waits until all that came before has been written. The next
//! bytes from hyper are then certain to be the last chunk, and the connection writes the trailers in their place.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes};
use http::{HeaderMap, HeaderName};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tracing::debug;

use crate::message::{grpc, hop};
use crate::raw_query::Masking;
use crate::socket::Socket;

const LAST_CHUNK: &[u8] = b"0\r\n\r\n";
/// Go's HTTP/1.1 client, and so cloudflared, fails a whole response whose trailers do not fit in its read buffer.
const MOST_TRAILER_BYTES: usize = 4096;

/// What a body shares with its connection. Both are on one thread, but hyper wants an upgradable connection to be `Send`.
#[derive(Default)]
pub(crate) struct Trailers {
    is_offered: AtomicBool,
    offer: Mutex<Option<(Bytes, Waker)>>,
}

impl Trailers {
    pub(crate) fn offer(&self, trailers: &HeaderMap, waker: &Waker) {
        *self.offer.lock() = Some((last_chunk_with(trailers).into(), waker.clone()));
        self.is_offered.store(true, Relaxed);
    }

    /// Ready when the body may end. The waker is the one that came with the offer.
    pub(crate) fn poll_accepted(&self) -> Poll<()> {
        if self.is_offered.load(Relaxed) { Poll::Pending } else { Poll::Ready(()) }
    }

    fn accept(&self) -> Option<Bytes> {
        let (ending, waker) = self.is_offered.load(Relaxed).then(|| self.offer.lock().take())??;
        self.is_offered.store(false, Relaxed);
        waker.wake();
        Some(ending)
    }
}

/// A gRPC status goes first and then the shortest trailers, as many as fit. A gRPC message is cut to the room that is left.
fn last_chunk_with(trailers: &HeaderMap) -> Vec<u8> {
    let line_bytes = |name: &HeaderName, value: &[u8]| name.as_str().len() + ": \r\n".len() + value.len();
    let sent = trailers.iter().filter(|(name, _)| !hop::is_reserved(name));
    let mut lines: Vec<_> = sent.map(|(name, value)| (name, value.as_bytes())).collect();
    let mut room = MOST_TRAILER_BYTES - "\r\n".len();
    if lines.iter().map(|(name, value)| line_bytes(name, value)).sum::<usize>() > room {
        lines.sort_by_key(|(name, value)| (**name != grpc::STATUS, value.len()));
        debug!("a response's trailers are too long for HTTP/1.1; leaving out the longest");
    }
    let mut chunk = b"0\r\n".to_vec();
    for (name, whole) in lines {
        let value =
            if name == grpc::MESSAGE { grpc::cut(whole, room.saturating_sub(line_bytes(name, &[]))) } else { whole };
        if let Some(left) = room.checked_sub(line_bytes(name, value)) {
            chunk.extend([name.as_str().as_bytes(), b": ", value, b"\r\n"].concat());
            room = left;
        }
    }
    chunk.extend(b"\r\n");
    chunk
}

pub(crate) struct Spliced {
    stream: Socket,
    trailers: Arc<Trailers>,
    masking: Arc<Masking>,
    /// What is still to be written in place of the last chunk.
    ending: Option<Bytes>,
}

impl Spliced {
    pub(crate) fn new(stream: Socket, trailers: Arc<Trailers>, masking: Arc<Masking>) -> Self {
        Self { stream, trailers, masking, ending: None }
    }
}

impl AsyncWrite for Spliced {
    fn poll_write(self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let Self { stream, ending, .. } = self.get_mut();
        let Some(rest) = ending else { return Pin::new(stream).poll_write(context, bytes) };
        if !bytes.starts_with(LAST_CHUNK) {
            return Poll::Ready(Err(io::Error::other("a response with trailers did not end in a last chunk")));
        }
        while !rest.is_empty() {
            rest.advance(ready!(Pin::new(&mut *stream).poll_write(context, rest))?);
        }
        *ending = None;
        Poll::Ready(Ok(LAST_CHUNK.len()))
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        match slices.iter().find(|slice| !slice.is_empty()) {
            Some(first) if self.ending.is_some() => self.poll_write(context, first),
            _ => Pin::new(&mut self.stream).poll_write_vectored(context, slices),
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    /// hyper flushes only when its own buffer is empty.
    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(ending) = self.trailers.accept() {
            self.ending = Some(ending);
        }
        Pin::new(&mut self.stream).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_shutdown(context)
    }
}

impl AsyncRead for Spliced {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, buffer: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { stream, masking, .. } = self.get_mut();
        masking.poll_read(Pin::new(stream), context, buffer)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(trailers: &[(&str, &str)]) -> String {
        let trailers = trailers.iter().map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap())).collect();
        let chunk = String::from_utf8(last_chunk_with(&trailers)).unwrap();
        let lines = chunk.strip_prefix("0\r\n").unwrap();
        assert!(lines.len() <= MOST_TRAILER_BYTES && lines.ends_with("\r\n\r\n"));
        lines.trim_end().to_owned()
    }

    #[test]
    fn the_longest_trailers_make_room_for_the_status() {
        let details = "a".repeat(5000);
        let trailers = [("grpc-status-details-bin", &*details), ("x-id", "77"), ("grpc-status", "3")];
        assert_eq!(sent(&trailers), "grpc-status: 3\r\nx-id: 77");
    }

    #[test]
    fn a_message_is_cut_between_escapes() {
        for start in ["", "a", "ab"] {
            let lines = sent(&[("grpc-message", &format!("{start}{}", "%20".repeat(2000))), ("grpc-status", "3")]);
            assert!(lines.starts_with("grpc-status: 3\r\n") && lines.ends_with("%20") && lines.len() > 4080);
        }
    }
}
