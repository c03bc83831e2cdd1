//! Ingresses, judged by which Service a request reaches.

use proptest::prelude::*;

use super::{Action, Binding, Guard, Ranking};
use crate::model::path::PathMatch;
use crate::testing::{host, seeded, snapshot};
use crate::{Key, Kind, Object, Rule, Snapshot, rules};

const OURS: &str = "cfgate.io/cloudflare-tunnel-controller";
const SHARED: &str =
    "{name: all, protocol: HTTP, port: 80, hostname: '*.a.com', allowedRoutes: {namespaces: {from: All}}}";

/// The Gateway `edge/gw` with these listeners, its class `cf`, and the Services `s0` to `s3` in `edge` and `team`.
fn world(listeners: &str, more: &[String]) -> Snapshot {
    let mut documents = vec![
        format!("{{kind: GatewayClass, metadata: {{name: c}}, spec: {{controllerName: {OURS}}}}}"),
        "{kind: CloudflareTunnel, metadata: {namespace: edge, name: t}, \
          spec: {tunnel: {name: t}, cloudflare: {accountId: a, secretRef: {name: s}}}}"
            .to_owned(),
        gateway("edge", listeners),
        class("cf", OURS, None),
    ];
    for namespace in ["edge", "team"] {
        documents.push(format!("{{kind: Namespace, metadata: {{name: {namespace}}}}}"));
        documents.extend((0..4).map(|number| {
            format!(
                "{{kind: Service, metadata: {{namespace: {namespace}, name: s{number}}}, \
                  spec: {{ports: [{{name: dns, port: 53, protocol: UDP}}, {{name: web, port: 8080}}]}}}}"
            )
        }));
    }
    snapshot(&[&documents, more].concat().join("\n---\n"))
}

fn gateway(namespace: &str, listeners: &str) -> String {
    format!(
        "{{kind: Gateway, metadata: {{namespace: {namespace}, name: gw, annotations: {{cfgate.io/tunnel-ref: edge/t}}}}, \
          spec: {{gatewayClassName: c, listeners: [{listeners}]}}}}"
    )
}

/// It has been a default class since that year, if one is given.
fn class(name: &str, controller: &str, default_since: Option<u32>) -> String {
    format!(
        "{{kind: IngressClass, metadata: {{name: {name}, creationTimestamp: '{}-01-01T00:00:00Z', \
          annotations: {{ingressclass.kubernetes.io/is-default-class: '{}'}}}}, spec: {{controller: {controller}, \
          parameters: {{apiGroup: gateway.networking.k8s.io, kind: Gateway, scope: Namespace, namespace: edge, name: gw}}}}}}",
        default_since.unwrap_or(2020),
        default_since.is_some()
    )
}

fn ingress(key: &str, spec: &str) -> String {
    let (namespace, name) = key.split_once('/').unwrap();
    format!(
        "{{kind: Ingress, metadata: {{namespace: {namespace}, name: {name}}}, spec: {{ingressClassName: cf, {spec}}}}}"
    )
}

fn backend(service: usize) -> String {
    format!("{{service: {{name: s{service}, port: {{name: web}}}}}}")
}

fn rule(host: &str, path_type: &str, path: &str, service: usize) -> String {
    format!(
        "{{host: '{host}', http: {{paths: [{{pathType: {path_type}, path: '{path}', backend: {}}}]}}}}",
        backend(service)
    )
}

/// The Service, or else the kind of action, of the first entry that takes the request. Empty if none does.
fn reached(snapshot: &Snapshot, name: &str, path: &str) -> String {
    let ranking = Ranking::build(&Key::new("edge", "t"), snapshot, |_| Guard::Denied);
    let takes = |own: &PathMatch| own.pattern().is_none_or(|it| regex::Regex::new(&it).unwrap().is_match(path));
    let first = ranking.entries.iter().find(|(entry, _)| entry.hostname.covers(&host(name)) && takes(entry.path));
    first.map_or_else(String::new, |(entry, _)| match &entry.action {
        Action::Forward(backend) if backend.address.ends_with(":8080") => backend.service.to_string(),
        other => format!("{other:?}"),
    })
}

fn object(snapshot: &Snapshot, key: &str) -> Object {
    let (namespace, name) = key.split_once('/').unwrap();
    snapshot.get(Kind::Ingress, &Key::new(namespace, name)).unwrap().clone()
}

fn broken_rules(snapshot: &Snapshot, key: &str) -> Vec<Rule> {
    rules::check(&object(snapshot, key), snapshot).into_iter().map(|finding| finding.rule).collect()
}

#[test]
fn the_class_comes_from_the_field_then_the_annotation_then_the_newest_default() {
    let nginx = |since| class("nginx", "k8s.io/ingress-nginx", since);
    for (field, annotation, classes, is_ours) in [
        ("cf", "", vec![], true),
        ("", "cf", vec![], true),
        ("cf", "nginx", vec![nginx(None)], true),
        ("nginx", "cf", vec![nginx(None)], false),
        ("", "", vec![], false),
        ("", "", vec![class("cf", OURS, Some(2021))], true),
        ("", "nginx", vec![class("cf", OURS, Some(2021))], false),
        ("absent", "", vec![class("cf", OURS, Some(2021))], false),
        ("", "", vec![class("cf", OURS, Some(2021)), nginx(Some(2022))], false),
        ("", "", vec![class("cf", OURS, Some(2023)), nginx(Some(2022))], true),
        ("lex", "", vec![class("lex", "cf.k8s.lex.la/tunnel-controller", None)], true),
    ] {
        let annotations = if annotation.is_empty() { "" } else { "kubernetes.io/ingress.class: " };
        let written = ingress("team/i", &format!("rules: [{}]", rule("x.a.com", "Prefix", "/", 0)))
            .replace("ingressClassName: cf", &format!("ingressClassName: '{field}'"))
            .replace("name: i}", &format!("name: i, annotations: {{{annotations}{annotation}}}}}"));
        let snapshot = world(SHARED, &[classes, vec![written]].concat());
        assert_eq!(snapshot.is_ours(&object(&snapshot, "team/i")), is_ours, "{field} {annotation}");
        assert_eq!(reached(&snapshot, "x.a.com", "/"), if is_ours { "team/s0" } else { "" }, "{field} {annotation}");
    }
}

#[test]
fn a_hosts_own_rules_come_first_then_those_without_a_host_and_then_the_default_backend() {
    let rules = [rule("", "Prefix", "/a/b", 1), rule("x.a.com", "Prefix", "/a", 0), rule("y.a.com", "Exact", "/y", 0)];
    let first = ingress("team/first", &format!("defaultBackend: {}, rules: [{}]", backend(2), rules.join(", ")));
    let snapshot = world(SHARED, std::slice::from_ref(&first));
    let requests = [("x.a.com", "/a/b"), ("y.a.com", "/a/b"), ("y.a.com", "/a"), ("z.a.com", "/a/b")];
    assert_eq!(requests.map(|(name, path)| reached(&snapshot, name, path)), ["team/s0", "team/s1", "team/s2", ""]);

    let second = ingress("team/second", &format!("rules: [{}]", rule("y.a.com", "ImplementationSpecific", "", 3)));
    let snapshot = world(SHARED, &[first, second]);
    assert_eq!(reached(&snapshot, "y.a.com", "/other"), "team/s3");
    assert_eq!(broken_rules(&snapshot, "team/first"), []);
}

#[test]
fn without_a_host_it_serves_only_names_that_no_other_namespace_can_have() {
    let listener = |hostname: &str, namespaces: &str| {
        format!(
            "{{name: '{hostname}', protocol: HTTP, port: 80, hostname: '{hostname}', allowedRoutes: {{namespaces: {namespaces}}}}}"
        )
    };
    let only = |names: &str| {
        let term = format!("{{key: kubernetes.io/metadata.name, operator: In, values: [{names}]}}");
        format!("{{from: Selector, selector: {{matchExpressions: [{term}]}}}}")
    };
    let own = listener("*.a.com", "{from: Same}");
    let neighbour = gateway("team", &listener("team.a.com", "{from: Same}"));
    let grant = "{kind: ReferenceGrant, metadata: {namespace: edge, name: g}, spec: {\
        from: [{group: gateway.networking.k8s.io, kind: Gateway, namespace: team}], \
        to: [{group: cfgate.io, kind: CloudflareTunnel}]}}";
    for (listeners, other_gateway, is_served) in [
        (own.clone(), None, true),
        (listener("*.a.com", &only("edge")), None, true),
        (format!("{own}, {}", listener("*.b.com", "{from: All}")), None, true),
        (listener("*.a.com", &only("edge, team")), None, false),
        (SHARED.to_owned(), None, false),
        (format!("{own}, {}", listener("team.a.com", &only("team"))), None, false),
        (own.clone(), Some(format!("{neighbour}\n---\n{grant}")), false),
        (own.clone(), Some(neighbour.clone()), true),
    ] {
        let wildcard = format!("defaultBackend: {}, rules: [{}]", backend(0), rule("*.a.com", "Exact", "/x", 1));
        for spec in
            [format!("defaultBackend: {}", backend(0)), format!("rules: [{}]", rule("", "Prefix", "/", 0)), wildcard]
        {
            let snapshot =
                world(&listeners, &Vec::from_iter(other_gateway.clone().into_iter().chain([ingress("edge/i", &spec)])));
            let expected = if is_served { "edge/s0" } else { "" };
            assert_eq!(reached(&snapshot, "team.a.com", "/"), expected, "{listeners} {spec}");
            assert_eq!(
                broken_rules(&snapshot, "edge/i").contains(&Rule::IngressCatchAll),
                !is_served,
                "{listeners} {spec}"
            );
        }
    }
}

#[test]
fn a_listener_narrows_a_wildcard_to_one_label_alone() {
    let wildcard = ingress("edge/i", &format!("rules: [{}]", rule("*.a.com", "Prefix", "/", 0)));
    for (hostname, expected) in [("x.a.com", 1), ("*.a.com", 1), ("*.com", 1), ("y.x.a.com", 0), ("*.x.a.com", 0)] {
        let listener = format!("{{name: l, protocol: HTTP, port: 80, hostname: '{hostname}'}}");
        let snapshot = world(&listener, std::slice::from_ref(&wildcard));
        let route = snapshot.route_of(Kind::Ingress, &Key::new("edge", "i")).unwrap();
        assert_eq!(Binding::of(route, &snapshot).entries(&Key::new("edge", "t")).len(), expected, "{hostname}");
    }
}

#[test]
fn a_listener_takes_ingresses_unless_its_kinds_lack_both_them_and_http_routes() {
    let written = ingress("edge/i", &format!("rules: [{}]", rule("x.a.com", "Prefix", "/", 0)));
    for (kind, expected) in [
        ("kind: HTTPRoute", "edge/s0"),
        ("group: networking.k8s.io, kind: Ingress", "edge/s0"),
        ("kind: GRPCRoute", ""),
    ] {
        let listener = format!("{{name: l, protocol: HTTP, port: 80, allowedRoutes: {{kinds: [{{{kind}}}]}}}}");
        assert_eq!(reached(&world(&listener, std::slice::from_ref(&written)), "x.a.com", "/"), expected, "{kind}");
    }
}

#[test]
fn a_backend_that_cannot_work_fails_its_own_path_alone() {
    for (bad, broken) in [
        ("{resource: {apiGroup: example.com, kind: Bucket, name: b}}", Rule::BackendKind),
        ("{service: {name: s1, port: {name: dns}}}", Rule::BackendPort),
        ("{service: {name: s1, port: {name: absent}}}", Rule::BackendPort),
    ] {
        let rules = [rule("x.a.com", "Prefix", "/", 0), rule("x.a.com", "Prefix", "/bad", 1).replace(&backend(1), bad)];
        let snapshot = world(SHARED, &[ingress("team/i", &format!("rules: [{}]", rules.join(", ")))]);
        assert_eq!(["/", "/bad"].map(|path| reached(&snapshot, "x.a.com", path)), ["team/s0", "NoBackend"]);
        assert_eq!(broken_rules(&snapshot, "team/i"), [broken]);
    }
}

#[test]
fn one_that_is_too_large_or_malformed_is_not_served_and_is_no_fault_in_another_class() {
    let hosts = |count| Vec::from_iter((0..count).map(|n| format!("{{host: h{n}.a.com}}"))).join(", ");
    let anywhere = Vec::from_iter((0..9).map(|n| rule("", "Prefix", &format!("/{n}"), 0))).join(", ");
    for (spec, broken) in [
        (format!("defaultBackend: {}, rules: [{}]", backend(0), hosts(257)), Rule::TooLarge),
        (format!("rules: [{}, {anywhere}]", hosts(256)), Rule::TooLarge),
        ("rules: 7".to_owned(), Rule::RouteValue),
        (format!("rules: [{}]", rule("h0.a.com", "RegularExpression", "/", 0)), Rule::RoutePath),
    ] {
        let foreign = ingress("team/foreign", &spec).replace("ingressClassName: cf", "ingressClassName: nginx");
        let snapshot = world(SHARED, &[ingress("team/i", &spec), foreign]);
        assert_eq!(reached(&snapshot, "h0.a.com", "/0"), "");
        assert_eq!(broken_rules(&snapshot, "team/i").first(), Some(&broken));
        assert_eq!(broken_rules(&snapshot, "team/foreign"), []);
    }
}

#[test]
fn a_path_counts_toward_the_limits_on_its_own_host_alone() {
    let rules = Vec::from_iter((0..256).map(|n| rule(&format!("h{n}.a.com"), "Prefix", "/", 0)));
    let snapshot = world(SHARED, &[ingress("team/i", &format!("rules: [{}]", rules.join(", ")))]);
    assert_eq!(super::Load::on(&Key::new("edge", "t"), &snapshot).rules, 256);
    assert_eq!(broken_rules(&snapshot, "team/i"), []);
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 64, ..seeded() })]

    /// Against Kubernetes' own description: the longest path of the request's host, by whole segments, and Exact first.
    #[test]
    fn a_request_takes_the_best_path_of_its_own_host(
        paths in prop::collection::vec(("[xy]", any::<bool>(), "(/[ab]){1,2}/?|/", 0..3usize), 1..6),
        requests in prop::collection::vec(("[xyz]", "(/(a|b|ab)){1,3}/?|/"), 8),
    ) {
        let rules = paths.iter().map(|(name, is_exact, path, service)| {
            rule(&format!("{name}.a.com"), if *is_exact { "Exact" } else { "Prefix" }, path, *service)
        });
        let spec = format!("defaultBackend: {}, rules: [{}]", backend(3), Vec::from_iter(rules).join(", "));
        let snapshot = world(SHARED, &[ingress("team/i", &spec)]);
        let segments = |path: &str| Vec::from_iter(path.split('/').filter(|it| !it.is_empty()).map(str::to_owned));
        for (name, asked) in requests {
            let own = Vec::from_iter(paths.iter().filter(|(own, ..)| *own == name));
            let matching = own.iter().filter(|(_, is_exact, path, _)| {
                if *is_exact { *path == asked } else { segments(&asked).starts_with(&segments(path)) }
            });
            let best = matching.rev().max_by_key(|(_, is_exact, path, _)| (segments(path).len(), *is_exact));
            let service = best.map(|(.., service)| *service).or(own.first().map(|_| 3));
            let expected = service.map(|number| format!("team/s{number}")).unwrap_or_default();
            prop_assert_eq!(reached(&snapshot, &format!("{name}.a.com"), &asked), expected);
        }
    }
}
