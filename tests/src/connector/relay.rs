//! Accepting HTTP connections, and passing one request on with its streams, upgrade and trailers.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::pin::pin;

use anyhow::Result;
use axum::body::Body;
use http::header::{CONNECTION, HOST, UPGRADE};
use http::{HeaderValue, Request, Response, StatusCode, Uri, Version};
use hyper::client::conn::{http1, http2};
use hyper::service::service_fn;
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::conn::auto;
use tokio::io::{AsyncRead, AsyncWrite, copy_bidirectional};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;
use tokio_util::task::TaskTracker;

pub(super) trait Stream: AsyncRead + AsyncWrite + Send + Unpin + 'static {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin + 'static> Stream for T {}

/// How a request is put on a connection.
#[derive(Clone, Copy)]
pub(super) enum Wire {
    Http1,
    Http2 { scheme: &'static str },
}

/// Serves HTTP/1.1 and cleartext HTTP/2 until `stop`. The connections in `tasks` then finish their requests and close.
pub(super) async fn serve<F: Future<Output = Response<Body>> + Send + 'static>(
    mut listener: TcpListener,
    tasks: &TaskTracker,
    answer: impl Fn(Request<Body>, SocketAddr) -> F + Clone + Send + Sync + 'static,
    stop: impl Future<Output = ()>,
) {
    let (mut stop, stopping) = (pin!(stop), CancellationToken::new());
    let _on_return = stopping.drop_guard_ref();
    loop {
        let (stream, peer) = tokio::select! {
            accepted = axum::serve::Listener::accept(&mut listener) => accepted,
            () = &mut stop => return,
        };
        let _ = stream.set_nodelay(true);
        let (answer, stopping) = (answer.clone(), stopping.clone());
        let service = service_fn(move |request: Request<_>| {
            let response = answer(request.map(Body::new), peer);
            async move { Ok::<_, Infallible>(response.await) }
        });
        tasks.spawn(async move {
            let builder = auto::Builder::new(TokioExecutor::new());
            let mut connection = pin!(builder.serve_connection_with_upgrades(TokioIo::new(stream), service));
            if stopping.run_until_cancelled(connection.as_mut()).await.is_none() {
                connection.as_mut().graceful_shutdown();
                let _ = connection.await;
            }
        });
    }
}

/// Sends `request` on a connection of its own. After a 101, a task in `pipes` joins the two sides.
pub(super) async fn send(
    stream: impl Stream,
    wire: Wire,
    mut request: Request<Body>,
    pipes: &TaskTracker,
) -> Result<Response<Body>> {
    let (host, target) = (host(&request).to_owned(), target(&request).to_owned());
    let visitor = hyper::upgrade::on(&mut request);
    let mut response = match wire {
        Wire::Http1 => {
            *request.version_mut() = Version::HTTP_11;
            *request.uri_mut() = target.parse()?;
            request.headers_mut().insert(HOST, HeaderValue::try_from(host)?);
            let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
            tokio::spawn(connection.with_upgrades());
            sender.send_request(request).await?
        }
        Wire::Http2 { scheme } => {
            *request.version_mut() = Version::HTTP_2;
            *request.uri_mut() = Uri::builder().scheme(scheme).authority(host).path_and_query(target).build()?;
            request.headers_mut().remove(HOST);
            let (mut sender, connection) = http2::handshake(TokioExecutor::new(), TokioIo::new(stream)).await?;
            tokio::spawn(connection);
            sender.send_request(request).await?
        }
    };
    if response.status() == StatusCode::SWITCHING_PROTOCOLS {
        let origin = hyper::upgrade::on(&mut response);
        pipes.spawn(async move {
            if let Ok((visitor, origin)) = tokio::try_join!(visitor, origin) {
                let _ = copy_bidirectional(&mut TokioIo::new(visitor), &mut TokioIo::new(origin)).await;
            }
        });
    } else {
        response.headers_mut().remove(CONNECTION);
    }
    *response.version_mut() = Version::default();
    Ok(response.map(Body::new))
}

/// The `Host` header or, in HTTP/2, the authority.
pub(super) fn host<B>(request: &Request<B>) -> &str {
    let header = request.headers().get(HOST).and_then(|host| host.to_str().ok());
    header.or(request.uri().authority().map(|authority| authority.as_str())).unwrap_or_default()
}

/// The path and query, as they were encoded.
pub(super) fn target<B>(request: &Request<B>) -> &str {
    request.uri().path_and_query().map_or("/", |target| target.as_str())
}

pub(super) fn is_websocket<B>(request: &Request<B>) -> bool {
    request.headers().get(UPGRADE).is_some_and(|upgrade| upgrade.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

pub(super) fn empty(status: StatusCode) -> Response<Body> {
    axum::response::IntoResponse::into_response(status)
}
