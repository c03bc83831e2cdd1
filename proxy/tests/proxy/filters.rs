//! What filters do to requests and responses.

use flaregate_shared::proxy::{
    Cors, Filter, HeaderChanges, ListenerPort, Mirror, PathChange, Redirect, Rewrite, Rule, Scheme, Upstream,
};
use http::{HeaderMap, Method};

use crate::backend::{Server, Socket, refusing, say};
use crate::harness::*;

async fn filtering(filters: Vec<Filter>) -> (Proxy, Server) {
    let server = Server::start().await;
    (Proxy::serving(&table(vec![upstream(server.address)], vec![("", forward(filters))])).await, server)
}

fn values(headers: &HeaderMap, name: &str) -> Vec<String> {
    headers.get_all(name).iter().map(|value| value.to_str().unwrap().to_owned()).collect()
}

fn mirror(upstream: usize, numerator: u32) -> Filter {
    Filter::Mirror(Mirror { upstream, numerator, denominator: 100 })
}

#[tokio::test]
async fn headers_are_set_added_and_removed_whatever_their_case() {
    let request = HeaderChanges {
        set: pairs(&[("X-Set", "new"), ("x-set", "ignored"), ("Content-Length", "99"), ("Host", "inner")]),
        add: pairs(&[("X-ADD", "bar,baz")]),
        remove: vec!["X-Gone".into()],
    };
    let response =
        HeaderChanges { set: pairs(&[("Set-Cookie", "a=1")]), add: pairs(&[("Set-Cookie", "b=2")]), remove: vec![] };
    let (proxy, server) = filtering(vec![Filter::RequestHeaders(request), Filter::ResponseHeaders(response)]).await;
    let sent = proxy.get("/").header("x-set", "1").header("x-set", "2").header("x-add", "foo").header("x-gone", "1");
    let response = sent.header("x-kept", "1").header("x-kept", "2").send().await.unwrap();
    assert_eq!(values(response.headers(), "set-cookie"), ["a=1", "b=2"]);
    let seen = |name| values(server.last().headers(), name).join("|");
    let names = ["x-set", "x-add", "x-gone", "x-kept", "content-length", "host"];
    assert_eq!(names.map(seen), ["new", "foo,bar,baz", "", "1|2", "", "inner"]);
}

#[tokio::test]
async fn a_rewrite_keeps_the_query_and_outranks_the_origin_host_header() {
    let server = Server::start().await;
    let rewrite = |hostname: Option<&str>, path| {
        Filter::Rewrite(Rewrite { hostname: hostname.map(Into::into), path: Some(path) })
    };
    let mut twice = forward(vec![rewrite(None, PathChange::Full("/lost".into()))]);
    twice.backends[0].filters = vec![rewrite(None, PathChange::Prefix("/second".into()))];
    let rules = vec![
        ("/strip", forward(vec![rewrite(None, PathChange::Prefix("/".into()))])),
        ("/full", forward(vec![rewrite(Some("inner"), PathChange::Full("/a b?".into()))])),
        ("/twice", twice),
    ];
    let origin = Upstream { host_header: Some("origin:81".into()), ..upstream(server.address) };
    let proxy = Proxy::serving(&table(vec![origin], rules)).await;
    for (target, uri, host) in [
        ("/strip/a%2Fb?x=%20", "/a%2Fb?x=%20", "origin:81"),
        ("/strip", "/", "origin:81"),
        ("/full/x?y", "/a%20b%3F?y", "inner"),
        ("/twice/x", "/second/x", "origin:81"),
    ] {
        assert_eq!(proxy.status(target).await, 200);
        let seen = server.last();
        assert_eq!(seen.uri(), uri);
        assert_eq!([&seen.headers()["host"], &seen.headers()["x-forwarded-host"]], [host, HOST]);
    }
}

#[tokio::test]
async fn a_redirect_takes_its_port_from_the_filter_the_scheme_or_the_listener() {
    let proxy = Proxy::start(&[]).await;
    let to = |scheme, port| Redirect { scheme, port, ..Redirect::default() };
    let moved = Redirect {
        hostname: Some("example.org".into()),
        path: Some(PathChange::Prefix("/new".into())),
        status: Some(308),
        ..Redirect::default()
    };
    let (http, https) = (Scheme::Http, Scheme::Https);
    for (redirect, (scheme, port), visitor, location) in [
        (to(None, None), (http, 80), "", "http://app.example.com/old/x?q"),
        (to(None, None), (http, 8080), "http", "http://app.example.com:8080/old/x?q"),
        (to(None, None), (https, 443), "", "https://app.example.com/old/x?q"),
        (to(None, None), (http, 80), "https", "https://app.example.com/old/x?q"),
        (to(Some(http), None), (http, 8080), "", "http://app.example.com/old/x?q"),
        (to(Some(https), Some(443)), (http, 80), "", "https://app.example.com/old/x?q"),
        (to(None, Some(443)), (http, 80), "", "http://app.example.com:443/old/x?q"),
        (moved, (http, 80), "", "http://example.org/new/x?q"),
    ] {
        let status = redirect.status.unwrap_or(302);
        let mut table =
            table(vec![], vec![("/old", Rule { filters: vec![Filter::Redirect(redirect)], ..Rule::default() })]);
        table.hosts[0].entries[0].listener = ListenerPort { scheme, port };
        proxy.install(&table).await;
        let response =
            proxy.get("app.example.com:1234/old/x?q").header("x-forwarded-proto", visitor).send().await.unwrap();
        assert_eq!(
            (response.status().as_u16(), values(response.headers(), "location")),
            (status, vec![location.into()])
        );
    }
}

#[tokio::test]
async fn cors_answers_preflights_and_shares_responses_with_listed_origins_alone() {
    let (proxy, server) = filtering(vec![Filter::Cors(Cors {
        allow_origins: vec!["https://www.foo.com:443".into(), "https://*.bar.com".into()],
        allow_methods: vec!["GET".into(), "PUT".into()],
        allow_headers: vec!["*".into()],
        expose_headers: vec!["*".into()],
        allow_credentials: true,
        max_age: None,
    })])
    .await;
    let preflight = proxy.request(Method::OPTIONS, "/").header("origin", "https://a.b.bar.com");
    let preflight =
        preflight.header("access-control-request-method", "PUT").header("access-control-request-headers", "x-a");
    let response = preflight.send().await.unwrap();
    assert_eq!((response.status().as_u16(), server.seen().len()), (204, 0));
    let names = ["allow-origin", "allow-methods", "allow-headers", "allow-credentials", "max-age"];
    let said = names.map(|name| values(response.headers(), &format!("access-control-{name}")).concat());
    assert_eq!(said, ["https://a.b.bar.com", "GET, PUT", "x-a", "true", "5"]);

    for (origin, allowed) in [
        ("https://www.foo.com", true),
        ("http://www.foo.com", false),
        ("https://bar.com", false),
        ("https://a.bar.com:8443", false),
        ("https://other.org/.bar.com", false),
    ] {
        let response = proxy.get("/").header("origin", origin).send().await.unwrap();
        let headers = response.headers();
        assert_eq!(values(headers, "access-control-allow-origin"), Vec::from_iter(allowed.then_some(origin)));
        assert_eq!(values(headers, "access-control-expose-headers").concat().contains("date"), allowed);
        assert_eq!((response.status().as_u16(), values(headers, "vary")), (200, vec!["Origin".into()]));
    }
}

#[tokio::test]
async fn mirrors_get_their_share_and_never_hold_up_the_visitor() {
    let (main, all, fifth) = (Server::start().await, Server::start().await, Server::start().await);
    let (silent, (_held, down)) = (Socket::bind().await, refusing());
    let upstreams = [main.address, all.address, fifth.address, silent.address, down].map(upstream).into();
    let mirrors = vec![mirror(1, 100), mirror(2, 20), mirror(2, 0), mirror(3, 100), mirror(4, 100)];
    let proxy = Proxy::serving(&table(upstreams, vec![("", forward(mirrors))])).await;
    for _ in 0..50 {
        assert_eq!(status(proxy.request(Method::POST, "/x").body("payload")).await, 200);
    }
    until("the copies arrive", async || all.seen().len() == 50 && fifth.seen().len() >= 7).await;
    assert!(fifth.seen().len() <= 13);
    assert!(main.seen().iter().chain(&all.seen()).all(|seen| seen.body() == "payload" && seen.uri() == "/x"));
}

#[tokio::test]
async fn a_mirrored_upload_streams_and_outlives_a_copy_that_is_too_long() {
    let (main, copy) = (Socket::bind().await, Server::start().await);
    let upstreams = vec![upstream(main.address), upstream(copy.address)];
    let proxy = Proxy::serving(&table(upstreams, vec![("", forward(vec![mirror(1, 100)]))])).await;
    let mut visitor =
        proxy.write(&format!("POST / HTTP/1.1\nHost: {HOST}\nTransfer-Encoding: chunked\n\n5\nfirst\n")).await;
    let (mut backend, _) = main.accept().await;
    read_through(&mut backend, "first").await;

    let rest = format!("180000\n{}\n0\n\n", "x".repeat(0x18_0000));
    let mut backend = tokio::io::BufReader::new(backend);
    let ((), received) = tokio::join!(say(&mut visitor, &rest), read_through(&mut backend, "\r\n0\r\n\r\n"));
    assert_eq!(received.matches('x').count(), 0x18_0000);
    assert!(copy.seen().is_empty());
}
