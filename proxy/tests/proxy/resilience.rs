//! Timeouts, retries, and backends that fail.

use std::time::{Duration, Instant};

use flaregate_shared::proxy::{Retry, Rule, Timeouts};
use http::Method;

use crate::backend::{Server, Socket, refusing, say};
use crate::harness::*;

const OK: &str = "HTTP/1.1 200 OK\nContent-Length: 0\n\n";

fn retrying(attempts: u32, backoff_ms: u64) -> Rule {
    Rule {
        retry: Some(Retry { codes: vec![503], attempts: Some(attempts), backoff_ms: Some(backoff_ms) }),
        ..forward(vec![])
    }
}

fn within(request_ms: u64, backend_request_ms: u64, rule: Rule) -> Rule {
    Rule { timeouts: Timeouts { request_ms, backend_request_ms }, ..rule }
}

#[tokio::test]
async fn a_timeout_answers_504_or_cuts_a_response_that_has_begun() {
    let socket = Socket::bind().await;
    let rules = vec![("/request", within(1000, 0, forward(vec![]))), ("/backend", within(0, 50, forward(vec![])))];
    let proxy = Proxy::serving(&table(vec![upstream(socket.address)], rules)).await;
    let mut visitor = proxy.write(&format!("GET /request HTTP/1.1\nHost: {HOST}\nConnection: close\n\n")).await;
    let (mut backend, _) = socket.accept().await;
    say(&mut backend, "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n4\npart\n").await;
    assert!(!read_to_end(&mut visitor).await.ends_with("0\r\n\r\n"));
    assert_eq!([proxy.status("/request").await, proxy.status("/backend").await], [504, 504]);
    proxy.await_metric(r#"backend_errors_total{hostname="app.example.com",reason="timeout"} 3"#).await;
}

#[tokio::test]
async fn listed_codes_are_retried_with_the_body_after_the_backoff() {
    let server = Server::answering(None, |earlier| [503, 503, 200, 500, 503, 503, 503][earlier]).await;
    let proxy = Proxy::serving(&table(vec![upstream(server.address)], vec![("", retrying(2, 100))])).await;
    let started = Instant::now();
    for (expected, requests) in [(200, 3), (500, 4), (503, 7)] {
        assert_eq!(status(proxy.request(Method::POST, "/").body("x".repeat(200_000))).await, expected);
        assert_eq!(server.seen().len(), requests);
    }
    assert!(started.elapsed() >= Duration::from_millis(400));
    assert!(server.seen().iter().all(|seen| seen.body().len() == 200_000));
}

#[tokio::test]
async fn retries_stop_at_the_request_timeout_and_at_a_body_too_long_to_keep() {
    let server = Server::answering(None, |_| 503).await;
    let rules = vec![("/late", within(200, 0, retrying(5, 3_600_000))), ("", retrying(5, 0))];
    let proxy = Proxy::serving(&table(vec![upstream(server.address)], rules)).await;
    assert_eq!(status(proxy.request(Method::POST, "/").body(vec![0; 2 << 20])).await, 503);
    assert_eq!(server.seen().len(), 1);
    assert_eq!(proxy.status("/late").await, 504);
}

#[tokio::test]
async fn an_attempt_that_breaks_or_times_out_is_retried() {
    let socket = Socket::bind().await;
    let proxy =
        Proxy::serving(&table(vec![upstream(socket.address)], vec![("", within(0, 2000, retrying(2, 0)))])).await;
    let backend = async {
        drop(socket.accept().await);
        let _silent = socket.accept().await;
        say(&mut socket.accept().await.0, OK).await;
    };
    assert_eq!(tokio::join!(proxy.status("/"), backend).0, 200);
}

#[tokio::test]
async fn an_endpoint_that_refuses_costs_no_request_while_another_is_up() {
    let (server, (_held, down)) = (Server::start().await, refusing());
    let mut table = all_to(upstream(down));
    let proxy = Proxy::serving(&table).await;
    assert_eq!(proxy.status("/").await, 502);
    proxy.await_metric(r#"backend_errors_total{hostname="app.example.com",reason="dial"} 1"#).await;

    table.endpoints.insert(down.to_string(), vec![down, server.address]);
    proxy.install(&table).await;
    for _ in 0..4 {
        assert_eq!(status(proxy.request(Method::POST, "/").body("once")).await, 200);
    }
    assert_eq!(server.seen().len(), 4);
}

#[tokio::test]
async fn when_a_pooled_connection_closes_unanswered_only_a_harmless_request_is_sent_again() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let answer = async || {
        let (mut connection, _) = socket.accept().await;
        say(&mut connection, OK).await;
        connection
    };
    let hang_up = async |mut connection| read_through(&mut connection, "\r\n\r\n").await;
    let (_, first) = tokio::join!(proxy.status("/"), answer());
    let (repeated, second) = tokio::join!(proxy.status("/"), async {
        hang_up(first).await;
        answer().await
    });
    let (not_repeated, _) = tokio::join!(status(proxy.request(Method::POST, "/")), hang_up(second));
    assert_eq!((repeated, not_repeated), (200, 502));
}
