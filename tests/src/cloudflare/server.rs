//! The stand-in on a TCP port.

use std::{
    io,
    net::{Ipv4Addr, SocketAddr},
    thread::{self, JoinHandle},
};

use axum::body::{Body, to_bytes};
use http::{Request, Response};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{net::TcpListener, sync::oneshot};

use super::{BASE_PATH, Cloudflare};

/// A listening stand-in. Dropping it closes the port and every connection; the state lives on in [`Cloudflare`].
/// It also fails the test if a call departed from the API's description.
#[derive(Debug)]
#[must_use = "the server stops when this is dropped"]
pub struct Server {
    cloudflare: Cloudflare,
    address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The API's base URL, ending in `/client/v4`.
    pub fn url(&self) -> String {
        format!("http://{}{BASE_PATH}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.running.take() {
            drop(stop);
            // A panic on that thread has been printed already.
            let _ = thread.join();
        }
        self.cloudflare.assert_calls_are_as_described();
    }
}

impl Cloudflare {
    /// Listens on a free loopback port.
    pub fn serve(&self) -> io::Result<Server> {
        self.serve_at((Ipv4Addr::LOCALHOST, 0).into())
    }

    /// Listens on `address`, from a thread of its own, so it answers while the test blocks on a child process.
    pub fn serve_at(&self, address: SocketAddr) -> io::Result<Server> {
        let listener = std::net::TcpListener::bind(address)?;
        listener.set_nonblocking(true)?;
        let address = listener.local_addr()?;
        let (stop, stopped) = oneshot::channel();
        let cloudflare = self.clone();
        let thread = thread::Builder::new().name("cloudflare".to_owned()).spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
            runtime.spawn(cloudflare.accept(listener));
            let _ = runtime.block_on(stopped);
        })?;
        Ok(Server { cloudflare: self.clone(), address, running: Some((stop, thread)) })
    }

    /// axum's own loop must answer every request, so hyper drives the connections: an error closes one unanswered.
    async fn accept(self, listener: std::net::TcpListener) {
        let mut listener = TcpListener::from_std(listener).expect("a listener that does not block");
        loop {
            let (stream, _) = axum::serve::Listener::accept(&mut listener).await;
            let _ = stream.set_nodelay(true);
            let cloudflare = self.clone();
            let service = service_fn(move |request| cloudflare.clone().exchange(request));
            tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
        }
    }

    async fn exchange(self, request: Request<Incoming>) -> io::Result<Response<Body>> {
        let (head, body) = request.into_parts();
        let body = to_bytes(Body::new(body), usize::MAX).await.map_err(io::Error::other)?;
        let response = self.answer(Request::from_parts(head, body)).await.ok_or(io::ErrorKind::ConnectionAborted)?;
        Ok(response.map(Body::from))
    }
}
