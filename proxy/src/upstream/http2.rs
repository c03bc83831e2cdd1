//! An HTTP/2 connection to a backend, which many requests share.

use std::cell::RefCell;
use std::error::Error;
use std::future::poll_fn;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use h2::Reason;
use http::header::HOST;
use http::uri::Scheme;
use http::{Request, Uri, Version};
use hyper::client::conn::http2::{Builder, Connection, SendRequest};
use hyper_util::rt::TokioIo;
use tokio::task::spawn_local;
use tokio_util::either::Either;

use super::upload::{Upload, UploadBody};
use super::{Cause, Failure, Unanswered};
use crate::inbound::Inbound;
use crate::limits::{CONNECTION_WINDOW, DISTANT_STREAM_WINDOW, HEAD_BYTES, STREAM_WINDOW, STREAMS_PER_CONNECTION};
use crate::message::{Head, Response};
use crate::socket::{LocalExecutor, Transport, socket_of};

const SETTINGS_POLL: Duration = Duration::from_millis(1);
/// Some servers send their settings only after the first request.
const SETTINGS_PATIENCE: Duration = Duration::from_millis(250);

pub(super) struct Http2 {
    sender: SendRequest<UploadBody>,
    /// Its task owns it.
    connection: Weak<RefCell<Connection<TokioIo<Transport>, UploadBody, LocalExecutor>>>,
    scheme: Scheme,
}

impl Http2 {
    pub(super) async fn open(transport: Transport) -> Result<Self, Failure> {
        let socket = socket_of(&transport);
        socket.expect_acknowledgements().map_err(Failure::Dial)?;
        let window = if socket.is_distant() { DISTANT_STREAM_WINDOW } else { STREAM_WINDOW };
        let scheme = if matches!(transport, Either::Left(_)) { Scheme::HTTP } else { Scheme::HTTPS };
        let mut builder = Builder::new(LocalExecutor);
        builder.initial_stream_window_size(window).initial_connection_window_size(CONNECTION_WINDOW);
        builder.initial_max_send_streams(1).max_header_list_size(HEAD_BYTES as u32);
        let (sender, connection) = builder.handshake(TokioIo::new(transport)).await.map_err(Failure::Http2)?;
        let connection = Rc::new(RefCell::new(connection));
        let opened = Self { sender, connection: Rc::downgrade(&connection), scheme };
        // A connection's own errors reach the requests on it, so its task has nothing to report.
        spawn_local(poll_fn(move |context| Pin::new(&mut *connection.borrow_mut()).poll(context)));
        // Until the settings come it takes one request, so a burst would open a connection for each. hyper does not
        // say when they have.
        let began = Instant::now();
        while opened.capacity() == 1 && began.elapsed() < SETTINGS_PATIENCE {
            tokio::time::sleep(SETTINGS_POLL).await;
        }
        Ok(opened)
    }

    /// How many requests it takes at once. Any more would wait for one of those to end, which a stream may never do.
    pub(super) fn capacity(&self) -> usize {
        let allowed =
            self.connection.upgrade().and_then(|held| Some(held.try_borrow().ok()?.current_max_send_streams()));
        allowed.unwrap_or_default().min(STREAMS_PER_CONNECTION as usize)
    }

    pub(super) fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }
}

/// One of a connection's streams, which stays open until both the response and the upload have ended.
pub(super) struct Slot(Rc<Http2>);

impl Slot {
    pub(super) fn on(connection: Rc<Http2>) -> Rc<Self> {
        Rc::new(Self(connection))
    }

    pub(super) fn is_on(&self, connection: &Rc<Http2>) -> bool {
        Rc::ptr_eq(&self.0, connection)
    }

    pub(super) async fn send(
        self: &Rc<Self>,
        head: &Head,
        upload: &mut Upload,
    ) -> Result<Response<Inbound>, Unanswered> {
        let mut body = upload.next_attempt().ok_or(Failure::Upload)?;
        body.occupy(self.clone());
        let request = request(head, self.0.scheme.clone(), body);
        let request = request.ok_or(Failure::Protocol("the request's head does not fit HTTP/2"))?;
        let sent = self.0.sender.clone().try_send_request(request);
        match sent.await {
            Ok(response) => {
                let (status, headers) = (response.status(), response.headers().into());
                Ok(Response { status, headers, body: Inbound::Http2(response.into_body()) })
            }
            Err(mut error) => {
                let unsent = error.take_message().map(|request| upload.take_back(request.into_body())).is_some();
                Err(explain(error.into_error(), unsent))
            }
        }
    }
}

fn request(head: &Head, scheme: Scheme, body: UploadBody) -> Option<Request<UploadBody>> {
    let mut headers = head.headers.to_map()?;
    let uri = Uri::builder().scheme(scheme).authority(headers.remove(HOST)?.as_bytes());
    let mut request = Request::new(body);
    *request.method_mut() = head.method.clone();
    *request.uri_mut() = uri.path_and_query(head.target.clone()).build().ok()?;
    *request.version_mut() = Version::HTTP_2;
    *request.headers_mut() = headers;
    Some(request)
}

fn explain(error: hyper::Error, is_unsent: bool) -> Unanswered {
    let cause = match error.source().and_then(|source| source.downcast_ref::<h2::Error>()) {
        _ if error.is_user() => return Failure::Upload.into(),
        Some(cause) if cause.is_reset() && !cause.is_remote() && !cause.is_library() => return Failure::Upload.into(),
        Some(cause) if cause.is_reset() && cause.reason() == Some(Reason::REFUSED_STREAM) => Cause::Refused,
        Some(cause) if cause.is_reset() => Cause::Request,
        // Only the streams after the last one that a GOAWAY names fail with it.
        Some(cause) if cause.is_go_away() && cause.is_remote() && cause.reason() == Some(Reason::NO_ERROR) => {
            Cause::Refused
        }
        _ if is_unsent => Cause::Unsent,
        _ => Cause::Closed,
    };
    Unanswered { failure: Failure::Http2(error), cause }
}
