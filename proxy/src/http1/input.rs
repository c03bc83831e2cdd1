//! What has been read from a connection and not yet taken. The buffer is small, except while a large body flows.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};

use bytes::BytesMut;
use tokio::io::AsyncRead;
use tokio::sync::{Semaphore, SemaphorePermit};
use tokio_util::io::poll_read_buf;

use crate::limits::{LONG_READ, SHORT_READ, WIDE_CONNECTIONS, WIDE_READ};
use crate::socket::Width;

static WIDE: Semaphore = Semaphore::const_new(WIDE_CONNECTIONS);

#[derive(Default)]
pub(super) struct Input {
    pub bytes: BytesMut,
    allocated: usize,
    /// How much the last read gave, if it was of this message.
    last_read: usize,
    /// It is settled at a connection's first large body, since the kernel's buffer cannot shrink again.
    width: Option<Width>,
    permit: Option<SemaphorePermit<'static>>,
}

impl Input {
    /// The limit that the kernel's buffer must be held to before the next read, which may make it grow.
    pub(super) fn due_limit(&mut self) -> Option<Width> {
        if self.last_read < LONG_READ / 2 || self.width == Some(Width::Narrow) {
            return None;
        }
        self.permit = self.permit.take().or_else(|| WIDE.try_acquire().ok());
        self.width = Some(if self.permit.is_some() { Width::Wide } else { Width::Narrow });
        self.width
    }

    /// 0 is the end of the connection.
    pub(super) fn poll_fill(
        &mut self,
        source: &mut (impl AsyncRead + Unpin),
        context: &mut Context<'_>,
    ) -> Poll<io::Result<usize>> {
        let room = match self.width {
            _ if self.last_read < SHORT_READ => SHORT_READ,
            Some(Width::Wide) => WIDE_READ,
            Some(Width::Narrow) | None => LONG_READ,
        };
        // Frames that are still on their way hold the start of the buffer.
        if !self.bytes.try_reclaim(room) && self.bytes.capacity() - self.bytes.len() < room / 2 {
            self.allocated = room.max(2 * self.bytes.len());
            let unread = std::mem::replace(&mut self.bytes, BytesMut::with_capacity(self.allocated));
            self.bytes.extend_from_slice(&unread);
        }
        let polled = poll_read_buf(Pin::new(source), context, &mut self.bytes);
        match polled {
            Poll::Ready(Ok(count)) => self.last_read = count,
            // A stream or a WebSocket may be quiet for hours.
            _ => self.shrink(),
        }
        polled
    }

    fn shrink(&mut self) {
        if self.allocated > SHORT_READ && self.bytes.is_empty() {
            (self.bytes, self.allocated) = Default::default();
        }
    }

    pub(super) fn end_message(&mut self) {
        self.last_read = 0;
        self.shrink();
    }
}

#[cfg(test)]
mod tests {
    use std::task::Waker;

    use futures::FutureExt;
    use tokio::io::{AsyncWriteExt, duplex};

    use super::*;

    #[test]
    fn a_connection_that_falls_quiet_gives_up_its_buffer() {
        let ((mut near, mut far), mut input) = (duplex(1 << 20), Input::default());
        far.write_all(&vec![0; 400 << 10]).now_or_never().unwrap().unwrap();
        let mut largest = 0;
        while input.poll_fill(&mut near, &mut Context::from_waker(Waker::noop())).is_ready() {
            largest = largest.max(input.bytes.split().len());
        }
        assert_eq!((largest, input.bytes.capacity()), (LONG_READ, 0));
    }
}
