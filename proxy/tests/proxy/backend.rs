//! Backends: one that speaks HTTP and remembers what it was sent, and a bare socket for a test to play by hand.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use bytes::Bytes;
use http::{Request, Response};
use http_body_util::combinators::BoxBody;
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use parking_lot::Mutex;
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio_rustls::TlsAcceptor;
use tokio_util::either::Either;

use crate::harness::{read_through, soon};

pub type Reply = Response<BoxBody<Bytes, hyper::Error>>;

pub fn reply(status: u16, body: impl Into<Bytes>) -> Reply {
    Response::builder().status(status).body(Full::new(body.into()).map_err(|never| match never {}).boxed()).unwrap()
}

pub struct Server {
    pub address: SocketAddr,
    connections: Arc<AtomicUsize>,
    seen: Arc<Mutex<Vec<Request<Bytes>>>>,
}

impl Server {
    /// Answers 200.
    pub async fn start() -> Self {
        Self::answering(None, |_| 200).await
    }

    /// Reads each request whole, and answers with the status for how many came before it.
    pub async fn answering(tls: Option<TlsAcceptor>, status: fn(usize) -> u16) -> Self {
        let seen: Arc<Mutex<Vec<_>>> = Arc::default();
        let log = seen.clone();
        let server = Self::with(tls, move |request| {
            let log = log.clone();
            async move {
                let (head, body) = request.into_parts();
                let Ok(body) = body.collect().await else { return reply(400, "") };
                let mut log = log.lock();
                log.push(Request::from_parts(head, body.to_bytes()));
                reply(status(log.len() - 1), "hello")
            }
        });
        Self { seen, ..server.await }
    }

    pub async fn with<F: Future<Output = Reply> + Send + 'static>(
        tls: Option<TlsAcceptor>,
        handle: impl Fn(Request<Incoming>) -> F + Clone + Send + Sync + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let server =
            Self { address: listener.local_addr().unwrap(), connections: Arc::default(), seen: Arc::default() };
        let connections = server.connections.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                connections.fetch_add(1, Ordering::SeqCst);
                stream.set_nodelay(true).unwrap();
                let (tls, handle) = (tls.clone(), handle.clone());
                tokio::spawn(async move {
                    let stream = match tls {
                        Some(tls) => Either::Left(tls.accept(stream).await.ok()?),
                        None => Either::Right(stream),
                    };
                    let service = service_fn(|request| {
                        let reply = handle(request);
                        async { Ok::<_, Infallible>(reply.await) }
                    });
                    auto::Builder::new(TokioExecutor::new()).serve_connection(TokioIo::new(stream), service).await.ok()
                });
            }
        });
        server
    }

    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub fn seen(&self) -> Vec<Request<Bytes>> {
        self.seen.lock().clone()
    }

    pub fn last(&self) -> Request<Bytes> {
        self.seen.lock().last().expect("the backend got no request").clone()
    }
}

pub struct Socket {
    pub address: SocketAddr,
    listener: TcpListener,
}

impl Socket {
    pub async fn bind() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        Self { address: listener.local_addr().unwrap(), listener }
    }

    /// The next connection, with the head of its first request.
    pub async fn accept(&self) -> (TcpStream, String) {
        let (mut stream, _) = soon(self.listener.accept()).await.unwrap();
        let head = read_through(&mut stream, "\r\n\r\n").await;
        (stream, head)
    }
}

/// Line feeds become CRLF.
pub async fn say(stream: &mut TcpStream, text: &str) {
    stream.write_all(text.replace('\n', "\r\n").as_bytes()).await.unwrap();
}

/// A port that refuses connections for as long as the socket is held.
pub fn refusing() -> (TcpSocket, SocketAddr) {
    let socket = TcpSocket::new_v4().unwrap();
    socket.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let address = socket.local_addr().unwrap();
    (socket, address)
}
