//! How tables arrive, and how the process starts and stops.

use std::cell::Cell;
use std::io::Write;

use flaregate_shared::proxy::{LARGEST_TABLE, Rule, Source, Status, Table, Upstream};
use flate2::Compression;
use flate2::write::GzEncoder;
use http::Method;
use tokio::net::TcpStream;

use crate::backend::{Server, Socket, say};
use crate::harness::*;
use crate::streams::{HANDSHAKE, SWITCH};

fn answering(status: u16, version: u64) -> Table {
    Table { version, ..table(vec![], vec![("", Rule::answering(String::new(), status))]) }
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut packer = GzEncoder::new(Vec::new(), Compression::fast());
    packer.write_all(bytes).unwrap();
    packer.finish().unwrap()
}

#[tokio::test]
async fn the_proxy_does_not_start_without_a_token() {
    let output = soon(command().output()).await.unwrap();
    assert!(!output.status.success());
    assert!(String::from_utf8_lossy(&output.stderr).contains("PROXY_AUTH_TOKEN is not set"));
}

#[tokio::test]
async fn only_the_token_and_a_version_that_is_not_older_change_the_table() {
    let proxy = Proxy::start(&[]).await;
    let packed = |status, version| answering(status, version).encode(&token()).unwrap();
    let put = || proxy.admin(Method::PUT, "/config").body(packed(200, 1));
    for request in [put(), put().bearer_auth("other"), put().bearer_auth(""), proxy.admin(Method::GET, "/config")] {
        assert_eq!(status(request).await, 401);
    }
    assert_eq!((proxy.is_ready().await, proxy.status("/").await), (false, 503));

    for (answer, version, pushed, served) in [(201, 5, 200, 201), (202, 4, 409, 201), (203, 5, 200, 203)] {
        let response = proxy.push(packed(answer, version)).await;
        assert_eq!((response.status().as_u16(), proxy.status("/").await), (pushed, served));
        assert_eq!(response.json::<Status>().await.unwrap().version, 5);
    }
    let read_back: Status =
        proxy.admin(Method::GET, "/config").bearer_auth(TOKEN).send().await.unwrap().json().await.unwrap();
    assert_eq!(read_back, Status { version: 5, ready: true, source: Some(Source::Pushed), faults: vec![] });
}

#[tokio::test]
async fn a_push_that_cannot_be_read_says_why_and_changes_nothing() {
    let proxy = Proxy::serving(&answering(201, 1)).await;
    for (body, expected, reason) in [
        (b"{}".to_vec(), 400, "not gzip"),
        (gzip(b"{"), 400, "malformed"),
        (gzip(br#"{"format":2,"table":"new"}"#), 400, "format 2"),
        (gzip(&vec![b' '; LARGEST_TABLE + 1]), 413, "larger"),
    ] {
        let response = proxy.push(body).await;
        assert_eq!(response.status(), expected);
        assert!(response.text().await.unwrap().contains(reason));
    }
    assert_eq!(proxy.status("/").await, 201);
}

#[tokio::test]
async fn tables_swap_without_dropping_a_request() {
    let servers = [Server::start().await, Server::start().await];
    let proxy = Proxy::start(&["--threads=2"]).await;
    proxy.install(&all_to(upstream(servers[0].address))).await;
    let is_swapping = Cell::new(true);
    let visitors = (0..8).map(async |_| {
        while is_swapping.get() {
            assert_eq!(proxy.get("/").send().await.unwrap().text().await.unwrap(), "hello");
        }
    });
    let swaps = async {
        for server in servers.iter().cycle().take(30) {
            let before = server.seen().len();
            proxy.install(&all_to(upstream(server.address))).await;
            until("the new backend is used", async || server.seen().len() > before).await;
        }
        is_swapping.set(false);
    };
    tokio::join!(futures::future::join_all(visitors), swaps);
}

#[tokio::test]
async fn the_stored_copy_serves_by_name_until_any_push() {
    let server = Server::start().await;
    let service = Upstream { host: "localhost".into(), ..upstream(server.address) };
    let mut table = Table { version: 9, ..all_to(service.clone()) };
    table.endpoints.insert(service.authority(), Vec::new());
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("table.json.gz");
    let proxy = Proxy::start(&["--stored-table", file.to_str().unwrap()]).await;
    assert!(!proxy.is_ready().await);

    std::fs::write(&file, table.without_endpoints().encode(&token()).unwrap()).unwrap();
    until("the copy is loaded", async || proxy.is_ready().await).await;
    assert_eq!(proxy.status("/").await, 200);
    proxy.install(&answering(201, 1)).await;
    assert_eq!(proxy.status("/").await, 201);
}

#[tokio::test]
async fn a_drain_closes_idle_connections_and_waits_for_requests_and_websockets() {
    let socket = Socket::bind().await;
    let proxy = Proxy::start(&["--drain-timeout=1h"]).await;
    proxy.install(&all_to(upstream(socket.address))).await;
    let (_silent, mut idle) = (proxy.write("").await, proxy.write("GET / HTTP/1.1\nHost: other\n\n").await);
    read_through(&mut idle, "Not Found\n").await;
    let mut visitor = proxy.write(&format!("GET / HTTP/1.1\nHost: {HOST}\n\n")).await;
    let (mut backend, _) = socket.accept().await;
    let mut chat = proxy.write(HANDSHAKE).await;
    let (mut chat_backend, _) = socket.accept().await;
    say(&mut chat_backend, SWITCH).await;
    read_through(&mut chat, "\r\n\r\n").await;

    proxy.terminate();
    assert_eq!(read_to_end(&mut idle).await, "");
    assert!(!proxy.is_ready().await && TcpStream::connect(proxy.address).await.is_err());
    say(&mut backend, "HTTP/1.1 200 OK\nContent-Length: 4\n\ndone").await;
    assert!(read_to_end(&mut visitor).await.ends_with("done"));
    say(&mut chat_backend, "still here").await;
    read_through(&mut chat, "still here").await;
    drop((chat, chat_backend));
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn a_drain_ends_at_its_timeout() {
    let socket = Socket::bind().await;
    let proxy = Proxy::start(&["--drain-timeout=100ms"]).await;
    proxy.install(&all_to(upstream(socket.address))).await;
    let _visitor = proxy.write(&format!("GET / HTTP/1.1\nHost: {HOST}\n\n")).await;
    let _backend = socket.accept().await;
    proxy.terminate();
    assert!(proxy.exit().await.success());
}

#[tokio::test]
async fn metrics_name_the_pattern_that_matched_and_survive_a_new_table() {
    let server = Server::start().await;
    let table = Table { hosts: vec![host("*.example.com", vec![prefix("", 0)])], ..all_to(upstream(server.address)) };
    let proxy = Proxy::serving(&table).await;
    for target in ["a.example.com/", "b.example.com/", "example.org/"] {
        proxy.request(Method::POST, target).body("abc").send().await.unwrap().bytes().await.unwrap();
        proxy.install(&table).await;
    }
    for line in [
        r#"requests_total{hostname="*.example.com",status_class="2xx"} 2"#,
        r#"requests_total{hostname="",status_class="4xx"} 1"#,
        r#"request_duration_seconds_count{hostname="*.example.com"} 2"#,
        r#"request_bytes_total{hostname="*.example.com"} 6"#,
        r#"response_bytes_total{hostname="*.example.com"} 10"#,
    ] {
        proxy.await_metric(line).await;
    }
}
