//! What becomes of a connection, and of the other requests on it, when one exchange goes wrong.

use std::net::SocketAddr;
use std::time::Duration;

use bytes::Bytes;
use flaregate_shared::proxy::{Protocol, Retry, Rule, Timeouts, Upstream};
use h2::Reason;
use h2::server::SendResponse;
use http::{Method, Response};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpListener;
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::backend::{Server, Socket, refusing, say};
use crate::harness::*;
use crate::streams::{HANDSHAKE, SWITCH, write_until_stalled};

/// An HTTP/2 backend whose streams a test answers by hand. Each comes with the number of its connection.
struct Multiplexer {
    address: SocketAddr,
    streams: UnboundedReceiver<(usize, SendResponse<Bytes>, h2::RecvStream)>,
}

impl Multiplexer {
    async fn allowing(most_streams: u32) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, (sender, streams)) = (listener.local_addr().unwrap(), unbounded_channel());
        tokio::spawn(async move {
            for number in 0.. {
                let (socket, sender) = (listener.accept().await.unwrap().0, sender.clone());
                tokio::spawn(async move {
                    let handshake = h2::server::Builder::new().max_concurrent_streams(most_streams).handshake(socket);
                    let mut connection = handshake.await.unwrap();
                    while let Some(Ok((request, respond))) = connection.accept().await {
                        let _ = sender.send((number, respond, request.into_body()));
                    }
                });
            }
        });
        Self { address, streams }
    }

    async fn behind_proxy(&self, rule: Rule) -> Proxy {
        let h2c = Upstream { protocol: Protocol::Http2, ..upstream(self.address) };
        Proxy::serving(&table(vec![h2c], vec![("", rule)])).await
    }

    async fn next(&mut self) -> (usize, SendResponse<Bytes>, h2::RecvStream) {
        soon(self.streams.recv()).await.unwrap()
    }

    /// Gives the number of the connection.
    async fn answer_next(&mut self) -> usize {
        let (number, mut respond, _) = self.next().await;
        respond.send_response(Response::new(()), true).unwrap();
        number
    }
}

#[tokio::test]
async fn more_streams_than_a_backend_allows_on_one_connection_get_another() {
    let mut backend = Multiplexer::allowing(2).await;
    let proxy = backend.behind_proxy(forward(vec![])).await;
    let request = format!("GET / HTTP/1.1\nHost: {HOST}\n\n");
    let _visitors = futures::future::join_all((0..5).map(|_| proxy.write(&request))).await;
    let mut open = Vec::new();
    for _ in 0..5 {
        open.push(backend.next().await);
    }
    assert_eq!(open.iter().map(|(number, ..)| *number).max(), Some(2));
}

#[tokio::test]
async fn an_upload_that_outlasts_its_response_still_counts_as_a_stream() {
    let mut backend = Multiplexer::allowing(2).await;
    let proxy = backend.behind_proxy(forward(vec![])).await;
    let mut open = Vec::new();
    for _ in 0..2 {
        let mut visitor = proxy.write(&format!("POST / HTTP/1.1\nHost: {HOST}\nTransfer-Encoding: chunked\n\n")).await;
        let (_, mut respond, upload) = backend.next().await;
        respond.send_response(Response::new(()), true).unwrap();
        read_through(&mut visitor, "\r\n\r\n").await;
        open.push((visitor, upload));
    }
    assert_eq!(tokio::join!(proxy.status("/"), backend.answer_next()), (200, 1));
}

#[tokio::test]
async fn a_backend_that_keeps_its_settings_until_it_has_a_request_gets_one() {
    let socket = Socket::bind().await;
    let h2c = Upstream { protocol: Protocol::Http2, ..upstream(socket.address) };
    let proxy = Proxy::serving(&all_to(h2c)).await;
    let _visitor = proxy.write(&format!("GET / HTTP/1.1\nHost: {HOST}\n\n")).await;
    let (mut backend, _) = socket.accept().await;
    read_through(&mut backend, "SM\r\n\r\n").await;
    const HEADERS: u8 = 1;
    loop {
        let [high, middle, low, kind] = soon(backend.read_u32()).await.unwrap().to_be_bytes();
        if kind == HEADERS {
            break;
        }
        let rest = 5 + u32::from_be_bytes([0, high, middle, low]) as usize;
        soon(backend.read_exact(&mut vec![0; rest])).await.unwrap();
    }
}

#[tokio::test]
async fn a_reset_that_an_upload_meets_first_still_cuts_the_response() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let mut visitor = proxy.write(&format!("PUT / HTTP/1.1\nHost: {HOST}\nContent-Length: 1000\n\n")).await;
    let (mut backend, _) = socket.accept().await;
    say(&mut backend, "HTTP/1.1 200 OK\nConnection: close\n\n").await;
    // With every buffer full, the proxy is not reading when the reset comes.
    write_until_stalled(&mut backend, usize::MAX).await;
    socket2::SockRef::from(&backend).set_linger(Some(Duration::ZERO)).unwrap();
    drop(backend);
    say(&mut visitor, "more").await;
    proxy.await_metric(r#"request_bytes_total{hostname="app.example.com"} 4"#).await;
    assert!(!read_to_end(&mut visitor).await.ends_with("\r\n0\r\n\r\n"));
}

#[tokio::test]
async fn a_retry_after_silence_does_not_go_to_the_same_connection() {
    let mut backend = Multiplexer::allowing(100).await;
    let timeouts = Timeouts { request_ms: 0, backend_request_ms: 2000 };
    let proxy = backend.behind_proxy(Rule { timeouts, retry: Some(Retry::default()), ..forward(vec![]) }).await;
    let answers = async {
        let silent = backend.next().await;
        (silent.0, backend.answer_next().await)
    };
    assert_eq!(tokio::join!(proxy.status("/"), answers), (200, (0, 1)));
}

#[tokio::test]
async fn only_a_refused_stream_is_sent_again_and_ends_the_use_of_its_connection() {
    let mut backend = Multiplexer::allowing(100).await;
    let proxy = backend.behind_proxy(forward(vec![])).await;
    let refusal = async {
        backend.next().await.1.send_reset(Reason::REFUSED_STREAM);
        backend.answer_next().await
    };
    assert_eq!(tokio::join!(status(proxy.request(Method::POST, "/")), refusal), (200, 1));
    let reset = async { backend.next().await.1.send_reset(Reason::INTERNAL_ERROR) };
    assert_eq!(tokio::join!(status(proxy.request(Method::DELETE, "/")), reset).0, 502);

    let mut visitor =
        proxy.write(&format!("POST / HTTP/1.1\nHost: {HOST}\nTransfer-Encoding: chunked\n\n1\na\n")).await;
    let _upload = backend.next().await;
    say(&mut visitor, "no length\n").await;
    assert!(read_through(&mut visitor, "\r\n").await.starts_with("HTTP/1.1 400"));
    assert_eq!(tokio::join!(proxy.status("/"), backend.answer_next()), (200, 1));
}

#[tokio::test]
async fn an_early_answer_reaches_a_visitor_who_is_still_sending() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&table(vec![upstream(socket.address)], vec![("/routed", forward(vec![]))])).await;
    let body = vec![b'x'; 16 << 20];
    let upload = async |path: &str| {
        let head = format!("PUT {path} HTTP/1.1\nHost: {HOST}\nContent-Length: {}\n\n", body.len());
        let mut visitor = proxy.write(&head).await;
        soon(visitor.write_all(&body)).await.unwrap();
        read_through(&mut visitor, "\r\n\r\n").await
    };
    for _ in 0..10 {
        let refuse = async { say(&mut socket.accept().await.0, "HTTP/1.1 413 Too Large\nContent-Length: 0\n\n").await };
        let (answer, ()) = tokio::join!(upload("/routed"), refuse);
        assert!(answer.starts_with("HTTP/1.1 413"), "{answer}");
    }
    let answer = upload("/unrouted").await;
    assert!(answer.starts_with("HTTP/1.1 404") && answer.contains("Connection: close"), "{answer}");
}

#[tokio::test]
async fn an_attempt_that_was_given_up_leaves_the_upload_to_the_retry() {
    let socket = Socket::bind().await;
    let retry = Retry { codes: vec![503], attempts: None, backoff_ms: Some(500) };
    let rule = Rule { retry: Some(retry), ..forward(vec![]) };
    let proxy = Proxy::serving(&table(vec![upstream(socket.address)], vec![("", rule)])).await;
    let mut visitor = proxy.write(&format!("POST / HTTP/1.1\nHost: {HOST}\nTransfer-Encoding: chunked\n\n")).await;
    let (mut first, _) = socket.accept().await;
    say(&mut first, "HTTP/1.1 503 Busy\nContent-Length: 0\n\n").await;
    let rest = format!("200000\n{}\n0\n\n", "x".repeat(0x20_0000));
    let retried = async {
        let (mut second, _) = socket.accept().await;
        read_through(&mut tokio::io::BufReader::new(&mut second), "\r\n0\r\n\r\n").await;
        say(&mut second, "HTTP/1.1 204 Done\n\n").await;
    };
    tokio::join!(say(&mut visitor, &rest), read_to_end(&mut first), retried);
    assert!(read_through(&mut visitor, "\r\n").await.starts_with("HTTP/1.1 204"));
}

#[tokio::test]
async fn requests_that_move_on_from_an_endpoint_use_the_next_ones_idle_connection() {
    let (server, (_held, down)) = (Server::start().await, refusing());
    let mut table = all_to(upstream(down));
    table.endpoints.insert(down.to_string(), vec![down, server.address]);
    let proxy = Proxy::serving(&table).await;
    for _ in 0..10 {
        assert_eq!(proxy.get("/").send().await.unwrap().text().await.unwrap(), "hello");
    }
    assert!(server.connections() <= 2, "{} connections", server.connections());
}

#[tokio::test]
async fn a_websocket_ends_even_if_the_backend_ignores_that_its_visitor_left() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let visitor = proxy.write(HANDSHAKE).await;
    let (mut backend, _) = socket.accept().await;
    say(&mut backend, SWITCH).await;
    proxy.await_metric("websocket_active_sessions 1").await;
    drop(visitor);
    proxy.await_metric("websocket_active_sessions 0").await;
}

#[tokio::test]
async fn a_remote_backend_is_not_dialled_at_a_loopback_address() {
    let server = Server::start().await;
    let proxy = Proxy::serving(&all_to(Upstream { remote: true, ..upstream(server.address) })).await;
    assert_eq!((proxy.status("/").await, server.connections()), (502, 0));
}

#[tokio::test]
async fn an_upload_that_is_answered_early_holds_up_no_other_request_and_outlasts_sigterm() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let mut visitor = proxy.write(&format!("PUT / HTTP/1.1\nHost: {HOST}\nContent-Length: 4\n\n")).await;
    let (mut backend, _) = socket.accept().await;
    say(&mut backend, "HTTP/1.1 202 Accepted\nContent-Length: 0\n\n").await;
    assert!(read_to_end(&mut visitor).await.contains("Connection: close"));
    proxy.terminate();
    // Longer than a drain lets a connection be idle.
    tokio::time::sleep(Duration::from_secs(2)).await;
    say(&mut visitor, "late").await;
    read_through(&mut backend, "late").await;
}

#[tokio::test]
async fn a_visitor_who_gives_up_a_stalled_upload_is_noticed() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let mut visitor = proxy.write(&format!("PUT / HTTP/1.1\nHost: {HOST}\nContent-Length: 1000000000\n\n")).await;
    let _deaf = socket.accept().await;
    write_until_stalled(&mut visitor, usize::MAX).await;
    socket2::SockRef::from(&visitor).set_linger(Some(Duration::ZERO)).unwrap();
    drop(visitor);
    proxy.await_metric("requests_in_flight 0").await;
}

#[tokio::test]
async fn more_headers_than_http2_takes_fail_their_request_alone() {
    let mut backend = Multiplexer::allowing(100).await;
    let proxy = backend.behind_proxy(forward(vec![])).await;
    let digits =
        |number: usize| [1, 36, 36 * 36].map(|unit| char::from_digit((number / unit % 36) as u32, 36).unwrap());
    let headers = String::from_iter((0..24_574).map(|number| format!("{}:\n", String::from_iter(digits(number)))));
    let mut visitor = proxy.write("").await;
    visitor.write_all(format!("PUT / HTTP/1.1\nHost: {HOST}\n{headers}\n").as_bytes()).await.unwrap();
    assert!(read_through(&mut visitor, "\r\n").await.starts_with("HTTP/1.1 502"));
    assert_eq!(tokio::join!(proxy.status("/"), backend.answer_next()), (200, 0));
}
