//! An HTTP/1.1 connection to a backend. It has no task: whoever makes a request writes it and reads the response.

use std::future::poll_fn;
use std::pin::Pin;
use std::rc::Rc;
use std::task::{Poll, ready};
use std::time::Duration;

use http::{Method, StatusCode};
use hyper::body::Body as _;
use tokio::task::spawn_local;
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::Failure;
use super::upload::UploadBody;
use crate::http1::{self, Body, Broken, Framing, HeadError, Progress, Wire};
use crate::inbound::Inbound;
use crate::message::{Head, Response};
use crate::socket::Transport;

/// How long an upload may go on after its response has ended.
const LONGEST_TAIL: Duration = Duration::from_secs(30);
/// Responses such as 103 Early Hints, which cloudflared would not pass on either.
const MOST_INTERIM_RESPONSES: usize = 10_000;

type Sending = Pin<Box<dyn Future<Output = Result<(), Broken>>>>;

pub(super) struct Http1 {
    pub wire: Rc<Wire>,
    keeps_alive: bool,
    /// The rest of an upload that the backend answered early. It gives whether all was sent.
    tail: Option<AbortOnDropHandle<bool>>,
}

impl Http1 {
    pub(super) fn new(transport: Transport) -> Self {
        Self { wire: Rc::new(Wire::new(transport)), keeps_alive: false, tail: None }
    }

    pub(super) async fn send(&mut self, head: &Head, mut body: UploadBody) -> Result<Response<Inbound>, Failure> {
        let framing = framing(head, &body);
        let output = http1::request_head(head, framing);
        let mut sending: Option<Sending> = None;
        if matches!(body, UploadBody::Empty) {
            self.wire.write(&*output).await.map_err(Failure::Io)?;
        } else {
            let wire = self.wire.clone();
            sending = Some(Box::pin(async move { http1::send(&wire, output, framing, &mut body).await }));
        }

        let (mut searched, mut interim) = (0, 0..MOST_INTERIM_RESPONSES);
        let response = poll_fn(|context| {
            if let Some(Poll::Ready(sent)) = sending.as_mut().map(|sending| sending.as_mut().poll(context)) {
                sending = None;
                sent?;
            }
            loop {
                let parse = |input: &[u8]| http1::parse_response(input, &head.method);
                let response = ready!(self.wire.poll_head(context, &mut searched, parse))?;
                if !response.status.is_informational() || response.status == StatusCode::SWITCHING_PROTOCOLS {
                    return Poll::Ready(Ok::<_, Failure>(response));
                }
                interim.next().ok_or(Failure::Protocol("it sends one interim response after another"))?;
            }
        })
        .await?;

        self.keeps_alive = response.body.keeps_alive;
        self.tail = sending.map(|sending| self.upload_in_background(sending));
        Ok(response.map(|shape| Inbound::Http1(Body::new(&self.wire, shape.framing))))
    }

    /// The upload must not wait for the visitor to read the response.
    fn upload_in_background(&self, sending: Sending) -> AbortOnDropHandle<bool> {
        let wire = self.wire.clone();
        AbortOnDropHandle::new(spawn_local(async move {
            let is_whole = sending.await.is_ok();
            if !is_whole {
                wire.shut_down().await;
            }
            is_whole
        }))
    }

    pub(super) fn is_uploading(&self) -> bool {
        self.tail.is_some()
    }

    pub(super) async fn finish_upload(&mut self) {
        if let Some(tail) = self.tail.take() {
            self.keeps_alive &= matches!(timeout(LONGEST_TAIL, tail).await, Ok(Ok(true)));
        }
    }

    /// Whether the last exchange ended so that another may follow.
    pub(super) fn is_reusable(&self) -> bool {
        self.keeps_alive && self.tail.is_none() && self.wire.progress() == Progress::Complete
    }

    /// For a connection that was kept: whether the backend has left it alone since.
    pub(super) fn is_idle(&self) -> bool {
        self.wire.is_quiet()
    }
}

fn framing(head: &Head, body: &UploadBody) -> Framing {
    // Some servers insist on a length with these methods.
    let expects_length = || {
        matches!(head.method, Method::POST | Method::PUT | Method::PATCH)
            || head.headers.get("content-length").is_some()
    };
    match body.size_hint().exact() {
        Some(0) if !expects_length() => Framing::None,
        Some(length) => Framing::Length(length),
        None => Framing::Chunked,
    }
}

impl From<Broken> for Failure {
    fn from(broken: Broken) -> Self {
        match broken {
            Broken::Body => Self::Upload,
            Broken::Connection(error) => Self::Io(error),
        }
    }
}

impl From<HeadError> for Failure {
    fn from(error: HeadError) -> Self {
        match error {
            HeadError::Io(error) => Self::Io(error),
            HeadError::Refused(refusal) => Self::Malformed(refusal),
        }
    }
}
