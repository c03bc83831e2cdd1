//! Requests and responses that two parties could read differently.

use std::time::Duration;

use flaregate_shared::proxy::{Filter, PathChange, Rewrite, Upstream};
use tokio::io::AsyncWriteExt;

use crate::backend::{Server, Socket, say};
use crate::harness::*;

#[tokio::test]
async fn an_ambiguous_request_is_refused_before_any_backend_sees_it() {
    let server = Server::start().await;
    let proxy = Proxy::serving(&all_to(upstream(server.address))).await;
    let host = format!("Host: {HOST}\n");
    for (line, headers, expected) in [
        ("GET /", String::new(), 400),
        ("GET /", format!("{host}Host: other\n"), 400),
        ("GET /", format!("Host: user@{HOST}\n"), 400),
        ("GET /", format!("Host: {HOST}/path\n"), 400),
        ("GET /", format!("{host}X-Folded: a\n b\n"), 400),
        ("POST /", format!("{host}Content-Length: 1\nContent-Length: 2\n"), 400),
        ("POST /", format!("{host}Content-Length: 3\nTransfer-Encoding: chunked\n"), 400),
        ("POST /", format!("{host}Content-Length : 1\n"), 400),
        ("POST /", format!("{host}Transfer-Encoding: chunked, identity\n"), 400),
        ("POST /", format!("{host}Transfer-Encoding: gzip, chunked\n"), 501),
        ("GET /a/..%2fb", host.clone(), 400),
        ("OPTIONS *", host.clone(), 400),
        (&format!("CONNECT {}", server.address), host.clone(), 405),
        ("GET /", format!("{host}X-Large: {}\n", "x".repeat(160 << 10)), 431),
        ("GET /", format!("{host}{}", "X-Many: 1\n".repeat(16 << 10)), 431),
        (&format!("GET /{}", "x".repeat(70_000)), host.clone(), 414),
        ("GET /a b", host.clone(), 400),
        ("GET /?a\rb", host.clone(), 400),
        ("POST /", format!("{host}Content-Length: +1\n"), 400),
        ("POST /", format!("{host}Transfer-Encoding: chunked\nTransfer-Encoding: chunked\n"), 501),
    ] {
        let mut visitor = proxy.write(&format!("{line} HTTP/1.1\n{headers}\n")).await;
        let response = read_through(&mut visitor, "\r\n").await;
        assert!(response.starts_with(&format!("HTTP/1.1 {expected}")), "{line} {headers:.80}: {response}");
    }
    assert_eq!(server.connections(), 0);
}

#[tokio::test]
async fn the_backend_gets_the_host_and_path_that_were_matched() {
    let server = Server::start().await;
    let proxy = Proxy::serving(&table(vec![upstream(server.address)], vec![("/public", forward(vec![]))])).await;
    let get = async |target: &str, host| {
        proxy.raw(&format!("GET {target} HTTP/1.1\nHost: {host}\nConnection: close\n\n")).await
    };
    assert!(get("/public/%2e%2e/private", HOST).await.starts_with("HTTP/1.1 404"));
    get(&format!("http://{HOST}/private/../public/./a//b?c=/../"), "other").await;
    assert_eq!(server.last().uri(), "/public/a//b?c=/../");
    assert_eq!(server.last().headers()["host"], HOST);
}

#[tokio::test]
async fn hop_by_hop_headers_stop_at_the_proxy_in_both_directions() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let hops = "Connection: Upgrade, X-Hop\nX-Hop: 1\nKeep-Alive: 5\nUpgrade: h2c\nProxy-Connection: x\nx-end: 1\n";
    let mut visitor = proxy.write(&format!("GET / HTTP/1.1\nHost: {HOST}\nTE: gzip\n{hops}\n")).await;
    let names = |head: &str| {
        let mut names: Vec<_> = head.lines().filter_map(|line| Some(line.split_once(": ")?.0.to_owned())).collect();
        names.sort();
        names
    };
    let (mut backend, request) = socket.accept().await;
    assert_eq!(names(&request), ["Host", "x-end"]);
    say(&mut backend, &format!("HTTP/1.0 200 OK\n{hops}\nuntil the end")).await;
    drop(backend);
    let response = read_through(&mut visitor, "until the end\r\n0\r\n\r\n").await;
    assert_eq!(names(&response), ["Date", "Transfer-Encoding", "x-end"]);
}

#[tokio::test]
async fn a_response_that_cannot_be_passed_on_faithfully_is_never_passed_as_whole() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    for (response, expected) in [
        ("HTTP/1.1 101 Switching Protocols\nUpgrade: h2c\nConnection: upgrade\n\n", Some(502)),
        ("HTTP/1.1 200 OK\nTransfer-Encoding: gzip, chunked\n\n0\n\n", Some(502)),
        ("not HTTP\n\n", Some(502)),
        ("HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n3\ncut\n", None),
    ] {
        let visit = async {
            let response = proxy.get("/").send().await.ok()?;
            let status = response.status().as_u16();
            response.bytes().await.ok().map(|_| status)
        };
        let (outcome, ()) = tokio::join!(visit, async { say(&mut socket.accept().await.0, response).await });
        assert_eq!(outcome, expected, "{response}");
    }
}

#[tokio::test]
async fn head_keeps_its_length_and_an_expectation_is_answered() {
    let server = Server::start().await;
    let proxy = Proxy::serving(&all_to(upstream(server.address))).await;
    let mut visitor = proxy.write(&format!("HEAD / HTTP/1.1\nHost: {HOST}\n\n")).await;
    assert!(read_through(&mut visitor, "\r\n\r\n").await.contains("content-length: 5\r\n"));
    say(&mut visitor, &format!("PUT / HTTP/1.1\nHost: {HOST}\nExpect: 100-continue\nContent-Length: 2\n\n")).await;
    assert_eq!(read_through(&mut visitor, "\r\n\r\n").await, "HTTP/1.1 100 Continue\r\n\r\n");
    say(&mut visitor, "hi").await;
    read_through(&mut visitor, "hello").await;
    assert_eq!((server.last().body().as_ref(), server.connections()), (b"hi".as_slice(), 1));
}

#[tokio::test]
async fn no_header_makes_another_host_or_a_success_of_a_request() {
    let server = Server::start().await;
    let proxy = Proxy::serving(&all_to(upstream(server.address))).await;
    for (sent, kept) in
        [("for=192.0.2.1; Host=other.example.com", false), ("xhost=other", false), ("for=192.0.2.1", true)]
    {
        status(proxy.get("/").header("forwarded", sent)).await;
        assert_eq!(server.last().headers().contains_key("forwarded"), kept, "{sent}");
    }
    // A refusal in gRPC's form is a 200, which a cache would keep for a GET.
    assert_eq!(status(proxy.get("other.example.com/app.js").header("content-type", "application/grpc")).await, 404);
}

#[tokio::test]
async fn a_rewrite_cannot_climb_out_of_a_base_path() {
    let server = Server::start().await;
    let rewrite = Rewrite { hostname: None, path: Some(PathChange::Prefix("/../other".into())) };
    let based = Upstream { base: Some("/tenant".into()), ..upstream(server.address) };
    let proxy = Proxy::serving(&table(vec![based], vec![("", forward(vec![Filter::Rewrite(rewrite)]))])).await;
    assert_eq!(proxy.status("/x").await, 200);
    assert_eq!(server.last().uri(), "/tenant/other/x");
}

#[tokio::test]
async fn a_head_that_trickles_in_is_served_and_so_are_requests_sent_at_once() {
    let server = Server::start().await;
    let proxy = Proxy::serving(&table(vec![upstream(server.address)], vec![("/routed", forward(vec![]))])).await;
    let mut visitor = proxy.write("").await;
    visitor.set_nodelay(true).unwrap();
    for byte in format!("\r\nGET /routed HTTP/1.1\r\nHost: {HOST}\r\n\r\n").bytes() {
        visitor.write_u8(byte).await.unwrap();
        tokio::time::sleep(Duration::from_millis(1)).await;
    }
    read_through(&mut visitor, "hello").await;

    // The body that nobody wants looks like a request.
    let hidden = format!("GET /routed/hidden HTTP/1.1\nHost: {HOST}\n\n");
    let unrouted = format!("PUT / HTTP/1.1\nHost: {HOST}\nContent-Length: {}\n\n{hidden}", hidden.len() + 3);
    say(&mut visitor, &format!("{unrouted}GET /routed/last HTTP/1.0\nHost: {HOST}\n\n")).await;
    let answers = read_to_end(&mut visitor).await;
    assert!(answers.starts_with("HTTP/1.1 404") && answers.ends_with("hello"), "{answers}");
    assert_eq!(Vec::from_iter(server.seen().iter().map(|seen| seen.uri().to_string())), ["/routed", "/routed/last"]);
}

#[tokio::test]
async fn what_a_backend_sends_after_its_response_reaches_no_other_visitor() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let response = |body: &str| format!("HTTP/1.1 200 OK\nContent-Length: {}\n\n{body}", body.len());
    let mut held = Vec::new();
    for answer in [response("own") + &response("planted"), response("own")] {
        let backend = async {
            let (mut backend, _) = socket.accept().await;
            say(&mut backend, &answer).await;
            held.push(backend);
        };
        let (visit, ()) = tokio::join!(proxy.get("/").send(), backend);
        assert_eq!(visit.unwrap().text().await.unwrap(), "own");
    }
}

#[tokio::test]
async fn an_upload_that_breaks_after_the_response_has_begun_ends_at_the_backend() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let mut visitor = proxy.write(&format!("PUT / HTTP/1.1\nHost: {HOST}\nTransfer-Encoding: chunked\n\n")).await;
    let (mut backend, _) = socket.accept().await;
    say(&mut backend, "HTTP/1.1 200 OK\nTransfer-Encoding: chunked\n\n").await;
    read_through(&mut visitor, "\r\n\r\n").await;
    say(&mut visitor, "1\na\nno length\n").await;
    assert_eq!(read_to_end(&mut backend).await, "1\r\na\r\n");
}

#[tokio::test]
async fn no_trailer_names_a_host() {
    let socket = Socket::bind().await;
    let proxy = Proxy::serving(&all_to(upstream(socket.address))).await;
    let trailers = "Host: other\nX-Forwarded-Host: other\nContent-Length: 1\nX-Sum: 1\n";
    let _visitor =
        proxy.write(&format!("PUT / HTTP/1.1\nHost: {HOST}\nTransfer-Encoding: chunked\n\n0\n{trailers}\n")).await;
    assert_eq!(read_through(&mut socket.accept().await.0, "\r\n\r\n").await, "0\r\nx-sum: 1\r\n\r\n");
}
