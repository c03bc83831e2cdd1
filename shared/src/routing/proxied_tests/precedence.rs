use std::cmp::Reverse;

use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use super::*;
use crate::testing::seeded;

#[derive(Clone, Debug)]
struct Wish {
    exact: bool,
    path: &'static str,
    method: Option<&'static str>,
    headers: Vec<&'static str>,
    query: Vec<&'static str>,
}

const PATHS: &[&str] = &["/", "/a", "/a/", "/ab", "/a/b"];

fn wish() -> impl Strategy<Value = Wish> {
    let names = || subsequence(&["x", "y"][..], 0..=2);
    (prop::bool::weighted(0.2), select(PATHS), select(&[None, None, Some("GET"), Some("PUT")][..]), names(), names())
        .prop_map(|(exact, path, method, headers, query)| Wish { exact, path, method, headers, query })
}

impl Wish {
    fn yaml(&self) -> String {
        let list = |names: &[&str]| {
            names.iter().map(|name| format!("{{name: '{name}', value: v}}")).collect::<Vec<_>>().join(", ")
        };
        let (kind, method) = (if self.exact { "Exact" } else { "PathPrefix" }, self.method.unwrap_or("null"));
        let (path, headers, query) = (self.path, list(&self.headers), list(&self.query));
        format!(
            "{{path: {{type: {kind}, value: '{path}'}}, method: {method}, headers: [{headers}], queryParams: [{query}]}}"
        )
    }

    fn takes(&self, request: &Self) -> bool {
        let rest = request.path.strip_prefix(self.path.trim_end_matches('/'));
        (if self.exact {
            self.path == request.path
        } else {
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
        }) && self.method.is_none_or(|method| method == request.method.unwrap_or("POST"))
            && self.headers.iter().all(|name| request.headers.contains(name))
            && self.query.iter().all(|name| request.query.contains(name))
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 128, ..seeded() })]

    #[test]
    fn the_table_picks_the_rule_that_gateway_api_ranks_first(
        routes in prop::collection::vec(
            (select(&["", "*.com", "*.b.com", "a.b.com"][..]), 0..2_usize, prop::collection::vec(prop::collection::vec(wish(), 1..3), 1..3)),
            1..5,
        ),
        requests in prop::collection::vec((select(&["a.b.com", "c.b.com", "b.com", "b.org"][..]), wish()), 16),
    ) {
        let mut documents = vec![open_gateway()];
        for (index, (hostname, minute, rules)) in routes.iter().enumerate() {
            let rules = rules.iter().enumerate().map(|(position, matches)| {
                documents.push(object("Service", &format!("app/r{index}-{position}"), 0, "ports: [{port: 80}]"));
                let matches: Vec<String> = matches.iter().map(Wish::yaml).collect();
                format!("{{matches: [{}], backendRefs: [{{name: r{index}-{position}, port: 80}}]}}", matches.join(", "))
            });
            let rules = rules.collect::<Vec<_>>().join(", ");
            let hostnames = if hostname.is_empty() { String::new() } else { format!("'{hostname}'") };
            documents.push(route("HTTPRoute", &format!("r{index}"), *minute, &format!("hostnames: [{hostnames}], rules: [{rules}]")));
        }
        let table = shared_table(&plain(&documents));

        for (name, request) in requests {
            let mut candidates = Vec::new();
            for (index, (hostname, minute, rules)) in routes.iter().enumerate() {
                let serves = hostname.is_empty() || hostname.strip_prefix('*').map_or(*hostname == name, |suffix| name.ends_with(suffix));
                for (position, wish) in rules.iter().enumerate().flat_map(|(position, matches)| matches.iter().map(move |wish| (position, wish))) {
                    let host_rank = (*hostname == name, hostname.len());
                    let length = wish.path.trim_end_matches('/').len();
                    let rank = (host_rank, wish.exact, length, wish.method.is_some(), wish.headers.len(), wish.query.len());
                    candidates.extend((serves && wish.takes(&request)).then_some((Reverse(rank), minute, index, position)));
                }
            }
            let expected = candidates.into_iter().min().map_or("404".to_owned(), |(.., index, position)| format!("r{index}-{position}"));
            let query: Vec<String> = request.query.iter().map(|name| format!("{name}=v")).collect();
            let url = format!("https://{name}{}?{}", request.path, query.join("&"));
            prop_assert_eq!(answer(&table, request.method.unwrap_or("POST"), &url, &request.headers), expected, "{}", url);
        }
    }
}

#[test]
fn a_grpc_service_outranks_a_method_and_both_outrank_either() {
    let rules = "rules: [{backendRefs: [{name: s0, port: 80}]}, \
        {matches: [{method: {method: Get}}], backendRefs: [{name: s1, port: 80}]}, \
        {matches: [{method: {service: a.Shop}}], backendRefs: [{name: s2, port: 80}]}, \
        {matches: [{method: {type: RegularExpression, service: '^a.Shop$', method: 'P.t'}}], backendRefs: [{name: s3, port: 80}]}]";
    let table = shared_table(&plain(&[open_gateway(), route("GRPCRoute", "rpc", 0, rules)]));
    let paths = ["/b.Other/Put", "/b.Other/Get", "/a.Shop/Get", "/a.Shop/Put", "/a.Shopping/List"];
    assert_eq!(paths.map(|path| get(&table, &format!("https://a.com{path}"))), ["s0", "s1", "s2", "s3", "s0"]);
    assert!(table.upstreams.iter().all(|upstream| upstream.protocol == proxy::Protocol::Http2));
}

#[test]
fn a_bad_match_drops_its_rule_and_an_unknown_filter_fails_its_requests() {
    let rules = "rules: [{backendRefs: [{name: s0, port: 80}]}, \
        {matches: [{path: {value: /a}, headers: [{type: RegularExpression, name: x, value: '('}]}], backendRefs: [{name: s1, port: 80}]}, \
        {matches: [{path: {value: /b}}], filters: [{type: ExternalAuth}], backendRefs: [{name: s2, port: 80}]}]";
    let useless = "hostnames: [b.com], rules: [{filters: [{type: ExtensionRef}], backendRefs: [{name: s0, port: 80}]}]";
    let snapshot =
        plain(&[open_gateway(), route("HTTPRoute", "mixed", 0, rules), route("HTTPRoute", "useless", 0, useless)]);
    let table = shared_table(&snapshot);
    assert_eq!(
        ["a.com/a", "a.com/b", "b.com/"].map(|url| get(&table, &format!("https://{url}"))),
        ["s0", "500", "500"]
    );
    assert_eq!(["mixed", "useless"].map(|name| fault(&snapshot, name)), [None, Some(Reason::UnsupportedValue)]);
}

#[test]
fn of_two_route_kinds_on_one_hostname_the_older_is_served() {
    let spec = |name: &str, service: &str| {
        format!("hostnames: ['{name}'], rules: [{{backendRefs: [{{name: {service}, port: 80}}]}}]")
    };
    let snapshot = plain(&[
        open_gateway(),
        route("GRPCRoute", "old", 0, &spec("*.a.com", "s0")),
        route("HTTPRoute", "young", 1, &spec("x.a.com", "s1")),
        route("HTTPRoute", "apart", 1, &spec("b.com", "s2")),
    ]);
    assert_eq!(["old", "young", "apart"].map(|name| fault(&snapshot, name)), [None, Some(Reason::Conflicted), None]);
    assert_eq!(get(&shared_table(&snapshot), "https://x.a.com/"), "s0");
}
