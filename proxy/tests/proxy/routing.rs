//! Which backend gets a request.

use flaregate_shared::model::path::PathMatch;
use flaregate_shared::proxy::{
    Backend, BackendTarget, Entry, Filter, HeaderChanges, Host, Match, Rule, Scheme, Table, Upstream, ValueMatch,
};
use http::Method;

use crate::backend::Server;
use crate::harness::*;

/// Rule `n` answers `210 + n`.
fn numbered(hosts: Vec<Host>) -> Table {
    Table {
        hosts,
        rules: (210..220).map(|status| Rule::answering(status.to_string(), status)).collect(),
        ..Table::default()
    }
}

fn entry(rule: usize, matches: Match) -> Entry {
    Entry { matches, rule, ..Entry::default() }
}

#[tokio::test]
async fn a_request_falls_to_broader_hosts_until_a_listener_claims_it() {
    let proxy = Proxy::serving(&numbered(vec![
        host(HOST, vec![prefix("/app", 0)]),
        host("*.example.com", vec![prefix("/wild", 1)]),
        Host { isolated: true, ..host("*.own.example.com", vec![prefix("/own", 2)]) },
        Host { entries: vec![prefix("", 3)], ..Host::default() },
    ]))
    .await;
    for (target, expected) in [
        ("/app/x", 210),
        ("APP.Example.com.:8443/%61pp", 210),
        ("/apple", 213),
        ("/wild", 211),
        ("a.b.example.com/wild", 211),
        ("example.com/wild", 213),
        ("a.own.example.com/own", 212),
        ("a.own.example.com/wild", 404),
        ("[::1]:80/", 213),
    ] {
        assert_eq!(proxy.status(target).await, expected, "{target}");
    }
}

#[tokio::test]
async fn every_condition_of_a_match_must_hold() {
    let value = |name: &str, value| vec![(name.to_owned(), value)];
    let proxy = Proxy::serving(&numbered(vec![host(
        HOST,
        vec![
            entry(
                0,
                Match { path: PathMatch::Regex(r"^/v\d+$".into()), method: Some("PUT".into()), ..Match::default() },
            ),
            entry(1, Match { headers: value("X-Version", ValueMatch::Exact("a,b".into())), ..Match::default() }),
            entry(2, Match { query: value("q", ValueMatch::Regex("^a b$".into())), ..Match::default() }),
            entry(3, Match { scheme: Some(Scheme::Https), port: Some(443), ..Match::default() }),
        ],
    )]))
    .await;
    for (request, expected) in [
        (proxy.request(Method::PUT, "/v12"), 210),
        (proxy.request(Method::PUT, "/v%D9%A3"), 404),
        (proxy.get("/v12"), 404),
        (proxy.get("/").header("x-version", "a").header("x-version", "b"), 211),
        (proxy.get("/").header("x-version", "A,B"), 404),
        (proxy.get("/?q=a+b&q=c"), 212),
        (proxy.get("/?q=c&q=a+b&Q=a+b"), 404),
        (proxy.get("/").header("x-forwarded-proto", "https"), 213),
        (proxy.get("app.example.com:8443/").header("x-forwarded-proto", "https"), 404),
    ] {
        let shown = format!("{request:?}");
        assert_eq!(status(request).await, expected, "{shown}");
    }
}

#[tokio::test]
async fn no_header_overrides_the_host() {
    let server = Server::start().await;
    let proxy = Proxy::serving(&all_to(upstream(server.address))).await;
    let claiming = |target, host| proxy.get(target).header("x-original-host", host).header("x-forwarded-host", host);
    assert_eq!(status(claiming("other.example.com/", HOST)).await, 404);
    assert_eq!(status(claiming("/", "other.example.com").header("connection", "host")).await, 200);
    assert_eq!(server.last().headers()["host"], HOST);
    assert!(!server.last().headers().contains_key("x-forwarded-host"));
}

#[tokio::test]
async fn shares_follow_weights_and_an_invalid_share_answers_500() {
    let server = Server::start().await;
    let share = |weight, target| Backend { weight, ..Backend::new(target) };
    let backends = vec![
        share(3, BackendTarget::Upstream(0)),
        share(0, BackendTarget::Status(418)),
        share(1, BackendTarget::Status(500)),
    ];
    let weightless = Rule { backends: vec![share(0, BackendTarget::Upstream(0))], ..Rule::default() };
    let rules = vec![("/none", weightless), ("", Rule { backends, ..Rule::default() })];
    let proxy = Proxy::serving(&table(vec![upstream(server.address)], rules)).await;
    for _ in 0..100 {
        assert!([200, 500].contains(&proxy.status("/").await));
    }
    assert!((70..=80).contains(&server.seen().len()));
    assert_eq!(proxy.status("/none").await, 500);
}

#[tokio::test]
async fn ready_endpoints_take_turns_on_connections_that_outlive_a_table() {
    let servers = [Server::start().await, Server::start().await];
    let service = Upstream { host: "localhost".into(), ..upstream(servers[0].address) };
    let mut table = all_to(service.clone());
    table.endpoints.insert(service.authority(), servers.iter().map(|server| server.address).collect());
    let proxy = Proxy::serving(&table).await;
    for _ in 0..5 {
        for _ in &servers {
            assert_eq!(proxy.get("/").send().await.unwrap().text().await.unwrap(), "hello");
        }
        proxy.install(&table).await;
    }
    assert_eq!(servers.each_ref().map(|server| (server.seen().len(), server.connections())), [(5, 1), (5, 1)]);

    table.endpoints.insert(service.authority(), Vec::new());
    proxy.install(&table).await;
    assert_eq!(proxy.status("/").await, 503);
}

#[tokio::test]
async fn an_access_required_match_is_served_only_on_the_access_port_of_a_confirmed_host() {
    let entries =
        vec![prefix("/admin/public", 0), Entry { access_required: true, ..prefix("/admin", 1) }, prefix("", 2)];
    let mut table = numbered(vec![host(HOST, entries)]);
    let proxy = Proxy::serving(&table).await;
    let checked =
        async |path| status(proxy.client.get(format!("http://{}{path}", proxy.access)).header("host", HOST)).await;
    assert_eq!([checked("/admin").await, checked("/").await], [503, 503]);

    table.access_hosts.insert(HOST.into());
    proxy.install(&table).await;
    assert_eq!([checked("/admin").await, checked("/").await], [211, 212]);
    for (target, expected) in [("/admin", 503), ("/%61dmin%2Fx", 503), ("/admin/public", 210), ("/", 212)] {
        assert_eq!(proxy.status(target).await, expected, "{target}");
    }
}

#[tokio::test]
async fn a_bad_route_fails_alone_and_never_opens_what_access_guards() {
    let unclosed = Match { headers: vec![("x".into(), ValueMatch::Regex("(".into()))], ..prefix("/a", 0).matches };
    let mut table = numbered(vec![
        host(HOST, vec![entry(0, unclosed.clone()), prefix("/filter", 1), prefix("/dangling", 99), prefix("", 2)]),
        host("guarded.example.com", vec![Entry { access_required: true, ..entry(3, unclosed) }, prefix("", 2)]),
    ]);
    table.rules[1].filters =
        vec![Filter::RequestHeaders(HeaderChanges { set: pairs(&[("x", "a\r\nb")]), ..Default::default() })];
    let proxy = Proxy::start(&[]).await;
    let faults = proxy.install(&table).await.faults;
    assert_eq!(faults.iter().map(|fault| &fault[..3]).collect::<Vec<_>>(), ["211", "210", "213"]);
    for (target, expected) in [("/a", 212), ("/filter", 500), ("/dangling", 500), ("guarded.example.com/a", 503)] {
        assert_eq!(proxy.status(target).await, expected, "{target}");
    }
}

#[tokio::test]
async fn an_external_backend_gets_its_base_and_only_an_allowed_address() {
    let server = Server::start().await;
    let base = Some("/v1?token=abc&page=1".into());
    let mut table = all_to(Upstream { host: "localhost".into(), restricted: true, base, ..upstream(server.address) });
    let proxy = Proxy::serving(&table).await;
    assert_eq!((proxy.status("/").await, server.connections()), (502, 0));

    table.allowed_ranges = vec!["127.0.0.1/32".parse().unwrap()];
    proxy.install(&table).await;
    assert_eq!(proxy.status("/items?page=2").await, 200);
    assert_eq!(server.last().uri(), "/v1/items?page=2&token=abc");

    table.allowed_ranges.clear();
    proxy.install(&table).await;
    assert_eq!(proxy.status("/").await, 502, "a pooled connection outlived its permission");
}
