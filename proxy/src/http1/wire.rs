//! A connection and what has been read from it. One task may read it while another writes.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, BytesMut};
use memchr::memchr_iter;
use tokio::io::AsyncWrite;
use tokio::task::coop::unconstrained;
use tokio_util::io::{poll_read_buf, poll_write_buf};

use super::Refusal;
use super::parse::Parsed;
use crate::limits::{HEAD_BYTES, LONG_READ, SHORT_READ};
use crate::socket::Transport;

pub(crate) struct Wire {
    transport: RefCell<Transport>,
    pub(super) input: RefCell<BytesMut>,
    /// The last read filled the buffer, so more is likely to be waiting.
    is_flowing: Cell<bool>,
    /// The buffer has grown, and is given up when the message ends.
    has_grown: Cell<bool>,
    progress: Cell<Progress>,
    /// Waits for the progress to change.
    watcher: Cell<Option<Waker>>,
}

/// What has become of the body of the last message that was read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Progress {
    Reading,
    Complete,
    /// It broke, or nobody wants the rest. No message can follow it.
    Abandoned,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum HeadError {
    #[error("{0}")]
    Io(#[from] io::Error),
    #[error("{0}")]
    Refused(#[from] Refusal),
}

impl Wire {
    pub(crate) fn new(transport: Transport) -> Self {
        let (input, is_flowing, has_grown, watcher) = Default::default();
        Self { transport: transport.into(), input, is_flowing, has_grown, progress: Progress::Complete.into(), watcher }
    }

    /// Reads more into the buffer. 0 is the end of the connection.
    pub(super) fn poll_fill(&self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let input = &mut *self.input.borrow_mut();
        let room = if self.is_flowing.get() { LONG_READ } else { SHORT_READ };
        // Frames that are still on their way hold the start of the buffer.
        if !input.try_reclaim(room) && input.capacity() - input.len() < room / 2 {
            if input.is_empty() {
                *input = BytesMut::with_capacity(room);
            }
            input.reserve(room);
            self.has_grown.set(input.capacity() > SHORT_READ);
        }
        let count = ready!(poll_read_buf(Pin::new(&mut *self.transport.borrow_mut()), context, input))?;
        self.is_flowing.set(input.len() == input.capacity());
        Poll::Ready(Ok(count))
    }

    /// Waits for a head. `searched` starts at 0, and keeps a head that trickles in from being parsed over and over.
    pub(crate) fn poll_head<T>(
        &self,
        context: &mut Context<'_>,
        searched: &mut usize,
        parse: impl Fn(&[u8]) -> Parsed<T>,
    ) -> Poll<Result<T, HeadError>> {
        loop {
            let mut input = self.input.borrow_mut();
            let allowed = input.get(..HEAD_BYTES).unwrap_or(&input);
            let fresh = allowed.get(searched.saturating_sub(2)..).unwrap_or_default();
            if allowed.len() > *searched
                && (*searched == 0 || has_blank_line(fresh))
                && let Some((head, length)) = parse(allowed)?
            {
                input.advance(length);
                *searched = 0;
                return Poll::Ready(Ok(head));
            }
            *searched = allowed.len();
            drop(input);
            if *searched == HEAD_BYTES {
                return Poll::Ready(Err(Refusal::TooLong.into()));
            }
            if ready!(self.poll_fill(context))? == 0 {
                return Poll::Ready(Err(io::Error::new(ErrorKind::UnexpectedEof, "it closed the connection").into()));
            }
        }
    }

    pub(crate) fn progress(&self) -> Progress {
        self.progress.get()
    }

    pub(super) fn set_progress(&self, progress: Progress) {
        self.progress.set(progress);
        if progress != Progress::Reading {
            self.is_flowing.set(false);
            if self.has_grown.get() && self.input.borrow().is_empty() {
                self.input.take();
                self.has_grown.set(false);
            }
        }
        if let Some(watcher) = self.watcher.take() {
            watcher.wake();
        }
    }

    /// Ready once nobody reads the last message's body any more.
    pub(crate) fn poll_settled(&self, context: &Context<'_>) -> Poll<Progress> {
        if self.progress() == Progress::Reading {
            self.watcher.set(Some(context.waker().clone()));
            return Poll::Pending;
        }
        Poll::Ready(self.progress())
    }

    /// Ready when the peer has closed the connection. A body's reader notices that by itself, and a next message hides it.
    pub(crate) fn poll_closed(&self, context: &mut Context<'_>) -> Poll<()> {
        let progress = ready!(self.poll_settled(context));
        loop {
            if progress == Progress::Abandoned {
                self.input.borrow_mut().clear();
            } else if !self.input.borrow().is_empty() {
                return Poll::Pending;
            }
            if matches!(ready!(self.poll_fill(context)), Ok(0) | Err(_)) {
                return Poll::Ready(());
            }
        }
    }

    /// Whether the peer has neither closed the connection nor sent anything unasked. This takes no system call.
    pub(crate) fn is_quiet(&self) -> bool {
        let is_empty = self.input.borrow().is_empty();
        let fill = pin!(unconstrained(poll_fn(|context| self.poll_fill(context))));
        is_empty && fill.poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    pub(crate) fn write(&self, mut bytes: impl Buf) -> impl Future<Output = io::Result<()>> {
        poll_fn(move |context| {
            let mut transport = self.transport.borrow_mut();
            while bytes.has_remaining() {
                if ready!(poll_write_buf(Pin::new(&mut *transport), context, &mut bytes))? == 0 {
                    return Poll::Ready(Err(ErrorKind::WriteZero.into()));
                }
            }
            Pin::new(&mut *transport).poll_flush(context)
        })
    }

    /// Tells the peer that nothing more will come. An error is the peer having gone, which does as well.
    pub(crate) async fn shut_down(&self) {
        let _ = poll_fn(|context| Pin::new(&mut *self.transport.borrow_mut()).poll_shutdown(context)).await;
    }
}

fn has_blank_line(bytes: &[u8]) -> bool {
    memchr_iter(b'\n', bytes).any(|end| matches!(bytes.get(end + 1..), Some([b'\n', ..] | [b'\r', b'\n', ..])))
}
