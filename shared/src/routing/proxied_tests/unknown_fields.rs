use super::*;

/// A match with something from a later Gateway API, and the field that is blamed.
const MATCHES: [(&str, &str, &str); 11] = [
    ("HTTPRoute", "cookies: [{name: a}]", "cookies"),
    ("HTTPRoute", "path: {value: /a}, cookies: [{name: a}]", "cookies"),
    ("HTTPRoute", "path: {value: /a, invert: true}", "path.invert"),
    ("HTTPRoute", "headers: [{name: a, value: b}, {name: c, present: true}]", "headers[1].present"),
    ("HTTPRoute", "queryParams: [{name: a, value: b, invert: true}]", "queryParams[0].invert"),
    ("HTTPRoute", "method: [GET, PUT]", "method"),
    ("GRPCRoute", "metadata: [{name: a}]", "metadata"),
    ("GRPCRoute", "method: {package: a}", "method.package"),
    ("GRPCRoute", "headers: [{name: a, value: b, invert: true}]", "headers[0].invert"),
    ("GRPCRoute", "path: {value: /a}", "path"),
    ("GRPCRoute", "queryParams: [{name: a, value: b}]", "queryParams"),
];

fn rule(matched: &str, service: &str) -> String {
    format!("{{matches: [{{{matched}}}], backendRefs: [{{name: {service}, port: 80}}]}}")
}

#[test]
fn the_proxy_serves_nothing_of_a_match_with_an_unknown_field() {
    for (kind, matched, field) in MATCHES {
        let snapshot = plain(&[open_gateway(), route(kind, "r", 0, &format!("rules: [{}]", rule(matched, "s0")))]);
        assert_eq!(fault(&snapshot, "r"), Some(Reason::UnsupportedValue), "{matched}");
        let blamed: Vec<_> = snapshot.all_routes().flat_map(|route| route.faults()).map(|it| &it.field).collect();
        assert_eq!(blamed, [&format!("spec.rules[0].matches[0].{field}")]);
        assert_eq!(answer(&shared_table(&snapshot), "GET", "http://a.com/a?a=b", &["a", "c"]), "404", "{matched}");
    }
}

#[test]
fn the_other_rules_of_its_route_are_served() {
    let rules = format!("rules: [{}, {}]", rule(MATCHES[0].1, "s0"), rule("path: {value: /b}", "s1"));
    let table = shared_table(&plain(&[open_gateway(), route("HTTPRoute", "r", 0, &rules)]));
    assert_eq!([get(&table, "http://a.com/"), get(&table, "http://a.com/b")], ["404", "s1"]);
}

#[test]
fn a_document_leaves_it_out_or_denies_the_whole_host_if_access_is_required() {
    let annotated = |object: String, annotation: &str| {
        object.replacen("metadata: {", &format!("metadata: {{annotations: {{{annotation}}}, "), 1)
    };
    let gateway = annotated(open_gateway().replace("lex", "direct"), "cfgate.io/tunnel-ref: t");
    let tunnel = object("CloudflareTunnel", "app/t", 0, "tunnel: {name: t}, cloudflare: {secretRef: {name: s}}");
    let class = "{kind: GatewayClass, metadata: {name: direct}, \
                 spec: {controllerName: cfgate.io/cloudflare-tunnel-controller}}";
    for (kind, matched, _) in MATCHES {
        for (annotation, expected) in [("", None), ("cfgate.io/access-required: app/a", Some("http_status:503"))] {
            let route = route(kind, "r", 0, &format!("hostnames: [a.com], rules: [{}]", rule(matched, "s0")));
            let snapshot = plain(&[class.to_owned(), tunnel.clone(), gateway.clone(), annotated(route, annotation)]);
            let (key, tunnel) = snapshot.tunnels().next().unwrap();
            let mut rules =
                Ranking::build(key, &snapshot, |_| Guard::Protected(Default::default())).document(&tunnel.spec).ingress;
            rules.retain(|rule| rule.hostname.is_some());
            let rules: Vec<_> = rules.iter().map(|rule| (rule.path.as_deref(), rule.service.as_str())).collect();
            assert_eq!(rules, Vec::from_iter(expected.map(|service| (None, service))), "{matched}");
        }
    }
}
