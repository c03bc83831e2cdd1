//! Opens a connection to a backend: the address, TCP, TLS, and HTTP's own handshake.

use std::cell::RefCell;
use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use flaregate_shared::model::destination::{is_nearby, may_dial};
use flaregate_shared::proxy::Protocol;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::{AbortHandle, spawn_local};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::upload::UploadBody;
use super::{Failure, Upstream, tls};
use crate::limits::{BUFFER_BYTES, CONNECTION_WINDOW, HEAD_BYTES, HEADERS, STREAM_WINDOW, STREAMS_PER_CONNECTION};
use crate::raw_query::{Unmasked, Unmasking};
use crate::socket::{LocalExecutor, Peer, Socket};

const DEFAULT_CONNECT_TIMEOUT_MS: u64 = 30_000;
const SETTINGS_POLL: Duration = Duration::from_millis(1);
/// Some servers send their HTTP/2 settings only after the first request.
const SETTINGS_PATIENCE: Duration = Duration::from_millis(250);

type Transport = Either<Socket, Box<TlsStream<Socket>>>;

pub(crate) struct Http1 {
    pub sender: http1::SendRequest<UploadBody>,
    pub task: AbortHandle,
    pub unmasking: Unmasking,
}

pub(crate) struct Http2 {
    pub sender: http2::SendRequest<UploadBody>,
    /// Its task owns it.
    connection: Weak<RefCell<http2::Connection<TokioIo<Transport>, UploadBody, LocalExecutor>>>,
}

impl Http2 {
    /// How many requests it takes at once. Any more would wait for one of those to end, which a stream may never do.
    pub(crate) fn capacity(&self) -> usize {
        let allowed =
            self.connection.upgrade().and_then(|held| Some(held.try_borrow().ok()?.current_max_send_streams()));
        allowed.unwrap_or_default().min(STREAMS_PER_CONNECTION as usize)
    }
}

pub(crate) enum Connection {
    Http1(Http1),
    Http2(Http2),
}

impl Upstream {
    /// Bounds `connecting` by the connect timeout.
    pub(super) async fn in_time<T>(&self, connecting: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
        let limit = self.identity.settings.connect_timeout_ms.unwrap_or(DEFAULT_CONNECT_TIMEOUT_MS);
        let outcome = tokio::time::timeout(Duration::from_millis(limit), connecting).await;
        outcome.unwrap_or_else(|_| Err(Failure::Dial(io::ErrorKind::TimedOut.into())))
    }

    /// Connects to `endpoint`, or without one to the upstream's name.
    pub(super) async fn dial(&self, endpoint: Option<SocketAddr>, protocol: Protocol) -> Result<Connection, Failure> {
        let client = self.tls.as_ref().map_err(|()| Failure::Tls(io::Error::other("its settings cannot be used")))?;
        let tcp = self.connect(endpoint).await.map_err(Failure::Dial)?;
        let Some(client) = client else { return handshake(Either::Left(tcp), protocol == Protocol::Http2).await };
        let connector = TlsConnector::from(client.config.clone());
        let connecting = connector.with_alpn(tls::alpn(protocol)).connect(client.server_name.clone(), tcp);
        let stream = connecting.await.map_err(Failure::Tls)?;
        let is_http2 = protocol == Protocol::Http2 || stream.get_ref().1.alpn_protocol() == Some(b"h2");
        handshake(Either::Right(Box::new(stream)), is_http2).await
    }

    async fn connect(&self, endpoint: Option<SocketAddr>) -> io::Result<Socket> {
        let mut addresses: Vec<SocketAddr> = match endpoint {
            Some(address) => vec![address],
            None => lookup_host(self.name()).await?.collect(),
        };
        // What is checked is what is dialled, so a name that changes its answer gains nothing.
        if let Some(ranges) = &self.identity.allowed_ranges {
            addresses.retain(|address| may_dial(address.ip(), ranges));
            if addresses.is_empty() {
                return Err(io::Error::other(
                    "its address is not public, and the administrator has not allowed its range",
                ));
            }
        }
        if self.identity.settings.remote && addresses.iter().any(|address| is_nearby(address.ip())) {
            return Err(io::Error::other("it has a loopback or link-local address"));
        }
        Socket::new(TcpStream::connect(addresses.as_slice()).await?, Peer::Backend)
    }
}

/// A connection's own errors reach the requests on it, so its task has nothing to report.
async fn handshake(transport: Transport, is_http2: bool) -> Result<Connection, Failure> {
    if is_http2 {
        let socket = match &transport {
            Either::Left(socket) => socket,
            Either::Right(tls) => tls.get_ref().0,
        };
        socket.expect_acknowledgements().map_err(Failure::Dial)?;
        let io = TokioIo::new(transport);
        let mut builder = http2::Builder::new(LocalExecutor);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, connection) =
            builder.initial_max_send_streams(1).max_header_list_size(HEAD_BYTES).handshake(io).await?;
        let connection = Rc::new(RefCell::new(connection));
        let opened = Http2 { sender, connection: Rc::downgrade(&connection) };
        spawn_local(poll_fn(move |context| Pin::new(&mut *connection.borrow_mut()).poll(context)));
        // Until the settings come it takes one request, so a burst would open a connection for each. hyper does not
        // say when they have.
        let began = Instant::now();
        while opened.capacity() == 1 && began.elapsed() < SETTINGS_PATIENCE {
            tokio::time::sleep(SETTINGS_POLL).await;
        }
        Ok(Connection::Http2(opened))
    } else {
        let mut builder = http1::Builder::new();
        // Names in title case are what a backend gets from cloudflared, and some old ones know no other.
        builder.title_case_headers(true).max_buf_size(BUFFER_BYTES).max_header_size(HEAD_BYTES as usize);
        // RFC 9112 has a proxy mend these two. Any other malformed header may be meant as framing, and fails the response.
        builder.allow_obsolete_multiline_headers_in_responses(true).allow_spaces_after_header_name_in_responses(true);
        // With one flat buffer, hyper could take a request while the previous one is unwritten, which unmasking rules out.
        builder.writev(true);
        let unmasking = Unmasking::default();
        let io = TokioIo::new(Unmasked(transport, unmasking.clone()));
        let (sender, connection) = builder.max_headers(HEADERS).handshake(io).await?;
        Ok(Connection::Http1(Http1 { sender, unmasking, task: spawn_local(connection.with_upgrades()).abort_handle() }))
    }
}
