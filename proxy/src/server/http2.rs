//! A visitor's HTTP/2 connection.

use std::pin::pin;
use std::rc::Rc;

use hyper::body::Incoming;
use hyper::server::conn::http2::Builder;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;

use crate::exchange::{self, Download};
use crate::inbound::Inbound;
use crate::limits::{CONNECTION_WINDOW, HEAD_BYTES, STREAM_WINDOW, STREAMS_PER_CONNECTION};
use crate::message::Request;
use crate::socket::{LocalExecutor, Socket};
use crate::worker::Downstream;

pub(super) async fn serve(downstream: &Rc<Downstream>, socket: Socket) -> hyper::Result<()> {
    let mut builder = Builder::new(LocalExecutor);
    builder.initial_stream_window_size(STREAM_WINDOW).initial_connection_window_size(CONNECTION_WINDOW);
    builder.max_concurrent_streams(STREAMS_PER_CONNECTION).max_header_list_size(HEAD_BYTES as u32);
    let service = service_fn(|request| respond(downstream.clone(), request));
    let connection = pin!(builder.serve_connection(TokioIo::new(socket), service));
    downstream.obey(connection, Some(|connection| connection.graceful_shutdown())).await.unwrap_or(Ok(()))
}

/// An error resets the stream.
async fn respond(
    downstream: Rc<Downstream>,
    request: http::Request<Incoming>,
) -> Result<http::Response<Download>, &'static str> {
    let (http::request::Parts { method, uri, version, headers, .. }, body) = request.into_parts();
    let request = Request { method, uri, raw_query: None, version, headers: (&headers).into() };
    let answer = exchange::handle(downstream, request, Inbound::Http2(body)).await;
    let mut response = http::Response::new(answer.body);
    *response.status_mut() = answer.status;
    *response.headers_mut() = answer.headers.to_map().ok_or("the response's head does not fit HTTP/2")?;
    Ok(response)
}
