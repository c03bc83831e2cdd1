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
use http::HeaderMap;
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::message::hop;
use crate::socket::Socket;

const LAST_CHUNK: &[u8] = b"0\r\n\r\n";

/// What a body shares with its connection. Both are on one thread, but hyper wants an upgradable connection to be `Send`.
#[derive(Default)]
pub struct Trailers {
    is_offered: AtomicBool,
    offer: Mutex<Option<(Bytes, Waker)>>,
}

impl Trailers {
    pub fn offer(&self, trailers: &HeaderMap, waker: &Waker) {
        let mut ending = b"0\r\n".to_vec();
        for (name, value) in trailers.iter().filter(|(name, _)| !hop::is_reserved(name)) {
            ending.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
        }
        ending.extend(b"\r\n");
        *self.offer.lock() = Some((ending.into(), waker.clone()));
        self.is_offered.store(true, Relaxed);
    }

    /// Ready when the body may end. The waker is the one that came with the offer.
    pub fn poll_accepted(&self) -> Poll<()> {
        if self.is_offered.load(Relaxed) { Poll::Pending } else { Poll::Ready(()) }
    }

    fn accept(&self) -> Option<Bytes> {
        let (ending, waker) = self.is_offered.load(Relaxed).then(|| self.offer.lock().take())??;
        self.is_offered.store(false, Relaxed);
        waker.wake();
        Some(ending)
    }
}

pub struct Spliced {
    stream: Socket,
    trailers: Arc<Trailers>,
    /// What is still to be written in place of the last chunk.
    ending: Option<Bytes>,
}

impl Spliced {
    pub fn new(stream: Socket, trailers: Arc<Trailers>) -> Self {
        Self { stream, trailers, ending: None }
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
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_read(context, buffer)
    }
}
