//! A response's body on its way to the visitor. It is read only as fast as the visitor takes it.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http::HeaderMap;
use hyper::body::{Body, Frame, SizeHint};
use tokio::time::{Instant, Sleep, sleep_until};

use super::meter::Meter;
use crate::http1::Wire;
use crate::inbound::Inbound;
use crate::metrics::Reason;
use crate::upstream::{Checkout, Failure};

pub(crate) struct Download {
    source: Source,
    checkout: Option<Checkout>,
    deadline: Option<Pin<Box<Sleep>>>,
    /// Hides the length, since on HTTP/1.1 trailers need chunks.
    open_ended: bool,
    pub(super) meter: Option<Meter>,
}

enum Source {
    Backend(Inbound),
    Frame(Box<Frame<Bytes>>),
    /// There is no body: the backend's connection has become a WebSocket.
    Switched(Rc<Wire>),
    Ended,
}

impl Download {
    fn of(source: Source) -> Self {
        Self { source, checkout: None, deadline: None, open_ended: false, meter: None }
    }

    pub(super) fn empty() -> Self {
        Self::of(Source::Ended)
    }

    pub(super) fn text(text: String) -> Self {
        Self::of(Source::Frame(Box::new(Frame::data(text.into()))))
    }

    pub(super) fn from_backend(body: Inbound, checkout: Option<Checkout>, deadline: Option<Instant>) -> Self {
        let has_ended = body.is_end_stream();
        let deadline = deadline.filter(|_| !has_ended).map(|deadline| Box::pin(sleep_until(deadline)));
        let mut download = Self { checkout, deadline, ..Self::of(Source::Backend(body)) };
        if has_ended {
            download.end();
        }
        download
    }

    /// Leaves room for trailers. `known` are those of a response that has no body.
    pub(super) fn expect_trailers(&mut self, known: Option<HeaderMap>) {
        self.open_ended = true;
        if let Some(trailers) = known {
            self.source = Source::Frame(Box::new(Frame::trailers(trailers)));
        }
    }

    pub(super) fn switched(backend: Rc<Wire>) -> Self {
        Self::of(Source::Switched(backend))
    }

    /// Ends the request, and gives the backend's connection if a WebSocket follows.
    pub(crate) fn into_websocket(self) -> Option<Rc<Wire>> {
        if let Source::Switched(backend) = self.source { Some(backend) } else { None }
    }

    /// Reads to the end, so that the connection can be used again.
    pub(super) async fn discard(mut self) {
        while let Some(Ok(_)) = poll_fn(|context| Pin::new(&mut self).poll_frame(context)).await {}
    }

    fn end(&mut self) {
        self.source = Source::Ended;
        if let Some(checkout) = self.checkout.take() {
            checkout.release();
        }
    }

    fn poll_source(&mut self, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let Source::Backend(body) = &mut self.source else {
            let Source::Frame(frame) = std::mem::replace(&mut self.source, Source::Ended) else {
                return Poll::Ready(None);
            };
            return Poll::Ready(Some(Ok(*frame)));
        };
        if self.deadline.as_mut().is_some_and(|deadline| deadline.as_mut().poll(context).is_ready()) {
            return Poll::Ready(Some(Err(Failure::Timeout)));
        }
        let frame = ready!(Pin::new(&mut *body).poll_frame(context)).transpose().map_err(Failure::Io)?;
        if body.is_end_stream() || frame.as_ref().is_none_or(Frame::is_trailers) {
            self.end();
        }
        Poll::Ready(frame.map(Ok))
    }
}

impl Body for Download {
    type Data = Bytes;
    type Error = Failure;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Failure>>> {
        let this = self.get_mut();
        let polled = ready!(this.poll_source(context));
        match (&polled, &this.meter) {
            (Some(Ok(frame)), Some(meter)) => meter.series.count_response_bytes(frame.data_ref().map_or(0, Bytes::len)),
            (Some(Err(failure)), Some(meter)) => {
                meter.series.count_error(failure.reason(false).unwrap_or(Reason::Other))
            }
            _ => {}
        }
        Poll::Ready(polled)
    }

    fn is_end_stream(&self) -> bool {
        matches!(self.source, Source::Ended)
    }

    fn size_hint(&self) -> SizeHint {
        match &self.source {
            _ if self.open_ended => SizeHint::default(),
            Source::Backend(body) => body.size_hint(),
            Source::Frame(frame) => SizeHint::with_exact(frame.data_ref().map_or(0, Bytes::len) as u64),
            Source::Switched(_) | Source::Ended => SizeHint::with_exact(0),
        }
    }
}
