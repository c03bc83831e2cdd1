//! The indexed lookup against a plain reading of the table.

use flaregate_shared::model::path::PathMatch;
use flaregate_shared::proxy::{self as wire, Match, Scheme, ValueMatch};
use http::{HeaderMap, Method};
use proptest::collection::{btree_map, vec};
use proptest::option;
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::*;

pub(crate) fn seeded() -> Config {
    Config { rng_seed: RngSeed::Fixed(8), failure_persistence: None, ..Config::default() }
}

#[derive(Debug)]
struct Request {
    hostname: String,
    method: String,
    path: String,
    header: Option<String>,
    parameter: Option<String>,
}

fn any_request() -> impl Strategy<Value = Request> {
    ("([ab]\\.){0,3}c", "GET|PUT", "(/[ab]{0,2}){1,3}", option::of("[xy]"), option::of("[xy]"))
        .prop_map(|(hostname, method, path, header, parameter)| Request { hostname, method, path, header, parameter })
}

fn any_match() -> impl Strategy<Value = Match> {
    let path = prop_oneof![
        3 => "(/[ab]{0,2}){1,2}".prop_map(PathMatch::Exact),
        6 => "(/[ab]{1,2}){0,2}".prop_map(PathMatch::Prefix),
        1 => "/[ab]{1,2}".prop_map(PathMatch::Regex),
    ];
    let value =
        |name: &'static str| vec("[xy]".prop_map(move |value| (name.to_owned(), ValueMatch::Exact(value))), 0..2);
    (path, option::of("GET|PUT"), value("H"), value("q")).prop_map(|(path, method, headers, query)| Match {
        path,
        method,
        headers,
        query,
        ..Match::default()
    })
}

/// Every entry has a rule number of its own.
fn any_table() -> impl Strategy<Value = Table> {
    let hostname = option::weighted(0.8, "(\\*\\.)?([ab]\\.){0,2}c");
    btree_map(hostname, (proptest::bool::weighted(0.2), vec(any_match(), 0..30)), 0..8).prop_map(|hosts| {
        let mut rules = 0..;
        let hosts = hosts.into_iter().map(|(hostname, (isolated, matches))| {
            let entries = matches.into_iter().zip(&mut rules);
            let entries = entries.map(|(matches, rule)| wire::Entry { matches, rule, ..wire::Entry::default() });
            wire::Host { hostname, isolated, entries: entries.collect() }
        });
        Table { hosts: hosts.collect(), ..Table::default() }
    })
}

fn read_plainly(table: &Table, request: &Request) -> Option<usize> {
    let rank = |host: &wire::Host| match host.hostname.as_deref() {
        None => Some(0),
        Some(name) if name == request.hostname => Some(usize::MAX),
        Some(name) => name.strip_prefix('*').filter(|suffix| request.hostname.ends_with(suffix)).map(str::len),
    };
    let meets = |matches: &Match| {
        let path = match &matches.path {
            PathMatch::Exact(path) => request.path == *path,
            PathMatch::Prefix(prefix) => format!("{}/", request.path).starts_with(&format!("{prefix}/")),
            PathMatch::Regex(literal) => request.path.contains(literal),
        };
        let has = |wanted: &[(String, ValueMatch)], sent: &Option<String>| {
            wanted.iter().all(|(_, value)| sent.clone().map(ValueMatch::Exact).as_ref() == Some(value))
        };
        path && matches.method.as_ref().is_none_or(|method| *method == request.method)
            && has(&matches.headers, &request.header)
            && has(&matches.query, &request.parameter)
    };
    let mut hosts: Vec<_> = table.hosts.iter().filter(|host| rank(host).is_some()).collect();
    hosts.sort_by_key(|host| std::cmp::Reverse(rank(host)));
    hosts.truncate(hosts.iter().position(|host| host.isolated).map_or(usize::MAX, |last| last + 1));
    hosts.iter().flat_map(|host| &host.entries).find(|entry| meets(&entry.matches)).map(|entry| entry.rule)
}

fn look_up(routes: &Routes, request: &Request) -> Option<usize> {
    let headers: HeaderMap =
        request.header.iter().map(|value| ("h".parse().unwrap(), value.parse().unwrap())).collect();
    let input = MatchInput {
        hostname: &request.hostname,
        scheme: Scheme::Http,
        port: 80,
        method: &request.method.parse::<Method>().unwrap(),
        path: &request.path,
        query: &request.parameter.as_ref().map(|value| format!("z=1&q={value}&q=z")).unwrap_or_default(),
        headers: &(&headers).into(),
    };
    routes.find(&input).and_then(|(_, entry)| entry.rule)
}

proptest! {
    #![proptest_config(Config { cases: 128, ..seeded() })]

    #[test]
    fn lookup_finds_what_a_plain_reading_finds(table in any_table(), requests in vec(any_request(), 30)) {
        let (routes, faults) = Routes::compile(table.clone(), None, &Metrics::default());
        prop_assert!(faults.is_empty());
        for request in &requests {
            prop_assert_eq!(look_up(&routes, request), read_plainly(&table, request), "{:?}", request);
        }
    }

    #[test]
    fn backends_get_their_shares_within_a_few_requests(weights in vec(0..100u32, 1..5)) {
        let backends = weights.iter().enumerate().map(|(position, &weight)| {
            wire::Backend { weight, ..wire::Backend::new(wire::BackendTarget::Upstream(position)) }
        });
        let rule = Rule::compile(&wire::Rule { backends: backends.collect(), ..wire::Rule::default() }, &mut Vec::new());
        let mut counts = vec![0u32; weights.len()];
        for backend in (0..1000).filter_map(|_| rule.choose_backend()) {
            let Ok(position) = backend.target else { panic!("a share was lost") };
            counts[position] += 1;
        }
        let total = weights.iter().sum::<u32>().max(1);
        for (count, weight) in counts.into_iter().zip(&weights) {
            prop_assert!(count.abs_diff(weight * 1000 / total) <= 8 * u32::from(*weight > 0));
        }
    }
}

#[test]
fn a_table_keeps_the_last_ones_expressions_and_compiles_none_past_its_budget() {
    use flaregate_shared::model::re2;

    let pattern = |index: usize| format!(r"^/{index:03}/\pL{{1,20}}$");
    let fitting = re2::TABLE_BUDGET / re2::cost_in_proxy(&pattern(0));
    let entries = (0..fitting + 2).map(|index| Match { path: PathMatch::Regex(pattern(index)), ..Match::default() });
    let entries = entries.map(|matches| wire::Entry { matches, ..wire::Entry::default() }).collect();
    let table = Table { hosts: vec![wire::Host { entries, ..wire::Host::default() }], ..Table::default() };

    let (first, faults) = Routes::compile(table.clone(), None, &Metrics::default());
    assert!(faults.len() == 2 && faults[0].contains("over its 128 MiB"), "{faults:?}");
    let (second, _) = Routes::compile(table, Some(&first), &Metrics::default());
    let is_kept = |(pattern, regex)| std::sync::Arc::ptr_eq(regex, &first.regexes[pattern]);
    assert!(second.regexes.len() == fitting && second.regexes.iter().all(is_kept));
}
