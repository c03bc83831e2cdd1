//! A connection and what has been read from it. One task may read it while another writes.

use std::cell::{Cell, RefCell};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker, ready};

use bytes::Buf;
use tokio::io::AsyncWrite;
use tokio::task::coop::unconstrained;
use tokio_util::io::poll_write_buf;

use super::Refusal;
use super::input::Input;
use super::parse::{Parsed, within};
use crate::limits::HEAD_BYTES;
use crate::socket::{Transport, socket_of};

pub(crate) struct Wire {
    transport: RefCell<Transport>,
    pub(super) input: RefCell<Input>,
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
        let (input, watcher) = Default::default();
        Self { transport: transport.into(), input, progress: Progress::Complete.into(), watcher }
    }

    pub(super) fn poll_fill(&self, context: &mut Context<'_>) -> Poll<io::Result<usize>> {
        let (mut input, mut transport) = (self.input.borrow_mut(), self.transport.borrow_mut());
        if let Some(width) = input.due_limit() {
            socket_of(&transport).limit_unread_bytes(width)?;
        }
        input.poll_fill(&mut *transport, context)
    }

    /// Waits for a head. `searched` starts at 0.
    pub(crate) fn poll_head<T>(
        &self,
        context: &mut Context<'_>,
        searched: &mut usize,
        parse: impl Fn(&[u8]) -> Parsed<T>,
    ) -> Poll<Result<T, HeadError>> {
        loop {
            let mut input = self.input.borrow_mut();
            // Some send an empty line after a body.
            while let [b'\r' | b'\n', ..] = *input.bytes {
                input.bytes.advance(1);
            }
            if let Some((head, length)) = within(HEAD_BYTES, &input.bytes, searched, &parse)? {
                input.bytes.advance(length);
                *searched = 0;
                return Poll::Ready(Ok(head));
            }
            drop(input);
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
            self.input.borrow_mut().end_message();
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

    /// Ready when the peer has closed the connection. Unread bytes hide that, unless it was reset.
    pub(crate) fn poll_closed(&self, context: &mut Context<'_>) -> Poll<()> {
        let Poll::Ready(progress) = self.poll_settled(context) else {
            return if socket_of(&self.transport.borrow()).is_connected() { Poll::Pending } else { Poll::Ready(()) };
        };
        loop {
            if progress == Progress::Abandoned {
                self.input.borrow_mut().bytes.clear();
            } else if !self.input.borrow().bytes.is_empty() {
                return Poll::Pending;
            }
            if matches!(ready!(self.poll_fill(context)), Ok(0) | Err(_)) {
                return Poll::Ready(());
            }
        }
    }

    /// Whether the peer has neither closed the connection nor sent anything unasked. This takes no system call.
    pub(crate) fn is_quiet(&self) -> bool {
        let is_empty = self.input.borrow().bytes.is_empty();
        let fill = pin!(unconstrained(poll_fn(|context| self.poll_fill(context))));
        is_empty && fill.poll(&mut Context::from_waker(Waker::noop())).is_pending()
    }

    pub(crate) fn write(&self, mut bytes: impl Buf) -> impl Future<Output = io::Result<()>> {
        poll_fn(move |context| {
            let mut transport = self.transport.borrow_mut();
            while bytes.has_remaining() {
                let written = if bytes.chunk().len() == bytes.remaining() {
                    ready!(Pin::new(&mut *transport).poll_write(context, bytes.chunk()))
                        .inspect(|count| bytes.advance(*count))
                } else {
                    ready!(poll_write_buf(Pin::new(&mut *transport), context, &mut bytes))
                };
                if written? == 0 {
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
