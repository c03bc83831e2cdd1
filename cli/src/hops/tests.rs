use flaregate_shared::{Kind, Object};
use serde_json::Value;

use super::*;

const PLATFORM: &str = "
{kind: GatewayClass, metadata: {name: c}, spec: {controllerName: cfgate.io/cloudflare-tunnel-controller}}
---
{kind: CloudflareTunnel, metadata: {name: t, namespace: a}, spec: {tunnel: {name: t}, cloudflare: {secretRef: {name: s}}}}
---
{kind: Gateway, metadata: {name: gw, namespace: a, annotations: {cfgate.io/tunnel-ref: t}},
 spec: {gatewayClassName: c, listeners: [{name: web, protocol: HTTP, port: 80, hostname: '*.example.com'}]}}
";

fn listing(routes: &[String]) -> Listing {
    let mut listing = Listing::default();
    for manifest in serde_saphyr::from_multiple::<Value>(&[PLATFORM, &routes.join("\n---\n")].join("---\n")).unwrap() {
        let kind = Kind::WATCHED.into_iter().find(|kind| manifest["kind"] == kind.name()).unwrap();
        listing.snapshot.insert(Object::decode(kind, &manifest).unwrap());
    }
    listing
}

/// Each rule is a path prefix, and leads to a Service that is named after the route and its position.
fn route(name: &str, hostnames: &str, prefixes: &[&str]) -> String {
    let rule = |(at, prefix)| {
        format!("{{matches: [{{path: {{value: {prefix}}}}}], backendRefs: [{{name: {name}{at}, port: 80}}]}}")
    };
    let rules = Vec::from_iter(prefixes.iter().enumerate().map(rule)).join(", ");
    format!(
        "{{kind: HTTPRoute, metadata: {{name: {name}, namespace: a}}, \
         spec: {{parentRefs: [{{name: gw}}], hostnames: [{hostnames}], rules: [{rules}]}}}}"
    )
}

fn found(listing: &Listing, host: &str, path: &str, stage: Stage) -> String {
    let hops = Survey::new(listing, &[]).follow(&host.parse().unwrap(), path);
    hops.into_iter().filter(|hop| hop.stage == stage).map(|hop| hop.outcome.found).collect()
}

#[test]
fn the_most_specific_host_and_then_path_takes_a_request() {
    let listing = listing(&[route("any", "", &["/api/v2"]), route("app", "app.example.com", &["/", "/api"])]);
    for (host, path, service) in [
        ("app.example.com", "/api/v2", "a/app1"),
        ("app.example.com", "/apiary", "a/app0"),
        ("new.example.com", "/api/v2/x", "a/any0"),
    ] {
        assert!(found(&listing, host, path, Stage::Backend).contains(service), "{host}{path}");
    }
    assert!(found(&listing, "new.example.com", "/", Stage::Route).contains("no rule that matches"));
    assert!(found(&listing, "example.org", "/", Stage::Route).contains("no route or Ingress"));
}

#[test]
fn a_hostname_that_no_listener_takes_has_its_own_verdict_beside_those_that_one_does() {
    let listing = listing(&[route("app", "example.com, www.example.com", &["/"])]);
    let asks = Survey::new(&listing, &[]).asks();
    let verdicts = Vec::from_iter(asks.iter().map(|ask| (ask.hostname.as_str(), ask.is_admitted)));
    assert_eq!(verdicts, [("example.com", false), ("www.example.com", true)]);
    assert!(found(&listing, "example.com", "/", Stage::Route).contains("covers only the names below it"));
}

#[test]
fn an_ingress_that_another_controller_serves_without_a_class_is_left_out() {
    let ingress = |name: &str, status: &str| {
        let rule =
            format!("{{host: {name}.example.com, http: {{paths: [{{path: /, pathType: Prefix, backend: {{}}}}]}}}}");
        format!(
            "{{kind: Ingress, metadata: {{name: {name}, namespace: a}}, spec: {{ingressClassName: x, rules: [{rule}]}}, status: {status}}}"
        )
    };
    let listing = listing(&[ingress("theirs", "{loadBalancer: {ingress: [{ip: 192.0.2.1}]}}"), ingress("lost", "{}")]);
    assert!(found(&listing, "theirs.example.com", "/", Stage::Route).contains("no route or Ingress"));
    assert!(found(&listing, "lost.example.com", "/", Stage::Route).contains("IngressClass x does not exist"));
}

#[test]
fn a_message_mentions_a_hostname_only_as_a_whole_word() {
    let mentions = |message| conditions::mentions(message, &"a.example.com".parse().unwrap());
    assert!(mentions("cannot publish a.example.com: taken") && mentions("it is a.example.com."));
    assert!(!mentions("beta.example.com") && !mentions("a.example.com.evil") && !mentions("*.a.example.com"));
}
