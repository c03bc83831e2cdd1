//! A request's body on its way to backends. It always streams; where retries or mirrors may need it again, its first
//! [`LONGEST_RECORDING`] bytes are also recorded.

use std::cell::RefCell;
use std::pin::Pin;
use std::rc::Rc;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker, ready};

use bytes::Bytes;
use hyper::body::{Body, Frame, SizeHint};
use parking_lot::Mutex;

use super::http2::Slot;
use crate::inbound::Inbound;
use crate::metrics::Series;

const LONGEST_RECORDING: usize = 1 << 20;
/// What a frame costs besides its bytes, so that tiny ones cannot outgrow the limit.
const FRAME_OVERHEAD: usize = 128;

type Polled = Poll<Option<Result<Frame<Bytes>, UploadError>>>;

#[derive(Debug, thiserror::Error)]
#[error("the request's body broke off, or is too long to send twice")]
pub(crate) struct UploadError;

/// Gives each attempt its body.
pub(crate) enum Upload {
    Empty,
    Once(Option<Stream>),
    /// Only the original may read on past the recording's limit.
    Recorded {
        recording: Rc<RefCell<Recording>>,
        is_original: bool,
    },
}

impl Upload {
    pub(crate) fn new(body: Inbound, series: &Arc<Series>, is_needed_again: bool) -> Self {
        if body.is_end_stream() {
            return Self::Empty;
        }
        let size = body.size_hint();
        let stream = Stream { body, series: series.clone(), _slot: None };
        if !is_needed_again || size.lower() > LONGEST_RECORDING as u64 {
            return Self::Once(Some(stream));
        }
        let recording = Recording {
            stream,
            size,
            frames: Vec::new(),
            bytes: 0,
            state: State::Open,
            leader: 0,
            waiting: Arc::default(),
        };
        Self::Recorded { recording: Rc::new(RefCell::new(recording)), is_original: true }
    }

    /// The body for a mirror, unless it is too long to have twice.
    pub(crate) fn copy(&self) -> Option<Self> {
        match self {
            Self::Empty => Some(Self::Empty),
            Self::Once(_) => None,
            Self::Recorded { recording, .. } => {
                Some(Self::Recorded { recording: recording.clone(), is_original: false })
            }
        }
    }

    pub(crate) fn can_repeat(&self) -> bool {
        match self {
            Self::Empty => true,
            Self::Once(stream) => stream.is_some(),
            Self::Recorded { recording, .. } => matches!(recording.borrow().state, State::Open | State::Complete),
        }
    }

    pub(crate) fn next_attempt(&mut self) -> Option<UploadBody> {
        match self {
            Self::Empty => Some(UploadBody::Empty),
            Self::Once(stream) => stream.take().map(UploadBody::Stream),
            Self::Recorded { .. } if !self.can_repeat() => None,
            Self::Recorded { recording, is_original } => {
                let attempt = is_original.then(|| {
                    let mut recording = recording.borrow_mut();
                    recording.leader += 1;
                    recording.leader
                });
                Some(UploadBody::Replay(Replay { recording: recording.clone(), position: 0, attempt, _slot: None }))
            }
        }
    }

    /// Keeps an attempt that is still uploading from reading past the recording, which the next one needs.
    pub(crate) fn abandon_attempt(&mut self) {
        if let Self::Recorded { recording, .. } = self {
            recording.borrow_mut().leader += 1;
        }
    }

    /// Takes back the body of a request that was never sent.
    pub(crate) fn take_back(&mut self, body: UploadBody) {
        if let UploadBody::Stream(stream) = body {
            *self = Self::Once(Some(Stream { _slot: None, ..stream }));
        }
    }
}

pub(crate) struct Stream {
    body: Inbound,
    series: Arc<Series>,
    _slot: Option<Rc<Slot>>,
}

impl Stream {
    fn poll(&mut self, context: &mut Context<'_>) -> Polled {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context)).transpose().map_err(|_| UploadError)?;
        if let Some(data) = frame.as_ref().and_then(Frame::data_ref) {
            self.series.count_request_bytes(data.len());
        }
        Poll::Ready(frame.map(Ok))
    }
}

pub(crate) struct Recording {
    stream: Stream,
    size: SizeHint,
    frames: Vec<Frame<Bytes>>,
    bytes: usize,
    state: State,
    /// The latest attempt of the original.
    leader: u32,
    waiting: Arc<Readers>,
}

/// Those at the recording's end. The stream wakes them all, since any one may be held up by its backend.
#[derive(Default)]
struct Readers(Mutex<Vec<Waker>>);

impl Wake for Readers {
    fn wake(self: Arc<Self>) {
        let waiting = std::mem::take(&mut *self.0.lock());
        waiting.into_iter().for_each(Waker::wake);
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Open,
    Complete,
    /// The leader has read on past the limit, and the frames are gone.
    Outrun,
    Broken,
}

impl Recording {
    fn record_next(&mut self, context: &Context<'_>) -> Poll<()> {
        let mut waiting = self.waiting.0.lock();
        if !waiting.iter().any(|waker| waker.will_wake(context.waker())) {
            waiting.push(context.waker().clone());
        }
        drop(waiting);
        let polled = ready!(self.stream.poll(&mut Context::from_waker(&self.waiting.clone().into())));
        match polled {
            Some(Ok(frame)) => {
                self.bytes += frame.data_ref().map_or(0, Bytes::len).max(FRAME_OVERHEAD);
                if frame.is_trailers() || self.stream.body.is_end_stream() {
                    self.state = State::Complete;
                }
                // A slice would keep the whole read buffer alive.
                self.frames.push(frame.map_data(|data| Bytes::copy_from_slice(&data)));
            }
            Some(Err(UploadError)) => self.state = State::Broken,
            None => self.state = State::Complete,
        }
        self.waiting.wake_by_ref();
        Poll::Ready(())
    }
}

pub(crate) struct Replay {
    recording: Rc<RefCell<Recording>>,
    position: usize,
    /// None for a mirror.
    attempt: Option<u32>,
    _slot: Option<Rc<Slot>>,
}

impl Replay {
    fn poll(&mut self, context: &mut Context<'_>) -> Polled {
        let mut recording = self.recording.borrow_mut();
        let leads = self.attempt == Some(recording.leader);
        loop {
            if let Some(frame) = recording.frames.get(self.position) {
                self.position += 1;
                let data = frame.data_ref().cloned().map(Frame::data);
                return Poll::Ready(data.or_else(|| frame.trailers_ref().cloned().map(Frame::trailers)).map(Ok));
            }
            match recording.state {
                State::Complete => return Poll::Ready(None),
                State::Open if recording.bytes <= LONGEST_RECORDING => ready!(recording.record_next(context)),
                State::Open if leads => (recording.state, recording.frames) = (State::Outrun, Vec::new()),
                State::Outrun if leads => return recording.stream.poll(context),
                State::Open | State::Outrun | State::Broken => return Poll::Ready(Some(Err(UploadError))),
            }
        }
    }
}

pub(crate) enum UploadBody {
    Empty,
    Stream(Stream),
    Replay(Replay),
}

impl UploadBody {
    /// Keeps the slot taken for as long as this is being sent.
    pub(super) fn occupy(&mut self, slot: Rc<Slot>) {
        if let Self::Stream(Stream { _slot: held, .. }) | Self::Replay(Replay { _slot: held, .. }) = self {
            *held = Some(slot);
        }
    }
}

impl Body for UploadBody {
    type Data = Bytes;
    type Error = UploadError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Polled {
        match self.get_mut() {
            Self::Empty => Poll::Ready(None),
            Self::Stream(stream) => stream.poll(context),
            Self::Replay(replay) => replay.poll(context),
        }
    }

    fn is_end_stream(&self) -> bool {
        match self {
            Self::Empty => true,
            Self::Stream(stream) => stream.body.is_end_stream(),
            Self::Replay(_) => false,
        }
    }

    /// It is asked before any is read, so a replay gives the size of the whole.
    fn size_hint(&self) -> SizeHint {
        match self {
            Self::Empty => SizeHint::with_exact(0),
            Self::Stream(stream) => stream.body.size_hint(),
            Self::Replay(replay) => replay.recording.borrow().size,
        }
    }
}
