//! The TLS server: how long a connection may stall, and how the server leaves without dropping a request.

mod body;
mod certificate;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use axum::Router;
use futures::TryFutureExt;
use http::HeaderValue;
use http::header::CONNECTION;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::server::graceful::{GracefulShutdown, Watcher};
use hyper_util::service::TowerToHyperService;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::{sleep, timeout};
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;
use tracing::{debug, info, warn};

pub use body::{BoundedBody, ORDINARY_BYTES, TOO_MANY};
pub use certificate::{Certificate, not_after};

/// For the TLS handshake, and again for the headers of a connection's first request.
const GREETING_TIMEOUT: Duration = Duration::from_secs(5);
/// Above the 90 s after which an API server drops an idle connection, so that we never close one it is about to use.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);
const DRAIN_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_HEADER_BYTES: usize = 64 << 10;

pub struct Server {
    pub listener: TcpListener,
    pub certificate: Arc<Certificate>,
    pub router: Router,
    /// How long requests are still taken once the server is leaving, while the Service's endpoints catch up.
    pub shutdown_delay: Duration,
}

impl Server {
    /// Serves until `leaving` is cancelled and the delay has passed, then finishes the requests in flight.
    pub async fn run(self, leaving: CancellationToken) {
        let connections = GracefulShutdown::new();
        let delay = async {
            leaving.cancelled().await;
            info!(delay = ?self.shutdown_delay, "leaving");
            sleep(self.shutdown_delay).await;
        };
        tokio::select! {
            () = self.accept(&connections, &leaving) => {}
            () = delay => {}
        }
        drop(self.listener);
        if timeout(DRAIN_TIMEOUT, connections.shutdown()).await.is_err() {
            warn!("closing connections that did not finish in time");
        }
    }

    async fn accept(&self, connections: &GracefulShutdown, leaving: &CancellationToken) {
        loop {
            match self.listener.accept().await {
                Ok((stream, peer)) => {
                    let acceptor = self.certificate.acceptor();
                    let served = serve(stream, acceptor, self.router.clone(), connections.watcher(), leaving.clone());
                    tokio::spawn(served.inspect_err(move |error| debug!(%peer, %error, "connection failed")));
                }
                Err(error) => {
                    // Most likely out of file descriptors, which closing connections will free.
                    warn!(%error, "cannot accept a connection");
                    sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }
}

async fn serve(
    stream: TcpStream,
    acceptor: TlsAcceptor,
    router: Router,
    watcher: Watcher,
    leaving: CancellationToken,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = timeout(GREETING_TIMEOUT, acceptor.accept(stream)).await??;

    let router = TowerToHyperService::new(router);
    let greeted = AtomicBool::new(false);
    let service = service_fn(|request| {
        greeted.store(true, Ordering::Relaxed);
        let leaving = leaving.is_cancelled();
        router.call(request).map_ok(move |mut response| {
            // Sends the API server's next request to a pod that is staying.
            if leaving {
                response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
            }
            response
        })
    });
    let connection = http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(IDLE_TIMEOUT)
        .max_buf_size(MAX_HEADER_BYTES)
        .serve_connection(TokioIo::new(stream), service);

    let mut connection = std::pin::pin!(watcher.watch(connection));
    match timeout(GREETING_TIMEOUT, &mut connection).await {
        Ok(result) => Ok(result?),
        Err(_) if greeted.load(Ordering::Relaxed) => Ok(connection.await?),
        Err(elapsed) => Err(elapsed.into()),
    }
}

#[cfg(test)]
mod tests;
