use super::*;
use crate::model::re2;
use crate::{Kind, Object, Rule, rules};

/// A route whose expressions take about `fifths` fifths of the budget of one route.
fn costly_route(namespace: &str, name: &str, fifths: usize) -> String {
    let pattern = |index| format!(r"^/{name}{index}/\pL{{1,20}}$");
    let count = fifths * re2::ROUTE_BUDGET / 5 / re2::cost_in_proxy(&pattern(99));
    let matches =
        (0..count).map(|index| format!("{{path: {{type: RegularExpression, value: '{}'}}}}, ", pattern(index)));
    let spec = format!(
        "parentRefs: [{{name: gw, namespace: app}}], hostnames: [{name}.com], rules: [{{matches: [{}{{}}]}}]",
        String::from_iter(matches)
    );
    object("HTTPRoute", &format!("{namespace}/{name}"), 0, &spec)
}

#[test]
fn a_table_over_its_budget_loses_the_newest_routes_of_the_namespace_that_takes_the_most() {
    let snapshot = plain(&[
        gateway("{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}"),
        object("HTTPRoute", "modest/rest", 0, "parentRefs: [{name: gw, namespace: app}], hostnames: ['*.com']"),
        costly_route("modest", "largest", 5),
        costly_route("greedy", "a", 4),
        costly_route("greedy", "b", 4),
        costly_route("greedy", "c", 4)
            .replace("metadata: {", "metadata: {annotations: {cfgate.io/access-required: app/a}, "),
        costly_route("greedy", "d", 4),
    ]);
    let mut table =
        Table::proxied(&[PlaneId::Shared(Key::cluster("main"))], &snapshot, |_| Guard::Protected(Default::default()));
    let compiled = table.compile_within(None, &BTreeMap::new(), &snapshot);
    assert_eq!(Vec::from_iter(table.left_out.keys().map(|(_, key)| key.to_string())), ["greedy/c", "greedy/d"]);
    assert!(table.left_out.values().all(|why| why.contains("128 MiB for regular expressions")));
    let hosts = Vec::from_iter(compiled.hosts.iter().filter_map(|host| host.hostname.as_deref()));
    assert_eq!(hosts, ["*.com", "a.com", "b.com", "c.com", "largest.com"]);
    assert_eq!(["c", "d"].map(|name| get(&compiled, &format!("https://{name}.com/"))), ["503", "500"]);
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
        let rule = |n| format!("{{matches: [{{path: {{type: RegularExpression, value: '^/{n}{pattern}'}}}}]}}");
        let rules = Vec::from_iter((100..228).map(rule)).join(", ");
        let snapshot = plain(&[open_gateway(), route("HTTPRoute", "r", 0, &format!("rules: [{rules}]"))]);
        snapshot.route(&Key::new("app", "r")).unwrap().faults_in_proxy().count()
    };
    assert_eq!(dropped("/[0-9a-f]{32}/[^/]{1,16}$"), 0);
    for pattern in [r"/\pL{4}$", r"(?i)[\s\S]"] {
        let kept = re2::ROUTE_BUDGET / re2::cost_in_proxy(&format!("^/100{pattern}"));
        assert!((32..64).contains(&kept) && dropped(pattern) == 128 - kept, "{pattern}: {kept}");
    }
}
