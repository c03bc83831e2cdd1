//! Opens a connection to a backend: the address, TCP, TLS, and HTTP's own handshake.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use flaregate_shared::model::destination::{is_nearby, may_dial};
use flaregate_shared::proxy::Protocol;
use tokio::net::{TcpStream, lookup_host};
use tokio_rustls::TlsConnector;
use tokio_util::either::Either;

use super::http1::Http1;
use super::http2::Http2;
use super::{Failure, Upstream, tls};
use crate::socket::{Peer, Socket, Transport};

const DEFAULT_CONNECT_TIMEOUT_MS: u64 = 30_000;

pub(super) enum Connection {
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

async fn handshake(transport: Transport, is_http2: bool) -> Result<Connection, Failure> {
    Ok(if is_http2 {
        Connection::Http2(Http2::open(transport).await?)
    } else {
        Connection::Http1(Http1::new(transport))
    })
}
