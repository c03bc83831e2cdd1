use super::*;
use crate::{Kind, Object, Rule, rules};

fn routes_in(namespace: &str, name: &str, value_length: usize) -> String {
    let matches = format!("[{{headers: [{{name: x, value: {}}}]}}, {{}}]", "v".repeat(value_length));
    let spec =
        format!("parentRefs: [{{name: gw, namespace: app}}], hostnames: [{name}.com], rules: [{{matches: {matches}}}]");
    object("HTTPRoute", &format!("{namespace}/{name}"), 0, &spec)
}

#[test]
fn a_table_that_is_too_large_loses_routes_of_the_namespace_that_takes_the_most() {
    let snapshot = plain(&[
        gateway("{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}"),
        routes_in("modest", "largest", 5000),
        routes_in("greedy", "a", 4000),
        routes_in("greedy", "b", 3000),
        routes_in("greedy", "c", 4500)
            .replace("metadata: {", "metadata: {annotations: {cfgate.io/access-required: app/a}, "),
    ]);
    let within = |limit| {
        let mut table = Table::proxied(&[PlaneId::Shared(Key::cluster("main"))], &snapshot, |_| {
            Guard::Protected(Default::default())
        });
        let (compiled, shed) = table.compile_within(limit, |table| table.compile(None, &BTreeMap::new(), &snapshot));
        assert!(compiled.json_length() <= limit);
        let answers = ["largest", "a", "b", "c"].map(|name| get(&compiled, &format!("https://{name}.com/")));
        (answers, Vec::from_iter(shed.into_iter().map(|(_, key)| key.to_string())))
    };
    assert_eq!(within(20_000).1, [""; 0]);
    let (answers, shed) = within(10_000);
    assert_eq!(shed, ["greedy/a", "greedy/c"]);
    assert_eq!(answers, ["500", "404", "500", "503"]);
}

#[test]
fn a_pattern_that_the_proxy_cannot_hold_is_refused_and_drops_its_rule_alone() {
    let rules =
        r"[{matches: [{path: {type: RegularExpression, value: '^/u/\pL{1,200}$'}}]}, {matches: [{path: {value: /v}}]}]";
    let snapshot = plain(&[open_gateway(), route("HTTPRoute", "r", 0, &format!("hostnames: [a.com], rules: {rules}"))]);
    let stored = snapshot.route_of(Kind::HttpRoute, &Key::new("app", "r")).unwrap();
    let findings = rules::check(&Object::Route(stored.clone()), &snapshot);
    let [finding] = &findings[..] else { panic!("one finding is expected: {findings:?}") };
    assert!(finding.rule == Rule::RouteRegex && finding.refuses() && finding.field == "spec.rules[0].matches[0]");
    assert_eq!((fault(&snapshot, "r"), shared_table(&snapshot).hosts[0].entries.len()), (None, 1));
}

#[test]
fn a_route_may_have_many_small_patterns_and_few_large_ones() {
    let dropped = |pattern: &str| {
        let rule = format!("{{matches: [{{path: {{type: RegularExpression, value: '{pattern}'}}}}]}}");
        let snapshot =
            plain(&[open_gateway(), route("HTTPRoute", "r", 0, &format!("rules: [{}]", vec![rule; 34].join(", ")))]);
        snapshot.route(&Key::new("app", "r")).unwrap().faults_in_proxy().count()
    };
    assert_eq!([r"^/[0-9a-f]{32}/[^/]{1,16}$", r"^/\pL{4}$"].map(dropped), [0, 2]);
}
