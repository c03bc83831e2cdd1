//! Opens a connection to a backend: the address, TCP, TLS, and HTTP's own handshake.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use flaregate_shared::model::destination::may_dial;
use flaregate_shared::proxy::Protocol;
use hyper::client::conn::{http1, http2};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::{AbortHandle, spawn_local};
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_util::either::Either;

use super::{Failure, Upstream, tls};
use crate::exchange::UploadBody;
use crate::server::LocalExecutor;
use crate::server::limits::{BUFFER_BYTES, CONNECTION_WINDOW, HEAD_BYTES, STREAM_WINDOW};

const DEFAULT_CONNECT_TIMEOUT_MS: u64 = 30_000;

type Transport = Either<TcpStream, Box<TlsStream<TcpStream>>>;

pub struct Http1 {
    pub sender: http1::SendRequest<UploadBody>,
    pub task: AbortHandle,
}

pub enum Connection {
    Http1(Http1),
    Http2(http2::SendRequest<UploadBody>),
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

    async fn connect(&self, endpoint: Option<SocketAddr>) -> io::Result<TcpStream> {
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
        let stream = TcpStream::connect(addresses.as_slice()).await?;
        stream.set_nodelay(true)?;
        Ok(stream)
    }
}

/// A connection's own errors reach the requests on it, so its task has nothing to report.
async fn handshake(transport: Transport, is_http2: bool) -> Result<Connection, Failure> {
    let io = TokioIo::new(transport);
    if is_http2 {
        let mut builder = http2::Builder::new(LocalExecutor);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        let (sender, connection) = builder.max_header_list_size(HEAD_BYTES).handshake(io).await?;
        spawn_local(connection);
        Ok(Connection::Http2(sender))
    } else {
        let mut builder = http1::Builder::new();
        // Names in title case are what a backend gets from cloudflared, and some old ones know no other.
        builder.title_case_headers(true).max_buf_size(BUFFER_BYTES).max_header_size(HEAD_BYTES as usize);
        let (sender, connection) = builder.handshake(io).await?;
        Ok(Connection::Http1(Http1 { sender, task: spawn_local(connection.with_upgrades()).abort_handle() }))
    }
}
