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
    let mut ranking =
        Ranking::proxied(&[PlaneId::Shared(Key::cluster("main"))], &snapshot, |_| Guard::Protected(Default::default()));
    let compiled = ranking.compile_within(None, &BTreeMap::new(), &snapshot);
    assert_eq!(Vec::from_iter(ranking.left_out.keys().map(|(_, key)| key.to_string())), ["greedy/c", "greedy/d"]);
    assert!(ranking.left_out.values().all(|why| why.contains("128 MiB for regular expressions")));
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

fn left_out_of(routes: &[String], listeners: &str) -> (Vec<String>, proxy::Table) {
    let snapshot = plain(&[&[gateway(listeners)], routes].concat());
    let mut ranking =
        Ranking::proxied(&[PlaneId::Shared(Key::cluster("main"))], &snapshot, |_| Guard::Protected(Default::default()));
    let compiled = ranking.compile_within(None, &BTreeMap::new(), &snapshot);
    (ranking.left_out.keys().map(|(_, key)| key.to_string()).collect(), compiled)
}

const OPEN: &str = "{name: http, port: 80, protocol: HTTP, allowedRoutes: {namespaces: {from: All}}}";
const PARENT: &str = "parentRefs: [{name: gw, namespace: app}]";

fn protected(route: String) -> String {
    route.replace("metadata: {", "metadata: {annotations: {cfgate.io/access-required: app/a}, ")
}

#[test]
fn routes_that_share_an_expression_are_charged_for_it_once() {
    let rules = r"rules: [{matches: [{path: {type: RegularExpression, value: '\pL{4}'}}]}]";
    let modest = (0..200)
        .map(|n| object("HTTPRoute", &format!("modest/r{n}"), 0, &format!("{PARENT}, hostnames: [r{n}.com], {rules}")));
    let greedy = ["a", "b", "c", "d"].map(|name| costly_route("greedy", name, 4));
    assert_eq!(left_out_of(&Vec::from_iter(modest.chain(greedy)), OPEN).0, ["greedy/d"]);
}

#[test]
fn costly_denials_cost_the_public_routes_of_their_own_hostnames_before_any_wildcard() {
    let public = |name: &str, host: &str| object("HTTPRoute", name, 0, &format!("{PARENT}, hostnames: ['{host}.com']"));
    let own = ["a", "b", "c", "d"]
        .map(|name| [protected(costly_route("greedy", name, 4)), public(&format!("greedy/open-{name}"), name)]);
    let (left_out, table) = left_out_of(&[own.concat(), vec![public("modest/rest", "*")]].concat(), OPEN);
    assert!(left_out.iter().all(|route| route.starts_with("greedy/")), "{left_out:?}");
    assert_eq!(["d", "other"].map(|name| get(&table, &format!("https://{name}.com/"))), ["503", "500"]);
}

#[test]
fn a_protected_route_that_is_left_out_keeps_its_listener_from_the_routes_of_another() {
    let on = |listener: &str, route: String| {
        route.replace("namespace: app}]", &format!("namespace: app, sectionName: {listener}}}]"))
    };
    let mut routes = Vec::from_iter(["a", "b", "c"].map(|name| costly_route("greedy", name, 4)));
    routes.push(on("https", protected(costly_route("greedy", "d", 4))));
    let exact = "rules: [{matches: [{path: {type: Exact, value: /app}}]}]";
    routes.push(on("http", object("HTTPRoute", "greedy/plain", 0, &format!("{PARENT}, hostnames: [d.com], {exact}"))));
    let (left_out, table) = left_out_of(
        &routes,
        &format!("{OPEN}, {}", OPEN.replace("http, port: 80, protocol: HTTP", "https, port: 443, protocol: HTTPS")),
    );
    assert_eq!((left_out, get(&table, "https://d.com/app")), (vec!["greedy/d".to_owned()], "503".to_owned()));
}

#[test]
fn a_route_or_a_namespace_with_too_many_matches_on_all_its_listeners_is_not_held() {
    let listeners = |count: usize| {
        Vec::from_iter((0..count).map(|n| OPEN.replace("http, port: 80", &format!("l{n}, port: {}", 8000 + n))))
            .join(", ")
    };
    let wide = |name: &str| {
        let hosts = Vec::from_iter((0..16).map(|n| format!("h{n}.{name}.com"))).join(", ");
        let matches = Vec::from_iter((0..128).map(|n| format!("{{path: {{value: /{n}}}}}"))).join(", ");
        object(
            "HTTPRoute",
            &format!("app/{name}"),
            0,
            &format!("{PARENT}, hostnames: [{hosts}], rules: [{{matches: [{matches}]}}]"),
        )
    };
    let planes = [PlaneId::Shared(Key::cluster("main"))];
    let snapshot = plain(&[gateway(&listeners(10)), wide("a"), protected(wide("b"))]);
    let findings = rules::check(snapshot.get(Kind::HttpRoute, &Key::new("app", "a")).unwrap(), &snapshot);
    assert!(findings.iter().any(|it| it.rule == Rule::TooLarge && it.refuses()) && fault(&snapshot, "a").is_some());
    let ranking = Ranking::proxied(&planes, &snapshot, |_| Guard::Protected(Default::default()));
    assert!(ranking.entries.len() == 160 && ranking.entries.iter().all(|(_, guard)| *guard == Some(Guard::Denied)));

    let routes = ["a", "b", "c", "d", "e", "f"].map(wide);
    let snapshot = plain(&[&[gateway(&listeners(9)), protected(wide("g"))], &routes[..]].concat());
    let ranking = Ranking::proxied(&planes, &snapshot, |_| Guard::Protected(Default::default()));
    assert_eq!((ranking.left_out.len(), ranking.entries.len()), (2, (5 * 128 + 1) * 16 * 9));
}
