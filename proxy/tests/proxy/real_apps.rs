//! Traffic that is unusual but real, and that works behind cloudflared alone.

use std::collections::BTreeSet;
use std::time::Duration;

use flaregate_shared::proxy::{Rule, Timeouts, Upstream, ValueMatch};
use futures::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::backend::{Server, Socket, refusing, say};
use crate::harness::*;
use crate::streams::write_until_stalled;

const OK: &str = "HTTP/1.1 200 OK\nContent-Length: 0\n\n";

#[tokio::test]
async fn a_query_reaches_the_backend_byte_for_byte_and_a_body_that_looks_like_one_does_too() {
    let socket = Socket::bind().await;
    let mut table = all_to(upstream(socket.address));
    table.hosts[0].entries[0].matches.query = vec![("filter".into(), ValueMatch::Exact(r#"{"a":1}"#.into()))];
    let proxy = Proxy::serving(&table).await;
    let start = r#"POST /?filter={"a":1}&tag=<b>#é HTTP/1.1"#;
    let body = format!("{start}\r\n\r\n");
    let sized = format!("{start}\r\nHost: {HOST}\r\nContent-Length: {}\r\n\r\n{body}", body.len());
    let chunked =
        format!("{start}\r\nHost: {HOST}\r\nTransfer-Encoding: chunked\r\n\r\n{:X}\r\n{body}\r\n0\r\n\r\n", body.len());
    let latin1 = [b"GET /?filter={\"a\":1}&name=\xe9 HTTP/1.1\r\nHost: ", HOST.as_bytes(), b"\r\n\r\n"].concat();
    let mut visitor = proxy.write("").await;
    visitor.write_all(&[sized.as_bytes(), chunked.as_bytes(), &latin1].concat()).await.unwrap();

    let (mut backend, head) = socket.accept().await;
    assert_eq!(head + &read_through(&mut backend, "\r\n\r\n").await, sized);
    say(&mut backend, OK).await;
    assert_eq!(read_through(&mut backend, "0\r\n\r\n").await, chunked);
    say(&mut backend, OK).await;
    let mut seen = vec![0; latin1.len()];
    soon(backend.read_exact(&mut seen)).await.unwrap();
    assert_eq!(seen, latin1);
}

#[tokio::test]
async fn a_head_may_have_as_many_headers_as_fit_in_what_the_edge_passes() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let links = "Link: <a>\n".repeat(13_000);
    let mut visitor = proxy.write(&format!("GET / HTTP/1.1\nHost: {HOST}\n{links}\n")).await;
    let (mut backend, request) = socket.accept().await;
    say(&mut backend, &format!("HTTP/1.1 204 No Content\n{links}\n")).await;
    let response = read_through(&mut visitor, "\r\n\r\n").await;
    assert_eq!([request, response].map(|head| head.matches("Link: <a>").count()), [13_000; 2]);
}

#[tokio::test]
async fn a_timeout_that_spares_the_body_lets_an_event_stream_flow() {
    let socket = Socket::bind().await;
    let rule =
        Rule { timeouts: Timeouts { request_ms: 1500, backend_request_ms: 0 }, spares_body: true, ..forward(vec![]) };
    let proxy = Proxy::serving(&table(vec![upstream(socket.address)], vec![("", rule)])).await;
    let mut visitor = proxy.write(&format!("GET / HTTP/1.1\nHost: {HOST}\n\n")).await;
    let (mut backend, _) = socket.accept().await;
    say(&mut backend, "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n5\nfirst\n").await;
    assert_eq!(proxy.status("/silent").await, 504);
    say(&mut backend, "4\nlate\n").await;
    read_through(&mut visitor, "late").await;
}

#[tokio::test]
async fn with_affinity_a_visitor_keeps_its_endpoint_on_every_replica_and_when_another_leaves() {
    let servers = join_all([(); 3].map(|()| Server::start())).await;
    let name = Upstream { client_affinity: true, ..upstream(servers[0].address) };
    let mut table = all_to(name.clone());
    table.endpoints.insert(name.authority(), servers.iter().map(|server| server.address).collect());
    let visit = async |proxy: &Proxy| {
        for visitor in 0..60 {
            assert_eq!(status(proxy.get("/").header("cf-connecting-ip", format!("192.0.2.{visitor}"))).await, 200);
        }
    };
    let visitors = |server: &Server| {
        BTreeSet::from_iter(server.seen().iter().map(|seen| seen.headers()["cf-connecting-ip"].clone()))
    };
    let replicas = [Proxy::serving(&table).await, Proxy::serving(&table).await];
    join_all(replicas.iter().map(visit)).await;
    let shares = Vec::from_iter(servers.iter().map(visitors));
    assert!(shares.iter().all(|share| !share.is_empty()) && shares.iter().map(BTreeSet::len).sum::<usize>() == 60);

    table.endpoints.get_mut(&name.authority()).unwrap().pop();
    replicas[0].install(&table).await;
    visit(&replicas[0]).await;
    assert!(visitors(&servers[0]).is_disjoint(&visitors(&servers[1])));
}

/// A listener whose queue is full drops each further SYN, as a dead node does.
#[tokio::test]
async fn endpoints_that_drop_syns_are_overtaken_and_then_avoided() {
    let server = Server::start().await;
    let dead = [(); 4].map(|()| refusing()).map(|(socket, address)| (socket.listen(0).unwrap(), address));
    let _queued = join_all(dead.iter().map(|(_, address)| TcpStream::connect(address))).await;
    // Only another endpoint's answer can end the wait.
    let name = Upstream { connect_timeout_ms: Some(3_600_000), ..upstream(server.address) };
    let mut table = all_to(name.clone());
    table
        .endpoints
        .insert(name.authority(), dead.iter().map(|(_, address)| *address).chain([server.address]).collect());
    let proxy = Proxy::serving(&table).await;
    let one_round = async || {
        for _ in 0..5 {
            assert_eq!(proxy.status("/").await, 200);
        }
    };
    one_round().await;

    // From now on each would take a connection, and never answer.
    let _accepted = join_all(dead.iter().map(|(listener, _)| listener.accept())).await;
    one_round().await;
}

/// It runs itself again in a network namespace, where 10.0.0.2 is behind a link on which nobody answers.
#[cfg(target_os = "linux")]
#[tokio::test]
async fn an_endpoint_on_a_dead_node_is_overtaken_and_then_avoided() {
    const INSIDE: &str = "IS_IN_A_NAMESPACE";
    let ip = |arguments: &str| std::process::Command::new("ip").args(arguments.split(' ')).status().unwrap().success();
    if std::env::var_os(INSIDE).is_none() {
        let mut again = std::process::Command::new("unshare");
        again.args(["--user", "--map-root-user", "--net"]).arg(std::env::current_exe().unwrap());
        let output = again.args(["--exact", std::thread::current().name().unwrap()]).env(INSIDE, "1").output().unwrap();
        let report = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        return assert!(report.contains("ok. 1 passed"), "{report}");
    }
    let link = ["link add node type veth peer name void", "link set lo up", "link set node up", "link set void up"];
    let addresses = ["address add 10.0.0.1/24 dev node", "neighbour add 10.0.0.2 lladdr 02:00:00:00:00:02 dev node"];
    assert!(link.into_iter().chain(addresses).all(ip));
    let (server, dead) = (Server::start().await, "10.0.0.2:8000".parse().unwrap());
    let name = Upstream { connect_timeout_ms: Some(3_600_000), ..upstream(server.address) };
    let mut table = all_to(name.clone());
    table.endpoints.insert(name.authority(), vec![dead, server.address]);
    let proxy = Proxy::serving(&table).await;
    let all_are_served = async || join_all((0..8).map(|_| proxy.status("/"))).await == [200; 8];
    assert!(all_are_served().await);

    // From now on it would take a connection, and never answer.
    assert!(ip("address add 10.0.0.2/32 dev lo"));
    let _silent = tokio::net::TcpListener::bind(dead).await.unwrap();
    assert!(all_are_served().await);
}

/// So a thousand of them fit in the container's 512 MiB, with what the kernel holds.
#[tokio::test]
async fn all_but_32_visitors_who_stop_reading_cost_under_half_a_mebibyte() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let mut downloads = Vec::new();
    for _ in 0..40 {
        let visitor = tokio::net::TcpSocket::new_v4().unwrap();
        visitor.set_recv_buffer_size(16 << 10).unwrap();
        let mut visitor = visitor.connect(proxy.address).await.unwrap();
        say(&mut visitor, &format!("GET / HTTP/1.1\nHost: {HOST}\n\n")).await;
        let (mut backend, _) = socket.accept().await;
        say(&mut backend, "HTTP/1.1 200 OK\nContent-Length: 1000000000\n\n").await;
        read_through(&mut visitor, "\r\n\r\n").await;
        // The kernel's buffers grow while bytes flow.
        let (sent, mut received) = (vec![0; 2 << 20], vec![0; 2 << 20]);
        soon(async { tokio::try_join!(backend.write_all(&sent), visitor.read_exact(&mut received)) }).await.unwrap();
        socket2::SockRef::from(&backend).set_send_buffer_size(16 << 10).unwrap();
        downloads.push((visitor, backend));
    }
    join_all(downloads[32..].iter_mut().map(|(_, backend)| write_until_stalled(backend, 512 << 10))).await;
}

#[tokio::test]
async fn a_space_before_a_colon_is_mended_and_any_other_malformed_header_fails_the_response() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    for (rest, expected) in [
        ("Transfer-Encoding : chunked\nContent-Length: 3\n\n5\nwhole\n0\n\n", "whole"),
        ("Transfer Encoding: chunked\nContent-Length: 3\n\n5\nwhole\n0\n\n", "502 Bad Gateway\n"),
    ] {
        let answer = format!("HTTP/1.1 200 OK\nConnection: close\n{rest}");
        let (response, ()) =
            tokio::join!(proxy.get("/").send(), async { say(&mut socket.accept().await.0, &answer).await });
        assert_eq!(response.unwrap().text().await.unwrap(), expected);
    }
}

#[tokio::test]
async fn busy_connections_lose_no_request_at_sigterm() {
    let server = Server::start().await;
    let proxy = Proxy::serving(&all_to(upstream(server.address))).await;
    let request = format!("HEAD / HTTP/1.1\nHost: {HOST}\n\n");
    let mut connections = join_all((0..32).map(|_| proxy.write(&request))).await;
    join_all(connections.iter_mut().map(|connection| read_through(connection, "\r\n\r\n"))).await;
    let busy = connections.into_iter().map(async |mut connection| {
        loop {
            say(&mut connection, &request).await;
            let response = read_through(&mut connection, "\r\n\r\n").await;
            assert!(response.starts_with("HTTP/1.1 200"), "{response}");
            if response.contains("Connection: close") {
                break;
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    });
    tokio::join!(join_all(busy), async { proxy.terminate() });
    assert!(proxy.exit().await.success());
}
