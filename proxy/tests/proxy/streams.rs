//! Bodies that stream, gRPC, and WebSockets.

use std::time::Duration;

use bytes::Bytes;
use flaregate_shared::proxy::{Protocol, Rule, Timeouts, Upstream};
use http::{HeaderMap, Request, Response, Version};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::backend::{Reply, Server, Socket, refusing, reply, say};
use crate::harness::*;

pub const HANDSHAKE: &str = "GET /chat HTTP/1.1\nHost: app.example.com\nConnection: keep-alive, Upgrade\n\
    Upgrade: websocket\nSec-WebSocket-Key: key\nSec-WebSocket-Version: 13\n\n";
pub const SWITCH: &str =
    "HTTP/1.1 101 Switching Protocols\nConnection: Upgrade\nUpgrade: websocket\nSec-WebSocket-Accept: ok\n\n";

fn h2c(upstream: Upstream) -> Upstream {
    Upstream { protocol: Protocol::Http2, ..upstream }
}

/// Echoes as it reads and ends with trailers that it did not announce, or on `/missing` answers with trailers alone.
async fn grpc_echo(request: Request<Incoming>) -> Reply {
    assert_eq!((request.version(), request.uri().host()), (Version::HTTP_2, Some(HOST)));
    assert_eq!(request.headers()["te"], "trailers");
    let response = Response::builder().header("content-type", "application/grpc");
    if request.uri().path() == "/missing" {
        return response.header("grpc-status", "5").body(reply(200, "").into_body()).unwrap();
    }
    let trailers =
        [("grpc-status", "0"), ("x-custom", "1")].map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
    let body = request.into_body().with_trailers(async { Some(Ok(HeaderMap::from_iter(trailers))) });
    response.body(body.boxed()).unwrap()
}

/// A call as cloudflared sends it.
fn grpc_head(path: &str) -> String {
    format!(
        "POST {path} HTTP/1.1\nHost: {HOST}\nContent-Type: application/grpc\nTE: trailers\nTransfer-Encoding: chunked\n\n"
    )
}

#[tokio::test]
async fn grpc_from_cloudflared_is_full_duplex_and_keeps_unannounced_trailers() {
    let server = Server::with(None, grpc_echo).await;
    let proxy = Proxy::serving(&all_to(h2c(upstream(server.address)))).await;
    for _ in 0..2 {
        let mut visitor = proxy.write(&grpc_head("/echo")).await;
        for message in ["ping", "pong"] {
            say(&mut visitor, &format!("4\n{message}\n")).await;
            read_through(&mut visitor, &format!("{message}\r\n")).await;
        }
        say(&mut visitor, "0\n\n").await;
        assert_eq!(read_through(&mut visitor, "\r\n\r\n").await, "0\r\ngrpc-status: 0\r\nx-custom: 1\r\n\r\n");
    }
    // A call that has ended before it is answered leaves its connection open for the next.
    let mut visitor = proxy.write("").await;
    for _ in 0..2 {
        say(&mut visitor, &format!("{}4\nping\n0\n\n", grpc_head("/echo"))).await;
        read_through(&mut visitor, "x-custom: 1\r\n\r\n").await;
    }
    assert_eq!(server.connections(), 1);
}

#[tokio::test]
async fn grpc_over_h2c_shares_one_connection_to_the_backend() {
    let server = Server::with(None, grpc_echo).await;
    let proxy = Proxy::serving(&all_to(h2c(upstream(server.address)))).await;
    let (sender, connection) =
        http2::handshake(TokioExecutor::new(), TokioIo::new(proxy.write("").await)).await.unwrap();
    tokio::spawn(connection);
    let message = Bytes::from(vec![7; 300_000]);
    let call = async |host: &str| {
        let request = Request::post(format!("http://{host}/echo")).header("content-type", "application/grpc+proto");
        soon(sender.clone().send_request(request.body(Full::new(message.clone())).unwrap())).await.unwrap()
    };
    let calls = (0..10).map(async |_| soon(call(HOST).await.into_body().collect()).await.unwrap());
    for body in futures::future::join_all(calls).await {
        assert_eq!(body.trailers().unwrap()["x-custom"], "1");
        assert_eq!(body.to_bytes(), message);
    }
    assert_eq!(server.connections(), 1);
    assert_eq!(call("other.example.com").await.headers()["grpc-status"], "12");
}

#[tokio::test]
async fn a_grpc_failure_reaches_cloudflared_as_real_trailers() {
    let (server, silent, (_held, down)) = (Server::with(None, grpc_echo).await, Socket::bind().await, refusing());
    let to = |position| {
        let mut rule = forward(vec![]);
        rule.backends[0].target = flaregate_shared::proxy::BackendTarget::Upstream(position);
        rule
    };
    let rules = vec![
        ("/missing", to(0)),
        ("/down", to(1)),
        ("/slow", Rule { timeouts: Timeouts { request_ms: 50, backend_request_ms: 0 }, ..to(2) }),
        ("/invalid", Rule::answering(String::new(), 500)),
    ];
    let upstreams = [server.address, down, silent.address].map(upstream).map(h2c);
    let proxy = Proxy::serving(&table(upstreams.into(), rules)).await;
    for (path, code) in [("/missing", 5), ("/down", 14), ("/slow", 4), ("/invalid", 14), ("/unrouted", 12)] {
        let mut visitor = proxy.write(&format!("{}0\n\n", grpc_head(path))).await;
        let (head, trailers) =
            (read_through(&mut visitor, "\r\n\r\n").await, read_through(&mut visitor, "\r\n\r\n").await);
        assert!(
            head.starts_with("HTTP/1.1 200")
                && head.contains("application/grpc")
                && !head.to_lowercase().contains("grpc-status"),
            "{head}"
        );
        assert!(trailers.contains(&format!("\r\ngrpc-status: {code}\r\n")), "{path}: {trailers}");
    }
}

/// Writes until the other side has taken nothing for a while, and gives how much it took.
pub async fn write_until_stalled(stream: &mut TcpStream, most: usize) -> usize {
    let (block, mut written) = (vec![b'x'; 1 << 16], 0);
    while let Ok(length) = tokio::time::timeout(Duration::from_millis(500), stream.write(&block)).await {
        written += length.unwrap();
        assert!(written < most, "the proxy takes what it cannot pass on");
    }
    written
}

#[tokio::test]
async fn a_slow_reader_holds_back_the_writer_in_both_directions() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let length = 256 << 20;
    let mut visitor = proxy.write(&format!("PUT / HTTP/1.1\nHost: {HOST}\nContent-Length: {length}\n\n")).await;
    let (mut backend, _) = socket.accept().await;
    say(&mut backend, &format!("HTTP/1.1 200 OK\nContent-Length: {length}\n\n")).await;
    read_through(&mut visitor, "\r\n\r\n").await;
    let (up, down) =
        tokio::join!(write_until_stalled(&mut visitor, length / 2), write_until_stalled(&mut backend, length / 2));
    for (mut stream, written) in [(&mut backend, up), (&mut visitor, down)] {
        soon(AsyncReadExt::read_exact(&mut stream, &mut vec![0; written])).await.unwrap();
    }
}

#[tokio::test]
async fn a_visitor_who_leaves_frees_the_backend() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    for (sent, awaited) in [("", ""), ("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n5\nevent\n", "event")] {
        let mut visitor = proxy.write(&format!("GET / HTTP/1.1\nHost: {HOST}\n\n")).await;
        let (mut backend, _) = socket.accept().await;
        say(&mut backend, sent).await;
        read_through(&mut visitor, awaited).await;
        proxy.await_metric("requests_in_flight 1").await;
        drop(visitor);
        assert_eq!(read_to_end(&mut backend).await, "");
        proxy.await_metric("requests_in_flight 0").await;
    }
    proxy.await_metric(r#"requests_total{hostname="app.example.com",status_class="aborted"} 1"#).await;
}

#[tokio::test]
async fn a_websocket_carries_bytes_both_ways_and_outlives_its_table() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(h2c(upstream(socket.address)))).await;
    let mut visitor = proxy.write(HANDSHAKE).await;
    let (mut backend, request) = socket.accept().await;
    assert!(
        ["Upgrade: websocket", "Connection: Upgrade", "Key: key"].iter().all(|line| request.contains(line)),
        "{request}"
    );
    say(&mut backend, &format!("{SWITCH}greeting")).await;
    let response = read_through(&mut visitor, "greeting").await;
    assert!(["101", "Upgrade: websocket", "Accept: ok"].iter().all(|part| response.contains(part)), "{response}");
    proxy.await_metric("websocket_active_sessions 1").await;
    proxy.await_metric("requests_in_flight 0").await;

    proxy.install(&table(vec![], vec![])).await;
    say(&mut visitor, "farewell").await;
    drop(visitor);
    assert_eq!(read_to_end(&mut backend).await, "farewell");
    drop(backend);
    proxy.await_metric("websocket_active_sessions 0").await;
}

#[tokio::test]
async fn a_refused_handshake_leaves_the_connection_routed() {
    let server = Server::answering(None, |_| 403).await;
    let proxy = Proxy::serving(&table(vec![upstream(server.address)], vec![("/chat", forward(vec![]))])).await;
    let mut visitor = proxy.write(HANDSHAKE).await;
    assert!(read_through(&mut visitor, "hello").await.starts_with("HTTP/1.1 403"));
    say(&mut visitor, &format!("GET /private HTTP/1.1\nHost: {HOST}\nConnection: close\n\n")).await;
    read_to_end(&mut visitor).await;
    assert_eq!(server.seen().len(), 1);
}
