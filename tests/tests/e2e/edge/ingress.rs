//! Ingresses through the real cloudflared, with the cases of Kubernetes' Ingress conformance features.

use std::collections::BTreeSet;

use axum::body::{Body, to_bytes};
use axum::{Json, Router};
use flaregate_tests::sandbox::repository;
use http::Request;
use serde_json::{Value, json};

use super::*;

const SERVICES: [&str; 4] = ["a", "b", "c", "d"];
/// Host, type, path and Service.
const RULES: [(&str, &str, &str, &str); 10] = [
    ("exact", "Exact", "/foo", "a"),
    ("prefix", "Prefix", "/foo", "b"),
    ("prefix", "Prefix", "/aaa/bbb", "c"),
    ("prefix", "Prefix", "/aaa", "d"),
    ("mixed", "Prefix", "/foo", "b"),
    ("mixed", "Exact", "/foo", "a"),
    ("slash", "Prefix", "/aaa/bbb/", "c"),
    ("slash", "Exact", "/foo/", "a"),
    ("*.foo", "Prefix", "/", "a"),
    ("foo.bar", "Prefix", "/", "b"),
];
/// Host, path and the Service that answers. None is a 404.
const REQUESTS: [(&str, &str, Option<&str>); 19] = [
    ("exact", "/foo", Some("a")),
    ("exact", "/foo/", None),
    ("exact", "/FOO", None),
    ("exact", "/bar", None),
    ("prefix", "/foo", Some("b")),
    ("prefix", "/foo/", Some("b")),
    ("prefix", "/FOO", None),
    ("prefix", "/aaa/bbb", Some("c")),
    ("prefix", "/aaa/bbb/ccc", Some("c")),
    ("prefix", "/aaa/ccc", Some("d")),
    ("prefix", "/aaaccc", None),
    ("mixed", "/foo", Some("a")),
    ("slash", "/aaa/bbb", Some("c")),
    ("slash", "/aaa/bbb/", Some("c")),
    ("slash", "/foo", None),
    ("foo.bar", "/", Some("b")),
    ("subdomain.bar", "/", None),
    ("bar.foo", "/", Some("a")),
    ("foo", "/", None),
];

fn backend(service: &str) -> Value {
    json!({"service": {"name": service, "port": {"name": "http"}}})
}

/// Unlike the echo origin, it describes a `POST` too.
fn origin(name: String) -> Router {
    Router::new().fallback(async move |request: Request<Body>| {
        let header = |name: &str| request.headers().get(name).and_then(|value| value.to_str().ok());
        let seen = json!({
            "name": name,
            "host": header("host"),
            "agent": header("user-agent"),
            "line": format!("{} {} {:?}", request.method(), request.uri(), request.version()),
        });
        ([("server", "origin")], Json(seen))
    })
}

async fn wait_for_address(sandbox: &Sandbox, name: &str) {
    let tunnel = sandbox.account.tunnel_named("t").unwrap();
    let expected = json!([{"hostname": format!("{}.cfargotunnel.com", tunnel.id)}]);
    sandbox.wait_for("Ingress", name, |it| it["status"]["loadBalancer"]["ingress"] == expected).await;
}

async fn conforms(mode: Mode) {
    let services = SERVICES.map(|name| fixture::service().name(name));
    let RunningTunnel { sandbox, edge, visitor, connector: _running } =
        &RunningTunnel::with(mode.tunnel(), [&services[..], &[fixture::ingress_class()]].concat()).await;
    for name in SERVICES {
        edge.serve(sandbox, name, origin(name.to_owned())).await;
    }
    // Names that no Ingress has must reach the tunnel too, to get its answer and not the edge's.
    let gateway = fixture::gateway().set("/spec/listeners/0/allowedRoutes/namespaces/from", "Same");
    let everything = fixture::dns().spec("{source: {explicit: [{hostname: '*.example.com'}]}}");
    let rules = RULES.map(|(host, path_type, path, service)| {
        let path = json!({"pathType": path_type, "path": path, "backend": backend(service)});
        json!({"host": format!("{host}.example.com"), "http": {"paths": [path]}})
    });
    let ingress = fixture::ingress().set("/spec/rules", json!(rules));
    let ingress = ingress.spec("{tls: [{hosts: [foo.bar.example.com], secretName: absent}]}");
    let foreign = fixture::ingress_for("foreign", "foreign.example.com").spec("{ingressClassName: absent}");
    sandbox.apply([gateway.clone(), everything, foreign, ingress]).await.ok();
    wait_for_address(sandbox, "web").await;
    answers(visitor, "https://foo.bar.example.com", 200).await;
    answers(visitor, "https://foreign.example.com", 404).await;

    for (host, path, expected) in REQUESTS {
        let (host, url) = (format!("{host}.example.com"), format!("https://{host}.example.com{path}"));
        answers(visitor, &url, if expected.is_some() { 200 } else { 404 }).await;
        if let Some(service) = expected {
            let seen = visitor.get(&url).await.unwrap();
            assert_eq!([&seen["name"], &seen["host"]], [service, &host], "{url}");
        }
    }
    let two_labels = visitor.status("https://baz.bar.foo.example.com").await.unwrap();
    if mode == Mode::Proxied {
        assert_eq!(two_labels, 404);
    } else {
        assert_eq!(two_labels, 200);
        sandbox.wait_for_event("Ingress", "web", "MatchesDiffer").await;
    }
    assert_eq!(sandbox.get("Ingress", "foreign").await["status"], json!({"loadBalancer": {}}));

    let default =
        fixture::ingress().name("default").merge(json!({"spec": {"rules": null, "defaultBackend": backend("d")}}));
    sandbox.apply([gateway.set("/spec/listeners/0/hostname", "*.example.com"), default]).await.ok();
    wait_for_address(sandbox, "default").await;
    answers(visitor, "https://any.example.com", 200).await;
    for (method, path) in
        [("GET", "/"), ("GET", "/sub-path"), ("POST", "/"), ("PUT", "/item"), ("DELETE", "/item"), ("PATCH", "/item")]
    {
        let request = Request::builder().method(method).uri(format!("https://any.example.com{path}"));
        let response = visitor.send(request.header("user-agent", "test").body(Body::empty()).unwrap()).await.unwrap();
        let (head, body) = response.into_parts();
        assert_eq!((head.status.as_u16(), head.version), (200, http::Version::HTTP_11));
        for header in ["content-length", "content-type", "date", "server"] {
            assert!(head.headers.contains_key(header), "{method} {path} lacks {header}");
        }
        let seen: Value = serde_json::from_slice(&to_bytes(body, usize::MAX).await.unwrap()).unwrap();
        assert_eq!([&seen["name"], &seen["agent"], &seen["line"]], ["d", "test", &format!("{method} {path} HTTP/1.1")]);
    }
    if mode == Mode::Proxied {
        spreads_over_every_endpoint(sandbox, edge, visitor).await;
    }
}

/// Without the proxy, the Service's own address does this.
async fn spreads_over_every_endpoint(sandbox: &Sandbox, edge: &Edge, visitor: &Visitor) {
    let pods = Vec::from_iter((0..10).map(|number| format!("pod-{number}")));
    sandbox.apply(Vec::from_iter(pods.iter().map(|name| fixture::service().name(name)))).await.ok();
    let mut endpoints = Vec::new();
    for name in &pods {
        edge.serve(sandbox, name, origin(name.clone())).await;
        endpoints.push(sandbox.get("EndpointSlice", name).await["endpoints"][0].take());
    }
    sandbox.patch("EndpointSlice", "d", json!({"endpoints": endpoints})).await;
    eventually("100 requests to reach all ten endpoints", async || {
        let mut reached = BTreeSet::new();
        for _ in 0..100 {
            reached.insert(visitor.get("https://any.example.com").await?["name"].to_string());
        }
        ensure!(reached.len() == pods.len() && !reached.contains("\"d\""), "they reach {reached:?}");
        Ok(())
    })
    .await;
}

#[tokio::test]
async fn the_conformance_cases_pass_without_the_proxy_but_for_the_wildcards_depth() {
    conforms(Mode::Quic).await;
}

#[tokio::test]
async fn the_conformance_cases_pass_behind_the_proxy() {
    conforms(Mode::Proxied).await;
}

#[tokio::test]
async fn the_example_is_served_explained_and_takes_a_login() {
    let RunningTunnel { sandbox, edge, visitor, connector: _running } =
        &RunningTunnel::with(Mode::Http2.tunnel(), vec![fixture::access_policy()]).await;
    let example = |file: &str| std::fs::read_to_string(repository("examples/ingress").join(file)).unwrap();
    let class = Manifest::parse(&example("0-class.yaml")).spec("{parameters: {namespace: default, name: gw}}");
    sandbox.apply((class, example("1-blog.yaml"))).await.ok();
    edge.echo(sandbox, "blog/blog").await;
    wait_for_address(sandbox, "blog/blog").await;
    let url = "https://blog.example.com/posts";
    answers(visitor, url, 200).await;
    sandbox.wait_until_ready("CloudflareTunnel", "t").await;
    let explained = crate::inspect::run(sandbox, &["explain", url], "").await;
    assert!(explained.ok().stdout.contains("Ingress blog/blog spec.rules[0].http.paths[0]"), "{explained}");

    sandbox.apply(fixture::grant(("Ingress", "blog"), ("CloudflareAccessPolicy", "default"))).await.ok();
    let login = json!({"metadata": {"annotations": {"cfgate.io/access-policies": "default/staff"}}});
    sandbox.patch("Ingress", "blog/blog", login).await;
    answers(visitor, url, 403).await;
    let audience = sandbox.account.app_covering("blog.example.com", "/").unwrap().aud;
    answers(&visitor.with_jwt(&edge.jwt(&audience).await), url, 200).await;
}
