//! Serves one accepted connection, in whichever version of HTTP it speaks.

use std::pin::pin;
use std::rc::{Rc, Weak};
use std::time::Duration;
use std::{io, net};

use hyper::server::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::task::spawn_local;
use tracing::debug;

use crate::exchange;
use crate::limits::{BUFFER_BYTES, CONNECTION_WINDOW, HEAD_BYTES, HEADERS, STREAM_WINDOW, STREAMS_PER_CONNECTION};
use crate::socket::{LocalExecutor, Peer, Socket};
use crate::trailers::Spliced;
use crate::worker::Downstream;

const HTTP2_PREFACE: &[u8; 4] = b"PRI ";

pub(super) fn spawn(downstream: Rc<Downstream>, stream: net::TcpStream) -> Weak<Downstream> {
    let handle = Rc::downgrade(&downstream);
    spawn_local(async move {
        serve(downstream, stream).await.inspect_err(|error| debug!(%error, "a connection ended badly"))
    });
    handle
}

async fn serve(downstream: Rc<Downstream>, stream: net::TcpStream) -> anyhow::Result<()> {
    let stream = TcpStream::from_std(stream)?;
    let Some(is_http2) = downstream.obey(pin!(speaks_http2(&stream)), None).await else { return Ok(()) };
    let stream = Socket::new(stream, Peer::Visitor)?;
    downstream.is_http2.set(is_http2?);
    let outcome = if downstream.is_http2.get() {
        let service = service_fn(|request| exchange::handle(downstream.clone(), request));
        let mut builder = http2::Builder::new(LocalExecutor);
        builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
        builder.max_concurrent_streams(STREAMS_PER_CONNECTION).max_header_list_size(HEAD_BYTES);
        let mut connection = Box::pin(builder.serve_connection(TokioIo::new(stream), service));
        downstream.obey(connection.as_mut(), Some(|connection| connection.graceful_shutdown())).await
    } else {
        let mut builder = http1::Builder::new();
        builder.max_buf_size(BUFFER_BYTES).max_header_size(HEAD_BYTES as usize).header_read_timeout(None);
        builder.max_headers(HEADERS);
        let io = TokioIo::new(Spliced::new(stream, downstream.trailers.clone(), downstream.masking.clone()));
        let service = service_fn(|mut request| {
            downstream.masking.note(&mut request);
            exchange::handle(downstream.clone(), request)
        });
        let connection = pin!(builder.serve_connection(io, service).with_upgrades());
        downstream.obey(connection, Some(|connection| connection.graceful_shutdown())).await
    };
    Ok(outcome.unwrap_or(Ok(()))?)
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
