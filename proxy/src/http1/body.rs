//! A body as it is read from one connection, and as it is written to another.

use std::future::poll_fn;
use std::io::{self, ErrorKind, Write};
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use hyper::body::{Frame, SizeHint};

use super::decode::Decoder;
use super::trailers::last_chunk_with;
use super::{Framing, Progress, Wire};

/// Shorter frames are gathered in one buffer, and longer ones are written from where they are.
pub(super) const LONGEST_COPY: usize = 4 << 10;
const LONGEST_GATHERING: usize = 16 << 10;

/// It reads nothing past its own end, however long it lives.
pub(crate) struct Body {
    /// None once the body has ended or broken.
    wire: Option<Rc<Wire>>,
    decoder: Decoder,
}

impl Body {
    /// For the head that has just been read from `wire`.
    pub(crate) fn new(wire: &Rc<Wire>, framing: Framing) -> Self {
        let decoder = Decoder::new(framing);
        wire.set_progress(if decoder == Decoder::Done { Progress::Complete } else { Progress::Reading });
        Self { wire: (decoder != Decoder::Done).then(|| wire.clone()), decoder }
    }

    fn poll_decoded(&mut self, context: &mut Context<'_>) -> Poll<io::Result<Option<Frame<Bytes>>>> {
        let Some(wire) = &self.wire else {
            return Poll::Ready(if self.decoder == Decoder::Done { Ok(None) } else { Err(cut_short()) });
        };
        loop {
            let frame = self.decoder.next(&mut wire.input.borrow_mut().bytes).map_err(io::Error::other)?;
            if frame.is_some() || self.decoder == Decoder::Done {
                return Poll::Ready(Ok(frame));
            }
            // Like cloudflared, this does not insist that TLS announces the close.
            let count = match ready!(wire.poll_fill(context)) {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => 0,
                read => read?,
            };
            match (count, self.decoder) {
                (0, Decoder::UntilClose) => self.decoder = Decoder::Done,
                (0, _) => return Poll::Ready(Err(cut_short())),
                _ => {}
            }
        }
    }

    fn settle(&mut self) {
        if let Some(wire) = self.wire.take() {
            wire.set_progress(if self.decoder == Decoder::Done { Progress::Complete } else { Progress::Abandoned });
        }
    }
}

fn cut_short() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the connection closed before the body had ended")
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let frame = ready!(self.poll_decoded(context));
        if frame.is_err() || self.decoder == Decoder::Done {
            self.settle();
        }
        Poll::Ready(frame.transpose())
    }

    fn is_end_stream(&self) -> bool {
        self.decoder == Decoder::Done
    }

    fn size_hint(&self) -> SizeHint {
        match self.decoder {
            Decoder::Done => SizeHint::with_exact(0),
            Decoder::Rest(left) => SizeHint::with_exact(left),
            _ => SizeHint::default(),
        }
    }
}

impl Drop for Body {
    fn drop(&mut self) {
        // If the rest has already come, the connection can go on.
        if let Some(wire) = &self.wire {
            while let Ok(Some(_)) = self.decoder.next(&mut wire.input.borrow_mut().bytes) {}
        }
        self.settle();
    }
}

/// Why a message was not sent whole. The connection must then be closed.
#[derive(Debug)]
pub(crate) enum Broken {
    /// The body failed, or was not as long as it had said.
    Body,
    Connection(io::Error),
}

impl From<io::Error> for Broken {
    fn from(error: io::Error) -> Self {
        Self::Connection(error)
    }
}

/// Writes the head in `output`, and then `body`. What is at hand goes in one write, and nothing waits for more.
pub(crate) async fn send<B>(wire: &Wire, mut output: Vec<u8>, framing: Framing, body: &mut B) -> Result<(), Broken>
where
    B: hyper::body::Body<Data = Bytes> + Unpin,
{
    let mut left = match framing {
        Framing::None => Some(0),
        Framing::Length(length) => Some(length),
        Framing::Chunked | Framing::UntilClose => None,
    };
    let (is_chunked, mut trailers) = (framing == Framing::Chunked, None);
    let is_whole = loop {
        if left == Some(0) {
            break true;
        }
        let next = poll_fn(|context| match Pin::new(&mut *body).poll_frame(context) {
            Poll::Pending if output.is_empty() => Poll::Pending,
            polled => Poll::Ready(polled.map_err(|_| Broken::Body)),
        });
        let data = match next.await {
            Poll::Pending => {
                wire.write(&*output).await?;
                output.clear();
                continue;
            }
            Poll::Ready(Some(Ok(frame))) => match frame.into_data() {
                Ok(data) if data.is_empty() => continue,
                Ok(data) => data,
                Err(frame) => {
                    trailers = frame.into_trailers().ok();
                    break left.is_none();
                }
            },
            Poll::Ready(Some(Err(_))) => break false,
            Poll::Ready(None) => break left.is_none(),
        };
        if let Some(left) = &mut left {
            *left = left.checked_sub(data.len() as u64).ok_or(Broken::Body)?;
        }
        let mut ending: &[u8] = b"";
        if is_chunked {
            write!(output, "{:X}\r\n", data.len())?;
            ending = b"\r\n";
        }
        if data.len() <= LONGEST_COPY && output.len() < LONGEST_GATHERING {
            output.extend_from_slice(&data);
            output.extend(ending.iter().copied());
        } else {
            wire.write(Buf::chain(&*output, data).chain(ending)).await?;
            output.clear();
        }
    };
    if is_whole && is_chunked {
        output.extend(last_chunk_with(&trailers.unwrap_or_default()));
    }
    wire.write(&*output).await?;
    if is_whole { Ok(()) } else { Err(Broken::Body) }
}
