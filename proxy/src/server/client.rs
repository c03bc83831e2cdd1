//! One connection from cloudflared, or from whoever else can reach the port: its protocol, and when it closes.

use std::cell::{Cell, OnceCell};
use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::task::{Poll, Waker};
use std::time::Duration;
use std::{io, net};

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::spawn_local;
use tracing::debug;

use super::limits::{
    BUFFER_BYTES, CONNECTION_WINDOW, HEAD_BYTES, IDLE_CLIENT_SWEEPS, STREAM_WINDOW, STREAMS_PER_CONNECTION,
};
use super::trailers::Spliced;
use super::{LocalExecutor, Port, Trailers, Worker};
use crate::exchange;
use crate::socket::{Peer, Socket};

const HTTP2_PREFACE: &[u8; 4] = b"PRI ";

pub struct Client {
    pub worker: Rc<Worker>,
    pub port: Port,
    pub trailers: Arc<Trailers>,
    requests: Cell<u32>,
    idle_sweeps: Cell<u32>,
    order: Cell<Option<Order>>,
    waker: OnceCell<Waker>,
}

#[derive(Clone, Copy)]
enum Order {
    /// Finish the requests under way, and take no more.
    Close,
    Abort,
}

impl Client {
    pub(super) fn spawn(worker: Rc<Worker>, stream: net::TcpStream, port: Port) -> Weak<Self> {
        let client = Rc::new(Self {
            worker,
            port,
            trailers: Arc::default(),
            requests: Cell::new(0),
            idle_sweeps: Cell::new(0),
            order: Cell::new(None),
            waker: OnceCell::new(),
        });
        let handle = Rc::downgrade(&client);
        spawn_local(async move {
            if let Err(error) = client.serve(stream).await {
                debug!(%error, "a connection ended badly");
            }
        });
        handle
    }

    async fn serve(self: Rc<Self>, stream: net::TcpStream) -> anyhow::Result<()> {
        let stream = TcpStream::from_std(stream)?;
        let Some(is_http2) = self.obey(pin!(speaks_http2(&stream)), |_| false).await else { return Ok(()) };
        let stream = Socket::new(stream, Peer::Visitor)?;
        let service = service_fn(|request| exchange::handle(self.clone(), request));
        let outcome = if is_http2? {
            let mut builder = http2::Builder::new(LocalExecutor);
            builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
            builder.max_concurrent_streams(STREAMS_PER_CONNECTION).max_header_list_size(HEAD_BYTES);
            let mut connection = Box::pin(builder.serve_connection(TokioIo::new(stream), service));
            self.obey(connection.as_mut(), |connection| {
                connection.graceful_shutdown();
                true
            })
            .await
        } else {
            let mut builder = http1::Builder::new();
            builder.max_buf_size(BUFFER_BYTES).max_header_size(HEAD_BYTES as usize).header_read_timeout(None);
            let io = TokioIo::new(Spliced::new(stream, self.trailers.clone()));
            self.obey(pin!(builder.serve_connection(io, service).with_upgrades()), |connection| {
                connection.graceful_shutdown();
                true
            })
            .await
        };
        Ok(outcome.unwrap_or(Ok(()))?)
    }

    /// Runs `work` until it ends or is ordered to. `close` begins a graceful end, and says whether there is one.
    async fn obey<F: Future>(&self, mut work: Pin<&mut F>, close: impl Fn(Pin<&mut F>) -> bool) -> Option<F::Output> {
        poll_fn(|context| {
            self.waker.get_or_init(|| context.waker().clone());
            match self.order.take() {
                Some(Order::Close) if close(work.as_mut()) => {}
                Some(_) => return Poll::Ready(None),
                None => {}
            }
            work.as_mut().poll(context).map(Some)
        })
        .await
    }

    pub fn begin_request(&self) {
        self.requests.set(self.requests.get() + 1);
        self.idle_sweeps.set(0);
    }

    pub fn end_request(&self) {
        self.requests.set(self.requests.get().saturating_sub(1));
    }

    /// A head that never completes counts as idleness too.
    pub(super) fn sweep(&self) {
        let idle = if self.requests.get() == 0 { self.idle_sweeps.get().saturating_add(1) } else { 0 };
        self.idle_sweeps.set(idle);
        if idle > IDLE_CLIENT_SWEEPS {
            self.give(Order::Abort);
        } else if idle == IDLE_CLIENT_SWEEPS {
            self.close();
        }
    }

    pub(super) fn close(&self) {
        self.give(Order::Close);
    }

    fn give(&self, order: Order) {
        self.order.set(Some(order));
        if let Some(waker) = self.waker.get() {
            waker.wake_by_ref();
        }
    }
}

async fn speaks_http2(stream: &TcpStream) -> io::Result<bool> {
    let mut start = [0; HTTP2_PREFACE.len()];
    loop {
        let length = stream.peek(&mut start).await?;
        if length == 0 || length == start.len() || start.get(..length) != HTTP2_PREFACE.get(..length) {
            return Ok(start == *HTTP2_PREFACE);
        }
        // A socket stays readable after a peek, so there is nothing to wait on for the next byte.
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
}
