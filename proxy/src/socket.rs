//! A TCP connection, to a visitor or to a backend, on which an early answer to an upload is not lost.
//!
//! Closing a socket with unread data resets it, and a sender whose write fails on that never reads the answer.

use std::io::{self, ErrorKind, IoSlice};
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use flaregate_shared::model::destination::may_dial;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt, Interest, ReadBuf};
use tokio::net::TcpStream;
use tokio::runtime::Handle;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use crate::limits::{UNREAD_BYTES, WIDE_UNREAD_BYTES};

/// How long what a visitor still sends is read, once the proxy has closed its side.
const LINGER: Duration = Duration::from_secs(5);
const KEEPALIVE: Duration = Duration::from_secs(30);

pub(crate) type Transport = Either<Socket, Box<TlsStream<Socket>>>;

pub(crate) fn socket_of(transport: &Transport) -> &Socket {
    match transport {
        Either::Left(socket) => socket,
        Either::Right(tls) => tls.get_ref().0,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Peer {
    Visitor,
    Backend,
}

/// How much of a large body the kernel may hold for a connection.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Width {
    Narrow,
    Wide,
}

pub(crate) struct Socket {
    /// None only while it is dropped.
    stream: Option<TcpStream>,
    peer: Peer,
    /// The kernel reports a reset once. After a write has met it, a read would pass for a clean end.
    was_reset: bool,
}

impl Socket {
    pub(crate) fn new(stream: TcpStream, peer: Peer) -> io::Result<Self> {
        stream.set_nodelay(true)?;
        // A node that dies closes nothing, and a quiet stream or WebSocket would wait for it for ever.
        SockRef::from(&stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE).with_interval(KEEPALIVE))?;
        #[cfg(target_os = "linux")]
        SockRef::from(&stream).set_tcp_notsent_lowat(crate::limits::UNSENT_BYTES)?;
        Ok(Self { stream: Some(stream), peer, was_reset: false })
    }

    /// Whether the peer has a public address.
    pub(crate) fn is_distant(&self) -> bool {
        self.stream.as_ref().and_then(|stream| stream.peer_addr().ok()).is_some_and(|peer| may_dial(peer.ip(), &[]))
    }

    /// For HTTP/1.1, which has no flow control of its own. A distant peer needs a larger buffer to keep its speed.
    pub(crate) fn limit_unread_bytes(&self, width: Width) -> io::Result<()> {
        let Some(socket) = self.stream.as_ref().map(SockRef::from) else { return Ok(()) };
        let most = match width {
            Width::Narrow => UNREAD_BYTES,
            // Most kernels let a buffer grow to this size, but do not let it be set so high.
            Width::Wide if socket.recv_buffer_size()? <= 2 * WIDE_UNREAD_BYTES => return Ok(()),
            Width::Wide => WIDE_UNREAD_BYTES,
        };
        if self.is_distant() { Ok(()) } else { socket.set_recv_buffer_size(most) }
    }

    /// Gives up on a peer that acknowledges nothing, which keepalive does not notice while data is under way. That
    /// suits HTTP/2 alone, as on HTTP/1.1 a slow reader may rightly keep its window shut for longer.
    pub(crate) fn expect_acknowledgements(&self) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        if let Some(stream) = &self.stream {
            SockRef::from(stream).set_tcp_user_timeout(Some(2 * KEEPALIVE))?;
        }
        Ok(())
    }

    /// False after a reset, even if bytes are left to read.
    pub(crate) fn is_connected(&self) -> bool {
        self.stream.as_ref().is_some_and(|stream| stream.peer_addr().is_ok())
    }

    fn stream(&mut self) -> io::Result<Pin<&mut TcpStream>> {
        self.stream.as_mut().map(Pin::new).ok_or_else(|| ErrorKind::NotConnected.into())
    }

    /// What a backend has stopped taking counts as sent. Reading then gives its answer, or the end.
    fn forgive(&mut self, written: io::Result<usize>, offered: impl FnOnce() -> usize) -> io::Result<usize> {
        match written.as_ref().map_err(io::Error::kind) {
            Err(kind @ (ErrorKind::BrokenPipe | ErrorKind::ConnectionReset)) if self.peer == Peer::Backend => {
                self.was_reset |= kind == ErrorKind::ConnectionReset;
                Ok(offered())
            }
            _ => written,
        }
    }
}

impl AsyncWrite for Socket {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        let written = ready!(self.stream()?.poll_write(context, bytes));
        Poll::Ready(self.forgive(written, || bytes.len()))
    }

    /// tokio would call `writev`, which reaches the socket by way of the kernel's file layer.
    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        if let [only] = slices {
            return self.poll_write(context, only);
        }
        let stream = self.stream()?.get_mut();
        loop {
            ready!(stream.poll_write_ready(context))?;
            match stream.try_io(Interest::WRITABLE, || SockRef::from(&*stream).send_vectored(slices)) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {}
                written => return Poll::Ready(self.forgive(written, || slices.iter().map(|slice| slice.len()).sum())),
            }
        }
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.stream()?.poll_shutdown(context)
    }
}

impl AsyncRead for Socket {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let room = buffer.remaining();
        ready!(self.stream()?.poll_read(context, buffer))?;
        let is_cut = self.was_reset && room > 0 && buffer.remaining() == room;
        Poll::Ready(if is_cut { Err(ErrorKind::ConnectionReset.into()) } else { Ok(()) })
    }
}

impl Drop for Socket {
    fn drop(&mut self) {
        if let (Peer::Visitor, Some(mut stream), Ok(runtime)) = (self.peer, self.stream.take(), Handle::try_current()) {
            runtime.spawn(async move {
                // An error is the visitor having gone, which is all that this waits for.
                let _ = stream.shutdown().await;
                let _ = tokio::time::timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
            });
        }
    }
}

/// Keeps HTTP/2's tasks on the worker's thread.
#[derive(Clone, Copy)]
pub(crate) struct LocalExecutor;

impl<F: Future + 'static> hyper::rt::Executor<F> for LocalExecutor {
    fn execute(&self, future: F) {
        tokio::task::spawn_local(future);
    }
}
